"""Training a model's last layer, or all of it, so that some suspects earn it nothing."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causal_jax.algorithms.linear import DECAY, Objective
from causal_jax.backbones.family import Tensors
from causal_jax.data.images import Images
from causal_jax.data.made_images import MadeImage
from causal_jax.data.record import Dataset
from causal_jax.data.splits import Sources
from causal_jax.foreign.fine_tuning import fine_tuned, their_tensors
from causal_jax.foreign.last_layer import Function, LastLayer, Weights, remembering
from causal_jax.foreign.model import Foreign, pictures_of
from causal_jax.removal.debiasing import DebiasedSources, fitted_without, with_crossed, with_offsets
from causal_jax.suspects.protocol import Suspect
from causal_jax.training import logistic
from causal_jax.training.workspace import Workspace


class Mended(NamedTuple):
    """The new `weights` of the last layer, the `features` under them, and any other new tensors.

    `crossed` names the suspects that it was shown in altered images.
    """

    weights: Weights
    features: Function
    tensors: Tensors
    crossed: Sequence[str] = ()


def mend(
    model: Foreign, layer: LastLayer, suspects: Sequence[Suspect], workspace: Workspace, steps: int
) -> Mended:
    """The last layer is solved to its optimum, after `steps` of training for the whole network."""
    features, tensors, seed = layer.features, dict[str, np.ndarray](), workspace.seed
    parts = workspace.sources.train, workspace.sources.validation
    own = model.columns(parts[0].classes, max(2, len(layer.weights.weight)))
    if steps and layer.body:
        sized, head = functools.partial(_sized, model), _rows(layer.weights)[own]
        images = Sources(*map(sized, parts))
        debiased = with_crossed(with_offsets(suspects, images, None), images.train, sized, seed)
        start = Weights(head[:, :-1], head[:, -1])
        body = fine_tuned(layer.body(), start, workspace.on(debiased.sources), steps)
        features, tensors = remembering(body.features()), their_tensors(body)

    read = functools.partial(_read, model, features)
    sources = Sources(*map(read, parts))
    new, debiased = fitted_without(
        suspects,
        sources,
        None,
        read,
        _solved,
        lambda w, data: w(np.asarray(data.inputs)).argmax(1),
        seed,
    )
    weights = in_place_of(layer.weights, new, own, np.asarray(sources.train.inputs))
    return Mended(weights, features, tensors, debiased.crossed)


def _with_inputs(data: Dataset, inputs: np.ndarray | Images) -> Dataset:
    """Suspects still read the images and the features that they were found in."""
    return dataclasses.replace(data, inputs=inputs, originals=data.images, general=data.vectors)


def _sized(model: Foreign, data: Dataset) -> Dataset:
    """The images as the model reads them."""
    whole = pictures_of(data)
    made = [MadeImage(lambda row=row: model.pixels.sized(whole(row))) for row in range(len(data))]  # type: ignore[misc]
    return _with_inputs(data, Images(made, model.pixels.shape[0]).decoded_once())


def _read(model: Foreign, features: Function, data: Dataset) -> Dataset:
    """What the last layer is given of each image."""
    found = map(features, model.batches(data, "Reading the model's features"))
    return _with_inputs(data, np.concatenate(list(found), dtype=np.float32))


def _solved(debiased: DebiasedSources) -> Weights:
    """A row for each class. The features get one scale, which folds back into the weights."""
    z = np.asarray((data := debiased.sources.train).inputs)
    mean, scale = z.mean(axis=0), np.sqrt(z.var(axis=0).sum()) + 1e-12
    weights, offsets, multiple = Objective.of(data, data.offsets, embedded=True)
    found = logistic.fit(
        (z - mean) / scale,
        data.labels,
        len(data.classes),
        decay=DECAY * multiple,
        weights=weights,
        offsets=offsets,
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
