"""Tables, figures and pages, drawn from saved results alone."""

import os

__all__ = ["write_report"]


def write_report(folder: str | os.PathLike) -> str:
    """Writes `report.html` and `figures/` into the folder of a fit, a scoring or a sweep.

    A sweep also gets `tables.md`, `tables.tex`, `tables.csv` and a fresh `results.jsonl`.

    Returns:
        The findings or the tables, as text for a terminal.
    """
    from causal_jax.report.writing import write_all  # `predict` does without Matplotlib.

    return write_all(folder)
