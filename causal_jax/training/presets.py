"""The encoder and the budget that every method gets on a given dataset."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from causal_jax._internal import devices
from causal_jax._internal.wording import warn
from causal_jax.backbones.backbone import Backbone
from causal_jax.backbones.hub import DEFAULT_BACKBONE, IN_JAX, is_fine_tuned, load_backbone
from causal_jax.bases.parts import SMALLEST_GRID
from causal_jax.data.images import Images
from causal_jax.data.record import Dataset
from causal_jax.data.splits import HOLDOUT
from causal_jax.errors import DownloadError, InputError, unknown
from causal_jax.training.settings import log_uniform
from causal_jax.training.setup import Pace, Setup

PAPER_BACKBONE = "timm/resnet50.tv_in1k"
"""torchvision's ImageNet weights, which DomainBed and so Wang et al. start from."""
SMALL = 32
"""Image arrays with sides up to this are learned from scratch unless a backbone is named."""

# A penalty that starts before the classifier has learned holds it at chance, and a tenth of a short
# run is too little for that. So IRM, VREx and CaSN warm up for half.
_SHORT: dict[str, Any] = {"cosine": True, "warm_up": 0.5}
# At the paper's ρ = 1, the contrast collapses an encoder that trains on images.
_END_TO_END = _SHORT | {"contrast_weight": 0.1}
_SCALE_FREE = {"HardCACE": {"contrast_weight": 1.0}}  # Nothing is gained by shrinking its vectors.

_FEATURES = Setup(
    steps=400,
    trials=4,
    evaluate_every=100,
    defaults=_SHORT | {"weight_decay": 1e-2},
    search={"weight_decay": log_uniform(1e-3, 1e-1)},
)
_SEGMENTS = Setup(
    "segments",
    (16, 32, 64),
    steps=3000,
    evaluate_every=500,
    validate_on=1000,
    standardise=False,
    defaults=_END_TO_END | {"learning_rate": 2e-3},
    own_defaults=_SCALE_FREE,
)
_CONVNET = Setup(
    "convnet",
    (16, 32, 32, 64),
    (2, 2, 1, 2),
    steps=1000,
    batch_size=16,
    evaluate_every=200,
    validate_on=300,
    standardise=False,
    defaults=_END_TO_END | {"learning_rate": 1e-2, "head": "mlp"},
    own_defaults=_SCALE_FREE,
)
_FINE_TUNE = Setup(
    "backbone",
    (),
    steps=300,
    augment=True,
    validate_on=500,
    defaults=_END_TO_END | {"learning_rate": 4e-4},
    own_defaults=_SCALE_FREE,
)
# A ResNet's features lie much further apart than their effects, and collapse at CACE's ρ.
_FINE_TUNE_RESNET = dataclasses.replace(
    _FINE_TUNE, own_defaults=_SCALE_FREE | {"ContrastiveFeature": {"contrast_weight": 1e-3}}
)
# A transformer forgets its pretraining in a few steps at a ResNet's rate. At its own rate a new
# head would hardly move, so that learns at 1e-3.
_GENTLE, _SPARING = {"learning_rate": 1e-5}, Pace(ramp=0.1, boost=100)
_FINE_TUNE_VIT = dataclasses.replace(_FINE_TUNE, defaults=_END_TO_END | _GENTLE, pace=_SPARING)
_FULL: dict[str, Any] = {"steps": 5001, "evaluate_every": 100, "validate_on": 10_000, "trials": 20}
_FULL_MNIST: dict[str, Any] = _FULL | {"batch_size": 64, "standardise": False}
_FULL_CONVNET = Setup("convnet", (64, 128, 128, 128), (1, 2, 1, 1), **_FULL_MNIST)
_FULL_FINE_TUNE = Setup("backbone", (), augment=True, defaults={"learning_rate": 5e-5}, **_FULL)
_FULL_FINE_TUNE_VIT = dataclasses.replace(_FULL_FINE_TUNE, defaults=_GENTLE, pace=_SPARING)

PRESETS: dict[str, dict[str, Setup]] = {
    "cpu": {
        "features": _FEATURES,
        "segments": _SEGMENTS,
        "convnet": _CONVNET,
        "standardised convnet": dataclasses.replace(_CONVNET, standardise=True),
        "resnet": _FINE_TUNE_RESNET,
        "vit": _FINE_TUNE_VIT,
        "siglip": _FINE_TUNE_VIT,
    },
    "paper": {
        "features": dataclasses.replace(_FEATURES, steps=5000, validate_on=10_000, trials=20),
        "segments": Setup("segments", (64, 128, 128), **_FULL_MNIST),
        "convnet": _FULL_CONVNET,
        "standardised convnet": dataclasses.replace(_FULL_CONVNET, standardise=True),
        "resnet": _FULL_FINE_TUNE,
        "vit": _FULL_FINE_TUNE_VIT,
        "siglip": _FULL_FINE_TUNE_VIT,
    },
}
"""For each preset and kind of encoder, the setup to start from."""

FROM_SCRATCH = {"rotated-mnist": "convnet", "rotated-mnist-normalised": "standardised convnet"}
"""The benchmarks whose paper names an encoder. Other images with no backbone get `segments`."""


def choose(
    data: Dataset,
    *,
    preset: str = "cpu",
    backbone: Any = None,
    fine_tune: bool = False,
    size: int | None = None,
    precision: str = "auto",
    trials: int | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    epochs: int | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Setup:
    """The setup for `data`. The arguments are `fit`'s; `epochs` stands in for `steps`."""
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    if (trials is not None and trials < 1) or (size is not None and size < 8):
        raise InputError(f"trials must be at least 1 and size at least 8; got {trials} and {size}")
    devices.compute_dtype(precision)  # Refuses an unknown one.
    usual = PAPER_BACKBONE if preset == "paper" else DEFAULT_BACKBONE
    name, weights = _backbone(data, backbone, usual, fine_tune, size)
    if weights and (fine_tune or preset == "paper"):
        if weights.config.is_external:
            raise InputError(
                f"{name} runs outside JAX, and so only frozen; leave it frozen, or train {IN_JAX}"
            )
        kind = weights.config.family
    elif weights or not data.holds_images:
        kind = "features"
    else:
        kind = FROM_SCRATCH.get(data.name, "segments")
    setup = PRESETS[preset][kind]
    batch_size = setup.batch_size if batch_size is None else batch_size
    if steps is None and epochs:
        steps = round(epochs * (1 - HOLDOUT) * len(data) / len(data.domain_names) / batch_size)
    return dataclasses.replace(
        setup,
        backbone=weights,
        steps=setup.steps if steps is None else steps,
        batch_size=batch_size,
        trials=trials or setup.trials,
        precision=precision,
        settings=settings or {},
        size=weights.config.size if weights else size or SMALL,
        preset=preset,
        backbone_name=name,
        general=weights and _general(usual if backbone is None else backbone, name, weights),
    )


def _general(given: Any, name: str, own: Backbone) -> Backbone | None:
    """The default backbone, if the user's own was fine-tuned or gives no patches to cut."""
    lacks_patches = own.config.is_external and min(own.grid[:2]) < SMALLEST_GRID
    if not (lacks_patches or is_fine_tuned(given)):
        return None
    try:
        return load_backbone(
            DEFAULT_BACKBONE, size=None if own.config.is_external else own.config.size
        )
    except DownloadError:
        lack = "gives too few patches for parts" if lacks_patches else "was fine-tuned"
        warn(f"{name} {lack}, and {DEFAULT_BACKBONE} could not be downloaded to find good parts")
        return None


def _backbone(
    data: Dataset, name: Any, usual: str, fine_tune: bool, size: int | None
) -> tuple[str, Backbone | None]:
    if not data.holds_images:
        if fine_tune or name not in (None, "none"):
            raise InputError(
                "the data holds features, which need no backbone; give images, or leave out "
                "--backbone and --fine-tune"
            )
        return "features", None
    small = not isinstance(data.inputs, Images) and max(data.inputs.shape[1:3]) <= SMALL
    if name == "none" or (name is None and small and not fine_tune):
        if fine_tune:
            raise InputError(
                "there is no backbone to fine-tune; name one, or leave out --fine-tune"
            )
        return "none", None
    given = usual if name is None else name
    weights = load_backbone(given, size=size or _benchmark_size(data))
    if isinstance(given, str | os.PathLike):
        return os.fspath(given), weights
    return dict(weights.config.layout).get("name", "given"), weights


def _benchmark_size(data: Dataset) -> int | None:
    """Image files are read at the backbone's own size, unless their benchmark says otherwise."""
    is_stated = isinstance(data.inputs, Images) and data.inputs.size != Images.size
    return data.inputs.size if is_stated else None  # type: ignore[union-attr]
