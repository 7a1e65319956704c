"""Running a network over data of any size, on all devices."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from scipy.special import log_softmax

from causal_jax._internal import devices
from causal_jax.data.record import Dataset, Inputs
from causal_jax.data.streaming import map_batches
from causal_jax.models import Encoder
from causal_jax.models.network import Network

MAX_WEIGHT = 200
"""The most that one example's weight in `validate` can grow."""


def over_runs(function: Callable[..., Any], runs: int, axes: Sequence[int | None]) -> Any:
    """`vmap` over a leading axis of runs. A single run is unwrapped, and so compiles as it is."""
    if runs > 1:
        return jax.vmap(function, tuple(axes))

    def single(*arguments: Any) -> Any:
        pairs = zip(arguments, axes, strict=True)
        inner = [a if axis is None else jax.tree.map(lambda x: x[0], a) for a, axis in pairs]
        return jax.tree.map(lambda x: x[None], function(*inner))

    return single


def stack(trees: Sequence[Any]) -> Any:
    """Joins like pytrees along a new first axis, on the host."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _apply_one(
    method: Any, structure: Any, leaves: list[jax.Array], x: jax.Array, *context: Any
) -> Any:
    # A TPU's default rounds to bfloat16, and a GPU's to TF32: either can flip a close argmax.
    with jax.default_matmul_precision("highest"):
        return method(structure.unflatten(leaves), x, *context)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _apply(
    method: Any, structure: Any, leaves: list[jax.Array], x: jax.Array, *context: Any
) -> Any:
    one = functools.partial(_apply_one, method, structure)
    axes = (0, None, *[0] * len(context))
    return over_runs(one, len(leaves[0]), axes)(leaves, x, *context).swapaxes(0, 1)


def _stream(
    method: Any, stacked: Any, inputs: Inputs, rows: np.ndarray, *context: np.ndarray
) -> Iterator[np.ndarray]:
    leaves, structure = jax.tree.flatten(stacked)
    leaves, context = devices.replicate((leaves, context))
    return map_batches(lambda x: _apply(method, structure, leaves, x, *context), inputs, rows)


def _logits_together(networks: Network, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
    """`[rows, runs, classes]` from stacked networks. The rows count as one domain."""
    context = []
    if networks.architecture.context != "none":
        parts = _stream(Network.context_of, networks, inputs, rows)
        context = [np.sum([part.sum(axis=0) for part in parts], axis=0) / len(rows)]
    return np.concatenate(list(_stream(Network.__call__, networks, inputs, rows, *context)))


def logits(network: Network, inputs: Inputs) -> np.ndarray:
    """`[n, classes]`. MTL and ARM take their context from all of `inputs`, so pass one domain."""
    return _logits_together(stack([network]), inputs, np.arange(len(inputs)))[:, 0]


def encode(encoder: Encoder, inputs: Inputs) -> np.ndarray:
    """The encoder's features, `[n, width]`."""
    parts = _stream(Encoder.__call__, stack([encoder]), inputs, np.arange(len(inputs)))
    return np.concatenate([part[:, 0] for part in parts])


def logits_of_all(networks: Sequence[Network], inputs: Inputs) -> list[np.ndarray]:
    """Each network's logits. Networks that hold the same encoder object run it once."""
    families: dict[int, list[int]] = {}
    for index, network in enumerate(networks):
        families.setdefault(id(network.encoder), []).append(index)
    predicted: dict[int, np.ndarray] = {}
    for family in families.values():
        found = _of_a_family([networks[index] for index in family], inputs)
        predicted |= zip(family, found, strict=True)
    return [predicted[index] for index in range(len(networks))]


def _of_a_family(networks: Sequence[Network], inputs: Inputs) -> list[np.ndarray]:
    if networks[0].architecture.context != "none":
        return [logits(network, inputs) for network in networks]
    encoder = _compiled(Encoder.__call__, networks[0].encoder)
    heads = [_compiled(_through, (each.neck, each.head)) for each in networks]

    def answers(x: jax.Array) -> list[jax.Array]:
        features = encoder(x)
        return [head(features) for head in heads]

    batches = map_batches(answers, inputs, np.arange(len(inputs)))
    return list(map(np.concatenate, zip(*batches, strict=True)))


def _through(layers: Sequence[Any], x: jax.Array) -> jax.Array:
    return functools.reduce(lambda x, layer: x if layer is None else layer(x), layers, x)


def _compiled(method: Any, module: Any) -> Callable[[jax.Array], jax.Array]:
    leaves, structure = jax.tree.flatten(module)
    return functools.partial(_apply_one, method, structure, devices.replicate(leaves))


def validation_weights(data: Dataset) -> np.ndarray:
    """Each example's weight in validation, `[n]`.

    Plain accuracy prefers a model that takes a shortcut. So while a shortcut is being removed, the
    examples whose class it predicts badly weigh more.
    """
    if data.offsets is None:
        return data.votes()
    votes, cells = data.votes(), data.domains * len(data.classes) + data.labels
    surprise = np.exp(-data.offsets[np.arange(len(data)), data.labels]).clip(max=MAX_WEIGHT)
    return votes * surprise / np.bincount(cells, votes)[cells]


def validate(networks: Network, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The accuracy and the loss of stacked networks, each `[runs, domains]`."""
    rows = np.arange(len(data))
    domains = data.domains == np.arange(len(data.domain_names))[:, None]
    scores = np.empty(
        (len(data), len(networks.head.layers[0].kernel[...]), len(data.classes)), "f4"
    )
    for some in [rows] if networks.architecture.context == "none" else map(np.flatnonzero, domains):
        scores[some] = _logits_together(networks, data.inputs, some)
    with np.errstate(invalid="ignore"):
        losses = -log_softmax(scores, axis=-1)[rows, :, data.labels]
    weights, right = validation_weights(data), scores.argmax(axis=-1) == data.labels[:, None]
    accuracy, loss = (
        np.stack([np.average(each[own], 0, weights[own]) for own in domains], axis=1)
        for each in (right, losses)
    )
    return accuracy, loss
