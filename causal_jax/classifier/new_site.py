"""Whether a model can be used at a new site, as far as unlabelled examples can say."""

from collections.abc import Iterator

import numpy as np
from scipy import stats

from causal_jax.classifier.familiar import FLAGGED
from causal_jax.classifier.model import Classifier
from causal_jax.classifier.reference import Reference, kinds_of, signs
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError
from causal_jax.evidence.estimates import Mean
from causal_jax.evidence.records import Estimate
from causal_jax.results.clinical import SiteCheck

MIN_EXAMPLES = 50
TOO_UNFAMILIAR = 5 * FLAGGED
SHIFTED = 0.5
"""In standard deviations of the held-out examples."""
MISFIT, WEAKEST = 0.1, 0.3
"""The share of answers that no mixture explains, and the least way from guessing to perfect."""


def reference_of(model: Classifier) -> Reference:
    if model.reference is None or model.familiar is None:
        raise InputError(
            "this model has no record of its held-out answers, as it is from an earlier release, "
            "or has over 100 classes, or some class had no held-out example; fit it again"
        )
    return model.reference


def checked(model: Classifier, data: Dataset, probabilities: np.ndarray) -> SiteCheck:
    """The data's labels are not read."""
    reference, (read, general) = reference_of(model), model.features(data)
    units = None if data.groups is None else np.unique(data.groups, return_inverse=True)[1]
    unfamiliar = Mean.of(model.is_unfamiliar(read), np.ones(len(data)), units).rate()
    even = reference.even(probabilities)
    shares = estimated_shares(even)
    shifted, doubts = dict(_shifts(model, reference, general)), []
    if len(data) < MIN_EXAMPLES:
        doubts.append(f"{len(data)} examples are too few; give {MIN_EXAMPLES} or more")
    if unfamiliar.value > TOO_UNFAMILIAR:
        doubts.append(f"{unfamiliar.value:.0%} of the examples are unlike the training data")
    elif shifted and unfamiliar.low > FLAGGED:  # Other class shares alone would not do both.
        doubts.append("the examples look different, and not only in how common the classes are")
    doubts += _doubts(reference, even)
    differs = unfamiliar.low > 2 * FLAGGED or bool(shifted)
    reach = 1.96 * _errors(reference, even, shares, len(data) if units is None else units.max() + 1)
    ends = zip(shares, (shares - reach).clip(0), (shares + reach).clip(max=1), strict=True)
    intervals = (Estimate(*map(float, each)) for each in ends)
    verdict = "unsure" if differs or doubts else "alike"
    return SiteCheck(
        examples=len(data),
        verdict="unlike" if unfamiliar.low > TOO_UNFAMILIAR else verdict,
        unfamiliar=unfamiliar,
        shifted=shifted,
        shares=dict(zip(model.classes, intervals, strict=True)),
        doubts=doubts,
    )


def estimated_shares(even: np.ndarray) -> np.ndarray:
    """By the EM of "Adjusting the Outputs of a Classifier to New a Priori Probabilities".

    >>> estimated_shares(np.eye(2)[[0] * 299 + [1] * 99]).round(2).tolist()
    [0.75, 0.25]
    """
    shares = np.full(even.shape[1], 1 / even.shape[1])
    for _ in range(300):
        weighed = even * shares
        shares = (weighed / weighed.sum(axis=1, keepdims=True)).sum(axis=0) + 1
        shares /= shares.sum()
    return shares


def _errors(reference: Reference, even: np.ndarray, shares: np.ndarray, units: int) -> np.ndarray:
    """From the site's examples, and from how few held-out ones the answers were calibrated on."""
    slopes = even / (even @ shares)[:, None]
    spread = np.diag(np.linalg.pinv(slopes.T @ slopes / len(even))) - np.square(shares)
    by_class, rate = reference.answers.sum(axis=1), shares * (1 - shares)
    overlap = (spread - rate).clip(0)
    return np.sqrt(spread.clip(rate) / units + overlap * (shares / by_class).sum())


def _doubts(reference: Reference, even: np.ndarray) -> Iterator[str]:
    """If only the shares changed, the answers are a mixture of those that each class got."""
    from scipy.optimize import nnls

    counts, classes = reference.answers.astype(float), len(reference.answers)
    usual = counts / counts.sum(axis=1, keepdims=True)
    accuracy = np.trace(usual.reshape(classes, classes, -1).sum(axis=2)) / classes
    if accuracy < 1 / classes + WEAKEST * (1 - 1 / classes):
        yield "the model tells the classes apart too weakly"
    seen = np.bincount(kinds_of(even), minlength=usual.shape[1]) / len(even)
    mixture = nnls(usual.T, seen)[0]
    gaps = seen - mixture @ usual
    noise = (seen + 0.01) / len(even) + np.square(mixture) / counts.sum(axis=1) @ usual
    is_clear = stats.chi2.sf((np.square(gaps) / noise).sum(), len(seen) - classes) < 0.01
    if is_clear and np.abs(gaps).sum() / 2 > MISFIT:
        yield "the model's answers here fit no mixture of those that it gave on held-out examples"


def _shifts(model: Classifier, reference: Reference, data: Dataset) -> Iterator[tuple[str, float]]:
    """Each suspect whose mean has clearly moved, by how many standard deviations."""
    start = 0
    for name, values in signs(data, model.explainer.traits if model.explainer else None).items():
        own, start = slice(start, start + values.shape[1]), start + values.shape[1]
        spread = np.maximum(reference.spread[own], 0.01)
        moves = (values.mean(axis=0) - reference.mean[own]) / spread
        error = np.sqrt(
            np.square(values.std(axis=0) / spread) / len(values) + 1 / reference.answers.sum()
        )
        if (np.abs(moves) > np.maximum(SHIFTED, 3 * error)).any():
            yield name, float(moves[np.abs(moves).argmax()])
