"""Tables, figures and pages, drawn from saved results alone."""

import os

__all__ = ["write_report"]


def write_report(folder: str | os.PathLike, *, images: bool = True) -> str:
    """Writes `report.html` and `figures/` into the folder of a fit, a comparison or a sweep.

    A sweep also gets `tables.md`, `tables.tex`, `tables.csv` and a fresh `results.jsonl`. With no
    `images`, the page has no picture of an example and no name of a file.

    Returns:
        The findings or the tables, as text for a terminal.
    """
    from causal_jax.report.writing import write_all

    return write_all(folder, images=images)
