"""CSV, JSON, Parquet and spreadsheet files, as people and programs save them."""

import collections
import contextlib
import csv
import io
import re
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from causal_jax._internal import storage
from causal_jax._internal.wording import recording, warn
from causal_jax.data.readers import columns, files, json_tables, records, text
from causal_jax.data.readers.cells import Table, cell
from causal_jax.data.readers.options import Options
from causal_jax.errors import InputError

PARQUET = (".parquet", ".pq")
_JSON = (".jsonl", ".ndjson", ".json")
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", *_JSON, *PARQUET, *_SPREADSHEETS)
DELIMITERS = ",;\t| "
_TOP = 50
"""The header must be within this many rows of the top."""
_MOST_JSON = 10

NumberedRows = Iterable[tuple[int, list[str]]]
"""The rows that are not empty, each with the number of its line."""


class _Header(NamedTuple):
    """`line` is that of the header, or the one before the first row if there is none."""

    names: list[str]
    line: int
    rank: tuple[int, int]


def in_tree(tree: files.Tree) -> list[Path]:
    """The tables in a folder. Where many JSON files lie together, each describes one image."""
    crowds = collections.Counter(path.parent for path in tree.named(".json"))
    found = [path for suffix in SUFFIXES for path in tree.named(suffix)]
    return [path for path in found if path.suffix != ".json" or crowds[path.parent] <= _MOST_JSON]


def read_table(source: Path, options: Options) -> Table:
    """The cells of a file of any of the `SUFFIXES`. Any other is taken for delimited text."""
    suffix = source.suffix.lower()
    if suffix in PARQUET:
        return records.table_of(source, records.of_parquet([source]), options)
    if suffix in _SPREADSHEETS:
        return _spreadsheet(source, options)
    content = text.read_text(source, options.encoding)
    if suffix in _JSON:
        return records.table_of(source, json_tables.records_in(content, source), options)
    delimiter, header = _layout(content, source, options)
    return _below(header, _records(content, delimiter, source), source, delimiter)


def header_of(source: Path, options: Options) -> list[str]:
    """The header of delimited text, even if its rows are faulty. Anything else has none."""
    with contextlib.suppress(InputError), recording(quiet=True):
        content = text.read_text(source, options.encoding)
        header = _layout(content, source, options)[1]
        return header.names if "path" in columns.candidates(header.names) and header.rank[1] else []
    return []


def _spreadsheet(source: Path, options: Options) -> Table:
    """The sheet with the best header."""
    import python_calamine

    try:
        book = python_calamine.CalamineWorkbook.from_path(str(source))
        sheets = {n: book.get_sheet_by_name(n).to_python(False) for n in book.sheet_names}
    except (python_calamine.CalamineError, OSError) as error:
        raise storage.damaged(source, "a spreadsheet") from error
    found = {}
    for name, sheet in sheets.items():
        cells = (_tidy([cell(v) if isinstance(v, float) else str(v) for v in row]) for row in sheet)
        rows = [(line, row) for line, row in enumerate(cells, 1) if row]
        if header := _header(rows[:_TOP], options):
            found[name] = header, rows
    if not found:
        raise _no_header(source)
    best = max(found, key=lambda name: found[name][0].rank)
    if len(found) > 1:
        warn(f"{source} has several sheets, and only {best!r} is read")
    return _below(*found[best], source, ",")


def _below(header: _Header, rows: NumberedRows, source: Path, delimiter: str) -> Table:
    kept, places, width = [], [], len(header.names)
    for line, cells in rows:
        place = f"line {line} of {source}"
        if line <= header.line or cells == header.names:
            continue
        if len(cells) > width:
            raise InputError(
                f"{place} has {len(cells)} cells under {width} columns; put quotes around any "
                f"name that holds {delimiter!r}"
            )
        if not any(map(files.is_image, cells)) and width > 1 and _is_remark(cells):
            warn(f"skipped {place}, which names no image: {delimiter.join(cells)[:80]!r}")
        else:
            kept.append(cells + [""] * (width - len(cells)))
            places.append(place)
    return Table(source, header.names, [[row[at] for row in kept] for at in range(width)], places)


def _is_remark(cells: list[str]) -> bool:
    """Whether a row is a comment, a note or a total."""
    filled = list(filter(None, cells))
    return len(filled) == 1 or bool(re.match(r"#|(grand )?totals?\b:?$", filled[0], re.IGNORECASE))


def _layout(content: str, source: Path, options: Options) -> tuple[str, _Header]:
    """Finds the delimiter and the header together, so that no title above them can mislead."""
    csv.field_size_limit(max(csv.field_size_limit(), min(len(content), 2**31 - 1)))
    top, found = content.split("\n", _TOP)[:_TOP], dict[str, _Header]()
    for delimiter in DELIMITERS:
        rows = []
        for line, row in enumerate(top, 1):
            with contextlib.suppress(csv.Error):
                cells = _tidy(next(csv.reader([row], delimiter=delimiter, skipinitialspace=True)))
                rows += [(line, cells)] if cells else []
        header = _header(rows, options)
        # Spaces part the words of any note, so they count only in the first header that fits.
        if header and (delimiter != " " or (header.rank[0] > 1 and header.rank[1] and not found)):
            found[delimiter] = header
    if not found:
        raise _no_header(source)

    def merit(delimiter: str) -> tuple[int, int]:
        """A decimal comma can make any row look like the first of two columns with no header."""
        names, _, (roles, is_written) = found[delimiter]
        return roles if is_written else 1, len(names)

    return (best := max(found, key=merit)), found[best]


def _header(rows: list[tuple[int, list[str]]], options: Options) -> _Header | None:
    """The most header-like row above the first image. Two columns need no header."""
    above: list[_Header] = []
    least = 2 if options.labelled else 1
    usual = statistics.mode([len(cells) for _, cells in rows] or [0])
    for line, cells in rows:
        if len(cells) < least:
            continue
        own = Table(None, cells, [])
        named = sum(own.position(name) is not None for name in options.columns.values())
        roles = len(columns.candidates(cells)) + named
        if roles < 2 and any(map(files.is_image, cells)):
            if not above and len(cells) <= 2:
                names = ["path", "label"] if files.is_image(cells[0]) else ["label", "path"]
                return _Header(names[: len(cells)], line - 1, (len(cells), 0))
            break
        if roles or (len(cells) >= usual > 1 and not any(len(h.names) >= usual for h in above)):
            above.append(_Header(cells, line, (roles, len(cells))))
    return max(above, key=lambda header: header.rank, default=None)


def _no_header(source: Path) -> InputError:
    return InputError(
        f"found no header in {source}; start it with the line path,label,domain, and write a row "
        "for each image"
    )


def _records(content: str, delimiter: str, source: Path) -> NumberedRows:
    """A quote that is never closed swallows the lines after it, which name images."""
    reader = csv.reader(io.StringIO(content), delimiter=delimiter, skipinitialspace=True)
    rows, line = [], 1
    for row in reader:
        later = delimiter.join(part for own in row for part in own.split("\n")[1:])
        if later and any(files.is_image(piece.strip(' "')) for piece in later.split(delimiter)):
            raise InputError(f"line {line} of {source} opens a quote and doesn't close it; mend it")
        rows += [(line, cells)] if (cells := _tidy(row)) else []
        line = reader.line_num + 1
    return rows


def _tidy(cells: list[str]) -> list[str]:
    cells = list(map(str.strip, cells))
    while cells and not cells[-1]:
        cells.pop()
    return cells
