"""Features files: NumPy archives of `features`, `labels`, and optionally `domains` and `paths`."""

import contextlib
import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import listed, some, warn
from causal_jax.data.readers import columns, many_labels, names
from causal_jax.data.readers.options import MANY, NONE, ROLES, Options
from causal_jax.data.record import Dataset, Subset, check_inputs
from causal_jax.errors import InputError, unknown

FORMAT_VERSION = 1
_OURS = ("format_version", "name", "classes", "domain_names", "parts", "groups")
_TASKS, _NAMES = "\0tasks", "label_names"
_BY_SPLIT = (("{}_images", "{}_labels"), ("x_{}", "y_{}"))
"""As MedMNIST and Keras name their arrays."""
_ARRAYS = dict(zip(ROLES, ("paths", "labels", "domains", "split", "groups"), strict=True))


def read_npz(path: str | Path, options: Options | None = None) -> Dataset:
    """Reads labelled feature vectors, or image arrays, and keeps the order of their rows."""
    path, options = storage.as_path(path), options or Options()
    arrays = _load(path, options.columns, labelled=True)
    options.account.append(
        f"{path} gives the arrays {listed(n for n in arrays if n in _ARRAYS.values())}"
    )
    try:
        return _from_columns(arrays, path.stem)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def read_feature_rows(path: str | Path) -> tuple[np.ndarray, np.ndarray | None]:
    """The `[n, features]` rows of an .npz or .npy file, and their paths if it has any."""
    path = storage.as_path(path)
    arrays = _load(path, {}, labelled=False)
    try:
        features = check_inputs(arrays["features"])
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    paths = _paths(arrays)
    if paths is not None and paths.shape != (len(features),):
        raise InputError(f"{path} has {len(features)} rows but {paths.size} paths; give one a row")
    return features, paths


def _load(path: Path, chosen: Mapping[str, str], *, labelled: bool) -> dict[str, np.ndarray]:
    """The arrays, with those that the user chose under the usual names of their roles."""
    with storage.opened_arrays(path) as held:
        held = _joined(held)
        found = list(held)
        usual = ("features", "paths", "format_version", *((*_ARRAYS.values(), *_OURS) * labelled))
        arrays = {name: held[name] for name in found if name in usual}
        for name in (name for name in found if name not in usual and labelled):
            with contextlib.suppress(ValueError):  # It holds Python objects.
                arrays[name] = held[name]
    if labelled:
        arrays |= _many_labels(arrays, chosen)
    if "format_version" in arrays:
        storage.check_version(arrays["format_version"].tolist(), FORMAT_VERSION, path)
    wanted = ["features", *(name for role, name in chosen.items() if name != NONE and role != MANY)]
    if missing := [
        n for n in wanted + ["labels"] * (labelled and "label" not in chosen) if n not in arrays
    ]:
        raise InputError(
            f"{path} has no array named {missing[0]!r}, only {some(found, 40) or 'nothing'}; write "
            "it with np.savez(path, features=..., labels=..., domains=...), or pass --column"
        )
    if labelled and "groups" not in arrays and "group" not in chosen:
        usable = [name for name in arrays if name not in chosen.values()]
        if patients := columns.candidates(usable).get("group"):
            arrays["groups"] = arrays[usable[patients[0]]]
    renamed = {_ARRAYS[role]: arrays.get(name) for role, name in chosen.items() if role != MANY}
    arrays = {n: a for n, a in (arrays | renamed).items() if a is not None}
    if chosen:
        arrays.pop("format_version", None)
    unused = [name for name in found if name not in (*usual, *chosen.values(), _NAMES)]
    if unused and labelled and "domains" not in arrays and "domain" not in chosen:
        warn(
            f"{path} has no array named domains; if one of {some(unused)} is, pass "
            "--column domain=NAME"
        )
    return arrays


def _joined(held: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
    """One set of arrays, from a set for each split."""
    for inputs, labels in _BY_SPLIT:
        splits = [s for s in names.SUBSETS if {inputs.format(s), labels.format(s)} <= held.keys()]
        if splits and "features" not in held:
            x, y = ([held[name.format(split)] for split in splits] for name in (inputs, labels))
            if x[0].ndim == 4 and min(x[0].shape[1:]) > 4:
                raise InputError("the file holds volumes; take a slice of each, and save those")
            split = np.repeat(splits, list(map(len, y)))
            return {"features": np.concatenate(x), "labels": np.concatenate(y), "split": split}
    return held


def _many_labels(
    arrays: Mapping[str, np.ndarray], chosen: Mapping[str, str]
) -> dict[str, np.ndarray]:
    """A column for each label, if `labels` has several. They are named by `label_names`."""
    if (labels := arrays.get("labels", np.zeros(0))).ndim != 2 or labels.shape[1] < 2:
        return {}
    known = arrays.get(_NAMES, np.char.add("label ", np.arange(labels.shape[1]).astype(str)))
    if known.shape != labels.shape[1:]:
        raise InputError(
            f"there are {labels.shape[1]} labels, and {known.size} {_NAMES}; give one each"
        )
    if MANY not in chosen and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        return {
            "labels": known[labels.argmax(axis=1)] if _NAMES in arrays else labels.argmax(axis=1)
        }
    cells = {
        str(n): list(map(columns.cell, c)) for n, c in zip(known, labels.T.tolist(), strict=True)
    }
    found = {
        name: np.array(each) for name, each in many_labels.understood(cells, "the file").items()
    }
    wanted = [name.strip() for name in chosen.get(MANY, many_labels.ALL).split(",")]
    if wanted != [many_labels.ALL] and (strangers := [n for n in wanted if n not in found]):
        raise unknown("label", strangers[0], found)
    tasks = list(found) if wanted == [many_labels.ALL] else wanted
    return found | {"labels": np.full(len(labels), MANY), _TASKS: np.array(tasks)}


def _from_columns(arrays: dict[str, np.ndarray], name: str) -> Dataset:
    labels = _column(arrays, "labels")
    domains, parts, groups = (_column(arrays, key) for key in ("domains", "parts", "groups"))
    assert labels is not None
    data = Dataset.from_arrays(arrays["features"], labels, domains, paths=_paths(arrays))
    if parts is not None and not np.isin(parts, list(Subset)).all():
        raise InputError("parts must be 0 (any), 1 (train), 2 (validation) or 3 (test)")
    group_names = None
    if groups is not None and groups.dtype.kind not in "iu":
        group_names = np.array(list(map(columns.cell, groups.tolist())))
        # An example that names no group is a group of its own.
        groups = np.unique(groups, return_inverse=True)[1]
        groups = np.where(group_names == "", len(groups) + np.arange(len(groups)), groups)
    label_names = [data.classes[label] for label in data.labels]
    domain_names = [data.domain_names[domain] for domain in data.domains]
    if "format_version" in arrays and {"name", "classes", "domain_names"} <= arrays.keys():
        classes, label_ids = _index(label_names, arrays["classes"])
        places, domain_ids = _index(domain_names, arrays["domain_names"])
        name = str(arrays["name"])
    else:
        domain_names = names.unify_domains(domain_names)
        classes, label_ids = names.number(names.unify_classes(label_names, domain_names))
        places, domain_ids = names.number(domain_names)
        name = names.dataset_name(places, name)
    numbered = Dataset(data.inputs, label_ids, domain_ids, classes, places, name, data.paths)
    usual = ("features", *_ARRAYS.values(), *_OURS, _TASKS)
    others = {
        n: a.astype(str) for n, a in arrays.items() if n not in usual and a.shape == (len(data),)
    }
    data = dataclasses.replace(
        numbered,
        parts=parts,
        groups=groups,
        group_names=group_names,
        columns=others,
        tasks=tuple(map(str, arrays.get(_TASKS, ()))),
    )
    if (splits := _column(arrays, "split")) is None or parts is not None:
        return data
    cells = list(map(columns.cell, splits.tolist()))
    subsets = columns.subsets_of(cells, "the file")
    parts = np.array([subsets.get(cell, -1) for cell in cells], np.int8)
    return dataclasses.replace(data, parts=parts).take(parts >= 0)


def _index(values: list[str], order: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    """Numbers `values` in a stored order, which may have names that no row uses."""
    index = {str(name): position for position, name in enumerate(order)}
    if unknown := set(values) - index.keys():
        raise InputError(f"its stored names lack {some(sorted(unknown))}; remove format_version")
    return tuple(index), np.array([index[value] for value in values], np.int32)


def _column(arrays: dict[str, np.ndarray], name: str) -> np.ndarray | None:
    """One value a row, even if it was saved as `[n, 1]`."""
    if name not in arrays:
        return None
    column = np.atleast_1d(arrays[name])
    return column[:, 0] if column.shape[1:] == (1,) else column


def _paths(arrays: dict[str, np.ndarray]) -> np.ndarray | None:
    if (paths := _column(arrays, "paths")) is None:
        return None
    paths = np.char.decode(paths, "utf-8", "replace") if paths.dtype.kind == "S" else paths
    return np.char.replace(paths.astype(str), "\\", "/")
