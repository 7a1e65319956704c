"""`evaluate`: how a saved model does on labelled data."""

import dataclasses
import os
from typing import Any

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import some
from causal_jax.classifier.loading import load
from causal_jax.classifier.many import ManyLabels
from causal_jax.classifier.model import Classifier
from causal_jax.classifier.unseen import unseen_by
from causal_jax.commands import stages
from causal_jax.commands.each_label import EachLabel
from causal_jax.commands.options import Reading
from causal_jax.commands.output import LastStep, Output
from causal_jax.data.readers import Columns, Data, names, tasks
from causal_jax.data.record import Dataset, Subset
from causal_jax.errors import InputError
from causal_jax.evidence import gallery
from causal_jax.evidence.accuracy import evaluation
from causal_jax.evidence.examples import Examples
from causal_jax.evidence.result import Result
from causal_jax.evidence.summary import Evaluation, Summary


def evaluate(
    run: Classifier | ManyLabels | str | os.PathLike,
    data: Data,
    *,
    by: str | None = None,
    out: str | os.PathLike | None = None,
    splits: str | os.PathLike | None = None,
    columns: Columns = None,
    encoding: str | None = None,
    skip_unreadable: bool = False,
    overwrite: bool = False,
    then: LastStep | None = None,
) -> Evaluation | Any:
    """Scores a model on the data's test split, or on all of it if it has none.

    Examples that the model has seen are left out, and counted in `left_out`. A model of many
    labels gets a dict, with an evaluation for each.

    Args:
        run: the model, or the folder that holds it.
        by: a column of the data's table. A group is a class under one of its values, and without
            it a class in a domain.
        out: a folder for the summary and the pictures of the worst mistakes.

    The other arguments are those of `fit`.
    """
    output, model = (
        Output(out, overwrite, then),
        load(run) if isinstance(run, str | os.PathLike) else run,
    )
    raw = Reading(splits, columns, encoding).read(data, by, many=True)
    if isinstance(model, Classifier):
        result = _evaluated(model, labelled_for(model, raw), by, skip_unreadable, output)
        with output.running():
            output.save(result.summary.request, result.write)
        return _evaluation_in(result)
    if lacking := [label for label in model.labels if label not in raw.tasks]:
        raise InputError(
            f"the data lacks the labels {some(lacking)}; name its columns as the model's, and "
            "choose them with --column labels=a,b"
        )
    each, labels = EachLabel(raw, output, list(model.labels)), model.labels
    output.lacks_only_its_report(None)
    with output.running():
        done = each.run(lambda label, own: _evaluated(labels[label], own, by, skip_unreadable))
        summary = each.summed_up({label: result.summary for label, result in done.items()})
        each.save(summary, {label: [result.write] for label, result in done.items()})
    return {label: _evaluation_in(result) for label, result in done.items()}


def _evaluated(
    model: Classifier, raw: Dataset, by: str | None, skip: bool, output: Output | None = None
) -> Result:
    raw = stages.check(raw, skip, size=model.input_shape[0], depth=model.depth).data
    test = raw.listed(Subset.TEST)
    rows, left_out, doubts = unseen_by(model, raw, test | (not test.any()))
    scored = raw.take(rows)
    on = "test split" if test.any() else "the unseen examples" if left_out else "all examples"
    request = [raw.fingerprint(), raw.table_fingerprint(), by, model.fingerprint(), rows.tolist()]
    asked = Summary.from_json(model.summary).of_model_alone(
        dataset=raw.name,
        request=storage.fingerprint(request),
        concerns=doubts,
        leaks=doubts,
        left_out=left_out,
        notes=list(raw.notes),
    )
    if output:
        output.lacks_only_its_report(asked.request)
    examples = Examples(scored, model.probabilities(scored), cutoffs=model.cutoffs)
    found = evaluation(examples, by, on).replace(concerns=doubts, left_out=left_out)
    result = Result(asked.replace(test=found), None, gallery.mistakes(examples))
    return result.with_table({"": [examples]}, {"test": [scored]})


def _evaluation_in(result: Result) -> Evaluation:
    assert result.summary.test
    return result.summary.test.holding(result.examples)


def labelled_for(model: Classifier, data: Dataset) -> Dataset:
    """The data as the model's own task: its one label of many, or its positive classes."""
    if (label := model.summary.get("label")) in data.tasks:
        data = tasks.of_label(data, label)
    tasks.refuse_many(data)
    if (positive := model.summary.get("positive")) and not set(data.classes) <= set(tasks.SIDES):
        data = tasks.against_the_rest(data, positive, strict=False)
    return in_classes(data, model.classes)


def in_classes(data: Dataset, classes: tuple[str, ...]) -> Dataset:
    """The data with its labels numbered as a model's `classes` are."""
    places = {names.key(name): at for at, name in enumerate(classes)}
    found = [classes.index(n) if n in classes else places.get(names.key(n)) for n in data.classes]
    if strangers := [name for name, at in zip(data.classes, found, strict=True) if at is None]:
        raise InputError(
            f"the data has the classes {some(strangers)}, and the model knows only "
            f"{some(classes, 20)}; name them alike, or choose the column with --column label=NAME"
        )
    return dataclasses.replace(data, labels=np.array(found, np.int32)[data.labels], classes=classes)
