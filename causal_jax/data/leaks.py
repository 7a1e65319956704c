"""Telling the user where an example, or a patient, is on both sides of a test."""

from collections.abc import Iterator

import numpy as np

from causal_jax._internal.wording import count, some
from causal_jax.data.links import first_alike
from causal_jax.data.record import Dataset, Subset

PAIRS_NAMED = 6
"""Leaks between more pairs of domains than this are counted, and not all named."""


def leaks(data: Dataset) -> Iterator[str]:
    """A sentence for each kind of leak, in data that `gate.linked` has been through."""
    assert data.copies is not None and data.group_names is not None
    own = np.arange(len(data))
    patients = np.unique(data.group_names, return_inverse=True)[1]
    patients = np.where(data.group_names == "", -1 - own, patients)
    yield from _leaks(data, data.copies[:, 1], f"the same {_noun(data)}", "duplicate")
    yield from _leaks(data, patients, "the same patient or group", "example")


def conflicts(data: Dataset) -> Iterator[str]:
    """A sentence if the examples are all the same, or if copies have different labels."""
    assert data.copies is not None
    first = first_alike(data.copies[:, 1])
    if len(data) > 1 and not first.any():
        yield f"every example is the same {_noun(data)}, so there is nothing to learn from"
    elif len(rows := np.flatnonzero(data.labels != data.labels[first])):
        pair = f"{data.name_of(first[rows[0]])} and {data.name_of(rows[0])}"
        found = f"{count(len(rows), 'duplicate')}, such as {pair}"
        yield f"the same {_noun(data)} has two different labels ({found})"


def _noun(data: Dataset) -> str:
    return "feature vector" if data.images is None else "image"


def _leaks(data: Dataset, keys: np.ndarray, what: str, unit: str) -> Iterator[str]:
    _, keys, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    if not (shared := sizes[keys] > 1).any():
        return
    test, validation = data.listed(Subset.TEST), data.listed(Subset.VALIDATION)
    # A target is scored on its test split if it has one, and otherwise on all of it.
    scored = test | ~np.isin(data.domains, data.domains[test])

    def crossing(taught: np.ndarray, tested: np.ndarray) -> str | None:
        rows = np.flatnonzero(tested & np.isin(keys, keys[taught]))
        if not len(rows):
            return None
        twin = np.flatnonzero(taught & (keys == keys[rows[0]]))[0]
        pair = f"{data.name_of(twin)} and {data.name_of(rows[0])}"
        return f"{count(len(rows), unit)}, such as {pair}"

    sides = {"validation": (~validation & ~test, validation), "test": (~test, test)}
    for name, masks in sides.items():
        if found := crossing(*masks):
            yield f"{what} is in both training and {name} data ({found})"
    places = np.unique(np.column_stack([keys, data.domains])[shared], axis=0)
    travels = np.bincount(places[:, 0], minlength=len(sizes))[keys] > 1
    homes = {d: travels & (data.domains == d) for d in np.unique(data.domains[travels])}
    pairs = [
        f"{data.domain_names[one]} and {data.domain_names[other]} ({found})"
        for other, there in homes.items()
        for one, here in homes.items()
        if one < other
        and (
            found := crossing(here & ~test, there & scored)
            or crossing(there & ~test, here & scored)
        )
    ]
    if pairs:
        yield f"{what} is in two domains, {some(pairs, PAIRS_NAMED)}"
