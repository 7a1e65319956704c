"""Merging a PEFT adapter, such as LoRA, into its base model, which gives an ordinary checkpoint."""

import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from causal_jax._internal import storage
from causal_jax.backbones.runtimes import brief, imported, quiet_transformers
from causal_jax.errors import CausalJaxError, InputError

FILES = ("adapter_config.json", "adapter_model.safetensors", "adapter_model.bin")
_MERGE_IT = "merge it with `model.merge_and_unload().save_pretrained(folder)`, and give that"


def merged(name: str, folder: Path, find: Callable[[str], Path]) -> Path:
    """A folder in the cache. The base is beside the adapter, or else where `find` says."""
    try:
        stated = json.loads((folder / FILES[0]).read_bytes())
        is_beside = any([*folder.glob("model*.safetensors"), *folder.glob("pytorch_model*.bin")])
        base = folder if is_beside else find(stated["base_model_name_or_path"])
        kinds = (".json", ".safetensors", ".bin")
        files = sorted(f for f in {*base.iterdir(), *folder.iterdir()} if f.suffix in kinds)
        key = storage.fingerprint(list(map(storage.checksum, files)))
        if not (place := storage.cache_folder() / "merged" / key).is_dir():
            place.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=place.parent) as scratch:
                # Transformers would itself apply an adapter that lies beside the weights.
                alone = shutil.ignore_patterns("adapter_*", "checkpoint-*", ".*")
                shutil.copytree(base, Path(scratch, "base"), ignore=alone)
                with quiet_transformers() as library:
                    _merge(library, Path(scratch, "base"), folder, Path(scratch, key))
                Path(scratch, key).rename(place)
        return place
    except Exception as error:  # PEFT and Transformers fail in many ways.
        cause = error if isinstance(error, CausalJaxError) else brief(error)
        raise InputError(
            f"{name} holds a PEFT adapter that could not be applied ({cause}); {_MERGE_IT}"
        ) from error


def _merge(library: Any, base: Path, folder: Path, out: Path) -> None:
    peft = imported("peft")
    tensors = peft.utils.load_peft_weights(str(folder), "cpu")
    options = {"trust_remote_code": False, "local_files_only": True}
    own = folder if (folder / "config.json").is_file() else base
    config = library.AutoConfig.from_pretrained(own, **options)
    heads = [len(w) for key, w in tensors.items() if "classifier" in key and "lora_" not in key]
    if heads and heads[-1] != config.num_labels:
        config.num_labels = heads[-1]
    is_classifier = heads or "ForImageClassification" in str(config.architectures)
    kind = library.AutoModelForImageClassification if is_classifier else library.AutoModel
    model = kind.from_pretrained(
        base, config=config, ignore_mismatched_sizes=bool(heads), **options
    )
    tuned = peft.PeftModel(model, peft.PeftConfig.from_pretrained(str(folder)))
    if unplaced := tuned.load_adapter(str(folder), "default").unexpected_keys:
        raise ValueError(f"its base model has no place for {unplaced[0]}")
    tuned.merge_and_unload().save_pretrained(out)
    for place in (base, folder):
        if (file := place / "preprocessor_config.json").is_file():
            shutil.copyfile(file, out / file.name)
