"""`audit`: the findings and the report of `fit`, for a model that we did not train."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import recording
from causal_jax.classifier.as_foreign import as_foreign, if_ours
from causal_jax.classifier.many import ManyLabels
from causal_jax.classifier.model import Classifier
from causal_jax.classifier.unseen import unseen_by
from causal_jax.commands import auditing, stages
from causal_jax.commands.auditing import DRAWS, Answered
from causal_jax.commands.each_label import EachLabel
from causal_jax.commands.evaluate import labelled_for
from causal_jax.commands.options import Looking, Reading, Training, command_words
from causal_jax.commands.output import LastStep, Output
from causal_jax.data.readers import Columns, Data
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError
from causal_jax.evidence.result import Result
from causal_jax.evidence.summary import Summary
from causal_jax.foreign.formats import open_model
from causal_jax.foreign.many_outputs import for_each_label
from causal_jax.foreign.model import Foreign
from causal_jax.foreign.pixels import Overrides
from causal_jax.training.setup import Setup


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
    raw, looking = reading.read(data, by, many=True), Looking((), describe, describer, by)
    training = Training(backbone, precision=precision)
    with recording() as said:
        ours, foreign = (None, None) if model is None else _opened(model, raw, overrides)
    models = for_each_label(foreign, raw.tasks) if foreign and raw.tasks else {}

    def ask(label: str | None, own: Dataset) -> tuple[Answered, Setup, Summary]:
        with recording() as notes:
            if foreign:
                one = ours.labels.get(label or "") if isinstance(ours, ManyLabels) else ours
                answered = _by_the_model(
                    own, models.get(label or "", foreign), one, reading, draws // 2, seed
                )
            else:
                answered = auditing.from_a_table(own, str(predictions), data, reading, seed, label)
        auditing.refuse_chance(answered, seed)
        unseen, name = answered.data, foreign.name if foreign else f"the answers in {predictions}"
        setup = looking.applied_to(training.setup_for(unseen), unseen)
        contents = [unseen.fingerprint(), unseen.table_fingerprint(), answered.logits.tolist()]
        wishes = [looking, draws, seed, setup.describe_all(), setup.describer_key]
        asked = auditing.begun(answered, name, setup, seed, [*said, *notes]).replace(
            request=storage.fingerprint([contents, wishes]),
            command=command_words(data, reading, training, Looking(by=by), seed=seed),
            model=auditing.words_to_repair(model, told, answered),
            label=label,
        )
        output.lacks_only_its_report(asked.request)
        return answered, setup, asked

    def examine(answered: Answered, setup: Setup, asked: Summary) -> Result:
        context = auditing.context_of(answered.data, answered.whole, setup, seed)
        return auditing.account(asked, auditing.examined(answered, context, draws, seed), by)

    if not raw.tasks:
        asked = ask(None, raw)
        with output.running():
            output.save(asked[2].request, (result := examine(*asked)).write)
        return result.summary
    each = EachLabel(raw, output)
    with output.running():
        done = each.run(lambda label, own: examine(*ask(label, own)))
        summary = each.summed_up({label: result.summary for label, result in done.items()})
        each.save(summary, {label: [result.write] for label, result in done.items()})
    return summary


def _opened(
    model: Any, data: Dataset, overrides: Overrides
) -> tuple[Classifier | ManyLabels | None, Foreign]:
    if not data.holds_images:
        raise InputError("--model needs images; for features, use score, or give --predictions")
    if isinstance(ours := if_ours(model), ManyLabels) != bool(data.tasks) and ours:
        raise InputError("only one of the model and the data has many labels; give two that match")
    return ours, as_foreign(ours, model, overrides) if ours else open_model(model, overrides)


def _by_the_model(
    data: Dataset, model: Foreign, ours: Classifier | None, reading: Reading, most: int, seed: int
) -> Answered:
    if ours and ours.summary.get("positive"):
        data = labelled_for(ours, data)
    data, _, concerns = stages.check(
        data, reading.skip_unreadable, depth=ours.depth if ours else None
    )
    gate = unseen_by(ours, data, np.ones(len(data), bool))
    return auditing.by_the_model(model, data, gate, concerns, most, seed)
