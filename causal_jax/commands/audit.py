"""`audit`: the findings and the report of `fit`, for a model that we did not train."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import recording, warn
from causal_jax.bases.traits import SAMPLE
from causal_jax.classifier.as_foreign import as_foreign, if_ours
from causal_jax.classifier.unseen import unseen_by
from causal_jax.commands import stages
from causal_jax.commands.options import Looking, Reading, Training, command_words
from causal_jax.commands.output import LastStep, Output
from causal_jax.data.readers import Columns, Data
from causal_jax.data.readers.answers import read_answers
from causal_jax.data.record import Dataset
from causal_jax.data.seen import Admitted
from causal_jax.data.splits import stratified, to_describe
from causal_jax.errors import InputError
from causal_jax.evidence import gallery
from causal_jax.evidence.accuracy import evaluation
from causal_jax.evidence.annotation import Annotator
from causal_jax.evidence.finding_records import with_findings
from causal_jax.evidence.findings import Findings, examine
from causal_jax.evidence.naming import described
from causal_jax.evidence.out_of_fold import Evidence
from causal_jax.evidence.result import Result
from causal_jax.evidence.summary import Summary
from causal_jax.evidence.swaps import intervened
from causal_jax.foreign import sanity
from causal_jax.foreign.formats import open_model
from causal_jax.foreign.model import Foreign
from causal_jax.foreign.onnx_file import lines_of
from causal_jax.foreign.pixels import Overrides
from causal_jax.suspects.protocol import Context
from causal_jax.training.setup import Setup

DRAWS, FEWEST_DRAWS, MOST_ANSWERS = 4000, 60, 6000
OTHER = "(another class)"


class Answered(NamedTuple):
    """A sample of the `data` that a model has not seen, its `logits`, and what the `gate` said.

    The `model` is None if only a table of its answers is known. `whole` is all the data.
    """

    data: Dataset
    logits: np.ndarray
    model: Foreign | None
    gate: Admitted
    concerns: list[str]
    whole: Dataset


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
    if classes and len(classes) == 1 and classes[0].endswith(".txt"):
        classes = lines_of(storage.as_path(classes[0]))
    overrides = Overrides(size, mean, std, classes, architecture)
    if model is None and overrides != Overrides():
        raise InputError("--size, --mean, --std and --classes describe a --model; leave them out")
    if draws < FEWEST_DRAWS:
        raise InputError(f"--draws {draws} is too few to show anything; use {FEWEST_DRAWS} or more")
    output, reading = (
        Output(out, overwrite, then),
        Reading(splits, columns, encoding, skip_unreadable),
    )
    raw, looking = reading.read(data, by), Looking((), describe, describer, by)
    with recording() as said:
        if predictions is None:
            answered = _by_the_model(raw, model, overrides, reading, draws // 2, seed)
        else:
            answered = _from_a_table(raw, predictions, data, reading, seed)
    unseen, logits, foreign, gate, concerns, _ = answered
    sanity.refuse_chance(unseen, logits, foreign)
    training = Training(backbone, precision=precision)
    setup = looking.applied_to(training.setup_for(unseen), unseen)

    contents = [unseen.fingerprint(), unseen.table_fingerprint(), logits.tolist()]
    wishes = [looking, draws, seed, setup.describe_all(), setup.describer_key]
    name = foreign.name if foreign else f"the answers in {predictions}"
    asked = Summary.begin(unseen, name, setup, seed).replace(
        request=storage.fingerprint([contents, wishes]),
        command=command_words(data, reading, training, Looking(by=by), seed=seed),
        concerns=[*gate.concerns, *sanity.too_good(unseen, logits), *concerns],
        leaks=gate.concerns,
        left_out=gate.left_out,
        notes=[*unseen.notes, *said],
    )
    output.lacks_only_its_report(asked.request)
    with output.running():
        findings = _examined(answered, setup, draws - len(unseen), seed)
        examples = findings.evidence.examples
        test = evaluation(examples, by, "the audited examples").replace(calibration_error=None)
        result = with_findings(
            Result(asked.replace(test=test), None, gallery.mistakes(examples)), findings
        )
        answers = {"": [examples], "_judged": [Annotator(findings).judged]}
        result = result.with_table(answers, {"test": [examples.data]})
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
    sample = data.take(gate.rows[stratified(data.take(gate.rows), most, seed)])
    return Answered(
        *_with_other_answers(sample, foreign.logits(sample)), foreign, gate, concerns, data
    )


def _from_a_table(
    data: Dataset, table: str | os.PathLike, source: Data, reading: Reading, seed: int
) -> Answered:
    data, _, concerns = stages.check(data, reading.skip_unreadable)
    origin = storage.as_path(source).name if isinstance(source, str | os.PathLike) else None
    answers = read_answers(storage.as_path(table), data, reading.encoding, origin)
    if lacking := int((~answers.any(axis=1)).sum()):
        warn(f"{lacking:,} of {len(data):,} examples have no answer, and are left out")
    gate = unseen_by(None, data, answers.sum(axis=1) > 0)
    rows = gate.rows[stratified(data.take(gate.rows), MOST_ANSWERS, seed)]
    answered = _with_other_answers(data.take(rows), np.log(answers[rows] + 1e-6))
    return Answered(*answered, None, gate, concerns, data)


def _with_other_answers(data: Dataset, logits: np.ndarray) -> tuple[Dataset, np.ndarray]:
    """Answers that are no class of the data are wrong, and get a class with no examples."""
    if (logits.argmax(axis=1) < len(data.classes)).all():
        return data, logits[:, :-1]
    return dataclasses.replace(data, classes=(*data.classes, OTHER)), logits


def _examined(answered: Answered, setup: Setup, calls: int, seed: int) -> Findings:
    """By the answers; then by swaps, in up to `calls` more of them; then in words."""
    data, sample = answered.data, to_describe(answered.whole, SAMPLE, seed)
    if setup.backbone:
        tokens = Context(data, setup).can_have_parts
        data, sample = (stages.features(each, setup, tokens=tokens) for each in (data, sample))
    context = Context(data, setup, foreign=True).with_parts(sample, seed).with_traits(sample, seed)
    findings, model = examine(Evidence.of(context, seed, answered.logits)), answered.model
    if model:
        classes = answered.whole.classes
        findings = intervened(findings, lambda x: model.answers(x, classes), calls, seed)
    return described(findings, setup.describer, seed) if setup.describer else findings
