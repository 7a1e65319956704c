"""One table from several sweeps that differ in their data or in a setting."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from causal_jax._internal import run_folder
from causal_jax._internal.layout import ROWS
from causal_jax.benchmark.results import Results
from causal_jax.errors import InputError
from causal_jax.report import formats
from causal_jax.report.tables import RULES, Accuracies, ReportTable, overall, setup_note, summarised

Variants = Mapping[str, Sequence[Results]]
"""For each column of the table, the sweeps whose mean it shows."""


def by_seed(sweeps: Sequence[Results], method: str) -> list[float]:
    """The method's mean accuracy on the targets under source validation, in percent."""
    found = [Accuracies(r, "source").by_seed(method, overall(r.splits)) for r in sweeps]
    seeds = set.intersection(*map(set, found))
    return [float(np.mean([means[seed] for means in found])) for seed in sorted(seeds)]


def write_comparison(folder: Path, title: str, variants: Variants) -> str:
    """Writes the tables and `results.jsonl`, whose rows name their `variant`. Returns the table."""
    sweeps = [(name, results) for name, group in variants.items() for results in group]
    for _, results in sweeps:
        for (method, _, seed), reason in results.missing().items():
            raise InputError(
                f"{method} has no result for seed {seed} in {results.folder}: {reason}"
            )
    methods = dict.fromkeys(
        m for _, results in sweeps for m in Accuracies(results, "source").methods
    )
    rows = [[m, *(summarised(by_seed(group, m)) for group in variants.values())] for m in methods]
    table = ReportTable(
        f"{title}: accuracy (%). Selection: {RULES['source']}",
        ["Method", *variants],
        rows,
        [setup_note(sweeps[0][1])],
    )
    run_folder.refuse_strangers(folder, [ROWS])
    lines = (row | {"variant": name} for name, results in sweeps for row in results.rows)
    run_folder.write(folder, {ROWS: "".join(json.dumps(line) + "\n" for line in lines)})
    return formats.write(folder, [table])
