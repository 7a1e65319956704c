"""Cells that say whether an image has a label: yes, no, uncertain or nothing."""

import collections
import contextlib
import re
from collections.abc import Mapping, Sequence

from causal_jax._internal.wording import some
from causal_jax.data.readers import names
from causal_jax.data.readers.tasks import NEGATIVE, POSITIVE
from causal_jax.errors import InputError

UNCERTAIN, ALL = "uncertain", "all"
_MEANINGS = {
    **dict.fromkeys(("1", "yes", "y", "true", "positive", "present"), POSITIVE),
    **dict.fromkeys(("0", "no", "n", "false", "negative", "absent"), NEGATIVE),
    **dict.fromkeys(("-1", "u", "?", "uncertain", "unknown"), UNCERTAIN),
    **dict.fromkeys(("", "na"), ""),
}
_BETWEEN = re.compile(r"\s*[|;,]\s*")

Cells = Mapping[str, Sequence[str]]


def is_label(cells: Sequence[str]) -> bool:
    """Whether a column holds such answers, and some yes.

    Slips of the hand, or one odd spelling beside yes and no, leave it one, so that `understood`
    names them. A count is no slip.
    """
    counts = collections.Counter(cells)
    slips = [cell for cell in counts if _key(cell) not in _MEANINGS]
    is_rare = sum(counts[cell] for cell in slips) <= max(len(cells) >= 5, len(cells) // 100)
    meanings = {_MEANINGS.get(_key(cell)) for cell in counts}
    is_one_spelling = len(slips) == 1 and (NEGATIVE in meanings or "1" in counts)
    return (
        POSITIVE in meanings and (is_rare or is_one_spelling) and not any(map(str.isdecimal, slips))
    )


def _key(cell: str) -> str:
    """One spelling for every way to write 1, 0 and −1."""
    with contextlib.suppress(ValueError):
        return f"{float(cell.replace('−', '-').replace(',', '.')) + 0:g}".replace("nan", "")
    return names.key(cell)


def lists_labels(cells: Sequence[str]) -> bool:
    """Whether it is written like `Effusion|Mass`, where some such label also stands alone."""
    distinct = set(cells)
    return any(distinct & {*cell.split("|")} for cell in distinct if "|" in cell)


def understood(columns: Cells, source: object) -> dict[str, list[str]]:
    """Each label's cells in one spelling. One column may also list each image's labels.

    Where no cell says no, as in CelebA, −1 does.

    >>> understood({"a": ["1", "-1"], "b": ["", "0"]}, "")
    {'a': ['positive', 'uncertain'], 'b': ['', 'negative']}
    >>> understood({"findings": ["a|b", "b"]}, "")
    {'a': ['positive', 'negative'], 'b': ['positive', 'positive']}
    """
    [first, *others] = columns.values()
    if not others and not is_label(first):
        rows = [set(_BETWEEN.split(cell)) - {""} for cell in first]
        return {
            label: [(POSITIVE if label in row else NEGATIVE) if row else "" for row in rows]
            for label in sorted(set[str]().union(*rows))
        }
    meanings = {c: _MEANINGS.get(_key(c)) for cells in columns.values() for c in set(cells)}
    for name, cells in columns.items():
        if strangers := sorted(cell for cell in set(cells) if meanings[cell] is None):
            raise InputError(
                f"the label {name!r} in {source} holds {some(map(repr, strangers))}; write 1 for "
                "yes, 0 for no, and -1 or nothing where it is not known. Or remove a row that is "
                "no example, or list the labels with --column labels=A,B"
            )
    if NEGATIVE not in meanings.values():
        meanings |= {cell: NEGATIVE for cell in meanings if _key(cell) == "-1"}
    return {name: [str(meanings[cell]) for cell in cells] for name, cells in columns.items()}
