"""The one table reader: what each row says of its example, whatever the table came from."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causal_jax._internal.wording import count, listed, some, warn
from causal_jax.data.images import Images
from causal_jax.data.readers import columns, many_labels, names, tags
from causal_jax.data.readers.cells import UNLABELLED, Table, key
from causal_jax.data.readers.examples import LEFT_OUT, Texts, numbered, subsets_of
from causal_jax.data.readers.options import MANY, Options
from causal_jax.data.readers.tasks import NEGATIVE, POSITIVE
from causal_jax.data.record import Dataset, Subset
from causal_jax.errors import InputError


class ImageTable(NamedTuple):
    """A table, with the `inputs` and the `paths` of its rows, and the columns that gave those."""

    table: Table
    inputs: np.ndarray | Images
    paths: Sequence[str] | None
    taken: Sequence[int] = ()


def dataset_of(manifest: ImageTable, options: Options) -> Dataset:
    """The rows that have a label, in their order."""
    table, inputs, paths, _ = manifest
    if not options.labelled:
        return numbered(inputs, paths, {})
    used = list(manifest.taken)
    how = [f"the images or features from {table.header[at]!r}" for at in used[:1]]
    roles, tasks = dict[str, list[str]](), dict[str, list[str]]()
    positions, are_many = columns.label_columns(table, options)
    if positions and (are_many or positions[1:]):
        cells = {table.header[at]: table.text(at, lists=True) for at in positions}
        tasks = many_labels.understood(cells, table.source) if are_many else {}
        roles["label"] = [MANY] * len(table) if are_many else _from_one_hot(cells)
        what = count(len(tasks), "label") if are_many else "one-hot classes"
        how.append(f"{what} from {some(map(repr, cells))}")
        used += positions
    elif MANY in options.columns:
        lacking = [name for name in options.listed(MANY) if table.position(name) is None]
        raise table.lacks(MANY, lacking[0])
    for role in ("label", "domain", "split", "group")[bool(roles) :]:
        if (at := columns.choose(table, role, options, used)) is not None:
            roles[role] = _as_splits(table, at) if role == "split" else table.text(at)
            how.append(f"the {role} from {table.header[at]!r}")
            used.append(at)
        elif options.is_from_the_files(role):
            roles[role] = tags.from_the_files(role, inputs, paths or [""], options)
    if "label" not in roles:
        raise table.lacks("label")
    others = [at for at, name in enumerate(table.header) if name and at not in used]
    if others and "domain" not in roles and "domain" not in options.columns:
        warn(
            f"{table.source} has no column named domain, so it is one domain; if one of "
            f"{some(table.header[at] for at in others)} is, pass --column domain=NAME"
        )
    options.account.append(f"{table.source} gives {listed(how)}")
    subsets = subsets_of(roles.pop("split", [""] * len(table)), table.source)
    subsets[_without_labels(table, roles, subsets, positions, options)] = LEFT_OUT
    subsets[_repeated(manifest, [*roles.values(), *tasks.values(), subsets.tolist()])] = LEFT_OUT
    if (subsets == LEFT_OUT).all():
        raise InputError(f"{table.source} has no labelled rows; give data that has some")
    plain = [at for at in others if table.is_plain(at) and bytes not in map(type, table.cells[at])]
    extras = {table.header[at]: table.text(at) for at in plain}
    data = numbered(inputs, paths, roles, subsets, tasks | extras)
    return dataclasses.replace(data, tasks=tuple(tasks))


def _without_labels(
    table: Table, roles: Texts, subsets: np.ndarray, positions: Sequence[int], options: Options
) -> list[int]:
    """The rows that are meant to have none. Any other gap is an error."""
    blank = ("", "NA") if table.places else ("",)  # In a file that R wrote, NA is no value.
    rows, found = np.flatnonzero(subsets != LEFT_OUT).tolist(), []
    for row in rows:
        if roles["label"][row] in blank:
            is_secret = any(table.cells[at][row] is UNLABELLED for at in positions)
            if not (is_secret or "label" in options.columns or subsets[row] == Subset.TEST):
                raise InputError(f"{table.place(row)} has no label; fill it in, or remove the row")
            found.append(row)
        elif "domain" in roles and not roles["domain"][row]:
            raise InputError(f"{table.place(row)} has no domain; fill it in, or remove the row")
    if found:
        warn(f"skipped {count(len(found), 'row')} with no label in {table.source}")
    return found


def _repeated(manifest: ImageTable, said: Sequence[Sequence[object]]) -> list[int]:
    """The rows that name an image again. The last of what is `said` of each is its subset."""
    table, inputs, paths, _ = manifest
    if not (isinstance(inputs, Images) and paths):
        return []
    firsts, found = dict[object, int](), []
    for row, file in enumerate(inputs.files):
        if said[-1][row] != LEFT_OUT and (first := firsts.setdefault(file, row)) != row:
            if any(cells[first] != cells[row] for cells in said):
                raise InputError(
                    f"{paths[row]} has one label, domain, split or group on {table.place(first)}, "
                    f"and another on {table.place(row)}; keep one, or give each row its own image"
                )
            found.append(row)
    if found:
        warn(f"skipped {count(len(found), 'repeated row')}: {some(paths[row] for row in found)}")
    return found


def _as_splits(table: Table, at: int) -> list[str]:
    """A column such as fastai's `is_valid` says yes or no to the split in its name."""
    cells, own = table.text(at), names.subset_named(key(table.header[at]).removeprefix("is"))
    meanings = {cell: many_labels.meaning_of(cell) for cell in set(cells)}
    if not own or None in meanings.values():
        return cells
    sides = {POSITIVE: own.name, NEGATIVE: "test" if own == Subset.TRAIN else "train"}
    return [sides.get(str(meanings[cell]), "") for cell in cells]


def _from_one_hot(cells: Texts) -> list[str]:
    classes, rows = list(cells), zip(*cells.values(), strict=True)
    return [classes[row.index("1")] if "1" in row else "" for row in rows]
