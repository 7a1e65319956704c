"""Finding what is wrong with a dataset before the long work starts."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from causal_jax._internal.wording import recording, some, warn
from causal_jax.data import gate, identifiers, leaks
from causal_jax.data.depth import Depth
from causal_jax.data.images import Images
from causal_jax.data.record import Dataset
from causal_jax.data.screening import depth_of, listing_of, object_to, stretched, survey
from causal_jax.errors import InputError

DARK = 0.02
"""A mean brightness, from 0 to 1, that no ordinary set of images stays under."""
SMALLEST_CLASS = 5
"""With fewer examples of a class in a domain, a fifth of them can't be held out."""


def screen(
    data: Dataset,
    *,
    skip_unreadable: bool = False,
    sources: tuple[str, ...] = (),
    depth: Depth | None = None,
) -> Dataset:
    """Checks that every image file decodes, and lists all that don't at once.

    With `skip_unreadable` they are left out, with a warning. Features and arrays pass unchanged.
    Deep images are read at a model's `depth`, or else at one that suits the training examples of
    the `sources`.
    """
    if not isinstance(data.inputs, Images):
        return data
    with recording() as said:
        levels = depth.levels if depth else data.inputs.levels
        images, bad = survey(dataclasses.replace(data.inputs, levels=levels))
        kept = data.with_inputs(images)
        if bad:
            listing = {data.name_of(row): reason for row, reason in bad.items()}
            kept = kept.take(np.delete(np.arange(len(data)), list(bad)))
            if skip_unreadable and (emptied := np.setdiff1d(data.domains, kept.domains).tolist()):
                names = some(data.domain_names[domain] for domain in emptied)
                raise InputError(
                    f"no image can be read in {names}; replace these:{listing_of(listing)}"
                )
            object_to(listing, len(data), skip_unreadable)
        kept = kept if depth else stretched(kept, sources)
        assert isinstance(kept.inputs, Images) and kept.inputs.facts is not None
        (depth or depth_of(kept, sources)).refuse_others(kept.inputs)
        if kept.inputs.facts["statistics"][:, 0].max() < DARK:
            warn("every image is nearly black; if they use little of their range, stretch them")
    return dataclasses.replace(kept, notes=(*data.notes, *said))


def concerns(data: Dataset) -> list[str]:
    """What could make results on `data` mislead, one plain sentence each.

    >>> data = Dataset.from_arrays(np.eye(15), ["cat"] * 10 + ["dog"] * 5, ["a"] * 5 + ["b"] * 10)
    >>> concerns(data)
    ['domain a has no examples of dog']
    """
    return review(data).concerns


class CheckedData(NamedTuple):
    """Data with its copies linked, where it `leaks`, and the other `doubts` about it."""

    data: Dataset
    leaks: list[str]
    doubts: list[str]

    @property
    def concerns(self) -> list[str]:
        return self.leaks + self.doubts


def review(data: Dataset) -> CheckedData:
    """Compares all examples with each other, once."""
    return of_linked(gate.linked(_without_identifiers(data)))


def of_linked(data: Dataset) -> CheckedData:
    """The review of data whose copies are already known."""
    checks = (leaks.conflicts, _one_class, _shifted_labels, _scarce_classes)
    doubts = [] if data.tasks else [c for check in checks for c in check(data)]
    return CheckedData(data, list(leaks.leaks(data)), doubts)


def _without_identifiers(data: Dataset) -> Dataset:
    """No result can hold a column that has left the data."""
    gone = [name for name in data.columns if identifiers.identifies(name, data)]
    gone = [name for name in gone if name not in data.tasks]
    kept = {name: cells for name, cells in data.columns.items() if name not in gone}
    return dataclasses.replace(data, columns=kept, withheld=(*data.withheld, *gone))


def _one_class(data: Dataset) -> Iterator[str]:
    if len(present := np.unique(data.labels)) == 1:
        yield f"there is only one class, {data.classes[present[0]]}; a classifier needs two"


def _shifted_labels(data: Dataset) -> Iterator[str]:
    if len(data.classes) < 3 or data.classes != tuple(map(str, range(len(data.classes)))):
        return
    present = data.counts() > 0
    from_zero = np.flatnonzero(present[:, :-1].all(axis=1) & ~present[:, -1])
    from_one = np.flatnonzero(present[:, 1:].all(axis=1) & ~present[:, 0])
    if len(from_zero) and len(from_one):
        yield (
            f"labels start at 0 in domain {data.domain_names[from_zero[0]]} and at 1 in domain "
            f"{data.domain_names[from_one[0]]}; if they mean the same classes, number them alike"
        )


def _scarce_classes(data: Dataset) -> Iterator[str]:
    for domain, counts in zip(data.domain_names, data.counts(), strict=True):
        sizes = dict(zip(data.classes, counts, strict=True))
        if missing := [name for name, n in sizes.items() if n == 0]:
            yield f"domain {domain} has no examples of {some(missing)}"
        if small := [f"{name} ({n})" for name, n in sizes.items() if 0 < n < SMALLEST_CLASS]:
            yield (
                f"domain {domain} has classes too small to split, with fewer than "
                f"{SMALLEST_CLASS} examples: {some(small)}"
            )
