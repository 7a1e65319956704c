"""The step that all readers of images share: from named examples to a `Dataset`."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from causal_jax.data.decoding import Encoded
from causal_jax.data.images import Images
from causal_jax.data.readers import names
from causal_jax.data.record import Dataset, Subset


class Annotation(NamedTuple):
    """What is known of an example. `columns` has the rest of its row, if it is from a table."""

    label: str
    domain: str = names.NO_DOMAIN
    subset: Subset = Subset.ANY
    group: str | None = None
    columns: Mapping[str, str] = {}
    tasks: tuple[str, ...] = ()


class Example(NamedTuple):
    """One image, as a reader found it."""

    file: Encoded
    path: str
    about: Annotation


def assemble(examples: Sequence[Example], name: str) -> Dataset:
    """The images as a dataset, in order of domain, class and path."""
    files, paths, about = zip(*examples, strict=True)
    data = numbered(Images(files), paths, about, name)
    return data.take(np.lexsort((np.asarray(data.paths), data.labels, data.domains)))


def numbered(
    inputs: np.ndarray | Images, paths: Sequence[str] | None, about: Sequence[Annotation], name: str
) -> Dataset:
    """Numbers the classes, domains and groups, and keeps the order of the rows."""
    domains = names.unify_domains([each.domain for each in about])
    labels = names.unify_classes([each.label for each in about], domains)
    domain_names, domain_ids = names.number(domains)
    classes, label_ids = names.number(labels)
    subsets = np.array([each.subset for each in about], np.int8)
    # An example that names no group is a group of its own.
    groups = [each.group or f"\0{paths[row] if paths else row}" for row, each in enumerate(about)]
    grouped = any(each.group for each in about)
    others = dict.fromkeys(column for each in about for column in each.columns)
    return Dataset(
        inputs,
        label_ids,
        domain_ids,
        classes,
        domain_names,
        name=names.dataset_name(domain_names, name),
        paths=None if paths is None else np.array([printable(path) for path in paths]),
        parts=subsets if subsets.any() else None,
        groups=names.number(groups)[1] if grouped else None,
        group_names=np.array([each.group or "" for each in about]) if grouped else None,
        columns={c: np.array([each.columns.get(c, "")[:80] for each in about]) for c in others},
        tasks=tuple(
            dict.fromkeys(task for tasks in dict.fromkeys(e.tasks for e in about) for task in tasks)
        ),
    )


def printable(path: str) -> str:
    """`path` in composed Unicode, with any bytes that are not UTF-8 written as escapes."""
    text = path.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    return unicodedata.normalize("NFC", text)
