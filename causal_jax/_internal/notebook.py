"""What a result shows of itself in a notebook."""

import html
from collections.abc import Iterable, Sequence


def card(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], *notes: str) -> str:
    """A table under a title. All of it stays text."""
    from tabulate import tabulate

    rows = list(rows)
    table = tabulate(rows, header, "html", disable_numparse=True) if rows else ""
    said = "".join(f"<p>{html.escape(note)}</p>" for note in notes)
    return f"<div><p><strong>{html.escape(title)}</strong></p>{table}{said}</div>"
