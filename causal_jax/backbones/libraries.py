"""A checkpoint as timm or Transformers loads it. The checkpoint's own code is never run."""

import contextlib
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from causal_jax._internal.wording import some
from causal_jax.backbones.checkpoint import CONFIG, PREPROCESSING, Checkpoint, downloaded
from causal_jax.backbones.pixels import Pixels
from causal_jax.backbones.runtimes import brief, imported, quiet_transformers, torch_device
from causal_jax.errors import InputError

_LOAD_IT = "load it yourself in Python, and pass the module"
_UNUSED = ("mask_token", "num_batches_tracked")
_NO_CODE = {"trust_remote_code": False, "local_files_only": True}


def module_of(checkpoint: Checkpoint, size: int | None = None, *, classifier: bool) -> Any:
    """On the best device, and in evaluation mode. A timm transformer is fitted to any `size`."""
    with _loading(checkpoint) as library:
        if checkpoint.library == "timm":
            stated = checkpoint.json(CONFIG)["pretrained_cfg"]
            resizes = size and stated.get("fixed_input_size") and size != stated["input_size"][1]
            options = {"img_size": size} if resizes else {}
            module = library.create_model(f"local-dir:{checkpoint.folder}", True, **options)
            has_classifier = module.num_classes > 0
        else:
            module, has_classifier = _of_transformers(library, checkpoint, classifier)
    if classifier and not has_classifier:
        raise checkpoint.no_classifier()
    return module.eval().to(torch_device())


def _of_transformers(library: Any, checkpoint: Checkpoint, classifier: bool) -> tuple[Any, bool]:
    """Transformers fills missing weights at random, which must never reach the features."""
    kind = library.AutoModelForImageClassification if classifier else library.AutoModel
    module, loaded = kind.from_pretrained(
        checkpoint.folder, dtype="float32", output_loading_info=True, use_kernels=False, **_NO_CODE
    )
    missing = {name for name in loaded["missing_keys"] if not name.endswith(_UNUSED)}
    if not classifier and hasattr(module, "vision_model"):  # The text tower is never run.
        missing = {name for name in missing if name.startswith("vision_model.")}
    if not classifier and any(name.startswith("pooler.") for name in missing):
        module.pooler, missing = None, {name for name in missing if not name.startswith("pooler.")}
    if missing and not any("classifier" in name for name in missing):
        raise ValueError(f"it has no weights for {some(sorted(missing), 2)}")
    if module.config.is_encoder_decoder:
        raise ValueError("it has a decoder, and is no image encoder")
    return module, not missing


def pixels_of(checkpoint: Checkpoint) -> Pixels:
    """What the checkpoint states. For Transformers, its own image processor is asked."""
    if checkpoint.library == "timm" or not checkpoint.json(PREPROCESSING):
        return Pixels.stated_in(checkpoint)
    with _loading(checkpoint) as library:
        processor = library.AutoImageProcessor.from_pretrained(checkpoint.folder, **_NO_CODE)
        return Pixels.of_processor(processor)


def pixels_of_module(module: Any) -> Pixels:
    """timm's modules state their preprocessing, and those of Transformers where they came from."""
    if stated := getattr(module, "pretrained_cfg", None):
        return Pixels.of_timm(stated)
    origin = getattr(module, "name_or_path", "")
    folder = origin and (Path(origin) if Path(origin).is_dir() else downloaded(origin))
    return pixels_of(Checkpoint(origin, folder)) if folder else Pixels()


@contextlib.contextmanager
def _loading(checkpoint: Checkpoint) -> Iterator[Any]:
    """Yields the library, with its reports off, and explains whatever it raises."""
    imported("torch")
    is_timm = checkpoint.library == "timm"
    with contextlib.nullcontext(imported("timm")) if is_timm else quiet_transformers() as library:
        try:
            yield library
        except Exception as error:  # Each architecture fails in its own way.
            if "trust_remote_code" in str(error):
                raise InputError(
                    f"{checkpoint.name} comes with its own code, which is never run unasked; if "
                    f"you trust it, {_LOAD_IT}"
                ) from error
            raise InputError(
                f"{checkpoint.library} can't load {checkpoint.name} ({brief(error)}); {_LOAD_IT}"
            ) from error


def feature_outputs(module: Any, x: Any) -> list[Any]:
    """A module's pooled features and its last tokens, or whatever else it gives."""
    if hasattr(module, "forward_head"):  # timm
        tokens = module.forward_features(x)
        prefix = getattr(module, "num_prefix_tokens", 0) if tokens.ndim == 3 else 0
        return [module.forward_head(tokens, pre_logits=True), tokens[:, prefix:]]
    if hasattr(module, "base_model"):  # Transformers
        module = module.base_model if "Classification" in type(module).__name__ else module
        module = getattr(module, "vision_model", module)
        found = module(x, **_arguments(module, x), return_dict=True)
        return [found[name] for name in ("pooler_output", "last_hidden_state") if name in found]
    found = module(x)
    found = list(found.values()) if isinstance(found, dict) else found
    return [
        y for y in (found if isinstance(found, list | tuple) else [found]) if hasattr(y, "ndim")
    ]


def score_outputs(module: Any, x: Any) -> list[Any]:
    """A classifier's scores, `[n, outputs]`."""
    found = module(x, **_arguments(module, x)) if hasattr(module, "base_model") else module(x)
    return [getattr(found, "logits", found).flatten(1)]


def _arguments(module: Any, x: Any) -> dict[str, Any]:
    """Fits a Transformers model to the images' size, and keeps an MAE from hiding its patches."""
    config, taken = module.config, inspect.signature(module.forward).parameters
    found: dict[str, Any] = {}
    if "interpolate_pos_encoding" in taken and x.shape[2] != getattr(config, "image_size", None):
        found["interpolate_pos_encoding"] = True
    if "noise" in taken and hasattr(config, "mask_ratio"):
        config.mask_ratio, patches = 0.0, (x.shape[2] // config.patch_size) ** 2
        found["noise"] = x.new_ones(x.shape[0], patches).float().cumsum(1)
    return found
