"""Cells that say whether an image has a label: yes, no, uncertain or nothing."""

import ast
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

Cells = Mapping[str, Sequence[str]]


def is_label(cells: Sequence[str]) -> bool:
    """Whether a column holds such answers, and some yes.

    Slips of the hand, or one odd spelling beside yes and no, leave it one, so that `understood`
    names them. A number is a slip only in a long column, as it could well be a count.
    """
    counts = collections.Counter(cells)
    meanings, slips = set(map(meaning_of, counts)), [c for c in counts if meaning_of(c) is None]
    has_counts = any(map(str.isdecimal, slips))
    most = max(len(cells) >= (50 if has_counts else 5), len(cells) // 100)
    is_one_spelling = len(slips) == 1 and not has_counts and (NEGATIVE in meanings or "1" in counts)
    return POSITIVE in meanings and (sum(counts[c] for c in slips) <= most or is_one_spelling)


def meaning_of(cell: str) -> str | None:
    """`positive`, `negative`, `uncertain`, or "" for a blank. None if it says none of those."""
    return _MEANINGS.get(_key(cell))


def _key(cell: str) -> str:
    """One spelling for every way to write 1, 0 and −1."""
    with contextlib.suppress(ValueError):
        return f"{float(cell.replace('−', '-').replace(',', '.')) + 0:g}".replace("nan", "")
    return names.key(cell)


def lists_labels(cells: Sequence[str]) -> bool:
    """Whether it is written like `Effusion|Mass` or as JSON, and some such label is also alone."""
    lists = {cell: _items(cell, r"\s*\|\s*") for cell in set(cells)}
    alone = {own[0] for own in lists.values() if len(own) == 1}
    return any(own[1:] and (alone & {*own} or cell[0] in "[{") for cell, own in lists.items())


def _items(cell: str, between: str) -> list[str]:
    """The labels in a cell.

    >>> _items('{"choices": ["Cat", "Dog"]}', ","), _items("['a']", ","), _items("a,b", ",")
    (['Cat', 'Dog'], ['a'], ['a', 'b'])
    """
    if cell.startswith(("[", "{")):
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            found = ast.literal_eval(cell)
            found = found.get("choices", found) if isinstance(found, dict) else found
            return [names.tidy(str(item)) for item in found]
    return [item for item in re.split(between, cell) if item]


def _listed(cells: Sequence[str]) -> dict[str, list[str]]:
    """Each label's cells, from one column of lists. An empty list has none of the labels."""
    distinct = set(cells)
    # Spaces part labels only if nothing else does, and each word of some cell is a label too.
    spaced = any(" " in cell and {*cell.split()} <= distinct for cell in distinct)
    is_plain = not any(re.search(r"[|;,\[]", cell) for cell in distinct)
    between = r"\s+" if spaced and is_plain else r"\s*[|;,]\s*"
    lists = {cell: _items(cell, between) for cell in distinct}
    widths, items = set(map(len, lists.values())), set().union(*lists.values())
    if len(widths) == 1 and {*map(_key, items)} == {"0", "1"}:  # A yes or no at each place.
        places = range(widths.pop())
        return {f"label {at}": [_MEANINGS[_key(lists[c][at])] for c in cells] for at in places}
    uses = collections.Counter(item for cell in cells for item in lists[cell])
    spelling = {names.key(item): item for item, _ in reversed(uses.most_common())}
    has = {cell: {spelling[names.key(item)] for item in own} for cell, own in lists.items()}
    return {
        label: [POSITIVE if label in has[cell] else NEGATIVE for cell in cells]
        for label in sorted(spelling.values())
    }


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
        return _listed(first)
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
