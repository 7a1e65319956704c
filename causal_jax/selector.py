"""Segment selection by PNS as a scikit-learn transformer."""

import functools
from typing import Any, ClassVar, Self

import jax
import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from causal_jax import pns
from causal_jax.errors import InputError
from causal_jax.head import Head
from causal_jax.pns.inputs import numbered_domains
from causal_jax.pns.ranking import check_k
from causal_jax.segments import resolve

__all__ = ["PNSSelector"]

DEFAULT_SEGMENTS = 8


class PNSSelector(SelectorMixin, BaseEstimator):
    """Keeps the segments of features that are necessary and sufficient in every domain.

    `fit` trains a classifier on one part of each domain, scores the segments on the rest, and
    keeps the best. With a classifier after it in a `Pipeline`, that is Algorithm 1 of
    "Causal-Driven Feature Evaluation for Cross-Domain Image Classification" (Cheng and Li).

    Args:
        estimator: the classifier to score with. The default is logistic regression on
            standardised features. A linear one takes the fast path.
        segments: a count, a list of column groups, or a mapping from names to groups. The default
            is 8 nearly equal runs of columns, or one for each column if there are fewer.
        k: how many segments to keep, or "auto" for those above the largest relative gap.
        ranking, agreement_weight: as in `pns.cross_domain`.
        draws: as in `pns.estimate`.
        holdout: the share of each class in each domain that is kept apart for scoring.
        random_state: fixes the split and the draws.

    Attributes:
        scores_: the `pns.Scores` of the held-out rows.
        kept_: the indices of the kept segments, best first.
        segments_: their names and columns.
        classes_: the labels, in the order of `scores_.by_class`.

    >>> X = np.random.default_rng(0).normal(size=(200, 4))
    >>> sites = np.repeat(["north", "south"], 100)
    >>> PNSSelector().fit(X, X[:, 2] > 0, domains=sites).get_support().tolist()
    [False, False, True, False]
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"domains": True, "groups": True}

    def __init__(
        self,
        estimator: Any = None,
        *,
        segments: Any = None,
        k: int | str = "auto",
        ranking: str = "worst-case",
        agreement_weight: float = 0.0,
        draws: int = 64,
        holdout: float = 0.3,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.segments = segments
        self.k = k
        self.ranking = ranking
        self.agreement_weight = agreement_weight
        self.draws = draws
        self.holdout = holdout
        self.random_state = random_state

    def fit(self, X: Any, y: Any, domains: Any = None, groups: Any = None) -> Self:
        """`domains` and `groups` are `[examples]`, integers or strings.

        With no domains there is one. A group, such as a patient, is either fitted on or scored.
        """
        X, y = validate_data(self, X, y, dtype=[np.float64, np.float32], ensure_min_samples=2)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError("y has one class; selection needs at least two")
        runs = np.array_split(np.arange(X.shape[1]), min(DEFAULT_SEGMENTS, X.shape[1]))
        segments = resolve(runs if self.segments is None else self.segments, X.shape[1])
        if self.k != "auto":
            check_k(self.k, len(segments))
        names, domain = numbered_domains(domains, len(X))

        rng = check_random_state(self.random_state)
        group = (
            np.arange(len(X)) if groups is None else numbered_domains(groups, len(X), "groups")[1]
        )
        cells = (domain * len(classes) + labels)[np.unique(group, return_index=True)[1]]
        held = _hold_out(rng, cells, self.holdout)[group]
        if (unscored := np.setdiff1d(domain, domain[held])).size:
            raise InputError(
                f"domain {names[unscored[0]]!r} has too few examples to both fit and score; "
                "it needs two of one class"
            )
        if self.estimator is None:
            X, model = scale(X.astype(np.float64)), LogisticRegression(max_iter=1000)
        else:
            model = clone(self.estimator)
        model.fit(X[~held], labels[~held])
        scores = pns.estimate(
            jax.random.key(rng.randint(2**31 - 1)),
            _as_classify(model, X[held], len(classes)),
            X[held],
            labels[held],
            np.array(names)[domain[held]],
            segments=segments,
            draws=self.draws,
            groups=None if groups is None else group[held],
        )
        self.kept_ = pns.top_k(
            scores, self.k, ranking=self.ranking, agreement_weight=self.agreement_weight
        )
        self.scores_, self.segments_, self.classes_ = scores, segments, classes
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "kept_")
        return self.segments_.masks[self.kept_].any(axis=0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _hold_out(rng: np.random.RandomState, cell: np.ndarray, share: float) -> np.ndarray:
    """A mask of `share` of each cell, rounded up, that leaves the cell at least one row."""
    if not 0 < share < 1:
        raise InputError(f"holdout={share} must lie between 0 and 1, such as 0.3")
    held = np.zeros(len(cell), bool)
    for value in np.unique(cell):
        rows = rng.permutation(np.flatnonzero(cell == value))
        held[rows[: min(int(np.ceil(share * len(rows))), len(rows) - 1)]] = True
    return held


def _as_classify(model: Any, X: np.ndarray, classes: int) -> Any:
    """A `Head` if the model's coefficients reproduce its predictions, else its `predict`."""
    if isinstance(getattr(model, "coef_", None), np.ndarray) and hasattr(model, "intercept_"):
        kernel, bias = np.atleast_2d(model.coef_).T, np.atleast_1d(model.intercept_)
        if kernel.shape[1] == 1:
            kernel, bias = np.pad(kernel, ((0, 0), (1, 0))), np.pad(bias, (1, 0))
        fits = kernel.shape == (X.shape[1], classes)
        if fits and np.array_equal((X @ kernel + bias).argmax(axis=1), model.predict(X)):
            return Head(kernel, np.broadcast_to(bias, classes))
    return functools.partial(_one_hot_prediction, model, classes)


def _one_hot_prediction(model: Any, classes: int, rows: Any) -> np.ndarray:
    return model.predict(np.asarray(rows))[:, None] == np.arange(classes)
