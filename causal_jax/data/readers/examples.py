"""The step that all readers of images share: from named examples to a `Dataset`."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causal_jax.data.images import Encoded, Images
from causal_jax.data.readers import names
from causal_jax.data.record import Dataset, Subset

Annotation = tuple[str, str, Subset, str | None]
"""The label, domain, part and group of an example."""


class Example(NamedTuple):
    """One image, as a reader found it."""

    file: Encoded
    path: str
    label: str
    domain: str = names.NO_DOMAIN
    part: Subset = Subset.ANY
    group: str | None = None


def assemble(examples: Sequence[Example], name: str) -> Dataset:
    """Numbers the classes and domains, and orders the rows by domain, class and path."""
    domains = names.unify_domains([example.domain for example in examples])
    labels = names.unify_classes([example.label for example in examples], domains)
    domain_names, domain_ids = names.number(domains)
    classes, label_ids = names.number(labels)
    paths = np.array([printable(example.path) for example in examples])
    parts = np.array([example.part for example in examples], np.int8)
    data = Dataset(
        Images([example.file for example in examples]),
        label_ids,
        domain_ids,
        classes,
        domain_names,
        name=names.dataset_name(domain_names, name),
        paths=paths,
        parts=parts if parts.any() else None,
        groups=_groups(examples),
    )
    return data.take(np.lexsort((paths, label_ids, domain_ids)))


def printable(path: str) -> str:
    """`path` in composed Unicode, with any bytes that are not UTF-8 written as escapes."""
    text = path.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    return unicodedata.normalize("NFC", text)


def _groups(examples: Sequence[Example]) -> np.ndarray | None:
    """Numbers the groups. An example that names none is a group of its own."""
    if not any(example.group for example in examples):
        return None
    return names.number([example.group or f"\0{example.path}" for example in examples])[1]
