"""The directions in which the gaps between the classes differ most between the sources."""

from collections.abc import Callable
from typing import Self

import numpy as np

from causal_jax.algorithms.linear import Scaling
from causal_jax.data.record import Dataset
from causal_jax.suspects.protocol import Context, Suspect


class DomainCue(Suspect):
    """Nothing speaks against a direction in the features, but that its meaning changes."""

    name = "domain-cue"
    kind = "features"
    needs = "features from two domains or more"
    tells_the_class = True

    def __init__(self, data: Dataset, scaling: Scaling) -> None:
        z, counts = scaling(np.asarray(data.inputs)), data.counts()
        cells = np.argwhere(counts > 0)
        means = np.stack([z[(data.domains == d) & (data.labels == c)].mean(0) for d, c in cells])
        trust = np.sqrt(counts[counts > 0])[:, None]
        design = trust * np.hstack([np.eye(n)[cells[:, at]] for at, n in enumerate(counts.shape)])
        rest = trust * means - design @ np.linalg.lstsq(design, trust * means)[0]
        directions = np.linalg.svd(rest, full_matrices=False)[2][: len(data.classes) - 1]
        self.scaling, self.directions = scaling, directions.T.astype(np.float32)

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
        return self.scaling(np.asarray(data.inputs)) @ self.directions

    def precedence(self, data: Dataset, strength: Callable[[Suspect], float]) -> int:
        return 10

    def refitted(self, data: Dataset) -> Self:
        return type(self)(data, self.scaling)
