"""The one rule for what may be scored: never an example that the model has seen.

It has seen an example if it trained on that very one, on a copy of it, or on another from the same
patient or group. Training is left as it is, so a model never depends on what it is tested on.
"""

import dataclasses
import enum
from collections.abc import Mapping

import numpy as np

from causal_jax._internal.wording import count, listed
from causal_jax.data.copies import Sketches, first_copies
from causal_jax.data.links import first_linked, namesakes
from causal_jax.data.readers import names
from causal_jax.data.record import Dataset
from causal_jax.errors import CannotExamine

LeftOut = dict[str, int]
"""How many rows were not scored, by the name of the `Reason`."""


class Reason(enum.IntEnum):
    """Why a row is not scored. An array of reasons has 0 for the rows that may be."""

    TRAINING = 1
    IDENTICAL = 2
    COPY = 3
    GROUP = 4
    VALIDATION = 5


class NothingToScore(CannotExamine):
    """The model has seen too much of the data for any figure to be honest."""


_WORDS = {
    Reason.TRAINING: "in the training data",
    Reason.IDENTICAL: "identical to a training example",
    Reason.COPY: "copied from a training example, with small changes",
    Reason.GROUP: "from a patient or group that is in the training data",
    Reason.VALIDATION: "among those that chose the model's settings",
}


def linked(data: Dataset) -> Dataset:
    """The data with its `copies` found, and its groups joined wherever they share one.

    An official protocol splits as it always has, so there only identical examples are joined.
    """
    sketches = Sketches.of(dataclasses.replace(data, digests=None))
    (copies, in_scene), own = first_copies(sketches), np.arange(len(data))
    digests = sketches.digests if data.images is None else None
    given = np.full(len(data), "") if data.groups is None else data.groups.astype(str)
    given = given if data.group_names is None else data.group_names
    numbers = own if data.numbers is None else data.numbers
    data = dataclasses.replace(
        data, copies=copies, in_scene=in_scene, group_names=given, numbers=numbers, digests=digests
    )
    groups = own if data.groups is None else np.unique(data.groups, return_inverse=True)[1]
    twins = np.concatenate([copies[:, 0 if data.official else 1], namesakes(group_keys(given))])
    links = np.stack([np.tile(groups, 2), groups[twins]])
    if (links[0] == links[1]).all():
        return data
    joined = np.unique(first_linked(groups.max() + 1, links), return_inverse=True)[1]
    return dataclasses.replace(data, groups=joined[groups])


def group_keys(group_names: np.ndarray) -> np.ndarray:
    """The names, less what differs between two tables of the same patients.

    >>> group_keys(np.array(["P 7", "p7", "007", "7", "0", ""])).tolist()
    ['p7', 'p7', '7', '7', '0', '']
    """
    distinct, which = np.unique(group_names, return_inverse=True)
    keys = (names.key(name) for name in distinct.tolist())
    return np.array([key.lstrip("0") or "0" if key.isdecimal() else key for key in keys])[which]


def reasons(copies: np.ndarray | None, groups: np.ndarray | None, taught: np.ndarray) -> np.ndarray:
    """`[n]`, the `Reason` why a model that trained on the rows in `taught` has seen each row."""
    why = np.zeros(len(taught), np.int8)
    ties = {Reason.GROUP: groups}
    ties |= {} if copies is None else {Reason.COPY: copies[:, 1], Reason.IDENTICAL: copies[:, 0]}
    for reason, keys in ties.items():
        if keys is not None:
            why[np.isin(keys, keys[taught])] = reason
    why[taught] = Reason.TRAINING
    return why


def seen(data: Dataset, taught: np.ndarray) -> np.ndarray:
    """The `reasons` within one dataset. Its official protocol, if it has one, overrules them."""
    return (
        np.zeros(len(data), np.int8) if data.official else reasons(data.copies, data.groups, taught)
    )


def is_enough(data: Dataset, why: np.ndarray) -> bool:
    """Whether the rows that pass can give a figure: some do, and not all of just one class."""
    return len(np.unique(data.labels[why == 0])) >= min(2, len(np.unique(data.labels)))


def passed(data: Dataset, why: np.ndarray, what: str) -> Dataset:
    """The rows that may be scored. If they are not enough, it refuses. `what` names the data."""
    if not why.any():
        return data
    if is_enough(data, why):
        return data.take(why == 0)
    rest = "" if why.all() else ", and the rest are all of one class"
    fix = "give examples of each class that the model never saw, from other patients or groups"
    if Reason.GROUP in why:
        fix += (
            ". A split column that puts each patient on one side would do. If the group column "
            "doesn't name patients, or gives other patients the same names, pass --column "
            "group=none"
        )
    raise NothingToScore(
        f"nothing honest is left to score in {what}: of {count(len(data), 'example')}, "
        f"{_listing(tally(why))}{rest}; {fix}"
    )


def tally(why: np.ndarray) -> LeftOut:
    """Counts an array of reasons.

    >>> tally(np.array([0, Reason.COPY, Reason.COPY]))
    {'copy': 2}
    """
    return {r.name.lower(): int((why == r).sum()) for r in Reason if r in why}


def told(left_out: Mapping[str, int], outcome: str = "not scored") -> str:
    """A sentence for the user.

    >>> told({"identical": 1})
    '1 example that the model had seen is not scored: 1 is identical to a training example'
    """
    total = sum(left_out.values())
    subject = f"{count(total, 'example')} that the model had seen {_are(total)}"
    return f"{subject} {outcome}: {_listing(left_out)}"


def _listing(left_out: Mapping[str, int]) -> str:
    return listed(f"{n:,} {_are(n)} {_WORDS[Reason[name.upper()]]}" for name, n in left_out.items())


def _are(number: int) -> str:
    return "is" if number == 1 else "are"
