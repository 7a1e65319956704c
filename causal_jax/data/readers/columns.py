"""Which column of a table plays which role."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from causal_jax._internal.wording import flag, listed, warn
from causal_jax.data.readers import known, many_labels
from causal_jax.data.readers.cells import Table, key
from causal_jax.data.readers.options import MANY, NONE, Options
from causal_jax.errors import InputError

ALIASES = {
    "path": "path filepath imagepath imgpath filename file imagefile imagename image img "
    "imgfilename imagefilename imgname paths",
    "label": "label labels class classname category classid labelid target y "
    "diagnosis dx finding species breed findinglabels groundtruth",
    "domain": "domain domains domainname domainid site hospital center centre environment env",
    "split": "split subset partition isvalid isval isvalidation istest istrain istraining",
    "group": "patientid patient subjectid participantid personid lesionid caseid slideid group",
}
"""The names that each column may have, without case or spacing. The earliest one wins."""

FEWEST_LABELS = 3
"""So many columns of yes and no, in a table with no classes, are taken for labels unasked."""


class LabelColumns(NamedTuple):
    """One column of classes, several one-hot ones, or those of labels that `are_many` an image."""

    positions: list[int]
    are_many: bool = False


def candidates(header: Sequence[str]) -> dict[str, list[int]]:
    """For each role, the positions of the columns whose names suggest it, the likeliest first.

    >>> candidates(["Site", "File Name", "x", "y", "CLASS"])
    {'path': [1], 'label': [4], 'domain': [0]}
    """
    keys = [key(name) for name in header]
    keys = ["" if name == "y" and "x" in keys else name for name in keys]  # It is a coordinate.
    own, found = known.with_columns(keys).roles, {}
    for role, aliases in ALIASES.items():
        spellings = f"{aliases} {own.get(role, '')}".split()
        found[role] = [at for alias in spellings for at, name in enumerate(keys) if name == alias]
    return {role: positions for role, positions in found.items() if positions}


def without_a_role(table: Table, options: Options) -> list[int]:
    """The columns of single values for which neither the user nor their name gives a role."""
    spoken_for = {table.content, *map(table.position, options.columns.values())}
    spoken_for.update(*candidates(table.header).values())
    return [at for at in range(len(table.header)) if at not in spoken_for and table.is_plain(at)]


def choose(table: Table, role: str, options: Options, taken: Collection[int] = ()) -> int | None:
    """The column that plays `role`: the one that the user named, or the likeliest."""
    header = table.header
    if (wanted := options.columns.get(role)) is not None:
        at = table.position(wanted)
        if at is None and wanted != NONE and not options.is_from_the_files(role):
            raise table.lacks(role, wanted)
        return at
    named = set(map(table.position, options.columns.values()))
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


def label_columns(table: Table, options: Options) -> LabelColumns:
    """Those that the user named, or whose name suggests it, or else those that say yes or no."""
    many, one = options.listed(MANY), options.columns.get("label")
    if many == [many_labels.ALL]:
        return LabelColumns(_of_yes_and_no(table, options), True)
    if many or one:
        wanted = many or ([one] if one and table.position(one) is not None else None)
        places = list(map(table.position, wanted or options.listed("label")))
        found = [at for at in places if at is not None and None not in places]
    elif not (found := candidates(table.header).get("label", [])[:1]):
        found = [at for at in without_a_role(table, options) if {*table.text(at)} <= {"0", "1"}]
        if not found[1:] or _ones(table, found) != {1}:
            found = _of_yes_and_no(table, options)
            return LabelColumns(found * (len(found) >= FEWEST_LABELS), True)
    if many or not found:
        return LabelColumns(found, True)
    if found[1:]:
        return LabelColumns(found, max(_ones(table, found)) > 1)
    return LabelColumns(found, many_labels.lists_labels(table.text(found[0], lists=True)))


def has_labels(table: Table, options: Options, *, guessing: bool = True) -> bool:
    """Whether the labels can be found, if need be by `guessing` from columns of yes and no."""
    positions, are_many = label_columns(table, options)
    is_a_guess = are_many and positions[1:] and not {MANY, "label"} & {*options.columns}
    return options.is_from_the_files("label") or bool(positions and (guessing or not is_a_guess))


def _ones(table: Table, positions: Sequence[int]) -> set[int]:
    """How many of these columns hold a 1, in each row."""
    return {row.count("1") for row in zip(*map(table.text, positions), strict=True)}


def _of_yes_and_no(table: Table, options: Options) -> list[int]:
    """A column with a slip in it is taken too, so that the slip is named and the label not lost."""
    return [at for at in without_a_role(table, options) if many_labels.is_label(table.text(at))]
