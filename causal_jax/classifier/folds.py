"""Estimating accuracy on a new domain, by leaving each one out in turn."""

from pathlib import Path

from causal_jax._internal import devices, progress, storage
from causal_jax._internal.wording import some
from causal_jax.algorithms import registry
from causal_jax.audit.accuracy import measure
from causal_jax.audit.summary import Accuracy, Summary
from causal_jax.classifier import stages
from causal_jax.data.record import Dataset
from causal_jax.data.splits import evaluation_set
from causal_jax.errors import InputError
from causal_jax.training.checkpoints import FORMAT_VERSION, Store
from causal_jax.training.workspace import Workspace

MOST_FOLDS = 6
"""With more domains than this, each fold leaves out several."""


def leave_each_out(
    data: Dataset, whole: Workspace, asked: Summary
) -> tuple[dict[str, Accuracy], list[str]]:
    """The accuracy on each domain of a model fitted without it, and why any is lacking.

    A finished fold is kept with the checkpoints, under the request's fingerprint.
    """
    names, store, found, notes = data.domain_names, whole.checkpoints, dict[str, Accuracy](), []
    if len(names) == 1:
        return {}, ["there is only one domain, so accuracy on a new one can't be estimated"]
    for fold in range(min(len(names), MOST_FOLDS)):
        left_out = names[fold::MOST_FOLDS]
        file = store.folder / str(asked.request) / f"fold-{fold}.json" if store else None
        if file and file.is_file():
            stored = storage.read_json(file, newest=FORMAT_VERSION)["unseen"]
            found |= {name: Accuracy.from_json(stored[name]) for name in left_out}
            continue
        progress.note(f"Leaving out {some(left_out)}")
        try:
            found |= (measured := _fold(data, left_out, whole, asked.method))
        except InputError as error:
            notes.append(f"{some(left_out)} could not be left out: {str(error).partition(';')[0]}")
            continue
        if file and store:
            _keep(measured, file, store)
    return {name: found[name] for name in names if name in found}, notes


def _fold(
    data: Dataset, left_out: tuple[str, ...], whole: Workspace, method: str
) -> dict[str, Accuracy]:
    others = [name for name in data.domain_names if name not in left_out]
    registry.check([method], whole.setup, len(others))
    workspace = stages.split(data, others, whole.setup, whole.seed, whole.checkpoints)
    fitted, chosen = stages.fit(method, workspace)
    fitted = stages.cleaned(fitted, chosen, workspace, shown=whole)
    return {name: measure(fitted, evaluation_set(data, name)) for name in left_out}


def _keep(measured: dict[str, Accuracy], file: Path, store: Store) -> None:
    if devices.is_lead():
        unseen = {name: accuracy.to_json() for name, accuracy in measured.items()}
        storage.write_json(file, {"format_version": FORMAT_VERSION, "unseen": unseen})
    store.release()
