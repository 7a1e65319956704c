"""What every method in a comparison shares: the encoder, the batches and the budget."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from causal_jax._internal import cells, devices
from causal_jax.backbones.backbone import Backbone
from causal_jax.backbones.phrases import Describer
from causal_jax.bases import aligned
from causal_jax.data import rows
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError
from causal_jax.models.network import Architecture, BodyKind, Network
from causal_jax.training.settings import Space

UNIT_LENGTH_FROM = 64
"""Vectors this wide are embeddings, whose length is mostly a trait of the domain. Narrower ones may
be measurements, and keep their length."""


class Pace(NamedTuple):
    """Learning rates that protect a pretrained body while the layers after it are untrained.

    Attributes:
        ramp: the share of the steps over which the body's learning rate rises from zero.
        boost: how many times faster the other layers learn.
    """

    ramp: float = 0.0
    boost: float = 1.0


class Reviewed(NamedTuple):
    """A suspect that the user has named. One from another run has a `signature` to know it by."""

    name: str
    signature: Mapping[str, Any] | None = None


@dataclasses.dataclass(frozen=True)
class Setup:
    """What `presets.choose` decided.

    Attributes:
        body: the kind of encoder. An `adapter` is one hidden layer on top of features.
        widths, strides: of the body's layers. An adapter is at least four times the classes wide.
        backbone: pretrained weights. They are trained in a `backbone` body, and otherwise frozen.
        steps: the number of updates.
        batch_size: examples from each source domain in an update.
        evaluate_every: the steps between checks on held-out source data.
        validate_on: the most held-out examples of each source that a check uses.
        augment: whether training images get DomainBed's augmentation.
        standardise: whether to centre and scale inputs by the sources. Pixels are otherwise 0 to 1.
        precision: `float32`, `bfloat16` or `auto`, for the body or the frozen backbone.
        defaults: changes to the default settings of every method that has them.
        search: changes to the search spaces.
        trials: how many settings each method tries. With `steps` and `batch_size`, the budget.
        settings: values that the user fixed, as `name` or as `method.name`.
        ignore, accept: the suspects that the user said should not count, and should.
        describer: the model that matches images with words, if any are used.
        size: the side that image files are read at.
        preset, backbone_name: for the record.
        pace: of a backbone that is trained.
        own_defaults: further changes to the defaults, by the name of a method's class.
        general: the backbone that parts and traits come from, if `backbone` is too narrow for that.
    """

    body: BodyKind = "adapter"
    widths: tuple[int, ...] = (64,)
    strides: tuple[int, ...] = ()
    backbone: Backbone | None = None
    steps: int = 500
    batch_size: int = 32
    evaluate_every: int = 50
    validate_on: int = 2000
    augment: bool = False
    standardise: bool = True
    precision: str = "float32"
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    search: Mapping[str, Space | None] = dataclasses.field(default_factory=dict)
    trials: int = 1
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    ignore: tuple[Reviewed, ...] = ()
    accept: tuple[Reviewed, ...] = ()
    describer: Describer | None = None
    size: int = 32
    preset: str = "cpu"
    backbone_name: str = "features"
    pace: Pace = Pace()  # noqa: RUF009
    own_defaults: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    general: Backbone | None = None

    def __post_init__(self) -> None:
        for name, least in (("steps", 1), ("batch_size", 2), ("evaluate_every", 1)):
            if getattr(self, name) < least:
                raise InputError(f"{name}={getattr(self, name)} is too small; use at least {least}")

    @property
    def trains_on_images(self) -> bool:
        return self.body not in ("identity", "adapter")

    @property
    def frozen(self) -> Backbone | None:
        """The backbone that turns images into features first, if any does."""
        return None if self.body == "backbone" else self.backbone

    @property
    def tuned(self) -> Backbone | None:
        """The backbone that is trained, if any is."""
        return self.backbone if self.body == "backbone" else None

    @property
    def describing(self) -> Backbone | None:
        """The backbone that parts and traits come from."""
        return self.general or self.backbone

    @property
    def describer_key(self) -> str | None:
        """Changes when the describer's weights do."""
        return self.describer.fingerprint if self.describer else None

    def describe(self) -> dict[str, Any]:
        """All that decides one run of training, as JSON."""
        names = "steps batch_size evaluate_every validate_on augment standardise precision"
        return {
            "body": self.body,
            "widths": list(self.widths),
            "strides": list(self.strides),
            "backbone": self.tuned and self.tuned.fingerprint(),
            **{name: getattr(self, name) for name in names.split()},
            "defaults": dict(self.defaults),
        } | ({} if self.pace == Pace() else {"pace": self.pace._asdict()})

    def describe_all(self) -> dict[str, Any]:
        """`describe`, with what decides the features and the search too."""
        return (
            {
                "preset": self.preset,
                "backbone": self.backbone_name,
                "weights": self.frozen and self.frozen.fingerprint(),
                "precision": self.precision,
                "trials": self.trials,
                "settings": {key: str(value) for key, value in self.settings.items()},
                "setup": self.describe(),
            }
            | ({"ignore": [each.name for each in self.ignore]} if self.ignore else {})
            | ({"describer": self.describer.name} if self.describer else {})
            | ({"general": self.general.fingerprint()} if self.general else {})
        )


@dataclasses.dataclass(frozen=True)
class Task:
    """What an algorithm knows of the sources when it builds its model."""

    architecture: Architecture
    domains: int
    mean: np.ndarray
    scale: float
    backbone: Backbone | None = None
    start: Network | None = None

    @classmethod
    def of(cls, train: Dataset, setup: Setup) -> "Task":
        """Plans the network, and measures the training inputs."""
        on_images = setup.trains_on_images
        if on_images != train.holds_images:
            has, needs = ("features", "images") if on_images else ("images", "features")
            raise InputError(f"a {setup.body!r} encoder needs {needs}, and the data holds {has}")
        shape, classes = tuple(train.inputs.shape[1:]), len(train.classes)
        architecture = Architecture(
            shape,
            classes,
            setup.body,
            tuple(max(w, 4 * classes) for w in setup.widths) if not on_images else setup.widths,
            setup.strides,
            backbone=setup.tuned.config if setup.tuned else None,
            unit_length=setup.standardise and not on_images and shape[0] >= UNIT_LENGTH_FROM,
            dtype=devices.compute_dtype(setup.precision) if on_images else "float32",
        )
        mean, scale = np.zeros(shape[-1]), 255.0 if on_images and not setup.tuned else 1.0
        if setup.standardise and not setup.tuned:
            mean, scale = _moments(train, architecture.unit_length)
        return cls(architecture, len(train.domain_names), mean, scale, setup.tuned)

    def feature_width(self) -> int:
        """The width of the planned encoder's output."""
        return jax.eval_shape(lambda: Network(self.architecture, rngs=nnx.Rngs(0))).encoder.width

    def network(self, rngs: nnx.Rngs, **changes: Any) -> Network:
        """A fresh network, with `changes` to the planned architecture, or a copy of `start`."""
        if self.start:
            return jax.tree.map(jnp.asarray, self.start)
        architecture = dataclasses.replace(self.architecture, **changes)
        backbone = jax.tree.map(jnp.asarray, self.backbone)
        network = Network(architecture, rngs=rngs, backbone=backbone)
        network.encoder.scaler.mean.set_value(jnp.asarray(self.mean, jnp.float32))
        network.encoder.scaler.scale.set_value(jnp.asarray(self.scale, jnp.float32))
        return network


def _moments(train: Dataset, unit_length: bool) -> tuple[np.ndarray, float]:
    """The mean of each feature or channel, and the one scale that gives unit mean variance."""
    if train.holds_images:
        x = train.inputs[np.arange(0, len(train), 1 + len(train) // 4096)].astype(np.float32)
        return x.mean(axis=(0, 1, 2), dtype=float), float(x.std(dtype=float)) or 1.0
    z: Any = rows.mapped(train.inputs, cells.at_unit_length) if unit_length else train.inputs
    mean, variances = cells.moments(z, aligned.cell_weights(train.labels, train.domains))
    return mean, float(np.sqrt(variances.mean())) or 1.0
