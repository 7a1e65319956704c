"""Training the whole of someone's network in JAX, and putting its weights back in their places."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from causal_jax._internal import overlap, progress
from causal_jax.backbones.backbone import FAMILIES
from causal_jax.errors import DivergedError
from causal_jax.foreign.last_layer import Body, Weights
from causal_jax.models.weights import named_weights
from causal_jax.training.log import Log

RATES = {"resnet": 1e-4, "vit": 2e-5, "siglip": 2e-5}
_FIXED = ("mean", "variance", "positions")
"""Batch norm's statistics, and the position embeddings, which were resampled and can't go back."""


class Batch(NamedTuple):
    """uint8 `images`, their `labels`, and the `offsets` that are added to their logits."""

    images: np.ndarray
    labels: np.ndarray
    offsets: np.ndarray


def fine_tuned(
    body: Body, head: Weights, batch_at: Callable[[int], Batch], steps: int, log: Log | None = None
) -> tuple[Body, Weights]:
    """Both, after Adam with a short warm-up and a cosine decay. `head` has a row for each class."""
    rate = RATES[body.backbone.config.family]
    schedule = optax.warmup_cosine_decay_schedule(0, rate, steps // 10, steps + 1)
    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(schedule))

    def loss(model: Any, batch: Batch) -> jax.Array:
        backbone, (weight, bias) = jax.tree.map_with_path(_held_if_fixed, model)
        logits = backbone(batch.images)[:, body.reads] @ weight.T + bias[None] + batch.offsets
        return optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels).mean()

    @jax.jit
    def step(model: Any, state: Any, batch: Batch) -> Any:
        value, slopes = jax.value_and_grad(loss)(model, batch)
        updates, state = optimiser.update(slopes, state)
        return optax.apply_updates(model, updates), state, value

    model: Any = jax.device_put((body.backbone, head))
    state = optimiser.init(model)
    with progress.bar("Fine-tuning", steps) as advance:
        for taken, batch in enumerate(overlap.prefetch(batch_at, range(steps)), 1):
            model, state, value = step(model, state, batch)
            if log:
                log.add(taken, terms={"cross-entropy": float(value)})
            if not np.isfinite(value):
                raise DivergedError("fine-tuning diverged; repair the last layer alone")
            advance(1)
    backbone, head = jax.device_get(model)
    return body._replace(backbone=backbone), head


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


def _held_if_fixed(path: tuple[Any, ...], weight: jax.Array) -> jax.Array:
    names = jax.tree_util.keystr(path, simple=True, separator=".").split(".")
    return jax.lax.stop_gradient(weight) if {*names} & {*_FIXED} else weight
