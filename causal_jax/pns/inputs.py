"""Checks the arrays and settings that `estimate` is given, and puts them in one form."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from causal_jax._internal import devices
from causal_jax.errors import InputError

_SCAN_VALUES = 1 << 22
TRACING_ADVICE = "use pns.per_example, with soft=True for a gradient"


@dataclasses.dataclass(frozen=True, eq=False)
class Sample:
    """Feature rows with their domains. `z` may be memory-mapped, and is never copied whole."""

    z: np.ndarray
    domain: np.ndarray
    names: tuple[Any, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Population:
    """The examples, followed by the donors if they are a separate pool.

    The domains of a separate pool are numbered after those of the examples, and its labels are 0.
    `group` numbers the members' groups from 0, if there are any.
    """

    examples: Sample
    pool: Sample | None
    label: np.ndarray
    shares: np.ndarray | None = None
    group: np.ndarray | None = None

    @property
    def donors(self) -> Sample:
        return self.pool or self.examples

    @functools.cached_property
    def domain(self) -> np.ndarray:
        if self.pool is None:
            return self.examples.domain
        return np.concatenate([self.examples.domain, self.pool.domain + len(self.examples.names)])

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.domain)

    @property
    def donor_shares(self) -> np.ndarray:
        """`[domains]`, each domain's weight among the donors (eq. 24)."""
        if self.shares is not None and self.pool is None:
            return self.shares
        count = len(self.donors.names)
        return (np.arange(len(self.sizes)) >= len(self.sizes) - count) / count

    def rows(self, index: np.ndarray) -> np.ndarray:
        """The features of the members at `index`, as float32."""
        z = self.examples.z
        rows = devices.empty((*index.shape, z.shape[1]))
        if self.pool is not None:
            own = index < len(z)
            rows[own], rows[~own] = z[index[own]], self.pool.z[index[~own] - len(z)]
        elif z.dtype == np.float32 and z.flags.c_contiguous:  # Or `take` would copy all of `z`.
            z.take(index, axis=0, out=rows, mode="clip")
        else:
            rows[...] = z[index]
        return rows


def population(
    z: Any, labels: Any, domains: Any, donors: Any, donor_domains: Any, groups: Any = None
) -> Population:
    """Checks the arrays against each other."""
    examples = _sample(z, domains, "z", "domains")
    label = _labels(labels, len(examples.z))
    group = None if groups is None else numbered_domains(groups, len(label), "groups")[1]
    if donors is None:
        if donor_domains is not None:
            raise InputError("donor_domains was given without donors; pass both, or neither")
        return Population(examples, None, label, group=group)
    pool = _sample(donors, donor_domains, "donors", "donor_domains")
    if pool.z.shape[1] != examples.z.shape[1]:
        raise InputError(
            f"donors have {pool.z.shape[1]} features and z has {examples.z.shape[1]}; "
            "take both from the same encoder"
        )
    if group is not None:
        group = np.r_[group, group.max() + 1 + np.arange(len(pool.z))]
    return Population(examples, pool, np.pad(label, (0, len(pool.z))), group=group)


def _sample(z: Any, domains: Any, name: str, domains_name: str) -> Sample:
    z = _matrix(z, name)
    names, domain = numbered_domains(domains, len(z), domains_name)
    _refuse_non_finite(z, name)
    return Sample(z, domain, names)


def _matrix(z: Any, name: str) -> np.ndarray:
    try:
        z = np.asarray(z)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{name} can't be read as an array ({error}); "
            "pass [examples, features] values on this host"
        ) from error
    if z.ndim != 2 or not np.can_cast(z.dtype, np.float64, "same_kind"):
        raise InputError(
            f"{name} must be real numbers of shape [examples, features], not {z.dtype} {z.shape}"
        )
    if z.size == 0:
        raise InputError(f"{name} is empty, with shape {z.shape}; every domain needs an example")
    return z


def _column(values: Any, length: int, name: str) -> np.ndarray:
    values = np.asarray(values)
    if values.shape != (length,):
        raise InputError(
            f"lengths differ: there are {length} feature rows, and {name} has shape "
            f"{values.shape}; give one value for each row"
        )
    return values


def numbered_domains(
    domains: Any, length: int, name: str = "domains"
) -> tuple[tuple[Any, ...], np.ndarray]:
    """The sorted names, and each row's place among them. None stands for one domain, named 0."""
    values = np.zeros(length, int) if domains is None else _column(domains, length, name)
    problem = InputError(f"{name} has missing or mixed values; use all integers or all strings")
    try:
        found, codes = np.unique(values, return_inverse=True)
    except TypeError as error:
        raise problem from error
    plain = np.array(found.tolist())
    if None in found.tolist() or (plain.dtype.kind == "f" and np.isnan(plain).any()):
        raise problem
    names = tuple((plain if plain.dtype.kind in "biuf" else plain.astype(str)).tolist())
    # A categorical column can declare a domain that has no rows.
    for declared in getattr(getattr(domains, "dtype", None), "categories", ()):
        if name != "groups" and declared not in names:
            raise InputError(f"domain {declared!r} is empty; give it examples or drop the category")
    return names, codes


def _labels(labels: Any, length: int) -> np.ndarray:
    labels = _column(labels, length, "labels")
    kind = labels.dtype.kind
    if kind not in "biuf" or (kind == "f" and not (np.isfinite(labels) & (labels % 1 == 0)).all()):
        raise InputError(
            "labels must be whole class numbers; for names, use "
            "np.unique(labels, return_inverse=True) in the order of the classifier's outputs"
        )
    return labels.astype(np.int64)


def _refuse_non_finite(z: np.ndarray, name: str) -> None:
    step = max(1, _SCAN_VALUES // z.shape[1])
    for start in range(0, len(z), step):
        with np.errstate(over="ignore"):
            finite = np.isfinite(np.asarray(z[start : start + step], np.float32))
        if not finite.all():
            row, feature = np.argwhere(~finite)[0]
            raise InputError(
                f"{name} has NaN or infinite features (as float32), first in row {start + row}, "
                f"column {feature}; drop or repair those rows"
            )


def check_labels(label: np.ndarray, classes: int) -> None:
    """Refuses labels that the classifier can't predict."""
    outside = label[(label < 0) | (label >= classes)]
    if outside.size:
        raise InputError(
            f"label {outside[0]} is outside the classifier's {classes} classes; "
            f"number the labels from 0 to {classes - 1}"
        )


def refuse_tracers(given: Any, name: str, fix: str) -> None:
    """Stops a function that works on the host from being transformed."""
    leaves = jax.tree.leaves(given, is_leaf=lambda node: isinstance(node, list))  # Lists are data.
    if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
        raise InputError(f"{name} can't run under jit, vmap or grad; {fix}")


def positive(value: Any, name: str) -> int:
    """Refuses anything but a whole number from 1 up."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise InputError(f"{name}={value!r} must be a whole number, at least 1")
    return int(value)


def generator(key: Any) -> np.random.Generator:
    """A host random stream that depends on the JAX key alone."""
    try:
        words = np.asarray(jax.random.key_data(key))
    except (TypeError, ValueError) as error:
        raise InputError(f"key must be a JAX key, such as jax.random.key(0): {error}") from error
    if words.ndim != 1:
        raise InputError("key holds several keys; pass one, such as jax.random.key(0)")
    return np.random.default_rng(words)
