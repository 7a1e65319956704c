"""What a result shows of itself in a notebook."""

import html
import pkgutil
from collections.abc import Iterable, Sequence
from typing import Any


class Report:
    """The report of a `Result`, or of a run's folder. It is drawn only if a notebook asks."""

    DRAWN_BY = "causal_jax.report.in_notebook:framed"
    """The one call from a result up to the report, which is why it goes by name."""

    def __init__(self, run: Any) -> None:
        self.run = run

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """A model that is pickled leaves its report, which shows examples, behind."""
        return type(None), ()

    def above(self, tables: str) -> str:
        """The `tables` remain for a viewer that shows no frames."""
        page = pkgutil.resolve_name(self.DRAWN_BY)(self.run)
        return f"{page}<details><summary>As tables</summary>{tables}</details>"


def card(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], *notes: str) -> str:
    """A table under a title. All of it stays text."""
    from tabulate import tabulate

    rows = list(rows)
    table = tabulate(rows, header, "html", disable_numparse=True) if rows else ""
    said = "".join(f"<p>{html.escape(note)}</p>" for note in notes)
    return f"<div><p><strong>{html.escape(title)}</strong></p>{table}{said}</div>"
