"""`evaluate`: how a saved model does on labelled data."""

import dataclasses
import os

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import some
from causal_jax.classifier.model import Classifier, load
from causal_jax.classifier.unseen import unseen_by
from causal_jax.commands import stages
from causal_jax.commands.options import Reading
from causal_jax.commands.output import LastStep, Output
from causal_jax.data.readers import Columns, Data, names
from causal_jax.data.record import Dataset, Subset
from causal_jax.errors import InputError
from causal_jax.evidence import gallery
from causal_jax.evidence.accuracy import evaluation
from causal_jax.evidence.examples import Examples, table_of
from causal_jax.evidence.result import Result
from causal_jax.evidence.summary import Evaluation, Summary


def evaluate(
    run: Classifier | str | os.PathLike,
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
) -> Evaluation:
    """Scores a model on the data's test split, or on all of it if it has none.

    Examples that the model has seen are left out, and counted in `left_out`.

    Args:
        run: the model, or the folder that holds it.
        by: a column of the data's table. A group is a class under one of its values, and without
            it a class in a domain.
        out: a folder for the summary and the pictures of the worst mistakes.

    The other arguments are those of `fit`.
    """
    output, model = Output(out, overwrite, then), run if isinstance(run, Classifier) else load(run)
    raw = Reading(splits, columns, encoding).read(data, by)
    raw = stages.check(raw, skip_unreadable, size=model.input_shape[0], depth=model.depth).data
    labelled, test = in_classes(raw, model.classes), raw.listed(Subset.TEST)
    rows, left_out, doubts = unseen_by(model, raw, test | (not test.any()))
    scored = labelled.take(rows)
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
    output.lacks_only_its_report(asked.request)
    with output.running():
        examples = Examples(scored, model.probabilities(scored))
        found = evaluation(examples, by, on).replace(concerns=doubts, left_out=left_out)
        if output.folder:
            result = Result(asked.replace(test=found), None, gallery.mistakes(examples))
            output.save(
                asked.request, result.with_table({"": [examples]}, {"test": [scored]}).write
            )
    return found.holding(table_of({"": [examples]}, {"test": [scored]}))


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
