"""Small offline datasets made from the 1,797 handwritten digits that ship with scikit-learn."""

import numpy as np

from causal_jax.data.datasets import multidomain, transforms
from causal_jax.data.record import Dataset

COLOUR_AGREEMENT = {"10": 0.1, "80": 0.8, "90": 0.9}
LABEL_NOISE = 0.25
COPIES = 6


def shifted() -> Dataset:
    """The digits, framed like MNIST, under the eight shifts. Three in ten are `Subset.TEST`."""
    images, digits = _originals()
    enlarged = transforms.resize(images, 24).astype(np.float32)
    # Enlarging smears the strokes; a steeper ramp from black to white makes them crisp again.
    crisp = (2 * (enlarged - 64)).clip(0, 255).astype(np.uint8)
    framed = np.pad(crisp, [(0, 0), (4, 4), (4, 4)])
    return multidomain.build(framed, digits, _rank_in_class(digits) < 0.3, "digits")


def coloured() -> Dataset:
    """The Colored MNIST task of "Invariant Risk Minimization" (Arjovsky et al.), at 8 × 8.

    The label says whether the digit is 5 or more, and is flipped a quarter of the time. Green
    stands for label 1 and red for label 0, as often as the domain's name says in percent. Each
    domain has a third of the originals, and repeats them with fresh flips and colours.
    """
    images, digits = _originals()
    rng = np.random.default_rng(0)
    homes = (_rank_in_class(digits) * len(COLOUR_AGREEMENT)).astype(np.int32)
    originals = np.repeat(np.argsort(homes, kind="stable"), COPIES)
    domains, count = homes[originals], len(originals)
    labels = (digits[originals] >= 5) ^ (rng.random(count) < LABEL_NOISE)
    agrees = rng.random(count) < np.array(list(COLOUR_AGREEMENT.values()))[domains]
    inputs = np.zeros((count, 8, 8, 3), np.uint8)
    inputs[np.arange(count), :, :, (labels == agrees).astype(int)] = images[originals]
    return Dataset(
        inputs,
        labels.astype(np.int32),
        domains,
        ("0-4", "5-9"),
        tuple(COLOUR_AGREEMENT),
        name="coloured-digits",
        groups=originals,
    )


def _originals() -> tuple[np.ndarray, np.ndarray]:
    from sklearn.datasets import load_digits

    bundle = load_digits()
    return np.rint(bundle.images * (255 / 16)).astype(np.uint8), bundle.target


def _rank_in_class(digits: np.ndarray) -> np.ndarray:
    """A fixed random order within each class, as fractions spread evenly from 0 to 1."""
    rng = np.random.default_rng(0)
    rank = np.empty(len(digits))
    for digit in np.unique(digits):
        rows = np.flatnonzero(digits == digit)
        rank[rows] = (rng.permutation(len(rows)) + 0.5) / len(rows)
    return rank
