"""The one record that every reader gives and every method takes."""

import dataclasses
import enum
import hashlib
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from causal_jax._internal import storage
from causal_jax.data.images import Images
from causal_jax.data.rows import taken
from causal_jax.errors import InputError, unknown

Inputs = np.ndarray | Images


class Subset(enum.IntEnum):
    """Whether a dataset's own lists put an example in training, validation or the test."""

    ANY = 0
    """Not listed: split by seed when its domain is a source, evaluated when it is a target."""
    TRAIN = 1
    VALIDATION = 2
    TEST = 3
    """Never trained on. A target that has such examples is evaluated on them alone."""


_BY_ROW = (
    *("inputs", "labels", "domains", "paths", "parts", "groups", "weights", "offsets"),
    *("originals", "tokens", "general", "numbers", "group_names", "copies", "in_scene"),
    "digests",
)


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled examples from one or more domains.

    Attributes:
        inputs: float `[n, features]`, uint8 `[n, height, width, channels]`, or image files.
            Inside `fit`, many features are `Rows`.
        labels: `[n]` indices into `classes`.
        domains: `[n]` indices into `domain_names`.
        classes: the names of the classes.
        domain_names: the names of the domains.
        name: the name that results carry.
        paths: `[n]` names of the examples, relative to the data folder, if they have any.
        parts: `[n]` values of `Subset`, if the dataset has its own splits.
        groups: `[n]` integers, equal for examples made from the same original. A split never
            separates a group.
        originals: the images that `inputs` were computed from, if they are not those.
        tokens: the backbone's patch tokens of those images, if parts are to be found.
        columns: the other columns of the data's table, as text, by name. Nothing reads one unless
            the user names it.
        offsets: `[n, classes]`, the log-probabilities that a shortcut alone gives. Training adds
            them to the logits, so that the shortcut earns it nothing.
        notes: what was skipped or interpreted in reading the data.
        group_names: `[n]`, what the user's table calls each example's group, or "" if nothing.
        copies: `[n, 2]` integers, equal for identical examples, and equal for all copies of one.
        official: whether this is a published benchmark, whose protocol a sweep must keep.
        numbers: `[n]`, each example's row in the data as it was read.
        general: `[n, features]` from a general backbone, if the inputs are not that one's features.
        tasks: the `columns` that hold many labels an image, in place of `labels`.
        positive, negative: the data's own classes that were joined into the class of that name.
        weights: `[n]`, how many of the data's examples each stands for, if these are a sample.
        in_scene: `[n]`, whether each is one of a fixed camera's look-alikes, and so no copy.
        digests: `[n]`, the hash of each example's features as they were read, if it has no image.
        withheld: the columns that were dropped because they name examples or patients.
    """

    inputs: np.ndarray | Images
    labels: np.ndarray
    domains: np.ndarray
    classes: tuple[str, ...]
    domain_names: tuple[str, ...]
    name: str = "data"
    paths: np.ndarray | None = None
    parts: np.ndarray | None = None
    groups: np.ndarray | None = None
    originals: np.ndarray | Images | None = None
    tokens: Any = None
    columns: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    offsets: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    group_names: np.ndarray | None = None
    copies: np.ndarray | None = None
    official: bool = False
    numbers: np.ndarray | None = None
    general: np.ndarray | None = None
    tasks: tuple[str, ...] = ()
    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()
    weights: np.ndarray | None = None
    in_scene: np.ndarray | None = None
    withheld: tuple[str, ...] = ()
    digests: np.ndarray | None = None

    def __post_init__(self) -> None:
        for field in ("labels", "domains", "paths", "parts", "groups"):
            column = getattr(self, field)
            if column is not None and len(column) != len(self.inputs):
                raise InputError(
                    f"there are {len(self.inputs)} inputs but {len(column)} {field}; "
                    "give one for each input"
                )

    @classmethod
    def from_arrays(
        cls,
        inputs: ArrayLike | Images,
        labels: ArrayLike,
        domains: ArrayLike | None = None,
        *,
        name: str = "data",
        paths: ArrayLike | None = None,
    ) -> Self:
        """Checks plain arrays, and numbers their labels and domains in sorted order.

        >>> data = Dataset.from_arrays(np.eye(3), ["dog", "cat", "dog"], ["b", "a", "a"])
        >>> data.classes, data.labels.tolist()
        (('cat', 'dog'), [1, 0, 1])
        """
        if not isinstance(inputs, Images):
            inputs = check_inputs(inputs)
        classes, label_ids = _number(labels, "labels")
        names, domain_ids = _number(
            ["all"] * len(inputs) if domains is None else domains, "domains"
        )
        paths = None if paths is None else np.asarray(paths).astype(str)
        return cls(inputs, label_ids, domain_ids, classes, names, name, paths)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def holds_images(self) -> bool:
        """Whether the inputs are images, and not feature vectors."""
        return len(self.inputs.shape) == 4

    def take(self, rows: np.ndarray) -> Self:
        """The examples at `rows`, given as indices or as a mask."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        held = {f: getattr(self, f) for f in _BY_ROW}
        some: Any = {f: taken(c, rows) for f, c in held.items() if c is not None}
        columns = {name: column[rows] for name, column in self.columns.items()}
        return dataclasses.replace(self, **some, columns=columns)

    def column(self, name: str) -> np.ndarray:
        """One of the other `columns`, or the name of each example's `domain`."""
        known = {"domain": np.array(self.domain_names)[self.domains], **self.columns}
        if name in self.withheld:
            raise InputError(
                f"the column {name!r} names examples or patients, which no result may hold; choose "
                "a column whose values many of them share"
            )
        if name not in known:
            raise unknown("column", name, known)
        return known[name]

    def listed(self, subset: Subset) -> np.ndarray:
        """A mask of the examples that the dataset's own lists put in `subset`."""
        return (np.zeros(len(self), int) if self.parts is None else self.parts) == subset

    def only(self, names: Iterable[str]) -> Self:
        """The examples of the named domains, with domains numbered again and classes unchanged."""
        wanted = sorted({self.domain_index(name) for name in names})
        subset = self if (rows := np.isin(self.domains, wanted)).all() else self.take(rows)
        return dataclasses.replace(
            subset,
            domains=np.searchsorted(wanted, subset.domains).astype(np.int32),
            domain_names=tuple(self.domain_names[index] for index in wanted),
        )

    def at_most(self, limit: int) -> Self:
        """Up to `limit` examples of each domain, evenly spread through it."""
        members = [np.flatnonzero(self.domains == d) for d in range(len(self.domain_names))]
        if all(len(rows) <= limit for rows in members):
            return self
        spread = [m[np.linspace(0, len(m) - 1, min(limit, len(m))).astype(int)] for m in members]
        return self.take(np.sort(np.concatenate(spread)))

    def name_of(self, row: int) -> str:
        """What a message calls an example."""
        if self.paths is not None:
            return str(self.paths[row])
        if isinstance(self.inputs, Images):
            return str(self.inputs.files[row])
        return f"row {row if self.numbers is None else self.numbers[row]}"

    def domain_index(self, name: str) -> int:
        """The number of a domain."""
        if name not in self.domain_names:
            raise unknown("domain", name, self.domain_names)
        return self.domain_names.index(name)

    def with_inputs(self, inputs: np.ndarray | Images) -> Self:
        """The same examples with other inputs, such as their features."""
        return dataclasses.replace(self, inputs=inputs)

    @property
    def images(self) -> np.ndarray | Images | None:
        """What the examples look like, if that is known."""
        return self.inputs if self.originals is None and self.holds_images else self.originals

    @property
    def vectors(self) -> Any:
        """The features to look for traits in, if there are any."""
        return self.inputs if self.general is None and not self.holds_images else self.general

    def fingerprint(self) -> str:
        """Changes when any example or group does, and not when the folder moves."""
        groups = None if self.groups is None else self.groups.tolist()
        files = self.inputs.digests() if isinstance(self.inputs, Images) else None
        return storage.fingerprint([self.sketch(), groups, files])

    def table_fingerprint(self) -> str:
        """Changes when anything else that a table says does: a name, a group's name or a column."""
        texts = {**self.columns, "\0paths": self.paths, "\0groups": self.group_names}
        return storage.fingerprint({n: c.tolist() for n, c in texts.items() if c is not None})

    def sketch(self) -> str:
        """A quicker fingerprint, which names folders. It leaves out the groups.

        Of image files it reads every size, and the bytes of 256 spread through the data.
        """
        digest = hashlib.sha256(repr((self.classes, self.domain_names, self.inputs.shape)).encode())
        digest.update(b"" if self.offsets is None else self.offsets.round(3).tobytes())
        for column in (self.labels, self.domains, self.parts):
            digest.update(b"" if column is None else column.astype(np.int64).tobytes())
        if isinstance(self.inputs, Images):
            sizes = [f.stat().st_size for f in self.inputs.files if isinstance(f, Path)]
            sample = self.inputs.take(np.arange(0, len(self), 1 + len(self) // 256))
            digest.update(repr((sizes, sample.digests())).encode())
        else:
            digest.update(repr(zlib.crc32(np.ascontiguousarray(self.inputs).data)).encode())
        return digest.hexdigest()[:16]

    def counts(self, rows: np.ndarray | bool = True) -> np.ndarray:
        """The number of examples, or of those in the mask `rows`, `[domains, classes]`."""
        shape = len(self.domain_names), len(self.classes)
        cells = np.ravel_multi_index((self.domains, self.labels), shape)[rows].ravel()
        return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)

    def kinds(self) -> np.ndarray:
        """`[n]`, each example's class, or with many labels a number for its set of them."""
        if not self.tasks:
            return self.labels
        cells = np.column_stack([self.columns[task] == "positive" for task in self.tasks])
        return np.unique(cells, axis=0, return_inverse=True)[1].ravel()

    def votes(self) -> np.ndarray:
        """`[n]`, each example's weight in choosing a setting, a temperature or a threshold.

        A patient's examples share one vote, however many they are.
        """
        weights = np.ones(len(self)) if self.weights is None else self.weights
        if self.groups is None:
            return weights
        cells = np.column_stack([self.groups, self.domains])
        _, cell, sizes = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
        return weights / sizes[cell.ravel()]

    def log_priors(self) -> np.ndarray:
        """`[n, classes]`, the log of each class's share of each example's domain."""
        counts = self.counts() + 0.5
        return np.log(counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)[self.domains]


def joined(several: Sequence[Dataset]) -> Dataset:
    """The examples of datasets with the same classes and domains, with their inputs and labels."""
    first, inputs = several[0], [data.inputs for data in several]
    whole: dict[str, Any] = dict.fromkeys(_BY_ROW)
    for name in ("labels", "domains", "groups", "offsets", "weights"):
        if getattr(first, name) is not None:
            whole[name] = np.concatenate([getattr(data, name) for data in several])
    if isinstance(first.inputs, Images):
        files = [file for each in inputs if isinstance(each, Images) for file in each.files]
        whole["inputs"] = dataclasses.replace(first.inputs, files=files, facts=None)
    else:
        whole["inputs"] = np.concatenate([each[np.arange(len(each))] for each in inputs])
    return dataclasses.replace(first, **whole, columns={})


def check_inputs(inputs: ArrayLike) -> np.ndarray:
    """Gives finite float32 `[n, features]` or uint8 `[n, height, width, channels]`."""
    array = np.asanyarray(inputs)
    if array.dtype.kind not in "fiub" or array.ndim not in (2, 3, 4) or array.size == 0:
        raise InputError(
            f"inputs are {array.dtype} with shape {array.shape}; give numbers, as "
            "[examples, features] or [examples, height, width, channels]"
        )
    if array.ndim == 2:
        with np.errstate(over="ignore"):
            given, array = array, array.astype(np.float32, copy=False)
        if not np.isfinite([array.min(), array.max()]).all():
            bad = np.flatnonzero(~np.isfinite(array).all(axis=1))
            if np.isfinite(given[bad]).all():
                raise InputError(
                    f"features are too large for float32 in {len(bad)} rows, such as "
                    f"{np.abs(given[bad[0]]).max():.3g} in row {bad[0]}; rescale them"
                )
            raise InputError(
                f"features are NaN or infinite in {len(bad)} rows, first in row {bad[0]}; "
                "drop or repair those rows"
            )
        return array
    array = array[..., None] if array.ndim == 3 else array
    if array.shape[-1] not in (1, 3):
        raise InputError(
            f"images have shape {array.shape}; put 1 or 3 channels last, as in "
            "images.transpose(0, 2, 3, 1)"
        )
    if array.dtype == np.uint8:
        return array
    top = 1 if array.dtype.kind in "fb" else 255
    if not (array.min() >= 0 and array.max() <= top):
        raise InputError(
            "pixels must be integers from 0 to 255, or floats from 0 to 1; give them before any "
            "normalisation"
        )
    return np.round(array * (255 / top)).astype(np.uint8)


def _number(values: ArrayLike | Sequence[str], what: str) -> tuple[tuple[str, ...], np.ndarray]:
    array = np.asarray(values)
    if array.ndim != 1:
        raise InputError(f"{what} have shape {array.shape}; give one name or integer an example")
    if array.dtype.kind == "f":
        if not (np.isfinite(array) & (array == np.round(array))).all():
            raise InputError(f"{what} hold fractions or NaN; give names or integers")
        array = array.astype(np.int64)
    if array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8")
    names, ids = np.unique(
        array.astype(str) if array.dtype == object else array, return_inverse=True
    )
    return tuple(str(name) for name in names), ids.astype(np.int32)
