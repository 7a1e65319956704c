"""Telling inputs that are unlike the training data, from statistics that give away no example."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import bdtrc

from causal_jax._internal.cells import leading_eigenvectors
from causal_jax._internal.wording import warn
from causal_jax.algorithms.linear import Scaling
from causal_jax.data.record import Dataset, Inputs
from causal_jax.data.splits import stratified
from causal_jax.models.network import Network
from causal_jax.training.evaluation import encode
from causal_jax.training.fitted import Fitted
from causal_jax.training.workspace import Workspace

SAMPLE, FLAGGED = 2000, 0.05
"""The training examples that are summed up, and the share of held-out ones that are flagged."""
MOST_AXES, GROUPS_AN_AXIS = 64, 10
"""With nearly as many axes as examples or patients, the axes would spell those out."""


class Familiar(NamedTuple):
    """A Gaussian over the features, and the Mahalanobis distance from it at which to doubt.

    Attributes:
        unit_length, mean, scale: the `Scaling` of the features.
        axes: `[axes, features]`, the directions in which they vary most.
        variances: along each axis, and last the mean over all other directions.
    """

    unit_length: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    limit: np.ndarray

    @classmethod
    def of(cls, fitted: Fitted, workspace: Workspace) -> Self:
        def features(data: Dataset) -> np.ndarray:
            return features_of(fitted.network, fitted.inputs_of(data))

        train = workspace.sources.train
        sample = train.take(stratified(train, SAMPLE, workspace.seed))
        z, groups = features(sample), len(sample if sample.groups is None else set(sample.groups))
        scaling = Scaling.of(z, embedded=workspace.setup.backbone is not None)
        return cls.around(z, scaling, groups, features(workspace.held_out))

    @classmethod
    def around(cls, z: np.ndarray, scaling: Scaling, groups: int, held_out: np.ndarray) -> Self:
        """From the features `z` of this many `groups`, with the limit set on others."""
        x = scaling(z)
        # An outlier would otherwise get an axis to itself.
        lengths = np.linalg.norm(x, axis=1, keepdims=True).clip(1e-12)
        x = x * np.minimum(1, np.median(lengths) / lengths)
        count = min(MOST_AXES, groups // GROUPS_AN_AXIS, x.shape[1] - 1)
        spread, others = x.T @ x / len(x), x.shape[1] - count
        rising, axes = leading_eigenvectors(spread, count + 1)
        rest = (spread.trace() - rising[1:].sum()) / others
        variances = np.r_[rising[1:], rest].clip(1e-4 / x.shape[1])
        arrays = scaling.mean, scaling.scale, axes.T[1:], variances, 0
        found = cls(np.array(scaling.unit_length), *(np.array(a, np.float32) for a in arrays))
        limit = np.quantile(found.distances(held_out), 1 - FLAGGED)
        return found._replace(limit=np.array(limit, np.float32))

    def distances(self, z: np.ndarray) -> np.ndarray:
        x = Scaling(bool(self.unit_length), self.mean, self.scale)(z)
        along = x @ self.axes.T
        rest = np.square(x - along @ self.axes).sum(axis=1)
        return np.sqrt(np.square(along) @ (1 / self.variances[:-1]) + rest / self.variances[-1])


class Remembered(NamedTuple):
    """What a model of format 2 holds: training rows, and how far from the nearest to doubt."""

    references: np.ndarray
    scale: np.ndarray
    unit_length: np.ndarray
    limit: np.ndarray

    def distances(self, z: np.ndarray) -> np.ndarray:
        x, known = self._scaling(z), self.references - self.references.mean(axis=0)
        nearest = (np.square(known).sum(axis=1) - 2 * x @ known.T).min(axis=1)
        return np.sqrt(np.maximum(np.square(x).sum(axis=1) + nearest, 0))

    def summed_up(self) -> Familiar:
        """The statistics of four rows in five, with the limit set on the fifth."""
        z, held = self.references * self.scale, np.arange(len(self.references)) % 5 == 1
        return Familiar.around(z[~held], self._scaling, int((~held).sum()), z[held])

    @property
    def _scaling(self) -> Scaling:
        return Scaling(
            bool(self.unit_length), self.references.mean(axis=0) * self.scale, self.scale
        )


def features_of(network: Network, inputs: Inputs) -> np.ndarray:
    """What familiarity is judged on: a network's inputs if they are features, or its encoder's."""
    return np.asarray(inputs) if len(inputs.shape) == 2 else encode(network.encoder, inputs)


def warn_of_strangers(strangers: int, total: int) -> None:
    """If they are clearly more than twice the share that held-out examples have."""
    if 2 * strangers > total or (strangers and bdtrc(strangers - 1, total, 2 * FLAGGED) < 0.01):
        warn(
            f"{strangers:,} of {total:,} inputs are unlike the training data, where "
            f"{FLAGGED:.0%} is usual, so don't rely on these predictions; check the inputs, or fit "
            "on examples like them"
        )
