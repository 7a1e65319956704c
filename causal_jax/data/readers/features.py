"""Features files: NumPy archives of `features`, `labels`, and optionally `domains` and `paths`."""

import contextlib
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import some, warn
from causal_jax.data.readers import names
from causal_jax.data.readers.cells import Table
from causal_jax.data.readers.known import KNOWN
from causal_jax.data.readers.options import MANY, NONE, Options
from causal_jax.data.readers.table_rows import ImageTable, dataset_of
from causal_jax.data.record import Dataset, Subset, check_inputs
from causal_jax.errors import InputError

FORMAT_VERSION = 1
_ROLES = {"label": "labels", "domain": "domains", "split": "split", "group": "groups"}
_NO_COLUMNS = ("features", "paths", "parts", "label_names", "classes", "domain_names")


def read_npz(path: Path, options: Options) -> Dataset:
    """Its arrays are the columns of a table, but only their usual names give them a role."""
    arrays = _load(path, options)
    try:
        inputs = check_inputs(arrays["features"])
        for name in {*_ROLES.values(), "paths", "parts"} & arrays.keys():
            if (size := len(np.atleast_1d(arrays[name]))) != len(inputs):
                raise InputError(f"there are {len(inputs)} inputs but {size} {name}; give one each")
        if not np.isin(arrays.get("parts", 0), list(Subset)).all():
            raise InputError("parts must be 0 (any), 1 (train), 2 (validation) or 3 (test)")
        each_label = _each_label(arrays, options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if "parts" in arrays:
        arrays["split"] = np.array(["", "train", "val", "test"])[arrays["parts"].astype(int)]
    by_row = each_label | {n: a for n, a in arrays.items() if a.shape == (len(inputs),)}
    given = by_row.get(options.columns.get("path", "paths"))
    paths = None if given is None else [_text(name) for name in given.tolist()]
    columns = {name: cells.tolist() for name, cells in by_row.items() if name not in _NO_COLUMNS}
    roles = {role: name if name in columns else NONE for role, name in _ROLES.items()}
    roles = {role: name for role, name in roles.items() if name != NONE or role != "group"}
    roles |= {MANY: "\0".join(each_label)} if each_label and "label" not in options.columns else {}
    roles |= {r: n for r, n in options.columns.items() if (r, n) != (MANY, "all") or not each_label}
    unused = [name for name in columns if name not in (*roles.values(), *each_label)]
    if unused and options.labelled and "domains" not in columns and "domain" not in options.columns:
        warn(
            f"{path} has no array named domains; if one of {some(unused)} is, pass "
            "--column domain=NAME"
        )
    table = Table(path, list(columns), list(columns.values()))
    data = dataset_of(ImageTable(table, inputs, paths), dataclasses.replace(options, columns=roles))
    is_ours = {"format_version", "name", "classes", "domain_names"} <= arrays.keys()
    if is_ours and options.labelled and not options.columns:
        return _in_stored_order(data, arrays)
    return dataclasses.replace(data, name=names.dataset_name(data.domain_names, path.stem))


def _load(path: Path, options: Options) -> dict[str, np.ndarray]:
    """An array `[n, 1]` becomes `[n]`. One of Python objects is passed over, unless needed."""
    with storage.opened_arrays(path) as held:
        held, arrays = _joined(held), {}
        for name in held:
            is_needed = name in ("features", "paths", *[*_ROLES.values()] * options.labelled)
            with contextlib.suppress(*[ValueError] * (not is_needed)):
                arrays[name] = held[name]
    if "format_version" in arrays:
        storage.check_version(arrays["format_version"].tolist(), FORMAT_VERSION, path)
    needs_labels = options.labelled and not {"label", MANY} & {*options.columns}
    if missing := [
        name for name in ("features", "labels")[: 1 + needs_labels] if name not in arrays
    ]:
        raise InputError(
            f"{path} has no array named {missing[0]!r}, only {some(arrays, 40) or 'nothing'}; "
            "write it with np.savez(path, features=..., labels=...), or pass --column"
        )
    return {n: a[:, 0] if a.shape[1:] == (1,) and n != "features" else a for n, a in arrays.items()}


def _joined(held: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
    """One set of arrays, from a set for each split."""
    for inputs, labels in (each.arrays for each in KNOWN if each.arrays):
        splits = [s for s in names.SUBSETS if {inputs.format(s), labels.format(s)} <= held.keys()]
        if splits and "features" not in held:
            x, y = ([held[name.format(split)] for split in splits] for name in (inputs, labels))
            if x[0].ndim == 4 and min(x[0].shape[1:]) > 4:
                raise InputError("the file holds volumes; take a slice of each, and save those")
            split = np.repeat(splits, list(map(len, y)))
            return {"features": np.concatenate(x), "labels": np.concatenate(y), "split": split}
    return held


def _each_label(arrays: dict[str, np.ndarray], options: Options) -> dict[str, np.ndarray]:
    """A column for each label, if `labels` has several. One-hot `labels` become classes."""
    labels = arrays.get("labels", np.zeros(0))
    if labels.ndim == 1 and labels.dtype.kind == "f" and (labels % 1 != 0).any():
        raise InputError("labels hold fractions or NaN; give names or integers")
    if labels.ndim != 2:
        return {}
    known = arrays.get("label_names", np.char.mod("label %d", np.arange(labels.shape[1])))
    if known.shape != labels.shape[1:]:
        raise InputError(
            f"there are {labels.shape[1]} labels, and {known.size} label_names; give one each"
        )
    if MANY not in options.columns and np.isin(labels, (0, 1)).all() and {*labels.sum(1)} == {1}:
        arrays["labels"] = arrays.get("label_names", np.arange(len(known)))[labels.argmax(axis=1)]
        return {}
    return dict(zip(map(_text, known.tolist()), labels.T, strict=True))


def _text(name: object) -> str:
    text = name.decode("utf-8", "replace") if isinstance(name, bytes) else str(name)
    return text.replace("\\", "/")


def _in_stored_order(data: Dataset, arrays: Mapping[str, np.ndarray]) -> Dataset:
    """A file of ours numbers its classes and domains, and may list some that no row uses."""
    stored: Any = {"name": str(arrays["name"]), "groups": arrays.get("groups"), "group_names": None}
    for numbers, field in (("labels", "classes"), ("domains", "domain_names")):
        order, cells = arrays[field].tolist(), arrays.get(numbers, data.column("domain")).tolist()
        if lacking := sorted({*cells} - {*order}):
            raise InputError(f"the stored {field} lack {some(lacking)}; remove format_version")
        stored |= {field: tuple(order), numbers: np.array([*map(order.index, cells)], "i4")}
    return dataclasses.replace(data, **stored)
