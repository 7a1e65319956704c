"""What manifests, Parquet files and TFDS datasets share: columns, and the cells in them."""

import decimal
import re
import unicodedata
from collections.abc import Mapping, Sequence

from causal_jax._internal.wording import some, warn
from causal_jax.data.readers import names
from causal_jax.data.readers.examples import Annotation
from causal_jax.data.record import Subset
from causal_jax.errors import InputError

ALIASES = {
    "path": "path filepath imagepath imgpath filename file imagefile imagename image img",
    "label": "label labels class classname category classid labelid target y",
    "domain": "domain domains domainname domainid site hospital center centre environment env",
    "split": "split subset partition",
    "group": "group patientid patient",
}
"""The names that each column may have, without case or spacing. The earliest one wins."""

UNLABELLED = object()
"""The label of an example whose class a dataset keeps secret, as in some test splits."""

_NUMBER = re.compile(r"[+-]?[0-9]{1,18}(,00?|(\.[0-9]+)?([eE][+-][0-9]{1,2})?)")
_BLANK = re.compile(r"nan|-?inf(inity)?|null|#?n/a|#(div/0|ref|value|num|null|name)[!?]", re.I)
"""What programs and spreadsheets write where they have no value."""


def match(header: Sequence[str]) -> dict[str, int]:
    """The position of each column that `header` has.

    >>> match(["Site", "File Name", "age", "CLASS"])
    {'path': 1, 'label': 3, 'domain': 0}
    """
    keys = [key(name) for name in header]
    found = {role: [keys.index(a) for a in ALIASES[role].split() if a in keys] for role in ALIASES}
    return {role: positions[0] for role, positions in found.items() if positions}


def key(name: str) -> str:
    """A column's name without its case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", names.key(name))


def check(header: Sequence[str], found: Mapping[str, int], source: object) -> None:
    """Insists on images and labels, and says so if the domains may be under another name."""
    for role in ("label",) if "content" in found else ("path", "label"):
        if role not in found:
            raise InputError(
                f"{source} has no {role} column, only {some(map(repr, header), 10)}; "
                "name the columns path, label and, if there are several domains, domain"
            )
    keys = [key(name) for name in header]
    for position in found.values():
        if keys.count(keys[position]) > 1:
            raise InputError(f"{source} has two columns named {header[position]!r}; remove one")
    unused = [name for i, name in enumerate(header) if name and i not in found.values()]
    if unused and "domain" not in found:
        warn(f"{source} has no column named domain; these were not used: {some(unused)}")


def cell(value: object) -> str:
    """A name from a cell. Whole numbers are spelled one way, as `int` spells them.

    >>> cell(" dog "), cell(3.0), cell("03"), cell(None)
    ('dog', '3', '3', '')
    """
    text = value.decode("utf-8", "replace") if isinstance(value, bytes) else value
    text = "" if text is None or text is UNLABELLED else names.tidy(str(text))
    if _NUMBER.fullmatch(plain := unicodedata.normalize("NFKC", text)):
        number = decimal.Decimal(plain.replace(",", "."))
        return str(int(number)) if number == int(number) else text
    return "" if _BLANK.fullmatch(text) else text


def named(value: object, known: Sequence[str] | None) -> object:
    """The name that a numbered column stores for `value`. Its -1 stands for no label."""
    if not known or not isinstance(value, int):
        return value
    return known[value] if 0 <= value < len(known) else UNLABELLED


def annotation(row: Mapping[str, object], place: str) -> Annotation:
    """The label, domain, part and group in the cells of a row, which `place` names in errors."""
    if several := [role for role, value in row.items() if isinstance(value, list | dict)]:
        raise InputError(f"{place} has several values for its {several[0]}; give exactly one")
    cells = {"domain": names.NO_DOMAIN} | {role: cell(value) for role, value in row.items()}
    for role in ("label", "domain"):
        if not cells.get(role) or (role, cells[role]) == ("label", "NA"):
            raise InputError(f"{place} has no {role}; fill it in, or remove the row")
    split = cells.get("split", "").lower()
    if split and split not in names.PARTS:
        raise InputError(
            f"{place} has the split {cells['split']!r}; write train, val or test, or leave it empty"
        )
    part = names.PARTS.get(split, Subset.ANY)
    return cells["label"], cells["domain"], part, cells.get("group") or None
