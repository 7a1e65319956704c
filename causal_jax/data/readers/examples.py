"""The step that all readers share: from the text that describes each example to a `Dataset`."""

import collections
import dataclasses
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from causal_jax._internal.wording import count, some, warn
from causal_jax.data.images import Images
from causal_jax.data.readers import names
from causal_jax.data.record import Dataset, Subset
from causal_jax.data.rows import taken
from causal_jax.errors import InputError

Texts = Mapping[str, Sequence[str]]
"""Some columns of text, by name."""

LEFT_OUT = -1
"""In place of a `Subset`, for a row that is no example."""
LONGEST_CELL = 80
_NUMBERED_SPLITS = {"0": Subset.TRAIN, "1": Subset.VALIDATION, "2": Subset.TEST}


def numbered(
    inputs: np.ndarray | Images,
    paths: Sequence[str] | None,
    roles: Texts,
    subsets: ArrayLike = Subset.ANY,
    columns: Mapping[str, Sequence[str]] = {},
) -> Dataset:
    """Numbers the `label`, `domain` and `group` among the `roles`, and keeps the rows in order."""
    parts = np.broadcast_to(np.asarray(subsets, np.int8), len(inputs))
    rows = np.flatnonzero(parts != LEFT_OUT).tolist()
    text = {"label": [""] * len(rows), "domain": [names.NO_DOMAIN] * len(rows)}
    text |= {role: [cells[row] for row in rows] for role, cells in roles.items()}
    own_paths = None if paths is None else [printable(paths[row]) for row in rows]
    domains = names.unify_domains(text["domain"])
    domain_names, domain_ids = names.number(domains)
    classes, label_ids = names.number(names.unify_classes(text["label"], domains))
    groups = text.get("group", [])
    # An example that names no group is a group of its own.
    units = [name or f"\0{(own_paths or rows)[at]}" for at, name in enumerate(groups)]
    return Dataset(
        inputs if len(rows) == len(inputs) else taken(inputs, np.array(rows, int)),
        label_ids,
        domain_ids,
        classes,
        domain_names,
        paths=None if own_paths is None else np.array(own_paths),
        parts=parts[rows] if parts[rows].any() else None,
        groups=names.number(units)[1] if any(groups) else None,
        group_names=np.array(groups) if any(groups) else None,
        columns={n: np.array([c[row][:LONGEST_CELL] for row in rows]) for n, c in columns.items()},
    )


def assemble(data: Dataset, name: str) -> Dataset:
    """Under its name, with any image files in order of domain, class and path."""
    if isinstance(data.inputs, Images) and data.classes != ("",):
        data = data.take(np.lexsort((np.asarray(data.paths), data.labels, data.domains)))
    return dataclasses.replace(data, name=names.dataset_name(data.domain_names, name))


def subsets_of(cells: Sequence[str], source: object) -> np.ndarray:
    """The `Subset` that each cell names. An unknown one is `LEFT_OUT`, with a warning."""
    uses = collections.Counter(cells)
    meanings = {name: names.subset_named(name) for name in uses}
    if "0" in uses:
        meanings |= {name: _NUMBERED_SPLITS[name] for name in uses.keys() & _NUMBERED_SPLITS}
        if uses.keys() - {""} != _NUMBERED_SPLITS.keys():
            warn(
                f"the splits 0, 1 and 2 in {source} are read as train, val and test; if they mean "
                "something else, pass --column split=none"
            )
    known = {name: subset for name, subset in meanings.items() if subset or not name}
    if strangers := sorted(uses.keys() - known.keys()):
        which, fix = some(map(repr, strangers)), "write train, val or test, or 0, 1 or 2"
        if not known:
            raise InputError(f"{source} has the splits {which}; {fix}, or pass --column split=none")
        rows = count(sum(uses[name] for name in strangers), "row")
        warn(f"left out {rows} of {source} with the unknown split {which}; to use them, {fix}")
    return np.array([known.get(name, LEFT_OUT) for name in cells], np.int8)


def printable(path: str) -> str:
    """`path` in composed Unicode, with any bytes that are not UTF-8 written as escapes."""
    text = path.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    return unicodedata.normalize("NFC", text)
