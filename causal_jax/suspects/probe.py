"""A cue for every example, from the few whose side of it is known."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from causal_jax._internal.cells import residuals
from causal_jax.bases.traits import Traits, shared_axes
from causal_jax.data.record import Dataset
from causal_jax.training import logistic

MIN_MARKED = 3
"""Of the marked examples on a side."""
DECAY = 1e-2
AXES, SAMPLE = 32, 4000


class Probe(NamedTuple):
    """A linear classifier of the sides, on the directions in which every class varies.

    So few examples would otherwise teach it the class, or their own quirks.
    """

    axes: Traits
    head: logistic.Linear

    @classmethod
    def fit(cls, data: Dataset, sides: np.ndarray, *, embedded: bool) -> Self:
        """`sides` is `[n]`, with "" for the examples that are not marked."""
        z = data.vectors
        assert z is not None
        some, axes = slice(None, None, 1 + len(z) // SAMPLE), Traits(embedded, 0 * z[0], np.eye(0))
        within = residuals(axes.centred(z[some]), data.labels[some], data.domains[some])
        directions = shared_axes(within, data.labels[some])[:, :AXES]
        directions /= np.sqrt(np.square(within @ directions).sum(axis=1).mean()) + 1e-12
        axes = Traits(embedded, axes.centred(z[some]).mean(axis=0), directions)
        marked = sides != ""
        names, side = np.unique(sides[marked], return_inverse=True)
        cells = side * len(data.classes) + data.labels[marked]
        weights = 1 / np.bincount(cells)[cells]
        head = logistic.fit_small(axes(z[np.flatnonzero(marked)]), side, len(names), DECAY, weights)
        return cls(axes, head)

    def __call__(self, data: Dataset) -> np.ndarray:
        """`[n, sides]`, the probability of each."""
        assert data.vectors is not None
        return softmax(self.head(self.axes(data.vectors))[0], axis=1)
