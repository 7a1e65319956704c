"""The names of classes, domains, splits and datasets, in the many ways they are spelled."""

import collections
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from causal_jax._internal.wording import warn
from causal_jax.data.readers.known import KNOWN
from causal_jax.data.record import Subset
from causal_jax.errors import InputError

NO_DOMAIN = "all"
"""The one domain of data that names none."""

SUBSETS = {
    "train": Subset.TRAIN,
    "training": Subset.TRAIN,
    "crossval": Subset.VALIDATION,
    "val": Subset.VALIDATION,
    "valid": Subset.VALIDATION,
    "validation": Subset.VALIDATION,
    "dev": Subset.VALIDATION,
    "test": Subset.TEST,
    "testing": Subset.TEST,
}
_HOLDERS = "images image imgs img jpegimages data dataset files jpg jpeg png rgb".split()  # noqa: SIM905
_NO_EXAMPLES = "masks annotations labels segmentations groundtruth gt thumbnails".split()  # noqa: SIM905


def tidy(name: str) -> str:
    """`name` in composed Unicode, with single spaces inside and none around."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def key(name: str) -> str:
    """What is left of a name without its case, spacing, Unicode form and closing punctuation.

    >>> key("Real World") == key("real_world") == key("RealWorld")
    True
    """
    folded = unicodedata.normalize("NFKC", name).casefold().strip().rstrip(".,;:")
    return re.sub(r"(?<=[^\W\d])[\s_-]+(?=\w)|(?<=\d)[\s_-]+(?=[^\W\d])", "", folded)


def subset_in(name: str) -> tuple[str, Subset]:
    """Takes apart a file's name that starts or ends with the name of a split.

    >>> subset_in("art_painting_crossval_kfold"), subset_in("train-00000-of-00002")
    (('art_painting', <Subset.VALIDATION: 2>), ('', <Subset.TRAIN: 1>))
    """
    name = re.sub(r"([_.-](kfold|list|labels|\d+-of-\d+.*))+$", "", name, flags=re.IGNORECASE)
    for pattern in (r"(?:(?P<rest>.*)[_.-])?(?P<part>{})", r"(?P<part>{})[_.-](?P<rest>.*)"):
        if found := re.fullmatch(pattern.format("|".join(SUBSETS)), name, re.IGNORECASE):
            return found["rest"] or "", SUBSETS[found["part"].lower()]
    return name, Subset.ANY


def subset_named(name: str) -> Subset:
    """The split that one of the words of `name` stands for, if one does.

    >>> [subset_named(name).name for name in ("Train", "id_val", "test2", "contest")]
    ['TRAIN', 'VALIDATION', 'TEST', 'ANY']
    """
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    found = {SUBSETS[word] for word in words if word in SUBSETS}
    return found.pop() if len(found) == 1 else Subset.ANY


def is_split(folder: str) -> bool:
    """Whether a folder is named for a split alone, like `train`, `id_val` or `test_images`."""
    rest = rf"\d*|id|ood|seg|set|split|{'|'.join(_HOLDERS)}"
    return bool(subset_named(folder)) and bool(
        re.fullmatch(rf"({rest})({'|'.join(SUBSETS)})({rest})", key(folder))
    )


def only_holds(folder: str) -> bool:
    """Whether a folder's name, like `images`, says nothing of what is in it."""
    return key(folder) in _HOLDERS


def holds_no_examples(folder: str) -> bool:
    """Whether a folder's images, like those in `masks`, are not to be classified."""
    return key(folder) in _NO_EXAMPLES


def is_integer(name: str) -> bool:
    """Whether `name` is a whole number in decimal digits."""
    return re.fullmatch(r"-?[0-9]{1,18}", name) is not None


def number(names: Sequence[str]) -> tuple[tuple[str, ...], np.ndarray]:
    """The distinct names in order, by value if all are integers, and each name's index."""
    distinct = sorted(set(names))
    if all(map(is_integer, distinct)):
        distinct.sort(key=int)
    index = {name: position for position, name in enumerate(distinct)}
    return tuple(distinct), np.array([index[name] for name in names], np.int32)


def unify_domains(domains: Sequence[str]) -> list[str]:
    """Gives each domain its most common spelling."""
    uses = collections.Counter(map(tidy, domains))
    chosen: dict[str, str] = {}
    for spellings in _alike(uses):
        chosen |= _merge("domain", spellings, uses)
    return _respell(domains, chosen)


def unify_classes(labels: Sequence[str], domains: Sequence[str]) -> list[str]:
    """Gives each class one spelling, where the domains spell it differently.

    Names such as "a" and "A" stay apart if every domain that has one of them has both.
    """
    homes = collections.defaultdict(set)
    for label, domain in set(zip(labels, domains, strict=True)):
        homes[tidy(label)].add(domain)
    chosen: dict[str, str] = {}
    for spellings in _alike(homes):
        places = [homes[name] for name in spellings]
        if len(set().union(*places)) == sum(map(len, places)):
            chosen |= _merge("class", spellings, {name: len(homes[name]) for name in spellings})
        elif all(place == places[0] for place in places):
            warn(f"{_quoted(spellings)} are read as different classes; if not, spell them alike")
        else:
            raise InputError(
                f"can't tell whether {_quoted(spellings)} are one class: some domains use several "
                "of these names, and others don't. Spell them alike, or make them clearly different"
            )
    return _respell(labels, chosen)


def dataset_name(domains: Iterable[str], fallback: str) -> str:
    """The benchmark that has these domains, or else a short lower-case form of `fallback`."""
    short = re.sub(r"[\W_]+", "-", tidy(fallback).lower()).strip("-")
    keys = set(map(key, domains))
    return next((each.name for each in KNOWN if {*each.domains} == keys), short or "data")


def _alike(names: Iterable[str]) -> list[list[str]]:
    families = collections.defaultdict(list)
    for name in sorted(names):
        families[key(name)].append(name)
    return [family for family in families.values() if len(family) > 1]


def _merge(kind: str, spellings: list[str], uses: dict[str, int]) -> dict[str, str]:
    best = max(spellings, key=lambda name: (uses[name], name))
    warn(f"{_quoted(spellings)} are read as one {kind}, {best!r}")
    return dict.fromkeys(spellings, best)


def _respell(names: Sequence[str], chosen: dict[str, str]) -> list[str]:
    final = {name: chosen.get(tidy(name), tidy(name)) for name in set(names)}
    return [final[name] for name in names]


def _quoted(names: Iterable[str]) -> str:
    return " and ".join(map(repr, names))
