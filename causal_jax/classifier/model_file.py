"""The one file of a saved model: its weights by name, and JSON in the metadata."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from flax import nnx

from causal_jax._internal import devices, storage
from causal_jax.backbones.backbone import Backbone, BackboneConfig
from causal_jax.bases.parts import Focused, Parts, Pool
from causal_jax.classifier.trust import Familiar
from causal_jax.errors import InputError
from causal_jax.models.network import Architecture, Network
from causal_jax.models.weights import build_with, named_weights, weights_digest

FORMAT_VERSION = 2


def write(
    file: Path,
    *,
    network: Network,
    backbone: Backbone | Focused | None,
    parts: Parts | None,
    familiar: Familiar | None,
    **plain: Any,
) -> None:
    """Writes the fields of a `Classifier`. The `plain` ones are JSON."""
    arrays: dict[str, Any] = {
        "network": network,
        "backbone": backbone,
        "parts": parts,
        "familiar": familiar,
    }
    if isinstance(backbone, Focused):
        arrays |= {
            "backbone": backbone.base,
            "parts": backbone.pool.parts,
            "pooled": backbone.pool.kept,
        }
    about = {
        "format_version": FORMAT_VERSION,
        "architecture": dataclasses.asdict(network.architecture),
        "backbone": backbone and dataclasses.asdict(backbone.config),
        "sha256": weights_digest(arrays),
        **plain,
    }
    weights = {name: np.asarray(w, order="C") for name, w in named_weights(arrays).items()}
    with storage.replacing(file) as scratch:
        scratch.write_bytes(safetensors.numpy.save(weights, {"causal-jax": json.dumps(about)}))


def read(file: Path) -> dict[str, Any]:
    """The fields of a `Classifier`, from a file of any version."""
    damaged = InputError(f"{file} is damaged, or is not a model; copy it again, or fit again")
    try:
        with safetensors.safe_open(file, "numpy") as opened:
            about = json.loads((opened.metadata() or {}).get("causal-jax", "{}"))
            storage.check_version(about.get("format_version"), FORMAT_VERSION, file)
            weights = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
        config, tuned = (
            stored and BackboneConfig.from_json(stored)
            for stored in (about["backbone"], about["architecture"]["backbone"])
        )
        architecture = Architecture.from_json(about["architecture"], tuned)
        if architecture.dtype != "float32":  # `auto` is decided by the machine that predicts.
            dtype = devices.compute_dtype(about["summary"]["precision"])
            architecture = dataclasses.replace(architecture, dtype=dtype)
        fields = {"classes": tuple(about["classes"]), "summary": about["summary"]}
        if weights_digest(weights) != about["sha256"]:
            raise damaged
    except (safetensors.SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise damaged from error

    def blank(rngs: nnx.Rngs) -> dict[str, Any]:
        backbone = Backbone(config, rngs=rngs) if config else None
        return {"network": Network(architecture, rngs=rngs), "backbone": backbone}

    fields |= build_with(blank, weights)
    fields["levels"] = about.get("levels") and tuple(about["levels"])
    fields["temperature"] = about.get("temperature", 1.0)
    if "familiar.limit" in weights:
        fields["familiar"] = Familiar(*(weights[f"familiar.{name}"] for name in Familiar._fields))
    if "parts.centres" in weights:
        fields["parts"] = Parts(*(weights[f"parts.{name}"] for name in Parts._fields))
    if "pooled" in weights:
        fields["backbone"] = Focused(fields["backbone"], Pool(fields["parts"], weights["pooled"]))
    return fields
