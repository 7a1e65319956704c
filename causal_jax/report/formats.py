"""Laying tables out for the terminal, Markdown, LaTeX and CSV. Names stay text in each."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from tabulate import tabulate

from causal_jax._internal import run_folder
from causal_jax._internal.layout import TABLES
from causal_jax._internal.wording import inert, printable
from causal_jax.report.tables import ReportTable

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "→": r"$\to$",
    "−": "$-$",
}


def _grid(table: ReportTable, style: str, text: Callable[[str], str], bold: str = "{}") -> str:
    header, *rows = ([text(cell) for cell in line] for line in (table.header, *table.rows))
    for row, column in table.best:
        rows[row][column] = bold.format(rows[row][column])
    sides = ["left", *["right"] * (len(header) - 1)] if rows else None
    return tabulate(rows, header, style, disable_numparse=True, colalign=sides)


def terminal(table: ReportTable) -> str:
    """Aligned columns."""
    grid = _grid(table, "simple", printable)
    return "\n".join([printable(table.title), "", grid, *map(printable, table.notes)]) + "\n"


def markdown(table: ReportTable) -> str:
    """A GitHub table."""

    def text(cell: str) -> str:
        return re.sub(r"([\\`*_<>|&]|\](?=[(\[]))", r"\\\1", printable(cell))

    parts = [
        f"**{text(table.title)}**",
        _grid(table, "pipe", text, "**{}**"),
        *map(text, table.notes),
    ]
    return "\n\n".join(parts) + "\n"


def latex(table: ReportTable) -> str:
    """A `table` for the booktabs and graphicx packages. One that is too wide is shrunk to fit."""

    def text(cell: str) -> str:
        return "".join(_LATEX.get(character, character) for character in printable(cell))

    grid = _grid(table, "latex_raw", text, r"\textbf{{{}}}")
    top, middle, bottom = grid.rsplit(r"\hline", 3)[:3]
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{text(' '.join([f'{table.title}.', *table.notes]))}}}",
        *[rf"\label{{tab:{table.label}}}"] * bool(table.label),
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"{top}\toprule{middle}\midrule{bottom}\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def comma_separated(table: ReportTable) -> str:
    """The table under its title, and then its notes."""
    text = io.StringIO()
    lines = [[table.title], table.header, *table.rows, *([note] for note in table.notes)]
    csv.writer(text, lineterminator="\n").writerows([inert(c) for c in line] for line in lines)
    return text.getvalue()


def write(folder: Path, tables: Sequence[ReportTable]) -> str:
    """Writes `tables.md`, `tables.tex` and `tables.csv`, and returns the tables for a terminal."""
    run_folder.refuse_strangers(folder, TABLES)
    styles = zip(TABLES, (markdown, latex, comma_separated), strict=True)
    run_folder.write(folder, {name: "\n".join(map(style, tables)) for name, style in styles})
    return "\n".join(map(terminal, tables))
