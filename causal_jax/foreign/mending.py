"""Training a model's last layer, or all of it, on lessons in which its shortcuts earn nothing."""

from typing import NamedTuple

import numpy as np

from causal_jax._internal import overlap, progress
from causal_jax.algorithms.linear import DECAY
from causal_jax.backbones.extraction import extract_features
from causal_jax.backbones.family import Tensors
from causal_jax.data.images import to_pillow
from causal_jax.foreign.fine_tuning import Batch, fine_tuned, their_tensors
from causal_jax.foreign.last_layer import Function, LastLayer, Weights
from causal_jax.foreign.model import BATCH, Foreign, pictures_of
from causal_jax.suspects.lessons import Drawn, Lessons
from causal_jax.training import logistic
from causal_jax.training.log import Log

SWAPS = 4
"""For each training image."""


class Mended(NamedTuple):
    """The new `weights` of the last layer, the `features` under them, and any other new tensors."""

    weights: Weights
    features: Function
    tensors: Tensors


def mend(
    model: Foreign,
    layer: LastLayer,
    lessons: Lessons,
    steps: int,
    seed: int,
    log: Log | None = None,
) -> Mended:
    """The last layer is solved to its optimum, after `steps` of training for the whole network."""
    features, tensors = layer.features, dict[str, np.ndarray]()
    own = model.columns(lessons.data.classes, max(2, len(layer.weights.weight)))
    if steps and layer.body:

        def batch_at(step: int) -> Batch:
            drawn = lessons.batch(BATCH, np.random.default_rng([seed, step]))
            return Batch(_images(model, lessons, drawn), drawn.labels, drawn.offsets)

        head = _rows(layer.weights)[own]
        start = Weights(head[:, :-1], head[:, -1])
        body, _ = fine_tuned(layer.body(), start, batch_at, steps, log)
        tensors = their_tensors(body)

        def features(images: np.ndarray) -> np.ndarray:
            return extract_features(body.backbone, images, cache=False)[:, body.reads]

    drawn = lessons.all(SWAPS, np.random.default_rng(seed))
    z = features_of(model, features, lessons, drawn)
    return Mended(in_place_of(layer.weights, solved(z, drawn), own, z), features, tensors)


def features_of(model: Foreign, features: Function, lessons: Lessons, drawn: Drawn) -> np.ndarray:
    batches = np.split(np.arange(len(drawn.rows)), range(BATCH, len(drawn.rows), BATCH))
    found = []
    with progress.bar("Reading the model's features", len(drawn.rows)) as advance:
        for images in overlap.prefetch(
            lambda at: _images(model, lessons, drawn.take(at)), batches, 2
        ):
            found.append(np.asarray(features(images), np.float32))
            advance(len(images))
    return np.concatenate(found)


def solved(z: np.ndarray, drawn: Drawn) -> Weights:
    """A row for each class."""
    mean, scale = z.mean(axis=0), np.sqrt(z.var(axis=0).sum()) + 1e-12
    _, _, _, labels, weights, offsets = drawn
    found = logistic.fit(
        (z - mean) / scale, labels, offsets.shape[1], decay=DECAY, weights=weights, offsets=offsets
    )
    kernel = found.kernel[0] / scale
    return Weights(kernel.T, found.bias[0] - mean @ kernel)


def in_place_of(old: Weights, new: Weights, own: list[int], z: np.ndarray) -> Weights:
    """The `old` layer with `new` rows for its `own` classes, on features like `z`.

    Only their differences were learned. They keep their old mean, and, if there are other outputs
    to compete with, their old spread.
    """
    whole, rows, z = _rows(old), _rows(new), np.column_stack([z, np.ones(len(z), z.dtype)])
    was = whole[own]
    rows = rows - rows.mean(axis=0)
    if len(whole) > len(own):
        rows *= np.sqrt((z @ was.T).var(axis=1).mean() / (z @ rows.T).var(axis=1).mean())
    whole[own] = rows + was.mean(axis=0)
    whole = whole[1:] - whole[:1] if len(old.weight) == 1 else whole
    if old.bias is not None:
        return Weights(whole[:, :-1], whole[:, -1])
    constant = np.linalg.lstsq(z[:, :-1], z[:, -1], rcond=1e-4)[0]  # It stands in for a bias.
    return Weights(whole[:, :-1] + np.outer(whole[:, -1], constant), None)


def _rows(weights: Weights) -> np.ndarray:
    """`[outputs, features + 1]`, with the bias last, and with both sides of a lone output."""
    weight, bias = weights
    rows = np.column_stack([weight, 0 * weight[:, 0] if bias is None else bias])
    return np.vstack([0 * rows, rows]) if len(rows) == 1 else rows


def _images(model: Foreign, lessons: Lessons, drawn: Drawn) -> np.ndarray:
    """As the model reads them. A swap waits for the decoding threads, so it can't run on one."""
    intact = pictures_of(lessons.data)

    def image(row: int, donor: int, swap: int) -> np.ndarray:
        made = intact(row) if swap < 0 else to_pillow(lessons.swaps[swap].images(row, donor))
        return model.pixels.sized(made)

    return np.array(list(map(image, drawn.rows, drawn.donors, drawn.swaps)))
