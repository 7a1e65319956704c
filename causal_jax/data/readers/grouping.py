"""Putting in one group the examples that the data itself shows to belong together.

Columns and DICOM tags may name a patient, a study or a video, and so may the names
of files and folders.
"""

import dataclasses
import functools
import re
from collections.abc import Iterator

import numpy as np

from causal_jax._internal.wording import flag, listed, warn
from causal_jax.data import identifiers
from causal_jax.data.links import first_linked, namesakes
from causal_jax.data.readers import patients, tags
from causal_jax.data.readers.options import NONE, PATIENT, Options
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


def with_tags_and_groups(data: Dataset, options: Options) -> Dataset:
    """Adds any DICOM tags as columns, and joins the groups that the data has with all it shows."""
    found, wanted = tags.read_tags(data.inputs), options.columns.get("group")
    scanned, taken = found.pop(PATIENT, None), set(map(options.tag, options.columns))
    if found := {tag: cells for tag, cells in found.items() if tag not in taken}:
        options.account.append(f"the DICOM tags give the columns {listed(found)}")
        data = dataclasses.replace(data, columns={**found, **data.columns})
    if wanted == NONE:
        return data
    columns = {} if wanted else dict(_columns(data))
    sources = {f"the column {name!r} gives groups": cells for name, cells in columns.items()}
    sources = ({} if wanted else dict(_patients(data, scanned))) | sources | dict(_file_names(data))
    if not sources:
        return data
    options.account.extend(sources)
    each = list(sources.values())
    if data.groups is not None:
        own = data.groups.astype(str) if data.group_names is None else data.group_names
        # A table's groups, such as lesions, take the name of their patient, unless they are wider.
        each.insert(int(scanned is not None and len({*each[0]}) <= len({*own})), own)
    links = np.hstack([[np.arange(len(data)), namesakes(names)] for names in each])
    return dataclasses.replace(
        data,
        groups=np.unique(first_linked(len(data), links), return_inverse=True)[1],
        group_names=functools.reduce(lambda first, more: np.where(first == "", more, first), each),
        columns={name: cells for name, cells in data.columns.items() if name not in columns},
        withheld=(*data.withheld, *columns),
    )


def _patients(data: Dataset, scanned: np.ndarray | None) -> Iterator[tuple[str, np.ndarray]]:
    """Those of the DICOM tags, or failing all else those of folders such as `patient00012`."""
    if scanned is not None and len({*scanned}) > 1:
        yield f"the DICOM tag {PATIENT}, or else {tags.STUDY}, gives groups", scanned
    elif data.groups is None and data.paths is not None and data.holds_images:
        routes = (reversed(path.split("/")[:-1]) for path in data.paths.tolist())
        found = [next(filter(patients.NAMED_SO.fullmatch, route), "") for route in routes]
        if patients.are_patients(set(found)):
            yield f"folders such as {found[0]} give the group", np.array(found)
        elif scanned is not None and len(data) > 1:
            warn(
                f"{PATIENT} doesn't tell these scans' patients apart; if a patient has several, "
                "name them in a table, or with --column group='{}_*'"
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
