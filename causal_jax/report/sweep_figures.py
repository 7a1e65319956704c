"""The chart of a sweep."""

import numpy as np

from causal_jax.benchmark.results import Results
from causal_jax.report.charts import WIDTH, Axis, labels
from causal_jax.report.tables import RULES, Accuracies, overall, standard_error
from causal_jax.report.templating import TEMPLATES


def averages(results: Results, rule: str) -> str | None:
    """Each method's mean accuracy on the targets, if any has one. Controls are grey."""
    found, column = Accuracies(results, rule), overall(results.splits)
    by_seed = {m: list(v.values()) for m in found.methods if (v := found.by_seed(m, column))}
    if not by_seed:
        return None
    names, left = labels(by_seed, longest=32)
    means = np.array([np.mean(values) for values in by_seed.values()])
    errors = np.array([standard_error(v) if v[1:] else 0 for v in by_seed.values()])
    return TEMPLATES.get_template("charts/averages.svg").render(
        title=f"Selection: {RULES[rule]}",
        rows=[
            {
                "name": name,
                "mean": mean,
                "error": error,
                "is_control": method not in results.about["methods"],
                "is_baseline": method == found.baseline,
            }
            for method, name, mean, error in zip(by_seed, names, means, errors, strict=True)
        ],
        x=Axis.over([means - errors, means + errors], left + 8, WIDTH - 20),
    )
