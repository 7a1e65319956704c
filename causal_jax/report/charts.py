"""Charts of segments, as SVG: their scores, their ranking, and what keeping them gives.

Every run draws these, and Matplotlib would add a second to each.
"""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from causal_jax import pns
from causal_jax.report.templating import TEMPLATES
from causal_jax.results.summary import Curve

MOST_DOMAINS, LONGEST_NAME = 10, 20
WIDTH, LETTER = 500, 7.5
"""In pixels."""


class Axis(NamedTuple):
    """Places values between the pixels `start` and `end`, at which its outer `ticks` lie."""

    ticks: list[float]
    start: float
    end: float

    @classmethod
    def over(cls, values: Any, start: float, end: float) -> Self:
        """With round ticks that take in all the `values`.

        >>> Axis.over([0.13, 0.92], 0, 100).ticks
        [0.0, 0.2, 0.4, 0.6, 0.8, 1.0]
        """
        low, high = np.nanmin(values), np.nanmax(values)
        least = max(high - low, 0.01) / 5
        steps = 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
        step = steps[steps >= least][0]
        last = np.ceil(round(high / step, 6))
        first = min(np.floor(round(low / step, 6)), last - 1)
        return cls(((step * np.arange(first, last + 1)).round(6) + 0).tolist(), start, end)

    def __call__(self, value: float) -> float:
        ends = self.ticks[0], self.ticks[-1]
        return round(float(np.interp(value, ends, (self.start, self.end))), 1)


def scores_by_domain(scores: pns.Scores) -> str:
    """SF, NC and PNS for each domain and segment. Darker is better in all three."""
    # The ranking goes by the worst domains, so of very many, those are the ones to show.
    rows = np.sort(np.argsort(scores.pns.max(axis=1), kind="stable")[:MOST_DOMAINS])
    domains, left = labels(scores.domains[row] for row in rows)

    def panel(every: np.ndarray, sign: int) -> list[list[tuple[float, float]]]:
        merit = sign * every[rows]
        shades = (merit - merit.min()) / max(np.ptp(merit), 0.1)  # Noise stays pale.
        return np.stack([every[rows], shades], axis=2).tolist()

    return TEMPLATES.get_template("charts/scores.svg").render(
        panels={
            "SF: wrong with only this segment (lower is better)": panel(scores.sf, -1),
            "NC: still right without it (lower is better)": panel(scores.nc, -1),
            "PNS: both necessary and sufficient (higher is better)": panel(scores.pns, 1),
        },
        domains=domains,
        of_domains=len(scores.domains),
        segments=[name.split()[-1] for name in scores.segments],
        left=left,
        cell=round((WIDTH - left) / len(scores.segments), 2),
    )


def ranking(scores: pns.Scores, kept: Sequence[int] = (), **rule: Any) -> str:
    """The cross-domain score of each segment, best first, with 95% intervals."""
    found, (names, left) = pns.intervals(scores, **rule), labels(scores.segments)
    return TEMPLATES.get_template("charts/ranking.svg").render(
        found=found,
        order=np.argsort(-found.score, kind="stable").tolist(),
        names=names,
        kept=kept,
        joint=rule.get("ranking") == "joint",
        x=Axis.over([found.low, found.score, found.high], left + 8, WIDTH - 20),
    )


def accuracy_against_k(curve: Curve, kept: int) -> str:
    """The accuracy of the best K* segments, beside that of the controls."""
    lines = {key: 100 * np.array(curve[key]) for key in ("all", "bottom", "random", "model")}
    return TEMPLATES.get_template("charts/accuracy.svg").render(
        curve=curve,
        lines=lines,
        kept=kept,
        x=Axis([*curve.k], 70, WIDTH - 20),
        y=Axis.over(list(lines.values()), 250, 36),
    )


def labels(names: Iterable[object], longest: int = LONGEST_NAME) -> tuple[list[str], int]:
    """The names cut short, as the tables give them in full, and the room that they need."""
    short = [n if len(n) <= longest else f"{n[: longest - 1]}…" for n in map(str, names)]
    widths = (sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in name) for name in short)
    return short, min(round(LETTER * max(widths)) + 14, WIDTH // 2)
