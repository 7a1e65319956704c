"""The files of a Transformers or timm checkpoint, in a folder or on the Hugging Face hub."""

import contextlib
import dataclasses
import functools
import importlib.util
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors

from causal_jax._internal import storage
from causal_jax.backbones import adapters
from causal_jax.backbones.family import Unsupported
from causal_jax.backbones.runtimes import imported
from causal_jax.errors import DownloadError, InputError

CONFIG, PREPROCESSING = "config.json", "preprocessor_config.json"
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
PICKLED, ADAPTER = "pytorch_model.bin", adapters.FILES[0]
LAST_LAYERS = ("classifier", "classifier.1", "fc")


@dataclasses.dataclass(frozen=True)
class Checkpoint(Mapping[str, np.ndarray]):
    """Its tensors by name, each read when it is asked for, from one file or from shards."""

    name: str
    folder: Path

    @classmethod
    def find(cls, name: str | os.PathLike, also: Sequence[str] = ()) -> Self:
        """A folder, or else a hub name. `also` names more files that are needed."""
        folder = storage.as_path(name)
        if not (name and folder.is_dir()):
            hub_name = _hub_name(name)
            folder = downloaded(hub_name, also) or _download(hub_name, also)
        if (folder / ADAPTER).is_file():
            folder = adapters.merged(str(name), folder, lambda base: cls.find(base).folder)
        found = cls(str(name), folder)
        with found.reading():
            for required in (CONFIG, *also, *_weight_files(folder)):
                if not (folder / required).is_file():
                    raise InputError(f"the backbone {name} has no {required}; choose one that has")
        return found

    def json(self, file: str) -> dict[str, Any]:
        """One of its JSON files, or nothing if it has no such file."""
        path = self.folder / file
        return dict(json.loads(path.read_bytes()).items()) if path.is_file() else {}

    @property
    def library(self) -> str:
        """The one that wrote it."""
        theirs = self.json(CONFIG)
        return "timm" if "architecture" in theirs and "model_type" not in theirs else "transformers"

    @property
    def last_layer(self) -> str | None:
        """The name of its linear classifier, if it has one that we can read."""
        with contextlib.suppress(Unsupported), self.reading():
            return next((name for name in LAST_LAYERS if f"{name}.weight" in self), None)
        return None

    def needs_its_library(self, reason: Unsupported) -> None:
        """Stops if that is not installed, and says why it is needed."""
        try:
            imported("torch"), imported(self.library)
        except InputError as lack:
            raise InputError(f"{self.name}: {reason}. So {lack}") from reason

    def no_classifier(self) -> InputError:
        return InputError(f"{self.name} is a backbone with no classifier; to train one, use fit")

    def files(self, also: Sequence[str] = ()) -> list[Path]:
        """Those that its library reads, and any in `also`."""
        weights = _weight_files(self.folder)
        names = (CONFIG, PREPROCESSING, *also, *weights, *[INDEX] * (len(weights) > 1))
        return list(filter(Path.is_file, (self.folder / name for name in names)))

    def fingerprint(self, also: Sequence[str] = ()) -> str:
        """Changes when its configuration, its weights or the files in `also` do."""
        return storage.fingerprint(list(map(storage.checksum, self.files(also))))

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Explains whatever goes wrong in the block as damage to the checkpoint."""
        try:
            yield
        except InputError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError, safetensors.SafetensorError) as e:
            reason = f"{e} is missing" if isinstance(e, KeyError) else e
            raise InputError(
                f"the checkpoint {self.name} is damaged or incomplete ({reason}); download it again"
            ) from e

    @functools.cached_property
    def _homes(self) -> dict[str, Any]:
        if _weight_files(self.folder) == [PICKLED]:
            raise Unsupported(f"its {PICKLED} is read only by PyTorch")
        files = (
            safetensors.safe_open(self.folder / f, "numpy") for f in _weight_files(self.folder)
        )
        return {name: file for file in files for name in file.keys()}  # noqa: SIM118

    def __getitem__(self, name: str) -> np.ndarray:
        return self._homes[name].get_tensor(name)

    def __contains__(self, name: object) -> bool:
        return name in self._homes

    def __iter__(self) -> Iterator[str]:
        return iter(self._homes)

    def __len__(self) -> int:
        return len(self._homes)


def _weight_files(folder: Path) -> list[str]:
    found = next((name for name in (WEIGHTS, INDEX, PICKLED) if (folder / name).is_file()), WEIGHTS)
    if found != INDEX:
        return [found]
    return sorted(set(json.loads((folder / INDEX).read_bytes())["weight_map"].values()))


def _hub_name(name: str | os.PathLike) -> str:
    """From `owner/model`, or from a name as `timm.create_model` takes it."""
    if isinstance(name, str):
        if re.fullmatch(r"\w[\w.-]*/[\w.-]+", bare := re.sub("^hf[-_]hub:", "", name)):
            return bare
        if re.fullmatch(r"\w[\w.]*", name) and importlib.util.find_spec("timm"):
            import timm

            if timm.is_model(name) and (stated := timm.get_pretrained_cfg(name)).hf_hub_id:
                return str(stated.hf_hub_id)
    raise InputError(
        f"the model {str(name)!r} is neither a folder nor a hub name such as "
        "'facebook/dinov2-small' or 'timm/convnext_tiny.fb_in22k'"
    )


def downloaded(name: str, also: Sequence[str] = ()) -> Path | None:
    """A whole copy that is already here, which is used as it is, so that it works offline."""
    from huggingface_hub import try_to_load_from_cache

    with contextlib.suppress(OSError, ValueError):
        if not isinstance(cached := try_to_load_from_cache(name, CONFIG), str):
            return None
        config = Path(cached)
        timm = "pretrained_cfg" in json.loads(config.read_bytes())  # It holds the preprocessing.
        needed = [*_weight_files(config.parent), *also, *[PREPROCESSING] * (not timm)]
        if all((config.parent / file).is_file() for file in needed):
            return config.parent
    return None


def _download(name: str, also: Sequence[str]) -> Path:
    """Each file is asked for by name, as a mirror of the hub may serve files and no listing."""
    from huggingface_hub import errors, hf_hub_download

    def has(file: str) -> bool:
        """A folder is named after its commit, so all files come from that of the first."""
        try:
            revision = found[0].parent.name if found else None
            found.append(Path(hf_hub_download(name, file, revision=revision)))
        except errors.EntryNotFoundError as error:
            if _status(error) != HTTPStatus.NOT_FOUND:
                raise
            return False
        return True

    found: list[Path] = []
    try:
        _, is_adapter = has(CONFIG), has(ADAPTER)
        if not found:
            hf_hub_download(name, CONFIG)  # Its error says why.
        for file in (PREPROCESSING, *also, *adapters.FILES[1:] * is_adapter):
            has(file)
        if next(filter(has, (WEIGHTS, INDEX, PICKLED)), None) == INDEX:
            for shard in _weight_files(found[0].parent):
                has(shard)
        return found[0].parent
    except errors.GatedRepoError as error:
        raise DownloadError(
            f"the model {name!r} is gated; accept its terms on its page of the Hugging Face hub, "
            "and then put your access token in HF_TOKEN, or run `hf auth login`"
        ) from error
    except Exception as error:  # The hub's client raises its HTTP library's own errors too.
        reason = f"HTTP {status}" if (status := _status(error)) else type(error).__name__
        raise DownloadError(
            f"could not download the backbone {name!r} ({reason}); check the name, the network "
            "and, for a private model, your token in HF_TOKEN, or pass a folder with "
            f"{CONFIG} and {WEIGHTS}"
        ) from error


def _status(error: BaseException | None) -> int | None:
    """What the server answered. The client wraps a mirror's errors, which lack the hub's codes."""
    while error is not None and not hasattr(error, "response"):
        error = error.__cause__
    return getattr(getattr(error, "response", None), "status_code", None)
