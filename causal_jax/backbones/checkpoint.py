"""The files of a Transformers or timm checkpoint, in a folder or on the Hugging Face hub."""

import contextlib
import dataclasses
import functools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors

from causal_jax._internal import storage
from causal_jax.errors import DownloadError, InputError

CONFIG, PREPROCESSING = "config.json", "preprocessor_config.json"
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
LAST_LAYERS = ("classifier", "classifier.1", "fc")


@dataclasses.dataclass(frozen=True)
class Checkpoint(Mapping[str, np.ndarray]):
    """Its tensors by name, each read when it is asked for, from one file or from shards."""

    name: str
    folder: Path

    @classmethod
    def find(cls, name: str | Path, also: Sequence[str] = ()) -> Self:
        """A folder, or else a hub name. `also` names more files that are needed."""
        folder = storage.as_path(name)
        if not (name and folder.is_dir()):
            if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
                raise InputError(
                    f"the backbone {str(name)!r} is neither a folder nor a hub name such as "
                    "'facebook/dinov2-small'"
                )
            folder = downloaded(name, also) or _download(name, also)
        if (folder / "adapter_config.json").is_file():
            raise InputError(
                f"{name} holds a PEFT adapter, such as LoRA, which changes the model's answers; "
                "merge it with `model.merge_and_unload().save_pretrained(folder)`, and give that"
            )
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
    def last_layer(self) -> str | None:
        """The name of its linear classifier, if it has one."""
        with self.reading():
            return next((name for name in LAST_LAYERS if f"{name}.weight" in self), None)

    def fingerprint(self, also: Sequence[str] = ()) -> str:
        """Changes when its configuration, its weights or the files in `also` do."""
        names = (CONFIG, PREPROCESSING, *also, *_weight_files(self.folder))
        files = filter(Path.is_file, (self.folder / name for name in names))
        return storage.fingerprint(list(map(storage.checksum, files)))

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
    if (folder / WEIGHTS).is_file() or not (folder / INDEX).is_file():
        return [WEIGHTS]
    return sorted(set(json.loads((folder / INDEX).read_bytes())["weight_map"].values()))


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
        """The folder is named after the commit, so all files come from the same one."""
        try:
            return bool(hf_hub_download(name, file, revision=folder.name))
        except errors.EntryNotFoundError as error:
            if _status(error) != HTTPStatus.NOT_FOUND:
                raise
            return False

    try:
        folder = Path(hf_hub_download(name, CONFIG)).parent
        for file in (PREPROCESSING, *also):
            has(file)
        if not has(WEIGHTS) and has(INDEX):
            for shard in _weight_files(folder):
                has(shard)
        return folder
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
