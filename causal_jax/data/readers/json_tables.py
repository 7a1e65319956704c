"""Tables in JSON, in the shapes that programs write them."""

import json
import re
from pathlib import Path
from typing import Any

from causal_jax.data.readers import columns, files
from causal_jax.data.readers.cells import UNLABELLED, named
from causal_jax.errors import InputError

_SPACE = re.compile(r"\s*")


def values_in(text: str, source: Path) -> list[Any]:
    """The one value of a JSON file, or those of its lines."""
    values, end, decoder = [], 0, json.JSONDecoder()
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(f"line {error.lineno} of {source} is not JSON; mend it") from None
        values.append(value)
    return values


def records_in(text: str, source: Path) -> list[dict[str, Any]]:
    """From an object on each line, or from one value that holds the whole table."""
    values = values_in(text, source)
    is_whole = len(values) == 1 and (
        source.suffix.lower() == ".json" or isinstance(values[0], list)
    )
    found = _rows(values[0], source) if is_whole else values
    if not (isinstance(found, list) and all(isinstance(row, dict) for row in found)):
        raise InputError(
            f'{source} is no table; write a list with an object for each image, as [{{"path": '
            '"1.png", "label": "cat"}]'
        )
    return found


def _rows(whole: Any, source: Path) -> Any:
    if isinstance(whole, list) and all(isinstance(row, list) and len(row) == 2 for row in whole):
        return [{"path": path, "label": label} for path, label in whole]
    if not isinstance(whole, dict):
        return whole
    if isinstance(labels := whole.get("labels"), dict) and "path" not in columns.candidates(
        [*whole]
    ):
        pairs = ((name, named(label, whole.get("classes"))) for name, label in labels.items())
        return [{"path": n, "label": UNLABELLED if y is None else y} for n, y in pairs]  # FiftyOne
    if {"columns", "data"} <= whole.keys():  # pandas, with orient="split"
        return [dict(zip(whole["columns"], row, strict=False)) for row in whole["data"]]
    if any(map(files.is_image, whole)):  # A value is the label only if the file's name says so.
        column = "label" if re.search("label|class", source.stem.lower()) else "value"
        return [{"path": n} | (v if isinstance(v, dict) else {column: v}) for n, v in whole.items()]
    lists = [v for v in whole.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
    if lists or not all(isinstance(value, list | dict) for value in whole.values()):
        return lists[0] if len(lists) == 1 else None
    if all(map(str.isdecimal, whole)):
        return list(whole.values())
    by_column = {n: c if isinstance(c, dict) else dict(enumerate(c)) for n, c in whole.items()}
    rows = dict.fromkeys(row for cells in by_column.values() for row in cells)
    return [{name: cells.get(row) for name, cells in by_column.items()} for row in rows]
