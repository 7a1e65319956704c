"""Weighing classes equally: each (domain, class) cell is scored as a domain, and then merged."""

import dataclasses
from collections.abc import Callable

import numpy as np

from causal_jax.pns.inputs import Population, Sample
from causal_jax.pns.scores import Rates, Scores


def by_class(whole: Population) -> tuple[Population, Callable[[Scores], Scores]]:
    """The population with cells for its domains, and what turns its scores into the domains'."""
    examples = whole.examples
    label, classes = whole.label[: len(examples.z)], whole.label.max() + 1
    keys, cell = np.unique(examples.domain * classes + label, return_inverse=True)
    cells = np.column_stack(divmod(keys, classes))
    inside = cells[:, 0] == np.arange(len(examples.names))[:, None]
    mix = inside / inside.sum(axis=1, keepdims=True)  # [domains, cells]
    sample = Sample(examples.z, cell, tuple(range(len(cells))))

    def merged(scores: Scores) -> Scores:
        each_class = np.full((4, len(mix), *scores.by_class.sf.shape[1:]), np.nan)
        rates = np.stack([getattr(scores, name) for name in Rates._fields])
        each_class[:, cells[:, 0], cells[:, 1]] = rates
        disagreement = np.tensordot(mix, scores.disagreement, 1)
        return dataclasses.replace(
            scores,
            **Rates(*mix @ rates)._asdict(),
            domains=examples.names,
            donor_domains=whole.donors.names,
            accuracy=mix @ scores.accuracy,
            counts=inside @ scores.counts,
            by_class=Rates(*each_class),
            disagreement=disagreement if whole.pool else mix @ disagreement,
            influence=Rates(*(mix.astype(np.float32) @ part for part in scores.influence)),
        )

    return dataclasses.replace(whole, examples=sample, shares=mix.mean(axis=0)), merged
