"""What all typed results are built from."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import msgspec

from causal_jax.errors import InputError

if TYPE_CHECKING:
    import pyarrow


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """An immutable record that writes and reads its own JSON."""

    def to_json(self) -> dict[str, Any]:
        return msgspec.json.decode(msgspec.json.encode(self, enc_hook=lambda x: x.tolist()))

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Self:
        return msgspec.convert(content, cls)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)


class Tabled(Record, frozen=True, dict=True):
    """A result that comes with the table that its figures are from."""

    def holding(self, table: "pyarrow.Table | None") -> Self:
        vars(self)["table"] = table
        return self

    def to_arrow(self) -> "pyarrow.Table":
        """A row for each example."""
        return at_hand(vars(self).get("table"))


def at_hand(table: "pyarrow.Table | None") -> "pyarrow.Table":
    if table is None:
        raise InputError("this result is without its table of examples; load its whole run folder")
    return table


class Estimate(Record, frozen=True):
    """A value, and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{100 * self.value:z.1f} [{100 * self.low:z.1f}, {100 * self.high:z.1f}]"
