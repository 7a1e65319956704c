"""`audit`: the findings and the report of `fit`, for a model that we did not train."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import recording
from causal_jax.classifier.as_foreign import as_foreign, if_ours
from causal_jax.classifier.unseen import unseen_by
from causal_jax.commands import auditing, stages
from causal_jax.commands.auditing import DRAWS, Answered
from causal_jax.commands.options import Looking, Reading, Training, command_words
from causal_jax.commands.output import LastStep, Output
from causal_jax.data.readers import Columns, Data
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError
from causal_jax.evidence.summary import Summary
from causal_jax.foreign.formats import open_model
from causal_jax.foreign.pixels import Overrides


def audit(
    data: Data,
    *,
    model: Any = None,
    predictions: str | os.PathLike | None = None,
    out: str | os.PathLike | None = None,
    draws: int = DRAWS,
    size: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    classes: Sequence[str] | None = None,
    architecture: str | None = None,
    by: str | None = None,
    backbone: str | None = None,
    describe: bool = False,
    describer: str | None = None,
    splits: str | os.PathLike | None = None,
    columns: Columns = None,
    encoding: str | None = None,
    precision: str = "auto",
    seed: int = 0,
    skip_unreadable: bool = False,
    overwrite: bool = False,
    then: LastStep | None = None,
) -> Summary:
    """Finds what sways a model's answers on labelled data that it was not trained on.

    Args:
        model: a function from uint8 images `[n, size, size, 3]` to scores `[n, classes]`, a PyTorch
            or Flax module, an ONNX or PyTorch file, a Hugging Face or timm classifier, a run folder
            of ours, or `file.py:function`.
        predictions: in place of the model, a table with `path`, and its answers in `label` or its
            probabilities in a column for each class.
        draws: the most images that the model is given. Half are intact, and half composites.
        size, mean, std: the model's preprocessing, for pixels from 0 to 1, if it states none.
        classes: the names of its outputs, in order, if it states none. The default is sorted.
            One name that ends in `.txt` is a file of them.
        architecture: timm's name for the network, if the model is a state dict.
        backbone: the one that cuts the images into parts.

    The other arguments are those of `fit`.
    """
    if (model is None) == (predictions is None):
        raise InputError("give the model with --model, or its answers with --predictions, not both")
    told = Overrides(size, mean, std, classes, architecture)
    overrides = auditing.checked(told, draws)
    if model is None and overrides != Overrides():
        raise InputError("--size, --mean, --std and --classes describe a --model; leave them out")
    output, reading = (
        Output(out, overwrite, then),
        Reading(splits, columns, encoding, skip_unreadable),
    )
    raw, looking = reading.read(data, by), Looking((), describe, describer, by)
    with recording() as said:
        if predictions is None:
            answered = _by_the_model(raw, model, overrides, reading, draws // 2, seed)
        else:
            answered = auditing.from_a_table(raw, predictions, data, reading, seed)
    unseen, logits, foreign, *_ = answered
    auditing.refuse_chance(answered, seed)
    training = Training(backbone, precision=precision)
    setup = looking.applied_to(training.setup_for(unseen), unseen)

    contents = [unseen.fingerprint(), unseen.table_fingerprint(), logits.tolist()]
    wishes = [looking, draws, seed, setup.describe_all(), setup.describer_key]
    name = foreign.name if foreign else f"the answers in {predictions}"
    asked = auditing.begun(answered, name, setup, seed, said).replace(
        request=storage.fingerprint([contents, wishes]),
        command=command_words(data, reading, training, Looking(by=by), seed=seed),
        model=auditing.words_to_repair(model, told, answered),
    )
    output.lacks_only_its_report(asked.request)
    with output.running():
        context = auditing.context_of(unseen, answered.whole, setup, seed)
        result = auditing.account(asked, auditing.examined(answered, context, draws, seed), by)
        output.save(asked.request, result.write)
    return result.summary


def _by_the_model(
    data: Dataset, model: Any, overrides: Overrides, reading: Reading, most: int, seed: int
) -> Answered:
    if not data.holds_images:
        raise InputError("--model needs images; for features, use score, or give --predictions")
    ours = if_ours(model)
    foreign = as_foreign(ours, model, overrides) if ours else open_model(model, overrides)
    data, _, concerns = stages.check(
        data, reading.skip_unreadable, depth=ours.depth if ours else None
    )
    gate = unseen_by(ours, data, np.ones(len(data), bool))
    return auditing.by_the_model(foreign, data, gate, concerns, most, seed)
