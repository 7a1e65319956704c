"""Deciding whether a suspect is a shortcut, and whether it is safe to remove unasked.

A suspect is *found* if, within a source, it alone tells much of the class, and the model does worse
on the *conflicting* examples: those where the suspect speaks against the true class. It is safe to
remove if it also passes three tests: its link to the class differs between the sources, a model
without it does as well in the worst source, and that model gains on the conflicting examples.
"""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from causal_jax.evidence.estimates import Mean
from causal_jax.evidence.out_of_fold import Evidence
from causal_jax.evidence.summary import Shortcut, Without
from causal_jax.suspects.instability import FALSE_DISCOVERIES, SMALLEST_CELL
from causal_jax.suspects.protocol import Suspect

PERFECT, FEW = 0.9, 10
"""A link this strong, with so few conflicting examples, is reported though no cost can be seen."""
COST = GAIN = GAP = 0.05
"""The least accuracy worth reporting as a cost, as a gain, and as a gap between sources."""
LOSS = 0.01
"""The 95% interval of the worst source's loss must reach down to this, and not up to `COST`."""


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    """A suspect, and what the evidence says of it. Each figure is computed when first needed."""

    suspect: Suspect
    evidence: Evidence

    @functools.cached_property
    def _opinions(self) -> np.ndarray:
        return self.evidence.opinions(self.suspect)

    @functools.cached_property
    def says(self) -> np.ndarray:
        """`[n, classes]`, the log-probabilities from the suspect alone, with equal class priors."""
        return self.evidence.held_out(self._opinions)

    @functools.cached_property
    def support(self) -> np.ndarray:
        """`[n]`, the probability that it gives the true class."""
        return np.exp(self.says[np.arange(len(self.says)), self.evidence.data.labels])

    @property
    def conflicts(self) -> np.ndarray:
        return self.support < 1 / len(np.unique(self.evidence.data.labels))

    @property
    def _hits(self) -> np.ndarray:
        return self.says.argmax(axis=1) == self.evidence.data.labels

    @property
    def alone(self) -> Mean:
        """The accuracy of the suspect by itself."""
        return self.evidence.mean(self._hits)

    @property
    def strength(self) -> float:
        """What decides which of two suspects explains the other."""
        return self.alone.value

    @property
    def precedence(self) -> int:
        def strength(suspect: Suspect) -> float:
            return (
                self if suspect is self.suspect else type(self)(suspect, self.evidence)
            ).strength

        return self.suspect.precedence(self.evidence.data, strength)

    @functools.cached_property
    def link(self) -> tuple[float, float]:
        """In the source where it is clearest, the link to the class, and its p-value.

        Comparing classes only within a source makes their shares irrelevant.
        """
        data, guesses, found = self.evidence.data, self.says.argmax(axis=1), []
        for domain, counts in enumerate(data.counts()):
            classes = np.flatnonzero(counts >= SMALLEST_CELL)
            among = (data.domains == domain) & np.isin(data.labels, classes)
            for label in classes if len(classes) > 1 else ():
                own = data.labels == label
                sides = (self.evidence.mean(guesses == label, among & rows) for rows in (own, ~own))
                found.append(Mean.minus(*sides))
        if not found:
            return 0.0, 1.0
        best = max(found, key=lambda gap: gap.value - 2 * gap.error)
        return best.value, min(1.0, len(found) * best.p_above())

    @functools.cached_property
    def cost(self) -> Mean:
        """How much less accurate the model is on conflicting examples than on the rest."""
        return self._cost_among(np.ones_like(self.conflicts))

    def costs_beyond(self, others: Sequence["Case"]) -> bool:
        """Whether it still has a cost where none of the `others` conflicts."""
        cost = self._cost_among(~np.any([other.conflicts for other in others], axis=0))
        return cost.value >= COST and cost.p_above() <= FALSE_DISCOVERIES

    def _cost_among(self, rows: np.ndarray) -> Mean:
        sides = (rows & ~self.conflicts, rows & self.conflicts)
        return Mean.minus(
            *(self.evidence.mean(self.evidence.examples.right, side) for side in sides)
        )

    @functools.cached_property
    def instability(self) -> tuple[Mean, float] | None:
        """The gap in the suspect's accuracy between its best and worst source, and a p-value."""
        data, hits = self.evidence.data, self._hits
        usual = np.bincount(data.labels, hits * self.evidence.weights) / np.bincount(
            data.labels, self.evidence.weights
        ).clip(1e-30)
        # Each example is set against its class's rate, as a source may lack some classes.
        above = self.evidence.by_source(hits - usual[data.labels])
        above = {name: above[name] for name in self._comparable}
        if len(above) < 2:
            return None
        gaps = [a.minus(b) for a in above.values() for b in above.values() if a is not b]
        gap = max(gaps, key=lambda gap: gap.value / gap.error)
        return gap, min(1.0, len(gaps) * gap.p_above())

    @property
    def _comparable(self) -> list[str]:
        data = self.evidence.data
        enough = (data.counts() >= SMALLEST_CELL).sum(axis=1) > 1
        return [name for name, has in zip(data.domain_names, enough, strict=True) if has]

    @property
    def is_unstable(self) -> bool:
        found = self.instability
        return found is not None and found[0].value >= GAP and found[1] <= FALSE_DISCOVERIES

    @property
    def p(self) -> float:
        """Of there being no shortcut here. An effect too small to matter gives 1."""
        strength, p_link = self.link
        if strength < self.suspect.least_link:
            return 1.0
        if strength >= PERFECT and self.conflicts.sum() < FEW:
            return p_link
        return max(p_link, self.cost.p_above()) if self.cost.value >= COST else 1.0

    @functools.cached_property
    def without(self) -> Without | None:
        """How the stand-in fares with the suspect removed. A given model can't be fitted again."""
        evidence = self.evidence
        if evidence.given is not None:
            return None
        logits = evidence.logits_without(self.suspect, self._opinions)
        before, after = evidence.examples.right, logits.argmax(axis=1) == evidence.data.labels
        worst = []
        for right in (before, after):
            means = evidence.by_source(right)
            worst.append(min((means[n] for n in self._comparable or means), key=lambda m: m.value))
        loss = Mean.minus(*worst)
        gain = evidence.mean(after.astype(float) - before, self.conflicts)
        return Without(
            accuracy=evidence.mean(after).rate(),
            conflicting=evidence.mean(after, self.conflicts).rate()
            if self.conflicts.any()
            else None,
            worst_source=[mean.value for mean in worst],
            loss=loss.difference(),
            gain=gain.difference(),
            sufficient=loss.difference().low <= LOSS and loss.difference().high < COST,
            gains=gain.value >= GAIN and gain.p_above() <= FALSE_DISCOVERIES,
        )

    @property
    def is_safe_to_remove(self) -> bool:
        """Whether it passes the three tests."""
        without = self.without if self.is_unstable else None
        return without is not None and without.sufficient and without.gains

    @property
    def stands(self) -> bool:
        """A suspect that is expected to tell the class needs more against it than a cost."""
        if self.suspect.may_be_the_cause:
            return self.is_safe_to_remove
        return self.is_unstable or not self.suspect.tells_the_class

    def record(self, *, found: bool, removed: bool = False, asked: bool = False) -> Shortcut:
        evidence, conflicts = self.evidence, self.conflicts
        return Shortcut(
            name=self.suspect.name,
            removed=removed,
            kind=self.suspect.kind,
            found=found,
            asked=asked,
            parts=list(self.suspect.parts),
            alone=self.alone.rate(),
            alone_by_source={n: m.value for n, m in evidence.by_source(self._hits).items()},
            instability=self.instability[0].difference() if self.instability else None,
            unstable=self.is_unstable,
            accuracy=evidence.mean(evidence.examples.right).rate(),
            conflicts=int(conflicts.sum()),
            conflicting=evidence.mean(evidence.examples.right, conflicts).rate()
            if conflicts.any()
            else None,
            cost=self.cost.difference() if conflicts.any() else None,
            without=self.without if found or asked else None,
        )
