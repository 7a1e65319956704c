"""The directions in which the gaps between the classes differ most between the sources."""

from typing import Self

import numpy as np

from causal_jax._internal import cells
from causal_jax.algorithms.linear import Scaling
from causal_jax.bases.traits import Traits
from causal_jax.data.record import Dataset
from causal_jax.data.splits import deal, stratified
from causal_jax.suspects.expert import TAUGHT
from causal_jax.suspects.protocol import Context, Suspect

FOLDS = 5


class DomainCue(Suspect):
    """Nothing speaks against a direction in the features, but that its meaning changes.

    It is fitted to the labels, so an example gets its values from a fit that left it out.
    """

    name = "domain-cue"
    kind = "features"
    needs = "features from two domains or more"
    plainness = 1.1
    removed_unasked = True
    reason = None

    def __init__(self, data: Dataset, embedded: bool) -> None:
        some = data.take(stratified(data, TAUGHT, 0))
        scaling, folds = Scaling.of(some.inputs, embedded=embedded), deal(some, FOLDS, 0)
        z = scaling(some.inputs)
        whole, fits = _directions(z, some), []
        for rows in (folds != fold for fold in range(FOLDS)):
            own = _directions(z[rows], some.take(rows)) if rows.any() else whole
            left, _, right = np.linalg.svd(own @ whole.T, full_matrices=False)
            fits.append((left @ right).T @ own)  # Turned to match the whole fit.
        unscaled = (np.vstack([*fits, whole]) / scaling.scale).T.astype(np.float32)
        self.along = Traits(scaling.unit_length, scaling.mean, unscaled)
        self.folds = dict(zip(_numbers(some), folds.tolist(), strict=True))

    @classmethod
    def choices(cls, context: Context) -> list[str]:
        several = len(context.data.domain_names) > 1
        return [cls.name] * (several and not context.setup.trains_on_images)

    @classmethod
    def named(cls, name: str, context: Context) -> Self:
        return cls(context.data, context.embedded)

    @classmethod
    def find(cls, context: Context) -> list[Self]:
        """Parts say more, where there are any."""
        if context.parts or context.data.holds_images or context.answers is not None:
            return []
        return [cls.named(name, context) for name in cls.choices(context)]

    @classmethod
    def subject(cls, name: str) -> str:
        return "a cue whose link to the class differs between domains"

    def values(self, data: Dataset) -> np.ndarray:
        each = self.along(data.vectors).reshape(len(data), FOLDS + 1, -1)
        return each[np.arange(len(data)), [self.folds.get(n, FOLDS) for n in _numbers(data)]]

    def refitted(self, data: Dataset) -> Self:
        return type(self)(data, self.along.unit_length)


def _numbers(data: Dataset) -> list[int]:
    return list(range(len(data))) if data.numbers is None else data.numbers.tolist()


def _directions(z: np.ndarray, data: Dataset) -> np.ndarray:
    counts = data.counts()
    means = np.zeros((*counts.shape, z.shape[1]), np.float32)
    means[counts > 0] = cells.means(z, data.domains * len(data.classes) + data.labels)[0]
    rest = (np.sqrt(counts)[..., None] * _not_additive(means, counts)).reshape(-1, z.shape[1])
    return np.linalg.svd(rest, full_matrices=False)[2][: len(data.classes) - 1]


def _not_additive(means: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """What is left of `[domains, classes, features]` by the best sum of a term for each axis.

    The classes' terms are eliminated, which leaves a system as small as the domains are few.
    """
    shares = counts / counts.sum(axis=0).clip(1)

    def centred(table: np.ndarray) -> np.ndarray:
        return table - np.einsum("dc,dcf->cf", shares, table)

    normal = np.diag(counts.sum(axis=1)) - counts @ shares.T
    shifts = np.linalg.lstsq(normal, np.einsum("dc,dcf->df", counts, centred(means)), 1e-10)[0]
    return centred(means - shifts[:, None])
