"""The arrays of a report's pictures: examples, their activation maps, and segment swaps."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import log_softmax

from causal_jax.analysis import maps
from causal_jax.backbones.backbone import Backbone
from causal_jax.bases.parts import unpacked
from causal_jax.data.images import Images, thumbnail
from causal_jax.data.record import Dataset
from causal_jax.data.splits import in_turn
from causal_jax.evidence.accuracy import surest_mistakes
from causal_jax.evidence.examples import Examples
from causal_jax.models.network import Network
from causal_jax.segments import Segments
from causal_jax.training.evaluation import logits_of_all

EXAMPLES = 10
THUMBNAIL = 112
SWAPS = 6


def surest_examples(logits: Sequence[np.ndarray], data: Dataset) -> dict[str, np.ndarray]:
    """For each of any heads' `logits` on `data`, the examples whose class it is surest of.

    Returns:
        `images`, `labels`, `domains` and `rows`, each `[heads, examples, ...]`.
    """
    rows = np.stack([_surest(scores, data) for scores in logits])
    images = np.stack([thumbnails(data, row) for row in rows])
    return {
        "images": images,
        "labels": data.labels[rows],
        "domains": data.domains[rows],
        "rows": rows,
    }


def drivers(
    networks: Sequence[Network], data: Dataset, backbone: Backbone | None
) -> dict[str, np.ndarray]:
    """The `surest_examples` of networks, with their activation `maps` where they have any."""
    arrays = surest_examples(logits_of_all(networks, data.inputs), data)
    seen = data.inputs if data.holds_images else data.images

    def maps_of(network: Network, rows: np.ndarray) -> np.ndarray:
        if backbone and data.tokens is not None and data.general is None:
            stored = data.inputs[rows], unpacked(data.tokens.take(rows))
            return np.asarray(maps.from_tokens(network, *stored, data.labels[rows]))
        assert seen is not None
        return maps.activation_maps(network, seen[rows], data.labels[rows], backbone=backbone)

    if seen is not None and maps.has_maps(networks[0], backbone):
        arrays["maps"] = np.stack(list(map(maps_of, networks, arrays["rows"])))
    return arrays


def answered(
    name: str, examples: Examples, rows: np.ndarray, side: int = THUMBNAIL
) -> dict[str, np.ndarray]:
    """Pictures with their labels and the model's answers, filed under `name`."""
    if examples.data.images is None or not len(rows):
        return {}
    return {
        f"{name}.images": thumbnails(examples.data, rows, side),
        f"{name}.labels": examples.data.labels[rows],
        f"{name}.predicted": examples.answers[rows],
    }


def mistakes(examples: Examples) -> dict[str, np.ndarray]:
    """The pictures of an evaluation's `mistakes`."""
    return answered("mistakes", examples, surest_mistakes(examples))


def thumbnails(data: Dataset, rows: np.ndarray, side: int = THUMBNAIL) -> np.ndarray:
    """Small copies of the images at `rows`."""
    assert data.images is not None
    if isinstance(data.images, Images):
        return data.images.thumbnails(rows, side)
    return np.array([thumbnail(image, side) for image in data.images[rows]])


def _surest(logits: np.ndarray, data: Dataset) -> np.ndarray:
    """The rows whose class the logits are surest of, taking the classes in turn."""
    sureness = log_softmax(logits, axis=1)[np.arange(len(data)), data.labels]
    falling = np.argsort(-sureness, kind="stable")
    right = logits.argmax(axis=1)[falling] == data.labels[falling]
    ordered = [in_turn(rows, data.labels) for rows in (falling[right], falling[~right])]
    return np.concatenate(ordered)[:EXAMPLES]


def swaps(
    generator: Callable, segments: Segments, kept: Sequence[int], z: np.ndarray, data: Dataset
) -> dict[str, np.ndarray]:
    """Pairs of images, `[2, pairs, ...]`, and the first of each decoded with parts of the second.

    The parts are none, each segment, those kept, and the others: `[segments + 3, pairs, ...]`.
    """
    rng, domains = np.random.default_rng(0), len(data.domain_names)
    pairs = []
    for index in range(SWAPS):
        first = rng.choice(np.flatnonzero(data.domains == index % domains))
        unlike = (data.labels != data.labels[first]) * 2 + (data.domains == (index + 1) % domains)
        pairs.append((first, rng.choice(np.flatnonzero(unlike == unlike.max()))))
    first, second = np.array(pairs).T
    masks = segments.masks
    chosen = masks[list(kept)].any(axis=0)
    taken = np.stack([np.zeros_like(chosen), *masks, chosen, ~chosen])
    hybrids = np.where(taken[:, None], z[second], z[first])
    decoded = np.asarray(generator(hybrids.reshape(-1, z.shape[1])))
    decoded = np.round(255 * decoded.clip(0, 1)).astype(np.uint8)
    return {
        "originals": np.stack([data.inputs[first], data.inputs[second]]),
        "swaps": decoded.reshape(len(taken), SWAPS, *decoded.shape[1:]),
    }
