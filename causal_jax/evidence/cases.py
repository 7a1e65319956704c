"""What the evidence says of one suspect.

An example *conflicts* if the suspect alone speaks against its true class. The suspect's *cost* is
how much less accurate the model is there than on other examples of the same class. It is safe to
remove if it passes three tests: its link to the class differs between the sources, a model without
it does as well in the worst source, and that model gains on the conflicting examples.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from causal_jax._internal.cells import residuals
from causal_jax._internal.lazy import lazy
from causal_jax.data.record import Dataset
from causal_jax.evidence.estimates import Mean, clearest_gap
from causal_jax.evidence.examples import Examples
from causal_jax.evidence.out_of_fold import Evidence
from causal_jax.evidence.summary import Shortcut, Without
from causal_jax.suspects.expert import fit_expert
from causal_jax.suspects.instability import FALSE_DISCOVERIES, SMALLEST_CELL
from causal_jax.suspects.protocol import Suspect

PERFECT, FEW = 0.9, 10
"""A link this strong, with so few conflicting examples, is reported though no cost can be seen."""
COST = GAIN = GAP = 0.05
"""The least accuracy worth reporting as a cost, as a gain, and as a gap between sources."""
LOSS = 0.01
"""The 95% interval of the worst source's loss must reach down to this, and not up to `COST`."""
AMPLE = 30
"""A class with fewer examples than this on one side has less say in a cost."""


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    """A suspect, and what the evidence says of it. Each figure is computed when first needed.

    Attributes:
        uncovered: how often each example would be right, if no other shortcut covered for this one.
        exposed: where another shortcut conflicts. The cost there then counts as much as elsewhere.
    """

    suspect: Suspect
    evidence: Evidence
    uncovered: np.ndarray | None = None
    exposed: np.ndarray | None = None

    @lazy
    def says(self) -> np.ndarray:
        """`[n, classes]`, the log-probabilities from the suspect alone, with equal class priors."""
        return self.evidence.held_out(self.evidence.opinions(self.suspect))

    @lazy
    def support(self) -> np.ndarray:
        """`[n]`, the probability that it gives the true class."""
        return np.exp(self.says[np.arange(len(self.says)), self.evidence.data.labels])

    @lazy
    def conflicts(self) -> np.ndarray:
        return self.conflicts_at(self.support)

    def conflicts_at(self, support: np.ndarray) -> np.ndarray:
        """None does if the suspect is the same in every example, where its support is noise."""
        return (support < self.chance) & self._varies

    @lazy
    def _varies(self) -> bool:
        return bool(np.ptp(self.suspect.values(self.evidence.data), axis=0).any())

    @property
    def chance(self) -> float:
        return 1 / len(np.unique(self.evidence.data.labels))

    def support_of(self, data: Dataset) -> np.ndarray:
        """The `support` of any examples."""
        if data is self.evidence.data:
            return self.support
        return np.exp(self._expert(self.suspect.values(data))[0, np.arange(len(data)), data.labels])

    @lazy
    def _expert(self) -> Callable[[np.ndarray], np.ndarray]:
        data = self.evidence.sample
        weights = self.evidence.weights_for(self.suspect, data)
        return fit_expert(self.suspect.values(data), data, weights, self.suspect.decay)

    @lazy
    def _weights(self) -> np.ndarray:
        return self.evidence.weights_for(self.suspect, self.evidence.data)

    def _mean(self, values: np.ndarray, rows: np.ndarray | bool = True) -> Mean:
        return self.evidence.weighted(values, self._weights * rows)

    @lazy
    def _hits(self) -> np.ndarray:
        return self.says.argmax(axis=1) == self.evidence.data.labels

    @lazy
    def alone(self) -> Mean:
        """The accuracy of the suspect by itself."""
        return self._mean(self._hits)

    @property
    def strength(self) -> float:
        """What decides which of two suspects explains the other."""
        return self.alone.value

    @lazy
    def precedence(self) -> int:
        def strength(suspect: Suspect) -> float:
            own = self if suspect is self.suspect else type(self)(suspect, self.evidence)
            return own.strength

        return self.suspect.precedence(self.evidence.data, strength)

    def likeness(self, other: "Case") -> float:
        """How what the two say is correlated, among examples of one class."""
        return float(np.sum(self._pattern * other._pattern))

    @lazy
    def _pattern(self) -> np.ndarray:
        labels, chances = self.evidence.data.labels, np.exp(self.says)
        pattern = residuals(chances, labels)
        pattern *= np.sqrt(self.evidence.examples.class_weights())[:, None]
        return pattern / (np.linalg.norm(pattern) + 1e-12)

    @lazy
    def link(self) -> tuple[float, float]:
        """In the source where it is clearest, the link to the class, and its p-value.

        Comparing classes only within a source makes their shares irrelevant.
        """
        data, guesses, found = self.evidence.data, self.says.argmax(axis=1), []
        places = 0 * data.domains if self.suspect.between_sources else data.domains
        for place in np.unique(places):
            classes = np.flatnonzero(data.counts(places == place).sum(axis=0) >= SMALLEST_CELL)
            among = (places == place) & np.isin(data.labels, classes)
            for label in classes if len(classes) > 1 else ():
                own = data.labels == label
                sides = (self._mean(guesses == label, among & rows) for rows in (own, ~own))
                found.append(Mean.minus(*sides))
        if not found:
            return 0.0, 1.0
        best = max(found, key=lambda gap: gap.value - 2 * gap.error)
        return best.value, min(1.0, len(found) * best.p_above())

    @property
    def is_linked(self) -> bool:
        return self.link[0] >= self.suspect.least_link

    @lazy
    def cost(self) -> Mean:
        return self.cost_apart_from([])

    def cost_apart_from(self, others: Sequence["Case"]) -> Mean:
        """Where none of the `others` conflicts."""
        rows = ~np.any([0 * self.conflicts, *(other.conflicts for other in others)], axis=0)
        right = self.evidence.examples.right if self.uncovered is None else self.uncovered
        return self._gap(right, rows)

    def _gap(self, values: np.ndarray, rows: np.ndarray | bool = True) -> Mean:
        return Mean.minus(*self._sides(values, rows))

    def _rates(self, right: np.ndarray) -> dict[str, Any]:
        sides = zip(("agreeing", "conflicting"), self._sides(right), strict=True)
        return {name: mean.rate() if mean.size else None for name, mean in sides}

    def _sides(self, values: np.ndarray, rows: np.ndarray | bool = True) -> list[Mean]:
        """Over the agreeing examples and the conflicting ones, with one mixture of classes."""
        examples, sides = self.evidence.examples, (rows & ~self.conflicts, rows & self.conflicts)
        cells = 2 * examples.data.labels + (0 if self.exposed is None else self.exposed)
        sizes = [np.bincount(cells, side) for side in sides]
        say = np.minimum(np.minimum(*sizes), AMPLE)
        each = (side * (say / n.clip(1))[cells] for side, n in zip(sides, sizes, strict=True))
        return [examples.mean(values, weights) for weights in each]

    @property
    def is_measured(self) -> bool:
        """Whether some class has examples on both sides."""
        return self.cost.size > 0

    @lazy
    def instability(self) -> tuple[Mean, float] | None:
        """The gap in the suspect's accuracy between its best and worst source, and a p-value."""
        data, hits = self.evidence.data, self._hits
        if self.suspect.between_sources:
            return None
        weights = np.bincount(data.labels, self._weights).clip(1e-30)
        usual = np.bincount(data.labels, hits * self._weights) / weights
        # Each example is set against its class's rate, as a source may lack some classes.
        above = self.evidence.by_source(hits - usual[data.labels])
        above = {name: above[name] for name in self._comparable}
        if len(above) < 2:
            return None
        gap = clearest_gap(list(above.values()))
        return gap, min(1.0, len(above) * (len(above) - 1) * gap.p_above())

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
    def is_scarce(self) -> bool:
        return bool(self.conflicts.sum() < FEW)

    @property
    def p(self) -> float:
        """Of there being no shortcut here. An effect too small to matter gives 1."""
        strength, p_link = self.link
        if not self.is_linked:
            return 1.0
        if strength >= PERFECT and self.is_scarce:
            return p_link
        return max(p_link, 2 * self.cost.p_above()) if self.cost.value >= COST else 1.0

    @property
    def stands(self) -> bool:
        """A suspect that is expected to tell the class needs more against it than a cost."""
        if self.suspect.between_sources:  # A site may just be shifted, and then nothing was learnt.
            return self.without is None or self.without.gains
        if self.suspect.tells_the_class and self.suspect.is_a_question:
            return self.is_safe_to_remove
        return not self.suspect.tells_the_class or self.is_unstable

    @property
    def is_cleared(self) -> bool:
        """Whether the interval of its cost excludes one that matters."""
        return self.cost.difference().high < COST if self.is_measured else not self.is_linked

    @lazy
    def without(self) -> Without | None:
        """How the stand-in fares with the suspect removed, if there is a stand-in."""
        evidence = self.evidence
        if not evidence.has_stand_in:
            return None
        before, after = (
            Examples.of_logits(evidence.data, each.stand_in, evidence.rule).right
            for each in (evidence, evidence.without(self.suspect))
        )
        worst = []
        for right in (before, after):
            means = evidence.by_source(right)
            worst.append(min((means[n] for n in self._comparable or means), key=lambda m: m.value))
        change, loss = after.astype(float) - before, Mean.minus(*worst)
        gain, shown = self._mean(change, self.conflicts), loss.difference()
        sufficient = shown.low <= LOSS and shown.high < COST
        if self.suspect.between_sources:
            # No site is a cause, so only a clear loss speaks for it. Its harm lies in a few rare
            # examples, so the gain is the fall in its cost.
            sufficient = evidence.mean(-change).difference().low <= LOSS
            gain = self._gap(evidence.examples.right - after.astype(float))
        return Without(
            accuracy=self._mean(after).rate(),
            **self._rates(after),
            worst_source=[mean.value for mean in worst],
            loss=shown,
            gain=gain.difference(),
            sufficient=sufficient,
            gains=gain.value >= GAIN and gain.p_above() <= FALSE_DISCOVERIES,
        )

    @property
    def is_safe_to_remove(self) -> bool:
        """Whether it passes the three tests. A site needs no test of its link."""
        without = self.without if self.is_unstable or self.suspect.between_sources else None
        return without is not None and without.sufficient and without.gains

    def record(self, *, found: bool) -> Shortcut:
        right, conflicts = self.evidence.examples.right, self.conflicts
        return Shortcut(
            name=self.suspect.name,
            removed=False,
            kind=self.suspect.kind,
            found=found,
            asked=False,
            parts=list(self.suspect.parts),
            alone=self.alone.rate(),
            alone_by_source={n: m.value for n, m in self.evidence.by_source(self._hits).items()},
            instability=self.instability[0].difference() if self.instability else None,
            unstable=self.is_unstable,
            accuracy=self._mean(right).rate(),
            conflicts=int(conflicts.sum()),
            **self._rates(right),
            cost=self.cost.difference() if self.is_measured else None,
            without=self.without if found else None,
            covered=self.uncovered is not None or self.exposed is not None,
            phrases=list(self.suspect.phrases) or None,
        )
