"""Training the whole of someone's network in JAX, and putting its weights back in their places."""

import dataclasses
from typing import Any

import jax
import numpy as np
import optax
from flax import nnx

from causal_jax.backbones.backbone import FAMILIES
from causal_jax.foreign.last_layer import Body, Weights
from causal_jax.foreign.model import BATCH
from causal_jax.models import Classifier
from causal_jax.models.weights import named_weights
from causal_jax.training.protocol import GradientMethod
from causal_jax.training.setup import Pace, Setup, Task
from causal_jax.training.state import Batch, Model, Terms
from causal_jax.training.trials import train_in
from causal_jax.training.workspace import Workspace

RATES = {"resnet": 1e-4, "vit": 2e-5, "siglip": 2e-5}
_FIXED = ("mean", "variance", "positions")
"""Batch norm's statistics, and the position embeddings, which were resampled and can't go back."""


class FineTuning(GradientMethod):
    """ERM that leaves alone what can't be written back. The head `reads` where that mask is 1."""

    reads: jax.Array

    def optimiser(self, rate: Any) -> optax.GradientTransformation:
        return optax.chain(optax.clip_by_global_norm(1.0), super().optimiser(rate))

    def gradients(self, model: Model, batch: Batch, key: jax.Array) -> tuple[Any, Model, Terms]:
        def allowed(path: tuple[Any, ...], slope: jax.Array) -> jax.Array:
            names = {*jax.tree_util.keystr(path, simple=True, separator=".").split(".")}
            if {"head", "kernel"} <= names:
                return slope * self.reads[:, None]
            return 0 * slope if names & {*_FIXED} else slope

        slopes, model, terms = super().gradients(model, batch, key)
        return jax.tree.map_with_path(allowed, slopes), model, terms


def fine_tuned(body: Body, head: Weights, workspace: Workspace, steps: int) -> Body:
    """After so many `steps` on the workspace's images. `head` has a row for each class."""
    train, config = workspace.sources.train, body.backbone.config
    setup = Setup(
        "backbone",
        backbone=body.backbone,
        steps=steps,
        batch_size=max(2, BATCH // len(train.domain_names)),
        evaluate_every=-(-steps // 4),
        validate_on=200,
        size=config.size,
        pace=Pace(ramp=0.1),
    )
    kernel = np.zeros((body.backbone.width, len(head.weight)), "f4")
    reads = np.zeros(body.backbone.width, "f4")
    kernel[body.reads], reads[body.reads] = head.weight.T, 1
    start = Task.of(train, setup).network(nnx.Rngs(0))
    start = start.with_layers(head=Classifier.linear(kernel, np.asarray(head.bias, "f4")))
    method = FineTuning(reads=reads, learning_rate=RATES[config.family], cosine=True)  # type: ignore[arg-type]
    trained = train_in(dataclasses.replace(workspace, setup=setup), method, start).last.network
    return body._replace(backbone=jax.device_get(trained.encoder.body))


def their_tensors(body: Body) -> dict[str, np.ndarray]:
    """The weights that can train, under the checkpoint's names and in its shapes.

    A family only says how to read them. Given each number's place, that shows where each one goes.
    """
    theirs, config = dict(body.tensors), body.backbone.config
    flat = np.concatenate([each.ravel() for each in theirs.values()], dtype=np.float32)
    ends = np.cumsum([each.size for each in theirs.values()])[:-1]

    def named(numbers: np.ndarray) -> dict[str, np.ndarray]:
        pieces = zip(theirs.items(), np.split(numbers, ends), strict=True)
        return {name: piece.reshape(old.shape) for (name, old), piece in pieces}

    ours, trained = named_weights(body.backbone.net), np.zeros(len(flat), bool)
    places = named(np.arange(len(flat)))
    for name, at in FAMILIES[config.family].read_weights(places, dict(config.layout), config.size):
        if not name.endswith(_FIXED):
            flat[at], trained[at] = ours[name], True
    changed = named(trained)
    return {name: values for name, values in named(flat).items() if changed[name].any()}
