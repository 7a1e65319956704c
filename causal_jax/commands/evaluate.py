"""`evaluate`: how a saved model does on labelled data."""

import dataclasses
import os
from typing import Any

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import some
from causal_jax.classifier.loading import load
from causal_jax.classifier.many import ManyLabels, members
from causal_jax.classifier.model import Classifier
from causal_jax.classifier.unseen import unseen_by
from causal_jax.commands import stages
from causal_jax.commands.each_label import Run, for_each_label
from causal_jax.commands.options import Reading
from causal_jax.commands.output import LastStep, Output
from causal_jax.data.readers import Columns, Data, names, tasks
from causal_jax.data.record import Dataset, Subset
from causal_jax.errors import InputError
from causal_jax.evidence.accuracy import Evaluation, evaluation
from causal_jax.evidence.examples import Examples
from causal_jax.results import gallery
from causal_jax.results.result import Result
from causal_jax.results.summary import Summary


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
    output = Output(out, overwrite, then)
    model = load(run) if isinstance(run, str | os.PathLike) else run
    raw = Reading(splits, columns, encoding).read(data, by, many=True)
    labels = model.labels if isinstance(model, ManyLabels) else {}
    if lacking := [label for label in labels if label not in raw.tasks]:
        raise InputError(
            f"the data lacks the labels {some(lacking)}; name its columns as the model's, and "
            "choose them with --column labels=a,b"
        )
    first = members(model)[0]
    raw = raw if labels else labelled_for(first, raw)
    raw = stages.check(raw, skip_unreadable, size=first.input_shape[0], depth=first.depth).data
    request = storage.fingerprint(
        [raw.fingerprint(), raw.table_fingerprint(), by, model.fingerprint()]
    )
    output.is_finished_but_for_report(request)
    done = for_each_label(
        raw,
        lambda label, own: _evaluated(labels.get(label or "", first), own, by, request),
        list(labels),
    )
    with output.running():
        output.save(request, done.write)
    of_each = {label: _evaluation_in(one.result) for label, one in done.labels.items()}
    return of_each or _evaluation_in(done.result)


def _evaluated(model: Classifier, data: Dataset, by: str | None, request: str) -> Run:
    test = data.listed(Subset.TEST)
    rows, left_out, doubts = unseen_by(model, data, test | (not test.any()))
    scored = data.take(rows)
    on = "test split" if test.any() else "the unseen examples" if left_out else "all examples"
    examples = Examples(scored, model.probabilities(scored), rule=model.rule)
    summary = Summary.from_json(model.summary).of_model_alone(
        dataset=data.name,
        request=request,
        concerns=doubts,
        leaks=doubts,
        left_out=left_out,
        notes=list(data.notes),
        test=evaluation(examples, by, on).replace(concerns=doubts, left_out=left_out),
    )
    result = Result(summary, None, gallery.mistakes(examples))
    return Run(result.with_table({"": [examples]}, {"test": [scored]}))


def _evaluation_in(result: Result) -> Evaluation:
    assert result.summary.test
    return result.summary.test.holding(result.examples)


def labelled_for(model: Classifier, data: Dataset) -> Dataset:
    """The data as the model's own task: its one label of many, or its positive classes."""
    if (label := model.summary.get("label")) in data.tasks:
        data = tasks.of_label(data, label)
    tasks.refuse_many(data)
    if (positive := model.summary.get("positive")) and not set(data.classes) <= set(tasks.SIDES):
        _refuse_new_classes(data, positive, model.summary.get("negative"))
        data = tasks.against_the_rest(data, positive, strict=False)
    return in_classes(data, model.classes)


def _refuse_new_classes(data: Dataset, positive: list[str], negative: list[str] | None) -> None:
    """A model of format 3 has no list of its negatives, so only a missing positive shows one."""
    known, here = (
        {*map(names.key, each)} for each in ([*positive, *(negative or ())], data.classes)
    )
    new = [name for name in data.classes if names.key(name) not in known]
    if new and (negative or not known <= here):
        raise InputError(
            f"the model counts {some(positive, 20)} as positive, and may never have seen "
            f"{some(new)}; name all of this data's positive classes, with --positive a,b"
        )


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
