"""Estimating accuracy on a new domain, by leaving each one out in turn."""

import contextlib
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from causal_jax._internal import devices, progress, storage
from causal_jax._internal.wording import some
from causal_jax.algorithms import registry
from causal_jax.classifier.calibration import temperature
from causal_jax.commands import stages
from causal_jax.data import gate
from causal_jax.data.record import Dataset, Subset
from causal_jax.data.splits import Split, evaluation_set
from causal_jax.errors import InputError
from causal_jax.evidence.examples import Examples
from causal_jax.removal.loop import cleaned
from causal_jax.results.summary import Summary
from causal_jax.rule import Rule
from causal_jax.training.checkpoints import FORMAT_VERSION
from causal_jax.training.workspace import Workspace

MOST_FOLDS = 6
"""With more domains than this, each fold leaves out several."""
ENOUGH_EXAMPLES, ENOUGH_IN_A_CELL = 20_000, 300
"""The examples, in all and of each class in each domain, after which a linear head gains little."""


class Folds(NamedTuple):
    """What came of leaving domains out.

    Attributes:
        examples: of each domain, answered by the model that did not see it.
        overconfidence: the temperature that those call for, over the one that the sources do.
        gaps: why any domain is lacking.
    """

    examples: list[Examples]
    overconfidence: float = 1.0
    gaps: Sequence[str] = ()


def splits_of(domains: tuple[str, ...]) -> list[Split]:
    """The sources and targets of each fold."""
    count = min(len(domains), MOST_FOLDS) if domains[1:] else 0
    targets = (domains[fold::MOST_FOLDS] for fold in range(count))
    return [Split(tuple(d for d in domains if d not in out), out) for out in targets]


def leaving_each_out(
    data: Dataset, splits: Sequence[Split], whole: Workspace, asked: Summary
) -> Folds:
    """Fits a model for each split, with the setup of the `whole`."""
    folds = [_fold(data, split, number, whole, asked) for number, split in enumerate(splits)]
    gaps = [gap for fold in folds for gap in fold.gaps]
    if len(data.domain_names) == 1:
        gaps.append("there is only one domain, so accuracy on a new one can't be estimated")
    examples = [each for fold in folds for each in fold.examples]
    examples.sort(key=lambda each: data.domain_index(each.data.domain_names[0]))
    ratios = [fold.overconfidence for fold in folds if fold.examples]
    return Folds(examples, statistics.median(ratios or [1.0]), gaps)


def _fold(data: Dataset, split: Split, number: int, whole: Workspace, asked: Summary) -> Folds:
    """A finished one is kept with the checkpoints, under the request's fingerprint."""
    (sources, targets), store = split, whole.checkpoints
    file = store.folder / str(asked.request) / f"fold-{number}.npz" if store else None
    try:
        tests = [evaluation_set(data, name, sources) for name in targets]
        fold = (file and _kept(file, tests)) or _fit(data, sources, tests, whole, asked.method)
    except InputError as error:
        cause = error if isinstance(error, gate.NothingToScore) else str(error).partition(";")[0]
        return Folds([], gaps=[f"{some(targets)} could not be left out: {cause}"])
    if file and store:
        _keep(fold, file)
        whole.log.save()
        store.release()
    return fold


def _thinned(data: Dataset, sources: tuple[str, ...], seed: int) -> Dataset:
    """A random share of the sources, where that leaves plenty of every class in every one."""
    counts = data.counts(~data.listed(Subset.TEST))[[data.domain_index(name) for name in sources]]
    share = max(
        ENOUGH_EXAMPLES / counts.sum().clip(1),
        ENOUGH_IN_A_CELL / counts.min(initial=ENOUGH_EXAMPLES, where=counts > 0),
    )
    luck = np.random.default_rng([seed, 4]).random(len(data))
    return data if share >= 1 else data.take(luck < share)


def _fit(
    data: Dataset, sources: tuple[str, ...], tests: list[Dataset], whole: Workspace, method: str
) -> Folds:
    registry.check([method], whole.setup, len(sources))
    progress.note(f"Leaving out {some(test.domain_names[0] for test in tests)}")
    is_solved = stages.is_solved(method, whole.setup)
    taught = _thinned(data, sources, whole.seed) if is_solved else data
    log = whole.log.of(left_out=[test.domain_names[0] for test in tests])
    workspace = stages.split(taught, sources, whole.setup, whole.seed, whole.checkpoints, log)
    fitted = cleaned(*stages.fit(method, workspace), workspace).fitted
    # A test split is scored, but must not set the temperature.
    usable, is_source = ~data.listed(Subset.TEST), np.isin(data.column("domain"), sources)
    away = data.take(usable & ~is_source & (gate.seen(data, usable & is_source) == 0)).at_most(500)
    here = temperature(fitted, workspace.sources.validation)
    examples = [Examples.answered_by(fitted, test, Rule(here)) for test in tests]
    return Folds(examples, temperature(fitted, away) / here if len(away) else 1.0)


def _keep(fold: Folds, file: Path) -> None:
    if devices.is_lead():
        arrays: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "overconfidence": fold.overconfidence,
        }
        arrays |= {"controls": np.array(list(fold.examples[0].controls), str)}
        for at, each in enumerate(fold.examples):
            arrays |= {f"model.{at}": each.probabilities, f"right.{at}": [*each.controls.values()]}
        storage.write_arrays(file, arrays)


def _kept(file: Path, tests: list[Dataset]) -> Folds | None:
    if not devices.from_all_hosts(np.array([file.is_file()])).all():
        return None
    with contextlib.suppress(InputError), storage.opened_arrays(file) as held:
        storage.check_version(held["format_version"].item(), FORMAT_VERSION, file)
        names = held["controls"].tolist()
        examples = [
            Examples(test, held[f"model.{at}"], dict(zip(names, held[f"right.{at}"], strict=True)))
            for at, test in enumerate(tests)
        ]
        return Folds(examples, held["overconfidence"].item())
    return None
