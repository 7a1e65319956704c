"""What a classifier relies on: the PNS of parts and of other suspects, with classes equal.

Under a linear head, each segment adds its own term to the logits, so those terms are all that the
estimator needs to swap.
"""

from collections.abc import Mapping, Sequence

import jax
import numpy as np

from causal_jax import pns
from causal_jax._internal.cells import residuals
from causal_jax.algorithms import linear
from causal_jax.algorithms.linear import Scaling
from causal_jax.bases import parts as cutting
from causal_jax.bases.parts import Parts
from causal_jax.data.record import Dataset
from causal_jax.data.splits import stratified
from causal_jax.evidence.estimates import Z
from causal_jax.evidence.out_of_fold import Evidence
from causal_jax.evidence.records import Estimate
from causal_jax.head import Head
from causal_jax.training import logistic

SCORED = 600
DRAWS = 32


def _pns(terms: np.ndarray, data: Dataset, seed: int) -> list[Estimate]:
    """For each segment of `terms` `[n, segments, classes]`, which add up to the logits."""
    n, segments, classes = terms.shape
    adds = Head(np.tile(np.eye(classes), (segments, 1)), np.zeros(classes))
    options: Mapping = {"segments": segments, "draws": DRAWS, "method": "additive"}
    few = len(np.unique(data.labels)) <= 64  # With more, the stratified sample is balanced enough.
    given = jax.random.key(seed), adds, terms.reshape(n, -1), data.labels, None
    scores = pns.estimate(*given, **options, balanced=few, groups=data.groups)
    pairs = zip(scores.pns[0].tolist(), (Z * scores.errors.pns[0]).tolist(), strict=True)
    return [Estimate(value, max(value - reach, 0), min(value + reach, 1)) for value, reach in pairs]


class OnParts:
    """Reliance under a linear head on the mean patch token, which the parts' shares add up to."""

    def __init__(self, evidence: Evidence, seed: int) -> None:
        assert evidence.context.parts is not None
        data, held_out, self.seed = evidence.data, evidence.folds == 0, seed
        z = np.asarray(data.inputs)[:, -data.tokens.grid[2] :]
        scaling = Scaling.of(z, embedded=True)
        weights, classes = (
            logistic.balancing_weights(evidence.sample) * evidence.trained[0],
            len(data.classes),
        )
        x, labels = scaling(z[evidence.taught]), evidence.sample.labels
        head = logistic.fit(x, labels, classes, decay=linear.DECAY, weights=weights)
        kernel = head.kernel[0] / scaling.scale[:, None]
        rows = np.flatnonzero(held_out)[stratified(data.take(held_out), SCORED, seed)]
        terms = cutting.over(_terms, (evidence.context.parts.parts, kernel), data.tokens.take(rows))
        terms = terms / np.linalg.norm(z[rows], axis=1).clip(1e-12)[:, None, None]
        self.terms = terms + (head.bias[0] - scaling.mean @ kernel) / terms.shape[1]
        self.data = data.take(rows)

    @staticmethod
    def can(evidence: Evidence) -> bool:
        """Whether the model reads the backbone that the parts are of."""
        parts, context = evidence.context.parts, evidence.context
        return bool(parts and parts.pooled and context.embedded and (evidence.folds == 0).any())

    def each(self) -> list[Estimate]:
        """Of every part by itself."""
        return _pns(self.terms, self.data, self.seed)

    def together(self, parts: Sequence[int]) -> Estimate:
        """Of these parts as one segment."""
        own = self.terms[:, list(parts)].sum(axis=1)
        return _pns(np.stack([own, self.terms.sum(axis=1) - own], 1), self.data, self.seed)[0]


def _terms(owner: tuple[Parts, jax.Array], tokens: jax.Array) -> jax.Array:
    return jax.numpy.matmul(owner[0].shares(tokens), owner[1], precision="highest")


def on_values(values: np.ndarray, evidence: Evidence, seed: int) -> Estimate:
    """Of the term of the logits that moves with `values` `[n, d]` among examples of one class."""
    data, logits, rows = evidence.data, evidence.logits, stratified(evidence.data, SCORED, seed)
    x, y = (residuals(each, data.labels) for each in (values, logits))
    own = values @ np.linalg.lstsq(x, y, rcond=1e-6)[0]
    return _pns(np.stack([own, logits - own], axis=1)[rows], data.take(rows), seed)[0]
