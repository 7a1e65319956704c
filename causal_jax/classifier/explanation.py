"""Why a classifier gave one input its answer."""

import base64
import html
import io
from typing import NamedTuple

import numpy as np

from causal_jax._internal import notebook
from causal_jax._internal.wording import class_name
from causal_jax.bases.traits import Traits
from causal_jax.data.images import to_pillow
from causal_jax.evidence.effects import Effects, segment_values
from causal_jax.rule import Rule

SHOWN = 6


class Segment(NamedTuple):
    """A part or a trait of one input.

    Attributes:
        value: a part's share of the image, or a trait's distance from the mean in deviations.
        without, confidence: the answer once it is swapped for the donor's, and the probability
            that is then left for the first answer.
        alone: the answer once all else is swapped.
        mask: `[rows, columns]`, the patches of a part.
    """

    name: str
    value: float
    without: str
    confidence: float
    alone: str
    mask: np.ndarray | None


class Explanation(NamedTuple):
    """An `answer`, and the `segments` by how much it rests on them.

    Each is swapped with that of an average example of the `donor`, the second likeliest class.
    """

    name: str
    answer: str
    probabilities: dict[str, float]
    donor: str
    segments: list[Segment]
    image: np.ndarray | None

    def __str__(self) -> str:
        return "\n".join(
            [self._title, *(f"  {s.name}: {self._told(s)}" for s in self.segments[:SHOWN])]
        )

    def _repr_html_(self) -> str:
        shown = self.segments[:SHOWN]
        rows = [[s.name, f"{s.value:.2f}", self._told(s)] for s in shown]
        pictures = [self._outlined(s) for s in shown if s.mask is not None]
        table = notebook.card(self._title, ["Segment", "Value", "Swapped, by estimate"], rows)
        return f"<div>{table}{''.join(pictures)}</div>"

    @property
    def _title(self) -> str:
        answer, chance = class_name(self.answer), self.probabilities[self.answer]
        return f"{self.name} is called {answer} ({chance:.0%}), and next {class_name(self.donor)}."

    def _told(self, segment: Segment) -> str:
        donor = f"an average {class_name(self.donor)}"
        text = f"taken from {donor}, it leaves the answer at {segment.confidence:.0%}"
        if segment.without != self.answer:
            text = (
                f"necessary: taken from {donor}, it makes the answer {class_name(segment.without)}"
            )
        return text + "; sufficient: it alone keeps the answer" * (segment.alone == self.answer)

    def _outlined(self, segment: Segment) -> str:
        """The image, with the patches outside the part dimmed."""
        assert self.image is not None and segment.mask is not None
        to_pillow(self.image).save(file := io.BytesIO(), "JPEG")
        rows, columns = segment.mask.shape
        rest = "".join(f"M{x} {y}h1v1h-1z" for y, x in np.argwhere(~segment.mask))
        return (
            f'<figure style="display:inline-block;margin:4px"><svg width="150" height="150" '
            f'viewBox="0 0 {columns} {rows}" role="img" aria-label="{html.escape(segment.name)}">'
            f'<image width="{columns}" height="{rows}" preserveAspectRatio="none" '
            f'href="data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"/>'
            f'<path d="{rest}" opacity=".7"/></svg>'
            f"<figcaption>{html.escape(segment.name)}</figcaption></figure>"
        )


class Explainer(NamedTuple):
    """The traits of a model's sources, and how its scores move with those and with its parts."""

    traits: Traits
    effects: Effects

    def segments(
        self,
        z: np.ndarray,
        maps: np.ndarray | None,
        background: np.ndarray | None,
        probabilities: np.ndarray,
        rule: Rule,
        classes: tuple[str, ...],
    ) -> tuple[str, list[Segment]]:
        """The donor and the segments of one input. Each array has a first axis of one."""
        values = segment_values(maps, background, self.traits(z))
        [donor], [without], [left], [alone] = self.effects.swapped(values, probabilities, rule)
        masks = {}
        if maps is not None and background is not None:
            masks = {f"part:{part}": maps[0] == part for part in range(len(background))}
            masks["background"] = background[maps[0]]
        found = [
            Segment(
                name,
                float(masks[name].mean() if name in masks else own[0, 0]),
                classes[without[at]],
                float(left[at]),
                classes[alone[at]],
                masks.get(name),
            )
            for at, (name, own) in enumerate(values.items())
            if name not in masks or masks[name].any()
        ]
        return classes[donor], sorted(found, key=lambda segment: segment.confidence)
