"""The directions in which the gaps between the classes differ most between the sources."""

from collections.abc import Callable
from typing import Self

import numpy as np

from causal_jax._internal import cells
from causal_jax.algorithms.linear import Scaling
from causal_jax.bases.traits import Traits
from causal_jax.data.record import Dataset
from causal_jax.suspects.protocol import Context, Suspect


class DomainCue(Suspect):
    """Nothing speaks against a direction in the features, but that its meaning changes."""

    name = "domain-cue"
    kind = "features"
    needs = "features from two domains or more"
    tells_the_class = True

    def __init__(self, data: Dataset, scaling: Scaling) -> None:
        counts, z = data.counts(), scaling(data.inputs)
        means = np.zeros((*counts.shape, z.shape[1]), np.float32)
        means[counts > 0] = cells.means(z, data.domains * len(data.classes) + data.labels)[0]
        rest = (np.sqrt(counts)[..., None] * _not_additive(means, counts))[counts > 0]
        directions = np.linalg.svd(rest, full_matrices=False)[2][: len(data.classes) - 1]
        self.scaling, unscaled = scaling, (directions / scaling.scale).T.astype(np.float32)
        self.along = Traits(scaling.unit_length, scaling.mean, unscaled)

    @classmethod
    def choices(cls, context: Context) -> list[str]:
        several = len(context.data.domain_names) > 1
        return [cls.name] * (several and not context.setup.trains_on_images)

    @classmethod
    def named(cls, name: str, context: Context) -> Self:
        z = np.asarray(context.data.inputs)
        return cls(context.data, Scaling.of(z, embedded=context.embedded))

    @classmethod
    def find(cls, context: Context) -> list[Self]:
        """Parts say more, where there are any."""
        if context.parts or context.data.holds_images:
            return []
        return [cls.named(name, context) for name in cls.choices(context)]

    @classmethod
    def subject(cls, name: str) -> str:
        return "a cue whose link to the class differs between domains"

    def values(self, data: Dataset) -> np.ndarray:
        return self.along(np.asarray(data.inputs))

    def precedence(self, data: Dataset, strength: Callable[[Suspect], float]) -> int:
        return 10

    def refitted(self, data: Dataset) -> Self:
        return type(self)(data, self.scaling)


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
