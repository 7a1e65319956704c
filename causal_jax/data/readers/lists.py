"""List files, with a line `path label` for each image, and the official splits made of them."""

import collections
import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from causal_jax._internal.wording import count, recording, some, warn
from causal_jax.data.images import Images
from causal_jax.data.readers import files, names, paths, text
from causal_jax.data.readers.cells import cell
from causal_jax.data.readers.examples import numbered, printable
from causal_jax.data.readers.files import Route
from causal_jax.data.readers.options import Options
from causal_jax.data.record import Dataset, Subset
from causal_jax.errors import InputError

SUFFIXES = (".txt", ".lst", ".list")
_EXTENSION = "|".join(map(re.escape, files.EXTENSIONS))
_LINE = re.compile(rf"""["']?(.+(?:{_EXTENSION}))["']?\s+(\S.*)""", re.IGNORECASE)
_FIELDS = re.compile(r"(-?\d+)\s.*|(.+?)(?:\t.*|(?:\s+-?[\d.]+){2,})")
"""A label and then more fields: after a number, after a tab, or as two numbers or more."""

Meaning = TypeVar("Meaning")


class ListedImage(NamedTuple):
    """What the lists say of one image."""

    path: str
    label: str
    domain: str
    subset: Subset


def is_list(path: Path, options: Options) -> bool:
    """Whether `path` is a text file that starts with lines like `photo/dog/1.jpg 0`."""
    if path.suffix.lower() not in SUFFIXES or not path.is_file():
        return False
    try:
        with recording(quiet=True):
            lines = text.read_text(path, options.encoding).split("\n", 20)[:20]
    except InputError:
        return False
    filled = [line.strip() for line in lines if line.strip()]
    labels = [_label(match[2]) for match in map(_LINE.fullmatch, filled) if match]
    return any(map(names.is_integer, labels)) or len(labels) > max(1, 0.8 * len(filled))


def _label(rest: str) -> str:
    more = _FIELDS.fullmatch(rest)
    return cell(more[1] or more[2] if more else rest)


def lists_in(folder: Path, options: Options) -> list[Path]:
    """The files in `folder`, if it exists, that are lists or are named like those of a split."""
    found = [folder / entry.name for entry in files.entries(folder)] if folder.is_dir() else []
    texts = [path for path in found if path.suffix.lower() in SUFFIXES]
    return [path for path in texts if names.subset_in(path.stem)[1] or is_list(path, options)]


def read_lists(lists: Sequence[Path], options: Options, *, root: Path | None = None) -> Dataset:
    """The examples in `lists`, whose images are under `root`, or beside or above the lists."""
    entries = _name_classes(_name_domains(_entries(lists, options)))
    folder = lists[0].absolute().parent
    near = [folder, folder.parent] if root is None else [root]
    roots = [place / below for place in near for below in ("", "images", "kfold")]
    listed, labels, domains, subsets = zip(*entries, strict=True)
    found = paths.Finder(lists[0] if len(lists) == 1 else folder, roots).locate(listed)
    options.account.append(f"{some(lists)} gives each image and its label")
    roles = {"label": labels, "domain": domains}
    return numbered(Images(found), paths.relative(listed, folder), roles, subsets)


def apply_splits(data: Dataset, folder: Path, options: Options) -> Dataset:
    """Gives the examples of `data` the parts and the labels that the lists in `folder` give."""
    if not (lists := lists_in(folder, options)):
        raise InputError(
            f"{folder} is not a folder of split lists; it should hold files such as "
            "photo_train.txt, with a line `path label` for each image"
        )
    if data.paths is None:
        raise InputError("split lists name files, but this data has no paths; leave the lists out")
    entries = _entries(lists, options)
    theirs, ours = _identities([entry.path for entry in entries], data.paths.tolist())
    by_identity = dict(zip(theirs, entries, strict=True))
    listed = [by_identity.get(identity) for identity in ours]
    unlisted = [path for path, entry in zip(data.paths, listed, strict=True) if entry is None]
    if len(unlisted) == len(data):
        raise InputError(
            f"the lists in {folder} name none of the examples: they have "
            f"{entries[0].path}, and the data has {data.paths[0]}"
        )
    if unlisted:
        warn(f"no list names {count(len(unlisted), 'example')}, split by seed: {some(unlisted)}")
    if absent := by_identity.keys() - set(ours):
        missing = sorted(by_identity[identity].path for identity in absent)
        warn(f"the data lacks {count(len(missing), 'listed image')}: {some(missing, 3)}")
    parts = np.array([entry.subset if entry else Subset.ANY for entry in listed], np.int8)
    return dataclasses.replace(data, parts=parts, labels=_listed_labels(data, listed))


def _listed_labels(data: Dataset, listed: list[ListedImage | None]) -> np.ndarray:
    """Each label of the lists stands for the class that most of its examples have in `data`."""
    pairs = [(e.label, int(label)) for e, label in zip(listed, data.labels, strict=True) if e]
    if (meaning := _one_to_one(pairs)) is None:
        raise InputError(
            "the labels in the split lists don't match the classes of the data one to one; "
            "read the lists themselves as the data, or leave them out"
        )
    labels = [meaning[e.label] if e else old for e, old in zip(listed, data.labels, strict=True)]
    if moved := [
        e.path for e, a, b in zip(listed, labels, data.labels, strict=True) if e and a != b
    ]:
        warn(f"the lists give {count(len(moved), 'example')} another class: {some(moved)}")
    return np.array(labels, np.int32)


def _identities(one: list[str], other: list[str]) -> tuple[list[Route], list[Route]]:
    """Both sets of paths, without the wrapping folders or spellings in which they differ."""
    pairs = itertools.product(_unwrappings(one), _unwrappings(other))
    return max(pairs, key=lambda pair: len(set(pair[0]) & set(pair[1])))


def _unwrappings(written: list[str]) -> Iterator[list[Route]]:
    """The paths, and then without each further folder that all of them start with."""
    key = functools.cache(names.key)
    steps = (printable(paths.clean(path)).split("/") for path in written)
    routes = [(*map(key, folders), name) for *folders, name in steps]
    yield routes
    while len({route[0] for route in routes}) == 1 and min(map(len, routes)) > 1:
        routes = [route[1:] for route in routes]
        yield routes


def _entries(lists: Sequence[Path], options: Options) -> list[ListedImage]:
    """One entry an image. A test list that repeats the training images is the whole domain."""
    parsed = {path: _parse(path, options) for path in lists}
    trained = {e.path for es in parsed.values() for e in es if e.subset == Subset.TRAIN}
    merged: dict[str, ListedImage] = {}
    for source, entries in parsed.items():
        whole = 2 * sum(entry.path in trained for entry in entries) > len(entries)
        for entry in entries:
            if len(lists) == 1 or (whole and entry.subset == Subset.TEST):
                entry = entry._replace(subset=Subset.ANY)
            merged[entry.path] = _reconcile(merged.get(entry.path, entry), entry, source)
    return list(merged.values())


def _reconcile(old: ListedImage, new: ListedImage, source: Path) -> ListedImage:
    if old.label != new.label:
        raise InputError(
            f"{new.path} has label {new.label} in {source}, and also label {old.label}; keep one"
        )
    if old.subset and new.subset and old.subset != new.subset:
        raise InputError(
            f"{new.path} is listed for both {old.subset.name.lower()} and "
            f"{new.subset.name.lower()} (see {source}); keep it in one list"
        )
    return old if old.subset else new


def _parse(source: Path, options: Options) -> list[ListedImage]:
    domain, subset = names.subset_in(source.stem)
    entries, longer = [], 0
    for number, line in enumerate(
        map(str.strip, text.read_text(source, options.encoding).split("\n")), 1
    ):
        if not line or line.startswith("# "):
            continue
        match = _LINE.fullmatch(line)
        if match and (label := _label(match[2])):
            longer += _FIELDS.fullmatch(match[2]) is not None
            path = paths.clean(match[1])
            entries.append(ListedImage(path, label, domain or names.NO_DOMAIN, subset))
        elif re.search(_EXTENSION, line, re.IGNORECASE) or (entries and line[0] != "#"):
            raise InputError(
                f"line {number} of {source} is {line[:80]!r}; write an image's path, a space "
                "and its label, or use a CSV manifest for more columns"
            )
    if not entries:
        raise InputError(f"{source} lists no images; write a line `path label` for each")
    if longer:
        warn(f"{count(longer, 'line')} of {source} go on after the label; the rest is unused")
    if repeated := [
        path for path, n in collections.Counter(e.path for e in entries).items() if n > 1
    ]:
        warn(f"{source} repeats {count(len(repeated), 'image')}, read once: {some(repeated)}")
    return entries


def _name_domains(entries: list[ListedImage]) -> list[ListedImage]:
    """Takes the domain from `<domain>/<class>/<image>`, or failing that from the list's name."""
    routes = [entry.path.split("/") for entry in entries]
    routes = [[step for step in route if not names.only_holds(step)] for route in routes]
    depth = min(map(len, routes))
    if depth < 3:
        if len({entry.domain for entry in entries}) > 1:
            return entries
        return [entry._replace(domain=names.NO_DOMAIN) for entry in entries]
    level = 0
    while level < depth - 3 and len({route[level] for route in routes}) == 1:
        level += 1
    if {route[level].lower() for route in routes} <= names.SUBSETS.keys() and level < depth - 3:
        level += 1
    if {route[level].lower() for route in routes} <= names.SUBSETS.keys():
        return [entry._replace(domain=names.NO_DOMAIN) for entry in entries]
    return [e._replace(domain=route[level]) for e, route in zip(entries, routes, strict=True)]


def _name_classes(entries: list[ListedImage]) -> list[ListedImage]:
    """Names each numbered label after the folder that holds its images, where that is clear."""
    if not all(names.is_integer(entry.label) and "/" in entry.path for entry in entries):
        return entries
    folders = [entry.path.split("/")[-2] for entry in entries]
    pairs = [(e.label, names.key(folder)) for e, folder in zip(entries, folders, strict=True)]
    meaning = _one_to_one(pairs)
    if meaning is None or set(meaning.values()) != {folder for _, folder in pairs}:
        return entries
    moved = [
        e.path for e, (label, key) in zip(entries, pairs, strict=True) if meaning[label] != key
    ]
    if 5 * len(moved) > len(entries):
        return entries
    if moved:
        warn(f"the lists put {count(len(moved), 'image')} in another folder's class: {some(moved)}")
    spelling = {names.key(f): f for f, _ in reversed(collections.Counter(folders).most_common())}
    return [entry._replace(label=spelling[meaning[entry.label]]) for entry in entries]


def _one_to_one(pairs: Sequence[tuple[str, Meaning]]) -> dict[str, Meaning] | None:
    """The most common partner of each label, unless two labels have the same one."""
    partners = dict(pair for pair, _ in reversed(collections.Counter(pairs).most_common()))
    return partners if len(set(partners.values())) == len(partners) else None
