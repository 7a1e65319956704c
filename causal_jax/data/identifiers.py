"""Telling the columns that name a patient or an example from those that describe a condition."""

import re

import numpy as np

from causal_jax.data.record import Dataset

WHY = "it names examples or patients"

_PEOPLE = "patient|subject|participant|person|individual|animal|donor|user|speaker|writer"
_OCCASIONS = (
    "study|studyinstance|series|seriesinstance|exam|visit|encounter|admission|session|case|lesion|"
    "specimen|biopsy|slide|wsi|video|clip|movie|recording|burst|seq|sequence|event|track|tracklet"
)
_NUMBERED = "id|uid|uuid|guid|no|nr|num|number|code|key|name|idx|index|hash"
_GROUPS = (
    re.compile(rf".*(({_PEOPLE})({_NUMBERED})|mrn|nhsnumber)|{_PEOPLE}|pid|identity"),
    re.compile(rf".*({_OCCASIONS})({_NUMBERED})|slide|wsi|video|clip|burst|accession.*"),
)
"""The names of columns that surely make groups, those of people first. All without spacing."""

_CLASS = re.compile(
    r".*(label|class|categor|species|breed|genus|family|diagnos|dx$|finding|synset|wnid|target|"
    r"malign|grade|stage|subtype).*"
)
_CATEGORIES = re.compile(
    rf"{_CLASS.pattern}|.*(type|kind|model|brand|variety|date|time|day|year|age$|width|height|size"
    r"|fold).*"
)
"""Such a column may go with the class, or have many values, and yet its rows are no group."""

_PRIVATE = re.compile(
    r"(first|last|full|given|family|sur|fore|middle)?name|.*(birth|dob$|address|postcode|zipcode|"
    r"phone|email|ssn$|passport|insurancen).*"
)

MANY_VALUES, SMALL_GROUP = 10, 5
"""Over so many different values, with fewer than so many rows each, are names and no conditions."""

PURE = 0.8
"""From chance to always: how often two rows of a group must share their class, to show it one."""


def rank_by_name(name: str) -> int | None:
    """0 for a column of people, 1 for one of studies, videos and the like, and otherwise None.

    >>> [rank_by_name(name) for name in ("Patient Name", "MRN", "seq_id", "camera_id")]
    [0, 0, 1, None]
    """
    return next((at for at, names in enumerate(_GROUPS) if names.fullmatch(_key(name))), None)


def shows_groups(name: str, data: Dataset) -> bool:
    """Whether a column's cells show that it names groups, whatever it is called.

    That is so if it has many values, and they are rare text, or each keeps to one class.
    """
    cells = data.columns[name]
    levels, which, sizes = np.unique(cells[cells != ""], return_inverse=True, return_counts=True)
    if len(levels) <= MANY_VALUES or (sizes > 1).sum() < 3 or _CATEGORIES.fullmatch(_key(name)):
        return False
    if any(re.fullmatch(r"-?\d*[.,]\d+(e.*)?|\d+[-/.]\d+[-/.]\d+.*", x) for x in levels[:20]):
        return False  # Measurements, or dates.
    if are_rare(cells) and not _are_whole_numbers(levels):
        return True
    kinds = data.kinds()[cells != ""]
    together = np.unique([which, kinds], axis=1, return_counts=True)[1]
    agree = (together @ (together - 1)) / (sizes @ (sizes - 1))
    chance = np.square(np.bincount(kinds) / len(kinds)).sum()
    is_finer = len(levels) > 3 * len(np.unique(kinds)) and (sizes > 1).sum() > MANY_VALUES
    return bool(is_finer and agree - chance > PURE * (1 - chance))


def are_rare(cells: np.ndarray) -> bool:
    """Whether a column has many values, each in few rows."""
    levels = len(np.unique(cells))
    return levels > max(MANY_VALUES, (cells != "").sum() / SMALL_GROUP + 1)


def identifies(name: str, data: Dataset) -> bool:
    """Whether a column could tell who a patient is, or which example a row is."""
    cells = data.columns[name]
    levels, which = np.unique(cells, return_inverse=True)
    if rank_by_name(name) is not None or _PRIVATE.fullmatch(_key(name)):
        return len(levels) > 2
    groups = np.arange(len(data)) if data.groups is None else data.groups
    units = len(np.unique(groups))
    if len(levels) <= MANY_VALUES:
        return False
    if _are_whole_numbers(levels):
        return len(levels) > 0.95 * units
    if 2 * sum(map(_is_number, levels.tolist())) > len(levels):
        return False
    is_of_the_group = np.unique([which, groups], axis=1).shape[1] == units
    return are_rare(cells) or (is_of_the_group and 2 * len(levels) > units)


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _are_whole_numbers(levels: np.ndarray) -> bool:
    return bool(np.char.isdecimal(np.char.lstrip(levels[levels != ""], "-")).all())


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", cell) is not None


def passed_over(data: Dataset) -> dict[str, str]:
    """The columns that describe no condition of the examples, and why."""
    found = {name: _unfit(name, data) for name in data.columns} | dict.fromkeys(data.withheld, WHY)
    return {name: why for name, why in found.items() if why}


def _unfit(name: str, data: Dataset) -> str | None:
    filled = (cells := data.columns[name]) != ""
    levels, which = np.unique(cells, return_inverse=True)
    if len(levels) < 2:
        return f"it {'has one value' if filled.any() else 'is blank'} outside the test split"
    if identifies(name, data):
        return WHY
    # Under another name, such as `hospital`, a column that fixes the class is a confounder.
    pairs = np.unique([which[filled], data.labels[filled]], axis=1).shape[1]
    is_named_so = _CLASS.fullmatch(_key(name)) or {*levels.tolist()} <= {*data.classes, ""}
    return "it only repeats the class" if is_named_so and pairs == len({*which[filled]}) else None
