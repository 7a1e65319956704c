"""What an audit knows of single examples, as more columns for their table."""

import dataclasses
import functools

import numpy as np

from causal_jax.data.record import Dataset
from causal_jax.evidence.effects import Effects, Values, segment_values
from causal_jax.evidence.examples import Examples
from causal_jax.evidence.findings import Findings


@dataclasses.dataclass(frozen=True, eq=False)
class Annotator:
    findings: Findings

    @property
    def judged(self) -> Examples:
        """The examples that the suspects were judged on."""
        return self.annotated(self.findings.evidence.examples)

    @functools.cached_property
    def segments(self) -> list[str]:
        """Those that are swapped, in order."""
        return list(self._values(self.findings.evidence.data))

    @functools.cached_property
    def effects(self) -> Effects | None:
        evidence = self.findings.evidence
        if not (evidence.has_scores and self.segments):
            return None
        logits = np.log(evidence.examples.probabilities + 1e-9)
        return Effects.fit(self._values(evidence.data), logits, evidence.data.labels)

    def annotated(self, examples: Examples) -> Examples:
        """With each suspect's values and its say, the parts and traits, and the swaps."""
        evidence, data = self.findings.evidence, examples.data
        more: dict[str, np.ndarray] = {}
        for case in (case for case in self.findings.cases if case.evidence is evidence):
            if data is evidence.data or not case.suspect.needs_describer:
                name, support = case.suspect.name, case.support_of(data)
                more[f"values:{name}"] = case.suspect.values(data).astype(np.float32)
                more[f"support:{name}"] = support.astype(np.float32)
                more[f"conflicts:{name}"] = case.conflicts_at(support)
        maps, traits = self._maps_and_traits(data)
        if maps is not None:
            more["parts"] = maps.reshape(len(data), -1)
        if traits is not None:
            more["traits"] = traits.astype(np.float32)
        if self.effects:
            swapped = self.effects.swapped(
                self._values(data), examples.probabilities, examples.rule
            )
            more |= {f"swapped:{name}": cells for name, cells in swapped._asdict().items()}
        return dataclasses.replace(examples, more=more)

    def _maps_and_traits(self, data: Dataset) -> tuple[np.ndarray | None, np.ndarray | None]:
        parts, traits = self.findings.evidence.context.parts, self.findings.evidence.context.traits
        z = data.vectors
        return parts.of(data) if parts else None, traits(z) if traits and z is not None else None

    def _values(self, data: Dataset) -> Values:
        parts, (maps, traits) = self.findings.evidence.context.parts, self._maps_and_traits(data)
        return segment_values(maps, parts.background if parts else None, traits)
