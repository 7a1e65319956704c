"""What every kind of table shares: which column plays which role, and what its cells say."""

import collections
import dataclasses
import decimal
import functools
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from causal_jax._internal.wording import count, flag, listed, some, warn
from causal_jax.data.readers import many_labels, names
from causal_jax.data.readers.examples import Annotation
from causal_jax.data.readers.options import MANY, NONE, Options
from causal_jax.data.readers.tasks import NEGATIVE, POSITIVE
from causal_jax.data.record import Subset
from causal_jax.errors import InputError

ALIASES = {
    "path": "path filepath imagepath imgpath filename file imagefile imagename image img "
    "imgfilename imagefilename imgname",
    "label": "label labels class classname category classid labelid target y "
    "diagnosis dx finding species breed findinglabels",
    "domain": "domain domains domainname domainid site hospital center centre environment env",
    "split": "split subset partition isvalid isval isvalidation istest istrain istraining",
    "group": "patientid patient subjectid participantid personid lesionid caseid slideid group",
}
"""The names that each column may have, without case or spacing. The earliest one wins."""


class KnownTable(NamedTuple):
    """A dataset's table, known by the columns in `marks`, whose own names play some `roles`."""

    marks: tuple[str, ...]
    roles: Mapping[str, str]


KNOWN_TABLES = (
    KnownTable(("lesionid", "dxtype", "dataset"), {"domain": "dataset"}),  # HAM10000
    KnownTable(("node", "xcoord", "ycoord", "tumor"), {"label": "tumor"}),  # Camelyon17
)

FEWEST_LABELS = 3
"""So many columns of yes and no, in a table with no classes, are taken for labels unasked."""

UNLABELLED = object()
"""The label of an example whose class a dataset keeps secret, as in some test splits."""

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(,00?|(\.[0-9]+)?([eE][+-][0-9]{1,2})?)")
_BLANK = re.compile(r"nan|null|#?n/a|#(div/0|ref|value|num|null|name)[!?]", re.I)
"""What programs and spreadsheets write where they have no value."""
_NUMBERED_SPLITS = {"0": Subset.TRAIN, "1": Subset.VALIDATION, "2": Subset.TEST}


@dataclasses.dataclass
class Table:
    """The cells of any kind of table, by column. `places` names each row in a message."""

    source: object
    header: list[str]
    cells: list[list[object]]
    places: list[str]

    def text(self, position: int, *, lists: bool = False) -> list[str]:
        """A column's cells. One that holds several values is refused, unless `lists` may be."""
        for place, value in zip(self.places, self.cells[position], strict=True):
            if isinstance(value, list | dict) and not lists:
                name = self.header[position]
                raise InputError(f"{place} has several values for its {name}; give exactly one")
        return list(map(cell, self.cells[position]))

    def lacks(self, role: str, wanted: str | None = None) -> InputError:
        what = f"column {wanted!r}" if wanted else f"{role} column"
        return InputError(
            f"{self.source} has no {what}, only {some(map(repr, self.header), 40)}; name the "
            f"{role} column with --column {role}=NAME"
        )


def key(name: str) -> str:
    """A column's name without its case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", names.key(name))


def candidates(header: Sequence[str]) -> dict[str, list[int]]:
    """For each role, the positions of the columns whose names suggest it, the likeliest first.

    >>> candidates(["Site", "File Name", "x", "y", "CLASS"])
    {'path': [1], 'label': [4], 'domain': [0]}
    """
    keys = [key(name) for name in header]
    keys = ["" if name == "y" and "x" in keys else name for name in keys]  # It is a coordinate.
    found = {
        role: [at for alias in aliases.split() for at, name in enumerate(keys) if name == alias]
        for role, aliases in ALIASES.items()
    }
    for known in KNOWN_TABLES:
        if {*known.marks} <= {*keys}:
            for role, name in known.roles.items():
                found[role].append(keys.index(name))
    return {role: positions for role, positions in found.items() if positions}


def position(header: Sequence[str], name: str) -> int | None:
    """Where the column that a user named is, by its exact name or else by its `key`."""
    found = [at for at, own in enumerate(header) if own == name]
    found += [
        at for at, own in enumerate(header) if key(own) == key(name) != "" and "(" not in name
    ]
    return found[0] if found else None


def choose(table: Table, role: str, options: Options, taken: Sequence[int] = ()) -> int | None:
    """The column that plays `role`: the one that the user named, or the likeliest."""
    header = table.header
    if (wanted := options.columns.get(role)) is not None:
        at = position(header, wanted)
        if at is None and wanted != NONE and not options.pattern(role):
            raise table.lacks(role, wanted)
        return at
    named = {position(header, name) for name in options.columns.values()}
    found = [at for at in candidates(header).get(role, []) if at not in {*named, *taken}]
    if len(found) > 1 and key(header[found[0]]) == key(header[found[1]]):
        raise InputError(f"{table.source} has two columns named {header[found[0]]!r}; remove one")
    if len(found) > 1 and options.labelled and role != "group":  # The others make groups too.
        first, second, *_ = rivals = [header[at] for at in found]
        warn(
            f"{listed(map(repr, rivals))} in {table.source} could each be the {role}, and "
            f"{first!r} is used; to choose, pass {flag('column', f'{role}={first}')} or "
            + flag("column", f"{role}={second}")
        )
    return found[0] if found else None


def label_columns(table: Table, options: Options) -> list[int]:
    """The columns of one-hot labels: those that the user listed, or all that hold 0 and 1."""
    wanted = options.columns.get("label")
    if wanted is not None:
        found = [position(table.header, name.strip()) for name in wanted.split(",")]
        return [at for at in found if at is not None] if found[1:] and None not in found else []
    if "label" in candidates(table.header) or MANY in options.columns:
        return []
    spoken_for = {at for positions in candidates(table.header).values() for at in positions}
    binary = [
        at
        for at, cells in enumerate(table.cells)
        if at not in spoken_for and all(cell(value) in ("0", "1") for value in cells)
    ]
    rows = zip(*map(table.text, binary), strict=True)
    return binary if binary[1:] and all(row.count("1") == 1 for row in rows) else []


def many_label_columns(table: Table, options: Options) -> list[int]:
    """Those of many labels an image: as the user listed them, or all that say yes or no."""
    header, wanted = table.header, options.listed(MANY)
    if wanted and wanted != [many_labels.ALL]:
        if lacking := [name for name in wanted if position(header, name) is None]:
            raise table.lacks(MANY, lacking[0])
        return [at for name in wanted if (at := position(header, name)) is not None]
    if listed_by_the_user := label_columns(table, options):
        rows = zip(*map(table.text, listed_by_the_user), strict=True)
        return listed_by_the_user if any(row.count("1") > 1 for row in rows) else []
    spoken_for = {at for positions in candidates(header).values() for at in positions}
    spoken_for |= {at for n in options.columns.values() if (at := position(header, n)) is not None}
    if not wanted and ("label" in options.columns or "label" in candidates(header)):
        named = options.columns.get("label")
        at = position(header, named) if named else candidates(header)["label"][0]
        return (
            [at] if at is not None and many_labels.lists_labels(table.text(at, lists=True)) else []
        )
    spelt = functools.cache(cell)  # A long table repeats a few values by the million.
    texts = {
        at: [spelt(str(value)) for value in cells if value is not None]
        for at, cells in enumerate(table.cells)
        if at not in spoken_for
    }
    # A column with a slip in it is taken too, so that the slip is named and the label not lost.
    tests = many_labels.is_label, many_labels.is_nearly_a_label
    found = [at for at, cells in texts.items() if any(test(cells) for test in tests)]
    return found if wanted or len(found) >= FEWEST_LABELS else []


def has_labels(table: Table, options: Options, *, guessing: bool = True) -> bool:
    """Whether `annotations` would find the classes, if need be by `guessing` at many labels."""
    if MANY in options.columns:
        return all(
            n == many_labels.ALL or position(table.header, n) is not None
            for n in options.listed(MANY)
        )
    if (
        label_columns(table, options)
        or options.pattern("label")
        or (guessing and many_label_columns(table, options))
    ):
        return True
    wanted = options.columns.get("label")
    if wanted is None:
        return "label" in candidates(table.header)
    return position(table.header, wanted) is not None


def annotations(
    table: Table,
    files: Sequence[str],
    options: Options,
    inputs: Sequence[int],
    defaults: Mapping[str, str] = {},
) -> list[Annotation | None]:
    """What each row says of its example, or None for a row that is left out.

    Args:
        files: the name of each row's file, for patterns.
        inputs: the columns that hold the examples themselves, or their paths.
        defaults: the `domain` and `split` of a table that has no such column.
    """
    if not options.labelled:
        return [Annotation("")] * len(table.places)
    one_hot, used = label_columns(table, options), list(inputs)
    values: dict[str, list[str]] = {}
    how = [f"the images or features from {table.header[at]!r}" for at in inputs[:1]]
    tasks: dict[str, list[str]] = {}
    if many := many_label_columns(table, options):
        tasks = many_labels.understood(
            {table.header[at]: table.text(at, lists=True) for at in many}, table.source
        )
        values["label"], used = [MANY] * len(files), used + many
        how.append(
            f"{count(len(tasks), 'label')} from {some(repr(table.header[at]) for at in many)}"
        )
    elif one_hot:
        values["label"], used = _from_one_hot(table, one_hot), used + one_hot
        how.append(f"the label from the one-hot {some(repr(table.header[at]) for at in one_hot)}")
    chosen = {}
    for role in ("label", "domain", "split", "group")[bool(values) :]:
        if (at := choose(table, role, options, used)) is not None:
            values[role], chosen[role] = table.text(at), at
            if role == "split":
                values[role] = _as_splits(table.header[at], values[role])
            used.append(at)
            how.append(f"the {role} from {table.header[at]!r}")
        elif options.pattern(role):
            values[role] = from_names(files, role, options)
            how.append(f"the {role} from each file's name")
        elif role in defaults:
            values[role] = [defaults[role]] * len(files)
            how.append(f"the {role} from its own name")
    if "label" not in values:
        raise table.lacks("label")
    others = [at for at, name in enumerate(table.header) if name and at not in used]
    if others and "domain" not in values and "domain" not in options.columns:
        warn(
            f"{table.source} has no column named domain, so it is one domain; if one of "
            f"{some(table.header[at] for at in others)} is, pass --column domain=NAME"
        )
    options.account.append(f"{table.source} gives {listed(how)}")
    secret = [value is UNLABELLED for value in table.cells[chosen.get("label", 0)]]
    plain = [
        at for at in others if not any(isinstance(v, list | dict | bytes) for v in table.cells[at])
    ]
    extras = {table.header[at]: table.text(at) for at in plain}
    rows = _rows(table, values, tasks | extras, secret, blanks_are_meant="label" in options.columns)
    return [row and row._replace(tasks=tuple(tasks)) for row in rows] if tasks else rows


def _rows(
    table: Table,
    values: Mapping[str, list[str]],
    extras: Mapping[str, list[str]],
    secret: Sequence[bool],
    *,
    blanks_are_meant: bool,
) -> list[Annotation | None]:
    subsets = subsets_of(values.get("split", [""]), table.source)
    found: list[Annotation | None] = []
    unlabelled = 0
    for row, place in enumerate(table.places):
        cells = {role: column[row] for role, column in values.items()}
        subset, domain = subsets.get(cells.get("split", "")), cells.get("domain", names.NO_DOMAIN)
        blank = cells["label"] in ("", "NA")
        if subset is None or (blank and (secret[row] or blanks_are_meant or subset == Subset.TEST)):
            found.append(None)
            unlabelled += subset is not None
        elif blank or not domain:
            role = "label" if blank else "domain"
            raise InputError(f"{place} has no {role}; fill it in, or remove the row")
        else:
            more = {name: column[row] for name, column in extras.items()}
            found.append(
                Annotation(cells["label"], domain, subset, cells.get("group") or None, more)
            )
    if unlabelled:
        warn(f"skipped {count(unlabelled, 'row')} with no label in {table.source}")
    return found


def _as_splits(name: str, cells: list[str]) -> list[str]:
    """A column such as fastai's `is_valid` says yes or no to the split in its name.

    >>> _as_splits("is_valid", ["True", "False"]), _as_splits("is_train", ["1", "0"])
    (['validation', 'train'], ['train', 'test'])
    """
    meanings, own = (
        list(map(many_labels.meaning_of, cells)),
        names.subset_named(key(name).removeprefix("is")),
    )
    if not own or None in meanings:
        return cells
    sides = {POSITIVE: own, NEGATIVE: Subset.TEST if own == Subset.TRAIN else Subset.TRAIN}
    return [sides[said].name.lower() if said in sides else "" for said in meanings]


def subsets_of(cells: Sequence[str], source: object) -> dict[str, Subset]:
    """What each name of a split means. An unknown one is missing, and gets a warning."""
    uses = collections.Counter(cells)
    meanings = {name: names.subset_named(name) for name in uses}
    if "0" in uses:
        meanings |= {name: _NUMBERED_SPLITS[name] for name in uses.keys() & _NUMBERED_SPLITS}
        if uses.keys() - {""} != _NUMBERED_SPLITS.keys():
            warn(
                f"the splits 0, 1 and 2 in {source} are read as train, val and test; if they mean "
                "something else, pass --column split=none"
            )
    known = {name: subset for name, subset in meanings.items() if subset or not name}
    if strangers := sorted(uses.keys() - known.keys()):
        which, fix = some(map(repr, strangers)), "write train, val or test, or 0, 1 or 2"
        if not known:
            raise InputError(f"{source} has the splits {which}; {fix}, or pass --column split=none")
        rows = count(sum(uses[name] for name in strangers), "row")
        warn(f"left out {rows} of {source} with the unknown split {which}; to use them, {fix}")
    return known


def from_names(files: Sequence[str], role: str, options: Options) -> list[str]:
    """What the user's pattern for `role` takes from each file's name."""
    pattern = options.pattern(role)
    assert pattern is not None
    found = [pattern.search(file.rpartition("/")[2]) for file in files]
    if None in found:
        raise InputError(
            f"--column {role}={options.columns[role]} fits neither a column nor the file name "
            f"{files[found.index(None)]!r}; mark the {role} with {{}}, as in '{{}}_*.jpg'"
        )
    return [cell(match[1]) for match in found if match]


def _from_one_hot(table: Table, positions: Sequence[int]) -> list[str]:
    rows = zip(*map(table.text, positions), strict=True)
    return [table.header[positions[row.index("1")]] if "1" in row else "" for row in rows]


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
    if not known or not isinstance(value, int):
        return value
    return known[value] if 0 <= value < len(known) else UNLABELLED
