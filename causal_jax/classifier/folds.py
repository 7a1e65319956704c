"""Estimating accuracy on a new domain, by leaving each one out in turn."""

import statistics
from pathlib import Path
from typing import NamedTuple

import numpy as np

from causal_jax._internal import devices, progress, storage
from causal_jax._internal.wording import some
from causal_jax.algorithms import registry
from causal_jax.audit.accuracy import measure
from causal_jax.audit.summary import Accuracy, Record, Summary
from causal_jax.classifier import stages
from causal_jax.classifier.calibration import temperature
from causal_jax.data import gate
from causal_jax.data.record import Dataset, Subset
from causal_jax.data.splits import Split, evaluation_set
from causal_jax.errors import InputError
from causal_jax.training.checkpoints import FORMAT_VERSION, Store
from causal_jax.training.workspace import Workspace

MOST_FOLDS = 6
"""With more domains than this, each fold leaves out several."""


class Fold(Record, frozen=True):
    """The accuracy on each domain that was left out, and how much too sure the model was there.

    That is the temperature that those domains call for, over the one that the sources do.
    """

    unseen: dict[str, Accuracy]
    overconfidence: float


class LeftOut(NamedTuple):
    """The `accuracy` on each domain, the `folds`' overconfidence, and why any domain is lacking."""

    accuracy: dict[str, Accuracy]
    folds: list[float]
    gaps: list[str]

    @property
    def overconfidence(self) -> float:
        return statistics.median(self.folds or [1.0])


def splits_of(domains: tuple[str, ...]) -> list[Split]:
    """The sources and targets of each fold."""
    count = min(len(domains), MOST_FOLDS) if domains[1:] else 0
    targets = (domains[fold::MOST_FOLDS] for fold in range(count))
    return [Split(tuple(d for d in domains if d not in out), out) for out in targets]


def leave_each_out(data: Dataset, whole: Workspace, asked: Summary) -> LeftOut:
    """Tests each domain on a model fitted without it.

    A finished fold is kept with the checkpoints, under the request's fingerprint.
    """
    names, store, done, gaps = data.domain_names, whole.checkpoints, [], []
    if len(names) == 1:
        return LeftOut(
            {}, [], ["there is only one domain, so accuracy on a new one can't be estimated"]
        )
    for fold, (others, left_out) in enumerate(splits_of(names)):
        file = store.folder / str(asked.request) / f"fold-{fold}.json" if store else None
        if file and _is_kept(file):
            done.append(Fold.from_json(storage.read_json(file, newest=FORMAT_VERSION)))
            continue
        progress.note(f"Leaving out {some(left_out)}")
        try:
            done.append(_fold(data, others, left_out, whole, asked.method))
        except InputError as error:
            cause = (
                error if isinstance(error, gate.NothingToScore) else str(error).partition(";")[0]
            )
            gaps.append(f"{some(left_out)} could not be left out: {cause}")
            continue
        if file and store:
            _keep(done[-1], file, store)
    found = {name: accuracy for fold in done for name, accuracy in fold.unseen.items()}
    in_order = {name: found[name] for name in names if name in found}
    return LeftOut(in_order, [fold.overconfidence for fold in done], gaps)


def _fold(
    data: Dataset, others: tuple[str, ...], left_out: tuple[str, ...], whole: Workspace, method: str
) -> Fold:
    registry.check([method], whole.setup, len(others))
    tests = {name: evaluation_set(data, name, others) for name in left_out}
    workspace = stages.split(data, others, whole.setup, whole.seed, whole.checkpoints)
    fitted, chosen = stages.fit(method, workspace)
    fitted = stages.cleaned(fitted, chosen, workspace, shown=whole)
    # A test split is scored, but must not set the temperature.
    usable, is_out = ~data.listed(Subset.TEST), np.isin(data.column("domain"), left_out)
    away = data.take(usable & is_out & (gate.seen(data, usable & ~is_out) == 0)).at_most(500)
    here = temperature(fitted, workspace.held_out)
    unseen = {name: measure(fitted, test) for name, test in tests.items()}
    return Fold(unseen, temperature(fitted, away) / here if len(away) else 1.0)


def _is_kept(file: Path) -> bool:
    return bool(devices.from_all_hosts(np.array([file.is_file()])).all())


def _keep(fold: Fold, file: Path, store: Store) -> None:
    if devices.is_lead():
        storage.write_json(file, {"format_version": FORMAT_VERSION} | fold.to_json())
    store.release()
