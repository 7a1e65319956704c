"""Examples that occur more than once, which flatter any accuracy that is measured across them."""

import dataclasses
import hashlib
import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from causal_jax._internal.wording import count
from causal_jax.data.images import Images
from causal_jax.data.record import Dataset


class Duplicates:
    """Reads `data` once. `first` is, for each row, the first row with the same bytes."""

    def __init__(self, data: Dataset) -> None:
        digests: Iterable[object]
        if isinstance(data.inputs, Images):
            data = data.with_inputs(images := data.inputs.hashed())
            digests = images.known or ()
        else:
            digests = (hashlib.sha256(row.tobytes()).digest() for row in data.inputs)
        seen: dict[object, int] = {}
        first = [seen.setdefault(found or row, row) for row, found in enumerate(digests)]
        self.data, self.first = data, np.array(first, int)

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

    def concerns(self) -> Iterator[str]:
        """A sentence for the duplicates that span two domains, or two labels."""
        data, first = self.data, self.first
        noun = "image" if data.holds_images else "feature vector"

        def example(rows: np.ndarray) -> str:
            pair = f"{data.name_of(first[rows[0]])} and {data.name_of(rows[0])}"
            return f"{count(len(rows), 'duplicate')}, such as {pair}"

        for one, other in itertools.permutations(range(len(data.domain_names)), 2):
            rows = np.flatnonzero((data.domains[first] == one) & (data.domains == other))
            if len(rows):
                yield (
                    f"the same {noun} is in two domains, {data.domain_names[one]} and "
                    f"{data.domain_names[other]} ({example(rows)}), "
                    "which flatters the accuracy on an unseen domain"
                )
        if len(rows := np.flatnonzero(data.labels != data.labels[first])):
            yield f"the same {noun} has two different labels ({example(rows)})"
