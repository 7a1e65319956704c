"""Estimating accuracy on a new domain, by leaving each one out in turn."""

from pathlib import Path

from causal_jax._internal import devices, progress, storage
from causal_jax.algorithms import registry
from causal_jax.audit.accuracy import measure
from causal_jax.audit.summary import Accuracy, Summary
from causal_jax.classifier import stages
from causal_jax.data.record import Dataset
from causal_jax.data.splits import evaluation_set
from causal_jax.errors import InputError
from causal_jax.training.checkpoints import FORMAT_VERSION, Store
from causal_jax.training.setup import Setup


def leave_each_out(
    data: Dataset, setup: Setup, asked: Summary, store: Store | None
) -> tuple[dict[str, Accuracy], list[str]]:
    """The accuracy on each domain of a model fitted on the others, and why any is lacking.

    A finished fold is kept in `store` under the request's fingerprint, and is not run again.
    """
    names, found, notes = data.domain_names, {}, []
    if len(names) == 1:
        return {}, ["there is only one domain, so accuracy on a new one can't be estimated"]
    for fold, name in enumerate(names):
        file = store and store.folder / str(asked.request) / f"fold-{fold}.json"
        if file and file.is_file():
            found[name] = Accuracy.from_json(storage.read_json(file, newest=FORMAT_VERSION))
            continue
        progress.note(f"Leaving out {name}")
        others = [other for other in names if other != name]
        try:
            registry.check([asked.method], setup, len(others))
            fitted, _ = stages.fit(
                asked.method, stages.split(data, others, setup, asked.seed, store)
            )
        except InputError as error:
            notes.append(f"{name} could not be left out: {str(error).partition(';')[0]}")
            continue
        found[name] = measure(fitted, evaluation_set(data, name))
        if file and store:
            _keep(found[name], file, store)
    return found, notes


def _keep(accuracy: Accuracy, file: Path, store: Store) -> None:
    if devices.is_lead():
        storage.write_json(file, {"format_version": FORMAT_VERSION} | accuracy.to_json())
    store.release()
