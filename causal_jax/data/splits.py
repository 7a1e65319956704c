"""Which domains are sources and targets, and which source examples are held out."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causal_jax.data.record import Dataset, Subset
from causal_jax.errors import InputError, unknown

HOLDOUT = 0.2


class Split(NamedTuple):
    """The names of the domains to train on, and of those to test on."""

    sources: tuple[str, ...]
    targets: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Sources:
    """All that training code ever sees. It has no field for a target, so it can't leak one."""

    train: Dataset
    validation: Dataset


def leave_one_out(domains: Sequence[str]) -> list[Split]:
    """Each domain in turn is the target."""
    if len(domains) < 2:
        raise InputError(
            f"leaving one out needs two domains or more, and there is only {domains[0]!r}"
        )
    return [given(domains, targets=[target]) for target in domains]


def two_to_two(domains: Sequence[str]) -> list[Split]:
    """The six ways to train on two of four domains and test on the other two."""
    if len(domains) != 4:
        raise InputError(
            f"the 2→2 protocol needs four domains, and the data has {len(domains)} "
            f"({', '.join(domains)}); use leave-one-out, or name the sources and targets"
        )
    return [given(domains, sources=pair) for pair in itertools.combinations(domains, 2)]


def given(
    domains: Sequence[str], sources: Sequence[str] = (), targets: Sequence[str] = ()
) -> Split:
    """A checked split. Whichever side is not named takes all the other domains."""
    for name in (*sources, *targets):
        if name not in domains:
            raise unknown("domain", name, domains)
    if both := sorted(set(sources) & set(targets)):
        raise InputError(f"{both[0]!r} is both a source and a target; make it one or the other")
    split = Split(
        tuple(d for d in domains if (d in sources if sources else d not in targets)),
        tuple(d for d in domains if (d in targets if targets else d not in sources)),
    )
    if not split.sources or not split.targets:
        side = "target" if split.sources else "source"
        raise InputError(f"no domain is left as a {side}; name fewer of {', '.join(domains)}")
    return split


def hold_out(data: Dataset, seed: int) -> np.ndarray:
    """A mask of a fifth of each (domain, class) cell, which never separates a group.

    A cell keeps at least one example to train on, and gives one up once it has three.
    """
    groups = np.arange(len(data)) if data.groups is None else data.groups
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    cells = (data.domains.astype(np.int64) * len(data.classes) + data.labels)[first]
    luck = np.random.default_rng(seed).random(len(data))[first]
    held = np.zeros(len(first), bool)
    for cell in np.unique(cells):
        members = np.flatnonzero(cells == cell)
        held[members[np.argsort(luck[members])[: round(HOLDOUT * len(members))]]] = True
    return held[group]


def split_sources(data: Dataset, names: Sequence[str], seed: int) -> Sources:
    """The named domains, parted for training and validation by their own lists, or else by seed."""
    data = data.only(names)
    if data.listed(Subset.TEST).any():
        data = data.take(~data.listed(Subset.TEST))
    validation = data.listed(Subset.VALIDATION)
    by_list = np.isin(data.domains, data.domains[validation]) & ~data.listed(Subset.ANY)
    held = np.where(by_list, validation, hold_out(data, seed))
    sources = Sources(data.take(~held), data.take(held))
    for part in (sources.train, sources.validation):
        for name, count in zip(part.domain_names, part.counts().sum(axis=1), strict=True):
            if count == 0:
                raise InputError(
                    f"the domain {name!r} is too small to split for training and validation; it "
                    "needs at least three distinct examples of some class. Add some, or drop it"
                )
    if len(np.unique(sources.train.labels)) < 2:
        raise InputError("the source domains hold only one class; a classifier needs two or more")
    return sources


def evaluation_set(data: Dataset, name: str) -> Dataset:
    """What a domain is evaluated on: its test part if it has one, or else all of it."""
    rows = data.domains == data.domain_index(name)
    if (test := rows & data.listed(Subset.TEST)).any():
        rows = test
    return data.take(rows).only([name])
