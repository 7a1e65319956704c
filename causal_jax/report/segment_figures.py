"""Figures of segments: their scores, their ranking, what keeping them gives, and what they hold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from causal_jax import pns
from causal_jax.evidence.summary import Curve
from causal_jax.report.canvas import BLUE, GREEN, GREY, ORANGE, drawing, picture

MOST_DOMAINS = 10


def scores_by_domain(scores: pns.Scores) -> Figure:
    """SF, NC and PNS for each domain and segment. Darker is better in all three."""
    panels = (
        (scores.sf, "SF: wrong with only this segment (lower is better)", "Blues_r"),
        (scores.nc, "NC: still right without it (lower is better)", "Blues_r"),
        (scores.pns, "PNS: both necessary and sufficient (higher is better)", "Blues"),
    )
    # The ranking goes by the worst domains, so of very many, those are the ones to show.
    rows = np.sort(np.argsort(scores.pns.max(axis=1), kind="stable")[:MOST_DOMAINS])
    domains, segments = len(rows), len(scores.segments)
    width, height = min(2.2 + 0.62 * max(segments, 6), 16), 3 * (0.6 + 0.28 * domains) + 0.3
    with drawing(width, height) as figure:
        for axes, (every, title, colours) in zip(figure.subplots(3), panels, strict=True):
            image = axes.imshow(values := every[rows], cmap=colours, aspect="auto")
            axes.set_title(title, loc="left")
            axes.set_yticks(range(domains), [str(scores.domains[row]) for row in rows])
            axes.set_xticks(range(segments), [name.split()[-1] for name in scores.segments])
            axes.set_frame_on(False)
            for (row, column), value in np.ndenumerate(values if segments <= 24 else []):
                ink = "white" if sum(image.to_rgba(value)[:3]) < 1.6 else "black"
                axes.text(column, row, f"{value:.2f}", ha="center", va="center", size=8.5, c=ink)
        axes.set_xlabel("segment")
        if domains < len(scores.domains):
            figure.suptitle(f"The {domains} of {len(scores.domains)} domains with the lowest PNS")
    return figure


def ranking(scores: pns.Scores, kept: Sequence[int] = (), **rule: Any) -> Figure:
    """The cross-domain score of each segment, best first, with 95% intervals."""
    found = pns.intervals(scores, **rule)
    order = np.argsort(-found.score, kind="stable")
    with drawing(5.6, 1.2 + 0.27 * len(order)) as figure:
        axes = figure.subplots()
        for chosen, colour, label in ((True, BLUE, "kept"), (False, GREY, "left out")):
            places = np.flatnonzero(np.isin(order, kept) == chosen)
            score, low, high = (
                part[order[places]] for part in (found.score, found.low, found.high)
            )
            reach = [score - low, high - score]
            axes.errorbar(
                score, places, xerr=reach, fmt="o", color=colour, ms=5, capsize=3, label=label
            )
        axes.set_yticks(range(len(order)), [scores.segments[segment] for segment in order])
        axes.invert_yaxis()
        name = (
            "joint PNS in the worst domain"
            if rule.get("ranking") == "joint"
            else "worst-case score"
        )
        axes.set(xlabel=f"{name}, with 95% interval (higher is better)", ylabel="segment")
        axes.set_title("Segments ranked on the source domains", loc="left")
        if len(kept):
            axes.legend(loc="lower right")
    return figure


def accuracy_against_k(curve: Curve, kept: int) -> Figure:
    """The accuracy of the best K* segments, beside that of the controls."""
    lines = (
        ("model", "best by PNS", BLUE, "o-"),
        ("random", "random", ORANGE, "s-"),
        ("bottom", "lowest-ranked", GREY, "v-"),
        ("all", "all segments", GREEN, "--"),
    )
    with drawing(5.6, 3.4) as figure:
        axes = figure.subplots()
        for key, label, colour, style in lines:
            axes.plot(
                curve.k, 100 * np.array(getattr(curve, key)), style, color=colour, label=label, ms=4
            )
        axes.axvline(kept, color=GREY, lw=0.8, ls=":", label=f"chosen: K* = {kept}")
        axes.set(xlabel="segments kept, K*", ylabel="accuracy (%)", xticks=curve.k)
        where = "unseen domains" if curve.on == "targets" else "held-out source data"
        axes.set_title(f"Accuracy on {where}", loc="left")
        axes.legend(loc="best")
    return figure


def swaps(originals: np.ndarray, decoded: np.ndarray, kept: Sequence[int]) -> Figure:
    """Image A, decoded with segments taken from image B. A row is one pair."""
    count = len(decoded) - 3
    columns = [*originals, *decoded]
    titles = ["A", "B", "none", *map(str, range(count)), "kept", "others"]
    with drawing(0.66 * len(columns), 0.66 * originals.shape[1] + 0.75) as figure:
        grid = figure.subplots(originals.shape[1], len(columns), squeeze=False)
        for column, (images, title) in enumerate(zip(columns, titles, strict=True)):
            for axes, image in zip(grid[:, column], images, strict=True):
                picture(axes, image)
            chosen = title == "kept" or column - 3 in kept
            # The family is named because the fallback for CJK has no bold, and would warn.
            marked = {"color": BLUE, "weight": "bold", "family": "DejaVu Sans"}
            grid[0, column].set_title(title, marked if chosen else {"color": "black"})
        figure.suptitle("A, decoded with these segments taken from B (blue: kept by PNS)")
    return figure
