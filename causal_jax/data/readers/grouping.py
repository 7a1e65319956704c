"""Putting in one group the examples that the data itself shows to belong together.

Columns may name a patient, a study or a video, and so may the names of files and folders.
"""

import dataclasses
import re
from collections.abc import Iterator

import numpy as np

from causal_jax._internal.wording import flag, warn
from causal_jax.data import identifiers
from causal_jax.data.links import first_linked, namesakes
from causal_jax.data.record import Dataset, Subset

_IN_NAMES = {
    "the original of each copy": (
        r"(.+)\.rf\.[0-9a-z]{16,}\.\w+|.+_original_(.+)_[0-9a-f-]{36}\.\w+"
    ),
    "the video or scan of each frame": (
        r"(.*\d.*?)[\W_]*(?:frame|slice|tile|patch)[\W_]*\d+\.\w+|(.+)[._](?:mp4|avi|mov|mkv)[\W_].*"
    ),
}
"""What some files' names give. Roboflow, Augmentor and tools that cut up videos write such."""

_PLACEHOLDERS = ("", "na", "none", "unknown", "missing", "-", "-1", "?")


def with_groups(data: Dataset, *, by_columns: bool) -> Dataset:
    """Joins the groups that `data` has with those that its names show, and perhaps its columns."""
    columns = dict(_columns(data)) if by_columns else {}
    if not (sources := columns | dict(_file_names(data))):
        return data
    own, each = np.arange(len(data)), list(sources.values())
    if data.groups is not None:
        each.insert(0, data.groups.astype(str) if data.group_names is None else data.group_names)
    links = np.hstack([[own, namesakes(names)] for names in each])
    group_names = each[0]
    for names in each[1:]:
        group_names = np.where(group_names == "", names, group_names)
    told = (f"the column {s!r} gives groups" if s in columns else s for s in sources)
    return dataclasses.replace(
        data,
        groups=np.unique(first_linked(len(data), links), return_inverse=True)[1],
        group_names=group_names,
        columns={name: cells for name, cells in data.columns.items() if name not in columns},
        withheld=(*data.withheld, *columns),
        reading=(*data.reading, *told),
    )


def _columns(data: Dataset) -> Iterator[tuple[str, np.ndarray]]:
    """Each column that names groups, those of people first."""
    ranks = {n: identifiers.rank_by_name(n) for n in data.columns if n not in data.tasks}
    for name in sorted(ranks, key=lambda name: 2 if ranks[name] is None else ranks[name] or 0):
        cells = data.columns[name]
        cells = np.where(np.isin(np.char.lower(cells), _PLACEHOLDERS), "", cells)
        levels, which, sizes = np.unique(cells, return_inverse=True, return_counts=True)
        if ranks[name] is not None:
            if (levels != "").sum() > 2 and sizes[levels != ""].max() > 1:
                yield name, cells
        elif identifiers.shows_groups(name, data):
            if identifiers.are_rare(cells) or not _crosses_the_splits(cells, data):
                yield name, np.where(sizes[which] > len(data) / 4, "", cells)
            else:  # So would the kinds of bird in a table of birds.
                warn(
                    f"each value of the column {name!r} keeps to one class, and most are on both "
                    "sides of the data's own split; if they name videos or patients, the figures "
                    f"are too high, so pass {flag('column', f'group={name}')}"
                )


def _crosses_the_splits(cells: np.ndarray, data: Dataset) -> bool:
    held = data.listed(Subset.TEST) | data.listed(Subset.VALIDATION)
    return bool(held.any() and np.isin(cells[held], cells[~held]).mean() > 0.5)


def _file_names(data: Dataset) -> Iterator[tuple[str, np.ndarray]]:
    """Numbering may start again in each class, so a name holds only within its class."""
    if data.paths is None:
        return
    files = [path.rpartition("/")[2] for path in data.paths.tolist()]
    classes = np.array(data.classes)[data.labels].tolist()
    for what, pattern in _IN_NAMES.items():
        matches = list(map(re.compile(pattern, re.IGNORECASE).fullmatch, files))
        stems = (match and (match[1] or match[2]) for match in matches)
        names = np.array([f"{c}/{s}" if s else "" for c, s in zip(classes, stems, strict=True)])
        if len(np.unique(names[names != ""])) > len(data.classes):
            first = files[np.flatnonzero(names != "")[0]]
            yield f"names such as {first} give {what}, as its group", names
