"""Weighted sums over a table of hybrids, which is too large to be worth transposing."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class HitTable(NamedTuple):
    """Whether each hybrid gave the class that its row wanted.

    A row takes a donor's segment to test necessity, and gives its own to test sufficiency.

    Attributes:
        hits: `[segments, groups, takers, givers]`, 0 or 1.
        rows_give: whether the rows are the givers, and the donors the takers.
    """

    hits: Array
    rows_give: bool

    @classmethod
    def of_takers(cls, classes: Array, wanted: Array) -> "HitTable":
        """From the `classes` of the hybrids, and the one `wanted` by each `[groups, takers]`."""
        return cls(_equal(classes, wanted[None, :, :, None]), rows_give=False)

    @classmethod
    def of_givers(cls, classes: Array, wanted: Array) -> "HitTable":
        """As `of_takers`, for the class `wanted` by each of `[groups, givers]`."""
        return cls(_equal(classes, wanted[None, :, None]), rows_give=True)

    def over_donors(self, weights: Array) -> Array:
        """From `[groups, donors, ..., segments or 1]` to `[groups, rows, ..., segments]`."""
        return self._sum(weights, over_takers=self.rows_give)

    def over_rows(self, weights: Array) -> Array:
        """From `[groups, rows, ..., segments or 1]` to `[groups, donors, ..., segments]`."""
        return self._sum(weights, over_takers=not self.rows_give)

    def diagonal(self) -> Array:
        """`[groups, rows, segments]`, each row's hit with the donor in the same place."""
        flat = self.hits.reshape(*self.hits.shape[:2], -1)
        return flat[:, :, :: self.hits.shape[3] + 1].transpose(1, 2, 0)

    def _sum(self, weights: Array, over_takers: bool) -> Array:
        segments, groups = self.hits.shape[:2]
        weights = jnp.broadcast_to(weights, (*weights.shape[:-1], segments))
        # With the summed axis last in the weights, a CPU takes both products three times as fast.
        lines = jnp.moveaxis(weights, (-1, 1), (0, -1))
        lines = lines.reshape(segments, groups, -1, lines.shape[-1])
        sums = (lines @ self.hits).mT if over_takers else self.hits @ lines.mT
        return jnp.moveaxis(sums, 0, -1).reshape(groups, -1, *weights.shape[2:])


def _equal(classes: Array, wanted: Array) -> Array:
    return (classes == wanted.astype(classes.dtype)).astype("f4")
