"""Examples and patients that occur twice, which inflate any accuracy measured across them."""

import dataclasses
import hashlib
from collections.abc import Iterator

import numpy as np

from causal_jax._internal.wording import count, some
from causal_jax.data.images import Images
from causal_jax.data.record import Dataset, Subset
from causal_jax.data.screening import survey

PAIRS_NAMED = 6
"""Leaks between more pairs of domains than this are counted, and not all named."""


class Duplicates:
    """`first` is, for each row of `data`, the first row with the same pixels or features."""

    def __init__(self, data: Dataset) -> None:
        if isinstance(images := data.inputs, Images):
            facts = survey(images)[0].facts if images.facts is None else images.facts
            assert facts is not None
            digests = [row.any() and row.tobytes() for row in facts["pixels"]]
        else:
            digests = [hashlib.sha256(row.tobytes()).digest() for row in images]
        seen: dict[object, int] = {}
        first = [seen.setdefault(found or row, row) for row, found in enumerate(digests)]
        self.data, self.first = data, np.array(first, int)
        self.noun = "image" if data.holds_images else "feature vector"

    def grouped(self) -> Dataset:
        """The data with identical examples in one group, so that no split separates them.

        Groups that it already has are kept, and joined where they share an example.
        """
        data, first = self.data, self.first
        if (first == np.arange(len(data))).all():
            return data
        if data.groups is None:
            return dataclasses.replace(data, groups=np.unique(first, return_inverse=True)[1])
        from scipy.sparse import coo_array, csgraph

        names, groups = np.unique(data.groups, return_inverse=True)
        links = coo_array((np.ones(len(data)), (groups, groups[first])), shape=(len(names),) * 2)
        joined = csgraph.connected_components(links, directed=False)[1]
        return dataclasses.replace(data, groups=joined[groups])

    def leaks(self) -> Iterator[str]:
        """A sentence for each way in which an example, or a patient, is on both sides of a test."""
        data = self.data
        yield from self._leaks(self.first, f"the same {self.noun}", "duplicate")
        if data.groups is not None:
            yield from self._leaks(data.groups, "the same patient or group", "example")

    def _leaks(self, keys: np.ndarray, what: str, unit: str) -> Iterator[str]:
        data, shared = self.data, np.bincount(keys := np.unique(keys, return_inverse=True)[1]) > 1
        test = data.listed(Subset.TEST)
        # A target is scored on its test split if it has one, and otherwise on all of it.
        scored = test | ~np.isin(data.domains, data.domains[test])

        def crossing(taught: np.ndarray, tested: np.ndarray) -> str | None:
            rows = np.flatnonzero(tested & np.isin(keys, keys[taught]))
            if not len(rows):
                return None
            twin = np.flatnonzero(taught & (keys == keys[rows[0]]))[0]
            pair = f"{data.name_of(twin)} and {data.name_of(rows[0])}"
            return f"{count(len(rows), unit)}, such as {pair}"

        if not shared.any():
            return
        validation = data.listed(Subset.VALIDATION)
        sides = {"validation": (~validation & ~test, validation), "test": (~test, test)}
        for name, masks in sides.items():
            if found := crossing(*masks):
                yield (
                    f"{what} is in both training and {name} data ({found}), which inflates "
                    f"the {name} accuracy"
                )
        homes = [np.isin(data.domains, d) & shared[keys] for d in range(len(data.domain_names))]
        pairs = [
            f"{data.domain_names[one]} and {data.domain_names[other]} ({found})"
            for other, there in enumerate(homes)
            for one, here in enumerate(homes[:other])
            if here.any()
            and there.any()
            and (
                found := crossing(here & ~test, there & scored)
                or crossing(there & ~test, here & scored)
            )
        ]
        if pairs:
            yield (
                f"{what} is in two domains, {some(pairs, PAIRS_NAMED)}, which inflates the "
                "accuracy on an unseen domain"
            )

    def conflicts(self) -> Iterator[str]:
        """A sentence if the examples are all the same, or if copies have different labels."""
        data, first = self.data, self.first
        if len(data) > 1 and not first.any():
            yield f"every example is the same {self.noun}, so there is nothing to learn from"
        elif len(rows := np.flatnonzero(data.labels != data.labels[first])):
            pair = f"{data.name_of(first[rows[0]])} and {data.name_of(rows[0])}"
            found = f"{count(len(rows), 'duplicate')}, such as {pair}"
            yield f"the same {self.noun} has two different labels ({found})"
