"""Opening a saved model, with what lies beside it in the folder of its fit."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from causal_jax._internal import notebook, storage
from causal_jax._internal.layout import EXAMPLES, LABELS, MODEL, SEEN, SUMMARY
from causal_jax._internal.wording import some, warn
from causal_jax.classifier import model_file
from causal_jax.classifier.many import ManyLabels
from causal_jax.classifier.model import Classifier, summary_in
from causal_jax.data.seen import Seen
from causal_jax.errors import InputError
from causal_jax.results.result import read_summary


def load(path: str | os.PathLike, *, backbone: Any = None) -> Classifier | Any:
    """Opens a saved model, given its folder or its file. It needs no network and no cache.

    In the folder of its fit, it also gets its whole summary, and the record of its data. A model of
    many labels is a `ManyLabels`, and the folder of one of them gives that label's classifier.
    `backbone` is needed only if the model was fitted on a module or a function: give the same one.
    """
    file = storage.as_path(path)
    if is_of_one_label(file):
        whole = load(file.resolve().parents[1], backbone=backbone)
        label = read_summary(file)[0].label
        if isinstance(whole, ManyLabels) and label in whole.labels:
            return whole.labels[str(label)]
    file = file / MODEL if file.is_dir() else file
    if not file.is_file():
        raise InputError(f"there is no model at {path}; give the folder that `fit --out` wrote")
    if "labels" not in (fields := model_file.read(file, backbone)):
        return _with_its_records(Classifier(**fields), file.parent)
    summary = summary_in(file.parent, fields["summary"]) or fields["summary"]
    homes = {each["name"]: file.parent / each["folder"] for each in summary["labels"]}
    labels = {n: _with_its_records(Classifier(**f), homes[n]) for n, f in fields["labels"].items()}
    return ManyLabels(labels, summary)


def load_one(path: str | os.PathLike) -> Classifier:
    if isinstance(model := load(path), ManyLabels):
        raise InputError(
            f"{path} has many labels ({some(model.labels)}), and this takes one; give its folder, "
            f"such as {storage.as_path(path) / model.summary['labels'][0]['folder']}"
        )
    return model


def is_of_one_label(folder: Path) -> bool:
    above = folder.resolve().parent
    return (
        above.name == LABELS and (folder / SUMMARY).is_file() and (above.parent / MODEL).is_file()
    )


def _with_its_records(model: Classifier, folder: Path) -> Classifier:
    storage.refresh(record := folder / SEEN)
    if whole := summary_in(folder, model.summary):
        report = notebook.Report(folder) if (folder / EXAMPLES).is_file() else None
        model = dataclasses.replace(model, summary=whole, examples=folder / EXAMPLES, report=report)
    seen = None
    if record.is_file():
        try:
            seen = Seen.load(record)
        except InputError as error:
            warn(str(error))
    is_its_own = seen is not None and seen.request == model.summary.get("request")
    return dataclasses.replace(model, seen=seen if is_its_own else None)
