"""What a model loses on the examples where a suspect speaks against the true class."""

from typing import NamedTuple

import numpy as np

from causal_jax.evidence.diagnosis import area_under_curve
from causal_jax.evidence.estimates import Mean
from causal_jax.evidence.examples import Examples
from causal_jax.evidence.links import Gap, Link, by_domain
from causal_jax.training.logistic import balancing_weights

FULL_SAY = 30
"""A class with fewer examples than this on one side has less say in a cost."""


class Cost(NamedTuple):
    """Both sides have the same mixture of classes.

    Attributes:
        agreeing, conflicting: the model's accuracy on each side.
        sway: how much smaller its lead for the true class is on the conflicting side, as a share
            of its usual lead.
        wrong: how many of the conflicting examples it gets wrong.
    """

    agreeing: Mean
    conflicting: Mean
    sway: Mean
    wrong: int

    @property
    def points(self) -> Mean:
        return self.agreeing.minus(self.conflicting)


class TrialRemoval(NamedTuple):
    """What would change if the model were trained to ignore a suspect.

    Attributes:
        gain: the fall in the suspect's cost.
        loss, worst_loss: the fall in accuracy over all domains, and in the worst one.
        fading: how much more than all else the suspect weakens, in the domain where that is
            clearest. Wrong labels or poor images weaken everything alike.
    """

    gain: Mean
    loss: Mean
    worst_loss: Mean
    fading: Gap | None


def cost_of(link: Link, examples: Examples, among: np.ndarray | bool = True) -> Cost | None:
    """In all the examples, or `among` some. None unless some class has examples on both sides."""
    if not (sides := _sides(link, examples, among))[0].any():
        return None
    leads = leads_in(examples.rule.weighed(examples.probabilities), examples.data.labels)
    leads /= np.abs(leads).mean() + 1e-9
    agreeing, conflicting = (examples.mean(examples.right, weights) for weights in sides)
    sway = Mean.minus(*(examples.mean(leads, weights) for weights in sides))
    return Cost(agreeing, conflicting, sway, int((link.conflicts & among & ~examples.right).sum()))


def leads_in(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How far each true class's logit is above the best of the others."""
    logits, truth = np.log(probabilities + 1e-9), labels[:, None] == range(probabilities.shape[1])
    return logits[truth] - np.where(truth, -np.inf, logits).max(axis=1)


def told_without(link: Link, examples: Examples) -> Mean | None:
    """The model's AUC among examples that share one state of the suspect, in the worst state.

    A shortcut leaves something else that tells the class there. A true cause leaves nothing, as
    the examples that conflict with it are those whose labels are wrong.
    """
    guesses, labels, found = link.says.argmax(axis=1), examples.data.labels, []
    for state in np.unique(guesses[link.conflicts]) if examples.has_scores else ():
        usual, others = (
            (guesses == state) & rows
            for rows in (labels == state, link.conflicts & (labels != state))
        )
        if usual.any() and others.any():
            found.append(area_under_curve(examples, state, 1.0 * usual, 1.0 * others))
    return min(found, key=lambda mean: mean.value + mean.error, default=None)


def trial_removal(link: Link, before: Examples, after: Examples) -> TrialRemoval:
    fall, data = before.right.astype(float) - after.right, before.data
    worst = (
        min(
            (by_domain(right, data, comparable=True) or by_domain(right, data)).values(),
            key=lambda mean: mean.value,
        )
        for right in (before.right, after.right)
    )
    return TrialRemoval(
        gain=Mean.minus(*(before.mean(fall, weights) for weights in _sides(link, before))),
        loss=before.mean(fall, balancing_weights(data.labels, data.domains)),
        worst_loss=Mean.minus(*worst),
        fading=_fading(link, after),
    )


def _fading(link: Link, without: Examples) -> Gap | None:
    """Compares two leads over chance: the suspect's, and that of a model `without` it.

    Each domain's ratio of the two is set against that of all domains. Both are multiplied out, as
    a lead may be zero.
    """
    data = without.data
    chance, weights = 1 / len(np.unique(data.labels)), balancing_weights(data.labels, data.domains)
    leads = (link.says.argmax(axis=1) == data.labels) - chance, without.right - chance
    own, rest = (without.mean(lead, weights) for lead in leads)
    own_in, rest_in = (by_domain(lead, data, comparable=True) for lead in leads)
    gaps = [own.times(rest_in[name]).minus(rest.times(own_in[name])) for name in own_in]
    best = min(gaps, key=Mean.p_above, default=None)
    return best and Gap(best, min(1.0, len(gaps) * best.p_above()))


def _sides(link: Link, examples: Examples, among: np.ndarray | bool = True) -> list[np.ndarray]:
    """The weights of the agreeing examples, and of the conflicting ones."""
    labels, sides = examples.data.labels, (~link.conflicts & among, link.conflicts & among)
    sizes = [np.bincount(labels, side) for side in sides]
    say = np.minimum(np.minimum(*sizes), FULL_SAY)
    return [side * (say / n.clip(1))[labels] for side, n in zip(sides, sizes, strict=True)]
