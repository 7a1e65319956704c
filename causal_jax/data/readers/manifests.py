"""CSV manifests, with a row for each image, as people and spreadsheets save them."""

import collections
import csv
import io
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from causal_jax._internal.wording import count, some, warn
from causal_jax.data.readers import columns, files, names, text
from causal_jax.data.readers.examples import Example
from causal_jax.errors import InputError

SUFFIXES = (".csv", ".tsv")
DELIMITERS = ",;\t| "
_TOP = 50
"""The header must be within this many rows of the top."""


class _Layout(NamedTuple):
    """How a manifest is written. `line` is that of its header, or the one before its first row."""

    delimiter: str
    header: list[str]
    line: int


def is_manifest(path: Path) -> bool:
    """Whether `path` has columns of images and labels, and is not a file of our predictions."""
    try:
        header = _layout(text.read_text(path), path).header
    except InputError:
        return False
    return {"path", "label"} <= columns.match(header).keys() and "confidence" not in header


def read_manifests(manifests: Sequence[Path], folder: Path) -> list[Example]:
    """The examples in `manifests`, with paths relative to `folder`.

    Where there are several, their names and folders stand in for missing domain and split columns.
    """
    merged: dict[str, tuple[str, Example]] = {}
    repeated = []
    for source, defaults in zip(manifests, _defaults(manifests, folder), strict=True):
        for place, example in _read(source, folder, defaults):
            first_place, first = merged.setdefault(example.path, (place, example))
            if first[2:] != example[2:]:
                raise InputError(
                    f"{example.path} has one label, domain or split on {first_place}, and another "
                    f"on {place}; keep one"
                )
            if first is not example:
                repeated.append(example.path)
    if repeated:
        warn(f"skipped {count(len(repeated), 'repeated row')}: {some(repeated)}")
    return [example for _, example in merged.values()]


def _read(source: Path, folder: Path, defaults: dict[str, str]) -> Iterator[tuple[str, Example]]:
    rows = dict(_rows(source, defaults))
    if not rows:
        raise InputError(f"{source} lists no images; add a row for each below its header")
    home = source.absolute().parent
    roots = [home, home / source.stem, home / "images", home.parent]
    found = text.locate([text.clean_path(row["path"]) for row in rows.values()], roots, source)
    for file, (place, row) in zip(found, rows.items(), strict=True):
        path = Path(os.path.relpath(file, folder)).as_posix()
        yield place, Example(file, path, *columns.annotation(row, place))


def _rows(source: Path, defaults: dict[str, str]) -> Iterator[tuple[str, dict[str, str]]]:
    content = text.read_text(source)
    delimiter, header, start = _layout(content, source)
    found = columns.match(header)
    columns.check(header, found, source)
    for line, cells in _records(content, delimiter, source):
        place = f"line {line} of {source}"
        if line <= start or cells == header:
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{place} has {len(cells)} cells under {len(header)} columns; put quotes around "
                f"any name that holds {delimiter!r}"
            )
        row = {role: cells[at] if at < len(cells) else "" for role, at in found.items()}
        if not any(map(files.is_image, cells)) and _is_remark(cells):
            warn(f"skipped {place}, which names no image: {delimiter.join(cells)[:80]!r}")
        elif not row["path"]:
            raise InputError(f"{place} has no path; fill it in, or remove the row")
        else:
            yield place, defaults | row


def _is_remark(cells: list[str]) -> bool:
    """Whether a row is a comment, a note or a total."""
    filled = [cell for cell in cells if cell]
    return len(filled) == 1 or bool(re.match(r"#|(grand )?totals?\b:?$", filled[0], re.IGNORECASE))


def _layout(content: str, source: Path) -> _Layout:
    """Finds the delimiter and the header together, so that no title above them can mislead."""
    top = "\n".join(content.split("\n", _TOP)[:_TOP])
    guesses = [guess for delimiter in DELIMITERS if (guess := _guess(top, delimiter))]
    if not guesses:
        raise InputError(
            f"found no header in {source}; start it with the line path,label,domain, and write a "
            "row for each image"
        )
    return max(guesses, key=lambda guess: len(columns.match(guess.header)))


def _guess(top: str, delimiter: str) -> _Layout | None:
    """The most header-like row above the first image. Two columns need no header."""
    above: list[_Layout] = []
    for line, row in enumerate(top.split("\n"), 1):
        try:
            cells = _tidy(next(csv.reader([row], delimiter=delimiter, skipinitialspace=True)))
        except csv.Error:
            continue
        if len(cells) < 2:
            continue
        if len(columns.match(cells)) < 2 and any(map(files.is_image, cells)):
            if not above and len(cells) == 2 and delimiter != " ":
                header = ["path", "label"] if files.is_image(cells[0]) else ["label", "path"]
                return _Layout(delimiter, header, line - 1)
            break
        if len(columns.match(cells)) > (delimiter == " "):
            above.append(_Layout(delimiter, cells, line))
    return max(reversed(above), key=lambda guess: len(columns.match(guess.header)), default=None)


def _records(content: str, delimiter: str, source: Path) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the number of its first line."""
    reader = csv.reader(io.StringIO(content), delimiter=delimiter, skipinitialspace=True)
    line = 1
    unclosed = "line {} of {} opens a quote that it doesn't close; close or remove it"
    try:
        for row in reader:
            if any(files.is_image(piece) for cell in row for piece in _swallowed(cell, delimiter)):
                raise InputError(unclosed.format(line, source))
            if cells := _tidy(row):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(unclosed.format(line, source)) from error


def _swallowed(cell: str, delimiter: str) -> list[str]:
    """The cells that the later lines of a quoted cell would be, had its quote been closed."""
    return [piece.strip(' "') for line in cell.split("\n")[1:] for piece in line.split(delimiter)]


def _tidy(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _defaults(manifests: Sequence[Path], folder: Path) -> list[dict[str, str]]:
    """The domain and split that each manifest's own path implies, as `train/blur/labels.csv`."""
    routes = [
        [names.part_in(step) for step in path.relative_to(folder).with_suffix("").parts]
        for path in manifests
    ]
    common = set.intersection(*({name for name, _ in route} for route in routes))
    defaults = []
    for route in routes:
        domains = [{"domain": name} for name, _ in route if name and name not in common]
        splits = [{"split": part.name} for _, part in route if part and len(routes) > 1]
        defaults.append(dict(collections.ChainMap(*domains, *splits)))
    return defaults
