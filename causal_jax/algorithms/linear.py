"""The class-balanced linear head: the plain classifier that the default must never fall below."""

from typing import Any, NamedTuple

import numpy as np

from causal_jax._internal import cells
from causal_jax.data import rows
from causal_jax.data.record import Dataset
from causal_jax.data.splits import Sources
from causal_jax.models import Classifier
from causal_jax.models.network import Architecture, Network
from causal_jax.training import logistic
from causal_jax.training.fitted import Fitted
from causal_jax.training.method import Method
from causal_jax.training.settings import setting, times
from causal_jax.training.state import Model
from causal_jax.training.workspace import Workspace

DECAY = 1e-4
"""Weak, because a strong penalty favours a shortcut, which has the larger variance."""
MIN_EXAMPLES_FOR_WEAK_DECAY = 4000
"""With a smaller effective sample, a head on given features needs a stronger penalty."""
SITE_REMOVAL_DECAY_FACTOR = 5.0
"""The penalty may be stronger when the site is removed, as it then can't favour the site."""


class Scaling(NamedTuple):
    """Centres vectors, and scales them to a mean squared length of one."""

    unit_length: bool
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, z: Any, *, embedded: bool) -> "Scaling":
        """Embeddings get one scale. Other columns may be in any units, so each gets its own."""
        mean, variance = cells.moments(rows.mapped(z, cells.at_unit_length) if embedded else z)
        total = np.full_like(variance, variance.sum()) if embedded else variance * len(variance)
        scale = np.sqrt(np.where(total > 0, total, 1))
        return cls(embedded, mean.astype("f4"), scale.astype("f4"))

    def __call__(self, z: Any) -> np.ndarray:
        return cells.scaled(z, *self)


class Objective(NamedTuple):
    """Weights and offsets that hide the class shares from a head, and a factor on its decay."""

    weights: np.ndarray
    offsets: np.ndarray | None
    decay: float

    @classmethod
    def of(cls, data: Dataset, offsets: np.ndarray | None, *, embedded: bool) -> "Objective":
        """Offsets that are all zero mean that only the site is being removed.

        On given features, a rare class would be fitted to its noise, so it raises the decay. An
        embedding needs no such help, as its variance lies in few directions.
        """
        balancing = logistic.balancing_weights(data.labels, data.domains)
        decay = (
            1.0
            if embedded
            else max(1.0, MIN_EXAMPLES_FOR_WEAK_DECAY * float(np.square(balancing).sum()))
        )
        if offsets is None:
            return cls(balancing, None, decay)
        if offsets.any():
            return cls(np.ones(len(data)), offsets + data.log_priors(), decay)
        sizes = data.counts().sum(axis=0).clip(1).astype(np.float32)
        priors = offsets + data.log_priors() - np.log(sizes)
        return cls(1 / sizes[data.labels], priors, max(decay, SITE_REMOVAL_DECAY_FACTOR))


def balanced_accuracy(logits: np.ndarray, data: Dataset) -> np.ndarray:
    """`[..., domains]` from logits `[..., n, classes]`: the mean over the classes that each has."""
    counts, votes = np.zeros(data.counts().shape), data.votes()
    np.add.at(counts, (data.domains, data.labels), votes)
    each = votes / counts[data.domains, data.labels] / (counts > 0).sum(axis=1)[data.domains]
    right = (logits.argmax(axis=-1) == data.labels) * each
    return np.stack([right[..., data.domains == d].sum(axis=-1) for d in range(len(counts))], -1)


class BalancedLinear(Method):
    """Logistic regression on the features, with every class and domain weighted equally."""

    decay: float = setting(DECAY, times(0.1, 10))
    takes = "features"

    @property
    def is_solved(self) -> bool:
        return True

    def fit(self, workspace: Workspace) -> Fitted:
        embedded = workspace.setup.backbone is not None
        every = np.ones((1, len(workspace.sources.train)), bool)
        return workspace.once(
            self, lambda: self.fit_each(workspace.sources, every, embedded=embedded)[0]
        )

    def fit_each(self, sources: Sources, subsets: np.ndarray, *, embedded: bool) -> list[Fitted]:
        """A head for each mask of the training examples in `subsets`."""
        data, classes = sources.train, len(sources.train.classes)
        scaling = Scaling.of(z := data.inputs, embedded=embedded)
        weights, offsets, multiple = Objective.of(data, data.offsets, embedded=embedded)
        found = logistic.fit(
            rows.mapped(z, scaling.__call__),
            data.labels,
            classes,
            decay=self.decay * multiple,
            weights=weights * subsets,
            offsets=offsets,
        )
        plan, fitted = Architecture(z.shape[1:], classes, unit_length=scaling.unit_length), []
        held_out = rows.mapped(sources.validation.inputs, scaling.__call__)
        for kernel, bias in zip(*found, strict=True):
            head = Classifier.linear(kernel / scaling.scale[:, None], bias)
            network = Network.linear(plan, scaling.mean, 1.0, head)
            accuracy = balanced_accuracy(cells.product(held_out, kernel) + bias, sources.validation)
            fitted.append(
                Fitted(network, Model(network), accuracy, is_balanced_head=self.decay == DECAY)
            )
        return fitted

    def without_shortcuts(self, images: bool) -> Method:
        return self
