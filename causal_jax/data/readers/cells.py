"""The `Table` that every file, frame or sequence is first read into, and what its cells say."""

import dataclasses
import decimal
import functools
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from causal_jax._internal.wording import some
from causal_jax.data.readers import names
from causal_jax.errors import InputError

UNLABELLED = object()
"""The label of an example whose class a dataset keeps secret, as in some test splits."""

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(,00?|(\.[0-9]+)?([eE][+-][0-9]{1,2})?)")
_BLANK = re.compile(r"nan|null|<na>|#?n/a|#(div/0|ref|value|num|null|name)[!?]", re.I)
"""What programs and spreadsheets write where they have no value."""


@dataclasses.dataclass
class Table:
    """Cells by column.

    Attributes:
        source: what a message calls the table.
        places: what a message calls each row, if not by its number.
        content: the column that holds the images or vectors themselves, if one does.
    """

    source: object
    header: list[str]
    cells: list[list[Any]]
    places: Sequence[str] = ()
    content: int | None = None

    @classmethod
    def of_records(cls, source: object, records: Iterable[Mapping[str, Any]]) -> Self:
        """From a mapping for each row. A row may lack any column."""
        cells, rows = dict[str, list[Any]](), 0
        for rows, record in enumerate(records, 1):
            for name, value in record.items():
                column = cells.setdefault(name, [])
                column += [None] * (rows - 1 - len(column)) + [value]
        return cls(source, list(cells), [c + [None] * (rows - len(c)) for c in cells.values()])

    def __len__(self) -> int:
        return len(self.cells[0]) if self.cells else 0

    def place(self, row: int) -> str:
        return self.places[row] if self.places else f"row {row + 1} of {self.source}"

    def take(self, rows: Sequence[int]) -> Self:
        cells = [[column[row] for row in rows] for column in self.cells]
        return dataclasses.replace(self, cells=cells, places=list(map(self.place, rows)))

    def is_plain(self, at: int) -> bool:
        """Whether each cell of a column holds one value at most."""
        kinds = set(map(type, self.cells[at]))
        return not any(hasattr(kind, "__len__") for kind in kinds - {str, bytes})

    def text(self, at: int, *, lists: bool = False) -> list[str]:
        """A column's cells. One that holds several values is refused, unless `lists` may be."""
        values, spelt = self.cells[at], functools.lru_cache(None, typed=True)(cell)
        if self.is_plain(at):
            return list(map(spelt, values))
        if lists:
            return list(map(cell, values))
        row = next(row for row in range(len(self)) if not self.take([row]).is_plain(at))
        raise InputError(
            f"{self.place(row)} has several values for its {self.header[at]}; give exactly one"
        )

    def position(self, name: str) -> int | None:
        """Where the column that a user named is, by its exact name or else by its `key`."""
        if name in self.header:
            return self.header.index(name)
        keys = list(map(key, self.header))
        return keys.index(key(name)) if key(name) in {*keys} - {""} and "(" not in name else None

    def lacks(self, role: str, wanted: str | None = None) -> InputError:
        what = f"column {wanted!r}" if wanted else f"{role} column"
        return InputError(
            f"{self.source} has no {what}, only {some(map(repr, self.header), 40)}; name the "
            f"{role} column with --column {role}=NAME (columns={{{role!r}: NAME}} in Python)"
        )


def key(name: str) -> str:
    """A column's name without its case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", names.key(name))


def cell(value: object) -> str:
    """A name from a cell, as it was typed. A whole number that a program wrote loses its `.0`.

    >>> cell(" dog "), cell(3.0), cell("03"), cell("Inf"), cell(None)
    ('dog', '3', '03', 'Inf', '')
    """
    text = value.decode("utf-8", "replace") if isinstance(value, bytes) else value
    text = "" if text is None or text is UNLABELLED else names.tidy(str(text))
    if _NUMBER.fullmatch(plain := unicodedata.normalize("NFKC", text)):
        number = decimal.Decimal(plain.replace(",", "."))
        return str(int(number)) if number == int(number) else text
    return "" if _BLANK.fullmatch(text) else text


def named(value: object, known: Sequence[str] | None) -> object:
    """The name that a numbered column stores for `value`. Its -1 stands for no label."""
    if known and isinstance(value, list):
        return [named(each, known) for each in value]
    if (
        not known
        or (isinstance(value, str) and value in known)
        or not names.is_integer(cell(value))
    ):
        return value
    return known[number] if 0 <= (number := int(cell(value))) < len(known) else UNLABELLED
