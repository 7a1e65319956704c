"""The domain itself: which hospital, camera or source an example is from.

Different class shares are no shortcut by themselves. They become one when the model can tell the
site from the example, and its answers within a class follow that site's shares.
"""

from typing import Self

import numpy as np

from causal_jax.data.record import Dataset
from causal_jax.suspects.protocol import Context, Removal, Suspect


class Site(Suspect):
    name = "domain"
    kind = "site"
    needs = "two domains or more"
    plainness = 3.0
    removed_unasked = is_exact = True
    reason = "where an example comes from can't be the cause of its class"

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = np.array(names)

    @classmethod
    def spelling(cls, text: str) -> str | None:
        return cls.name if text.lower() in (cls.name, "column:domain", "site") else None

    @classmethod
    def choices(cls, context: Context) -> list[str]:
        return [cls.name] * (len(context.data.domain_names) > 1)

    @classmethod
    def named(cls, name: str, context: Context) -> Self:
        return cls(context.data.domain_names)

    @classmethod
    def subject(cls, name: str) -> str:
        return "the site that an example comes from"

    def values(self, data: Dataset) -> np.ndarray:
        return (data.column("domain")[:, None] == self.names).astype(np.float32)

    def strata(self, data: Dataset) -> np.ndarray:
        """Its link lies in the class shares that differ between the domains."""
        return np.zeros(len(data), int)

    def removal(self) -> Removal:
        """Training with any offsets adds each site's class shares to them."""
        return Removal(None)
