"""The curves of a training log, as SVG."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from causal_jax._internal.wording import listed
from causal_jax.report.charts import Axis
from causal_jax.report.templating import TEMPLATES
from causal_jax.training.log import FIGURES, LogLine, name_of

MOST_POINTS = 200
Points = list[tuple[int, float]]


def charts(lines: Sequence[LogLine]) -> dict[str, list[str]]:
    """For each stage of each method, a chart of each figure, with a line for each trial.

    Of a stage's many runs, they show those with the first sources and seed, and no fold.
    """
    stages: dict[str, list[LogLine]] = {}
    for line in lines:
        if "left_out" not in line:
            stages.setdefault(_stage(line), []).append(line)
    return dict(map(_of_a_stage, stages.items()))


def _stage(line: LogLine) -> str:
    without = f"without {listed(line['without'])}" if "without" in line else None
    return ", ".join(filter(None, [line.get("method"), line.get("stage"), without]))


def _of_a_stage(stage: tuple[str, list[LogLine]]) -> tuple[str, list[str]]:
    title, lines = stage
    sources, seed = lines[0].get("sources"), lines[0].get("seed")
    first_runs: dict[Any, str] = {}
    figures: dict[str, dict[Any, Points]] = {}
    for line in lines:
        if (line.get("sources"), line.get("seed")) != (sources, seed):
            continue
        if first_runs.setdefault(line.get("trial"), name_of(line)) == name_of(line):
            for kind in FIGURES:
                for name, value in line.get(kind, {}).items():
                    name = f"validation {name}" if kind == "validation" else name
                    if value is not None:
                        points = figures.setdefault(name, {}).setdefault(line.get("trial"), [])
                        points.append((line["step"], value))
    where = f" on {listed(sources)}" if sources else ""
    drawn = [_chart(name, list(trials.values())) for name, trials in figures.items()]
    return f"{title}{where}, seed {seed}", drawn


def _chart(title: str, lines: list[Points]) -> str:
    steps, values = np.concatenate(lines).T
    return TEMPLATES.get_template("charts/curve.svg").render(
        title=title,
        lines=[line[:: -1 - len(line) // MOST_POINTS][::-1] for line in lines],
        x=Axis.over([0, max(steps.max(), 5)], 56, 262),
        y=Axis.over(values, 158, 30),
    )
