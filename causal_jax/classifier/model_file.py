"""The one file of a saved model: its weights by name, and JSON in the metadata."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from causal_jax._internal import devices, storage
from causal_jax.backbones.backbone import FAMILIES, Backbone, BackboneConfig
from causal_jax.backbones.opening import reopened
from causal_jax.bases.masked_backbone import KeptParts, MaskedBackbone
from causal_jax.bases.parts import Parts
from causal_jax.bases.traits import Traits
from causal_jax.classifier import privacy
from causal_jax.classifier.explanation import Explainer
from causal_jax.classifier.familiar import Familiar, Remembered
from causal_jax.classifier.reference import Reference
from causal_jax.data.depth import EIGHT_BITS, Depth
from causal_jax.errors import InputError
from causal_jax.models.network import Architecture, Network
from causal_jax.models.weights import build_with, named_weights, weights_digest

FORMAT_VERSION = 4


Packed = tuple[dict[str, Any], dict[str, np.ndarray]]
"""The metadata and the weights."""


def write(file: Path, fields: dict[str, Any]) -> None:
    """Writes the fields of a `Classifier`, less all that tells of one example."""
    _write(file, *_packed(**fields))


def write_many(file: Path, labels: dict[str, dict[str, Any]], summary: dict[str, Any]) -> None:
    """The same for a classifier of each label. The backbone that they share is written once."""
    about, weights = dict[str, Any](), dict[str, np.ndarray]()
    for at, (label, fields) in enumerate(labels.items()):
        about[label], own = _packed(**fields)
        weights |= {n if n.startswith("backbone.") else f"{at}/{n}": w for n, w in own.items()}
    _write(file, {"labels": about, "summary": privacy.shareable(summary)}, weights)


def _write(file: Path, about: dict[str, Any], weights: dict[str, np.ndarray]) -> None:
    about = {"format_version": FORMAT_VERSION} | about
    about["sha256"] = _checksum(about, weights)
    with storage.replacing(file) as scratch:
        scratch.write_bytes(safetensors.numpy.save(weights, {"causal-jax": json.dumps(about)}))


def _packed(
    *,
    network: Network,
    classes: tuple[str, ...],
    backbone: Backbone | MaskedBackbone | None,
    summary: dict[str, Any],
    parts: Parts | None,
    depth: Depth,
    temperature: float,
    familiar: Familiar | Remembered | None,
    explainer: Explainer | None,
    shift: tuple[float, ...] | None,
    cutoffs: tuple[float, ...] | None,
    reference: Reference | None,
) -> Packed:
    arrays: dict[str, Any] = {
        "network": network,
        "backbone": backbone,
        "parts": parts,
        "explainer": explainer,
        "reference": reference,
        "familiar": familiar.summed_up() if isinstance(familiar, Remembered) else familiar,
    }
    if isinstance(backbone, MaskedBackbone):
        arrays |= {
            "backbone": backbone.base,
            "parts": backbone.pool.parts,
            "pooled": backbone.pool.kept,
        }
    about = {
        "architecture": dataclasses.asdict(network.architecture),
        "backbone": backbone and dataclasses.asdict(backbone.config),
        "classes": classes,
        "summary": privacy.shareable(summary),
        "depth": depth._asdict(),
        "temperature": temperature,
        "shift": shift,
        "cutoffs": cutoffs,
        "merges": isinstance(backbone, MaskedBackbone) and backbone.merges,
    }
    return about, {name: np.asarray(w, order="C") for name, w in named_weights(arrays).items()}


def is_model(file: Path) -> bool:
    """Whether a file says that it is a model of ours."""
    try:
        with safetensors.safe_open(file, "numpy") as opened:
            return "causal-jax" in (opened.metadata() or {})
    except (OSError, safetensors.SafetensorError):
        return False


def read(file: Path, network: Any = None) -> dict[str, Any]:
    """The fields of a `Classifier`, or of a `ManyLabels`, from a file of any version.

    `network` is its backbone, if that was given in Python.
    """
    damaged = InputError(f"{file} is damaged, or is not a model; copy it again, or fit again")
    try:
        with safetensors.safe_open(file, "numpy") as opened:
            about = json.loads((opened.metadata() or {}).get("causal-jax", "{}"))
            storage.check_version(about.get("format_version"), FORMAT_VERSION, file)
            weights = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
        if about.pop("sha256") != _checksum(about, weights):
            raise damaged
        first = next(iter(about["labels"].values())) if "labels" in about else about
        backbone = first["backbone"] and _backbone(first["backbone"], weights, network)
        if "labels" not in about:
            return _unpacked(about, weights, backbone)
        labels = {}
        for at, (label, own) in enumerate(about["labels"].items()):
            named = {n.removeprefix(f"{at}/"): weight for n, weight in weights.items()}
            labels[label] = _unpacked(own, named, backbone)
        return {"labels": labels, "summary": about["summary"]}
    except (safetensors.SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise damaged from error


def _backbone(stored: dict[str, Any], weights: dict[str, Any], network: Any) -> Backbone:
    def under(prefix: str) -> dict[str, Any]:
        return {n.removeprefix(prefix): w for n, w in weights.items() if n.startswith(prefix)}

    config = BackboneConfig.from_json(stored)
    if config.family in FAMILIES:
        return build_with(config.build, under("backbone."))
    return reopened(config, under("backbone.net.stored."), network)


def _unpacked(
    about: dict[str, Any], weights: dict[str, Any], backbone: Backbone | None
) -> dict[str, Any]:
    tuned = about["architecture"]["backbone"]
    architecture = Architecture.from_json(
        about["architecture"], tuned and BackboneConfig.from_json(tuned)
    )
    if architecture.dtype != "float32":  # `auto` is decided by the machine that predicts.
        dtype = devices.compute_dtype(about["summary"]["precision"])
        architecture = dataclasses.replace(architecture, dtype=dtype)
    fields = {"classes": tuple(about["classes"]), "summary": about["summary"], "backbone": backbone}
    fields |= build_with(lambda rngs: {"network": Network(architecture, rngs=rngs)}, weights)
    fields |= {name: tuple(about[name]) for name in ("shift", "cutoffs") if about.get(name)}
    if "reference.scale" in weights:
        fields["reference"] = Reference(*(weights[f"reference.{n}"] for n in Reference._fields))
    fields |= {"depth": _depth(about), "temperature": about.get("temperature", 1.0)}
    if "familiar.limit" in weights:
        kind = Remembered if "familiar.references" in weights else Familiar
        fields["familiar"] = kind(*(weights[f"familiar.{name}"] for name in kind._fields))
    if "parts.centres" in weights:
        fields["parts"] = Parts(*(weights[f"parts.{name}"] for name in Parts._fields))
    if "explainer.traits.mean" in weights:
        fields["explainer"] = _explainer(weights)
    if "pooled" in weights:
        kept = KeptParts(fields["parts"], weights["pooled"])
        merges = about.get("merges", False)  # Before version 4 no patches were merged.
        fields["backbone"] = MaskedBackbone(fields["backbone"], kept, merges)
    return fields


def _explainer(weights: dict[str, Any]) -> Explainer:
    """Version 3 has the traits' means as its last values, and no patterns."""
    traits = Traits(*(weights[f"explainer.traits.{name}"] for name in Traits._fields))
    if (values := weights.get("explainer.effects.values")) is None:
        return Explainer(traits, weights["explainer.means"], weights["explainer.patterns"])
    return Explainer(
        traits, values[:, -traits.directions.shape[1] :], np.linalg.pinv(traits.directions)
    )


def _checksum(about: dict[str, Any], weights: dict[str, np.ndarray]) -> str:
    """Of everything in the file. Before version 3 it covered the weights' values alone."""
    if about["format_version"] < 3:
        return weights_digest(weights)
    layout = {name: [weight.shape, weight.dtype.name] for name, weight in sorted(weights.items())}
    return hashlib.sha256(json.dumps([about, layout, weights_digest(weights)]).encode()).hexdigest()


def _depth(about: dict[str, Any]) -> Depth:
    """Version 2 held the levels alone, and so nothing says which depths its model never saw."""
    stored = about.get("depth") or {"levels": about.get("levels"), "types": [EIGHT_BITS]}
    levels = stored["levels"] and tuple(stored["levels"])
    return Depth(levels, tuple(map(tuple, stored["types"])), stored.get("dimmest", 1.0))
