"""Which domains are sources and targets, and which source examples are held out."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from causal_jax._internal.wording import count
from causal_jax.data import gate
from causal_jax.data.record import Dataset, Subset
from causal_jax.errors import CannotExamine, InputError, unknown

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
    both: Dataset | None = None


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
    cells = _cells(data)[first]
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
    counts = data.counts(data.listed(Subset.VALIDATION))
    if (leaked := _seen_in_validation(data, data.domain_names) > 0).any():
        data = data.take(~leaked)
    validation = data.listed(Subset.VALIDATION)
    # A list that the gate left without some class can't choose settings.
    whole = ((data.counts(validation) > 0) == (counts > 0)).all(axis=1) & counts.any(axis=1)
    by_list = whole[data.domains] & ~data.listed(Subset.ANY)
    held = np.where(by_list, validation, hold_out(data, seed))
    if not (~held).any() or len(np.unique(data.labels[~held])) < 2:
        raise CannotExamine(_why_not(data, "hold only one class; a classifier needs two or more"))
    # A domain too small to split is trained on whole, and so has no part in validation.
    trained = np.unique(data.domains[~held])
    if len(trained) < len(data.domain_names):
        name = data.domain_names[np.setdiff1d(np.arange(len(data.domain_names)), trained)[0]]
        if not (only_held := ~np.isin(data.domains, trained)).any() or validation[only_held].all():
            raise InputError(f"the domain {name!r} has no training examples; make it a target")
        held &= ~only_held
    held &= gate.seen(data, ~held) == 0
    if not held.any():
        raise CannotExamine(
            _why_not(data, "are too small to split; some class needs three examples")
        )
    held_out = data.take(held)
    if len(validated := np.unique(held_out.domains)) < len(data.domain_names):
        held_out = held_out.only(data.domain_names[domain] for domain in validated)
    return Sources(data.take(~held), held_out, data)


def _why_not(data: Dataset, plain_cause: str) -> str:
    """Too few distinct examples can make many rows look like too few rows."""
    groups = len(data) if data.groups is None else len(np.unique(data.groups))
    if len(data) < 3 * groups or len(np.unique(data.labels)) < 2:
        return f"the source domains {plain_cause}"
    return (
        f"the {len(data)} source examples fall into only {count(groups, 'group')} that a split "
        "can't part, as they are copies (are the features constant?) or share a value of the "
        "group column; if that column does not name patients, pass --column group=none"
    )


def untrainable(data: Dataset) -> list[str]:
    """The domains whose every example is listed for validation or the test."""
    held = data.listed(Subset.VALIDATION) | data.listed(Subset.TEST)
    return [name for d, name in enumerate(data.domain_names) if held[data.domains == d].all()]


def own_test_split(domains: Sequence[str]) -> list[Split]:
    """Every domain is a source, and is tested on its own test split."""
    return [Split(tuple(domains), tuple(domains))]


def evaluation_set(data: Dataset, name: str, sources: Sequence[str] = ()) -> Dataset:
    """What a domain is scored on, by a model that was fitted on the `sources`.

    That is its test part if it has one, or else all of it, less what the model has seen.
    """
    rows = _scored(data, [name])
    why = gate.seen(data, _taught(data, sources))[rows]
    return gate.passed(data.take(rows).only([name]), why, f"the domain {name}")


def tested_sources(data: Dataset, sources: Sequence[str]) -> Dataset | None:
    """The sources' own test examples, if they have any, less what their model has seen."""
    data = data.only(sources)
    if not (test := data.listed(Subset.TEST)).any():
        return None
    return gate.passed(data.take(test), gate.seen(data, ~test)[test], "the test split")


def left_out(data: Dataset, splits: Iterable[Split]) -> gate.LeftOut:
    """What the gate keeps from being scored in any of these splits. A row counts once."""
    why = np.zeros(len(data), np.int8)
    for sources, targets in splits:
        tested = gate.seen(data, _taught(data, sources)) * _scored(data, targets)
        why = np.where(why, why, np.where(tested, tested, _seen_in_validation(data, sources)))
    return gate.tally(why)


def _among(data: Dataset, names: Sequence[str]) -> np.ndarray:
    return np.isin(data.domains, [data.domain_index(name) for name in names])


def _taught(data: Dataset, sources: Sequence[str]) -> np.ndarray:
    return _among(data, sources) & ~data.listed(Subset.TEST)


def _scored(data: Dataset, names: Sequence[str]) -> np.ndarray:
    test = data.listed(Subset.TEST)
    return _among(data, names) & (test | ~np.isin(data.domains, data.domains[test]))


def _seen_in_validation(data: Dataset, sources: Sequence[str]) -> np.ndarray:
    taught, validation = _taught(data, sources), data.listed(Subset.VALIDATION)
    return gate.seen(data, taught & ~validation) * (taught & validation)


def stratified(data: Dataset, size: int, seed: int) -> np.ndarray:
    """The rows of a random sample, as equal among the (domain, class) cells as they allow.

    A larger sample holds every smaller one.
    """
    rows = np.arange(len(data))
    if size >= len(data):
        return rows
    return np.sort(np.argpartition(_turns(data, rows, seed), size)[:size])


def sample(data: Dataset, size: int, seed: int) -> Dataset:
    """Up to `size` examples that are `stratified`, with the `weights` that undo that."""
    if size >= len(data):
        return data
    rows, cells = stratified(data, size, seed), _cells(data)
    weights = np.bincount(cells, data.weights)[cells[rows]] / np.bincount(cells[rows])[cells[rows]]
    return dataclasses.replace(data.take(rows), weights=weights)


def in_turn(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`rows` with the first of each class first, then the second of each, and so on."""
    turn = np.zeros(len(rows), int)
    for label in np.unique(labels[rows]):
        turn[labels[rows] == label] = np.arange((labels[rows] == label).sum())
    return rows[np.argsort(turn, kind="stable")]


def to_describe(data: Dataset, size: int, seed: int) -> Dataset:
    """The sample that parts and traits are fitted on.

    It is the same for `fit` and `audit`, so that a number means the same thing to both.
    """
    trainable = ~data.listed(Subset.TEST) & ~data.listed(Subset.VALIDATION)
    data = data.take(trainable) if trainable.any() and not trainable.all() else data
    return data.take(stratified(data, size, seed))


def deal(data: Dataset, folds: int, seed: int) -> np.ndarray:
    """A fold for each row. Each cell is dealt evenly, and a group is never parted."""
    groups = np.arange(len(data)) if data.groups is None else data.groups
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    return ((_turns(data, first, seed).astype(int) + data.labels[first]) % folds)[group]


def _turns(data: Dataset, rows: np.ndarray, seed: int) -> np.ndarray:
    """Each row's place in a shuffle of its cell, plus a random fraction."""
    luck = np.random.default_rng([seed, 3]).random(len(rows))
    cells = _cells(data)[rows]
    order, turns = np.argsort(cells + luck), np.empty(len(rows))
    turns[order] = np.arange(len(rows)) - np.searchsorted(cells[order], cells[order])
    return turns + luck


def _cells(data: Dataset) -> np.ndarray:
    """A number for each example's domain and class."""
    kinds = data.kinds()
    return data.domains.astype(np.int64) * (kinds.max(initial=0) + 1) + kinds
