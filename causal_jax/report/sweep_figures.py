"""Figures of a sweep."""

import numpy as np
from matplotlib.figure import Figure

from causal_jax.benchmark.results import Results
from causal_jax.report.canvas import BLUE, GREY, drawing
from causal_jax.report.tables import RULES, Accuracies, overall, standard_error


def averages(results: Results, rule: str) -> Figure:
    """Each method's mean accuracy on the targets, with its standard error. Controls are grey."""
    found, column = Accuracies(results, rule), overall(results.splits)
    with drawing(7.5, 1.3 + 0.24 * len(found.methods)) as figure:
        axes = figure.subplots()
        for place, method in enumerate(found.methods):
            if values := list(found.by_seed(method, column).values()):
                error = standard_error(values) if len(values) > 1 else None
                colour = BLUE if method in results.about["methods"] else GREY
                axes.errorbar(np.mean(values), place, xerr=error, fmt="o", ms=4, color=colour)
                if method == found.baseline:
                    axes.axvline(float(np.mean(values)), color=GREY, lw=0.8, ls=":")
        axes.set_yticks(range(len(found.methods)), found.methods)
        axes.set(xlabel="accuracy on the targets (%)", ylim=(len(found.methods) - 0.5, -0.5))
        axes.grid(axis="y", lw=0.3)
        axes.set_title(RULES[rule].partition(" (")[0], loc="left")
    return figure
