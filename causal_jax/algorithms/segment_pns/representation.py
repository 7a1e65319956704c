"""Stage I: a representation of the sources, cut into segments."""

import dataclasses
from typing import Any

import numpy as np

from causal_jax import segments
from causal_jax._internal import cells
from causal_jax.algorithms import GradientMethod, Task
from causal_jax.algorithms.linear import Scaling
from causal_jax.bases import aligned
from causal_jax.data import rows
from causal_jax.data.record import Dataset
from causal_jax.data.splits import Sources
from causal_jax.models import Generator
from causal_jax.models.mlp import MLP
from causal_jax.models.network import Architecture, Network
from causal_jax.training.evaluation import encode
from causal_jax.training.trials import train_in
from causal_jax.training.workspace import Workspace

ENCODE_AT_MOST = 10_000
"""Training images of each source. A small head gains little from more."""


@dataclasses.dataclass(frozen=True, eq=False)
class Representation:
    """The sources as vectors, and the encoder and neck of a `network` that makes such vectors."""

    network: Network
    sources: Sources
    generator: Generator | None = None

    @property
    def width(self) -> int:
        return self.sources.train.inputs.shape[1]


def frozen(workspace: Workspace) -> Representation:
    """The given features, scaled by the statistics of the training sources."""

    def stage() -> Representation:
        task = Task.of(workspace.sources.train, workspace.setup)
        plan = dataclasses.replace(task.architecture, body="identity", widths=())
        return _scaled(Network.linear(plan, task.mean, task.scale), workspace)

    return workspace.once("frozen", stage)


def by_column(workspace: Workspace, spread: np.ndarray) -> Representation:
    """The given features, each in units of its own `spread`."""

    def stage() -> Representation:
        z, classes = workspace.sources.train.inputs, workspace.sources.train.classes
        plan = Architecture(z.shape[1:], len(classes), column_scales=True)
        return _scaled(Network.linear(plan, cells.moments(z)[0], spread), workspace)

    return workspace.once("by column", stage)


def _scaled(network: Network, workspace: Workspace) -> Representation:
    scaler = network.encoder.scaler
    scaling = Scaling(
        scaler.unit_length, np.asarray(scaler.mean[...]), np.asarray(scaler.scale[...])
    )

    def scaled(data: Dataset) -> Dataset:
        return data.with_inputs(rows.mapped(data.inputs, scaling.__call__))

    return Representation(
        network, Sources(scaled(workspace.sources.train), scaled(workspace.held_out))
    )


def learned(workspace: Workspace, method: GradientMethod) -> Representation:
    """The features of an encoder that `method` trains."""

    def stage() -> Representation:
        run = train_in(workspace.labelled(stage="encoder"), method)
        generator = getattr(run.last, "generator", None)
        return Representation(run.network, _encoded(run.network, workspace), generator)

    return workspace.once(method, stage)


def scatter(workspace: Workspace, base: Representation) -> aligned.Scatter:
    """That of the training vectors."""
    data: Any = base.sources.train
    given = data.inputs, data.labels, data.domains, len(data.classes)
    return workspace.once(("scatter", base), lambda: aligned.scatter(*given))


def in_aligned_basis(
    workspace: Workspace, base: Representation, **options: Any
) -> tuple[Representation, segments.Segments]:
    """`base` in the basis of `aligned.aligned_basis`, which takes the `options`."""
    basis = aligned.aligned_basis(moments := scatter(workspace, base), **options)
    kernel = (basis.directions / moments.scale).astype(np.float32)
    bias = -moments.mean @ kernel
    train, held_out = base.sources.train, base.sources.validation
    network = base.network.with_layers(neck=MLP.linear(kernel, bias))
    sources = Sources(
        train.with_inputs(rows.mapped(train.inputs, lambda z: z @ kernel + bias)),
        held_out.with_inputs(cells.product(held_out.inputs, kernel) + bias),
    )
    return Representation(network, sources), basis.segments


def _encoded(network: Network, workspace: Workspace) -> Sources:
    training = workspace.sources.train
    if training.holds_images:
        training = training.at_most(ENCODE_AT_MOST)
    parts = training, workspace.held_out
    return Sources(*(part.with_inputs(encode(network.encoder, part.inputs)) for part in parts))
