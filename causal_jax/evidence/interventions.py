"""Asking the model: a suspect is exchanged between two images, beside a control.

These are eq. 25 and 26 of "Causal-Driven Feature Evaluation for Cross-Domain Image
Classification" (Cheng and Li), in pixels and with two segments: the suspect, and the rest.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from causal_jax import pns
from causal_jax.data.record import Dataset, joined
from causal_jax.evidence.costs import leads_in
from causal_jax.evidence.estimates import Mean
from causal_jax.evidence.examples import Examples
from causal_jax.suspects.pairing import altered
from causal_jax.suspects.protocol import Swap

PAIRS = 16
"""Each pair of images is swapped both ways, and each way has a control."""
IMAGES = 4 * PAIRS

Ask = Callable[[Dataset, np.ndarray], np.ndarray]
"""From altered images, and the row that each was made from, to a model's probabilities."""


class Effect(NamedTuple):
    """What came of swapping one suspect.

    Attributes:
        swap, trios: how the images were made, as `pairing.draw_trios` gives their rows.
        size: how many of the hosts the swap could change. The means are over those.
        intact: `[trios, classes]`, the model's probabilities for each host as it is.
        chances: `[trios, 2, classes]`, the model's probabilities once swapped, and in the control.
        swapped, control: its accuracy on each.
        drop: how much less probable it finds the true class once swapped.
        sway: the same for the true class's lead, as a share of the usual lead.
        sf, nc, pns: as in `pns.Rates`.
    """

    swap: Swap
    trios: np.ndarray
    size: int
    intact: np.ndarray
    chances: np.ndarray
    swapped: Mean
    control: Mean
    drop: Mean
    sway: Mean
    sf: Mean
    nc: Mean
    pns: Mean

    @property
    def points(self) -> Mean:
        """The larger of the `drop` and the fall in accuracy. An unsure model has little to drop."""
        return max(self.drop, self.control.minus(self.swapped), key=lambda mean: mean.value)


def effects_of(
    plans: Sequence[tuple[Swap, np.ndarray]], examples: Examples, ask: Ask
) -> list[Effect]:
    """For each swap with its trios. The model is asked once, for all of them."""
    if not plans:
        return []
    images = joined([altered(swap, examples.data, trios) for swap, trios in plans])
    chances = ask(images, np.concatenate([trios[:, 0].repeat(2) for _, trios in plans]))
    each = chances.reshape(len(plans), 2 * PAIRS, 2, -1)
    return [_effect(*plan, own, examples) for plan, own in zip(plans, each, strict=True)]


def _effect(swap: Swap, trios: np.ndarray, chances: np.ndarray, examples: Examples) -> Effect:
    hosts, data, rule = trios[:, 0], examples.data, examples.rule
    labels, rows = data.labels[hosts], np.arange(len(hosts))
    units = np.unique(hosts if data.groups is None else data.groups[hosts], return_inverse=True)[1]

    counted = swap.reaches(hosts, trios[:, 1]) if swap.reaches else np.ones(len(hosts))

    def mean(values: np.ndarray) -> Mean:
        return Mean.of(np.asarray(values, float), 1.0 * counted, units)

    swapped, control = (rule.weighed(each) for each in chances.swapaxes(0, 1))
    swapped, control = (each / each.sum(axis=1, keepdims=True) for each in (swapped, control))
    said, usual = swapped.argmax(axis=1), control.argmax(axis=1)
    lead = leads_in(control, labels)
    # A pair's second image is the first one's suspect, with the rest from the other class.
    answers = np.stack([usual, said, said[rows ^ 1], usual[rows ^ 1]], axis=1)
    rates = jax.device_get(_rates(answers == labels[:, None]))
    return Effect(
        swap,
        trios,
        int(counted.sum()),
        examples.probabilities[hosts],
        chances,
        mean(said == labels),
        mean(usual == labels),
        mean((control - swapped)[rows, labels]),
        mean((lead - leads_in(swapped, labels)) / (np.abs(lead).mean() + 1e-9)),
        *(mean(rate[:, 0]) for rate in rates[:3]),
    )


@jax.jit
@jax.vmap
def _rates(right: jax.Array) -> pns.Rates:
    """`right` is for a host as it is, with the donor's suspect, the donor's rest, and both."""

    def classify(from_donor: jax.Array) -> jax.Array:
        return jax.nn.one_hot(
            right[(from_donor @ jnp.array([1.0, 2.0])).astype(int)].astype(int), 2
        )

    host, donors, masks = jnp.zeros(2), jnp.ones((1, 2)), np.array([[True, False]])
    return pns.per_example(jax.random.key(0), classify, host, 1, donors, masks, draws=1)
