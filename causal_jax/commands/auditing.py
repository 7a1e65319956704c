"""The stages that `audit` and `repair` share: ask a model, examine its answers, and account."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import warn
from causal_jax.bases.traits import SAMPLE
from causal_jax.classifier.unseen import unseen_by
from causal_jax.commands import stages
from causal_jax.commands.options import Reading
from causal_jax.data.readers import Data
from causal_jax.data.readers.answers import read_answers
from causal_jax.data.record import Dataset, Subset
from causal_jax.data.seen import Admitted
from causal_jax.data.splits import stratified, to_describe
from causal_jax.errors import InputError
from causal_jax.evidence import gallery
from causal_jax.evidence.accuracy import evaluation
from causal_jax.evidence.annotation import Annotator
from causal_jax.evidence.cases import Case
from causal_jax.evidence.finding_records import with_findings
from causal_jax.evidence.findings import Findings, examine
from causal_jax.evidence.naming import described
from causal_jax.evidence.out_of_fold import Evidence
from causal_jax.evidence.result import Result
from causal_jax.evidence.summary import Summary
from causal_jax.evidence.swaps import intervened
from causal_jax.foreign import sanity
from causal_jax.foreign.model import Foreign
from causal_jax.foreign.onnx_file import lines_of
from causal_jax.foreign.pixels import Overrides
from causal_jax.suspects.protocol import Context
from causal_jax.training.setup import Setup

DRAWS, FEWEST_DRAWS, MOST_ANSWERS = 4000, 60, 6000
TAUGHT_ASKED = 200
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


def checked(overrides: Overrides, draws: int) -> Overrides:
    """With the names in a file of classes, if it gives one."""
    if draws < FEWEST_DRAWS:
        raise InputError(f"--draws {draws} is too few to show anything; use {FEWEST_DRAWS} or more")
    if (classes := overrides.classes) and len(classes) == 1 and classes[0].endswith(".txt"):
        return overrides._replace(classes=lines_of(storage.as_path(classes[0])))
    return overrides


def by_the_model(
    model: Foreign, data: Dataset, gate: Admitted, concerns: list[str], most: int, seed: int
) -> Answered:
    """Its answers on up to `most` of the rows that the gate admitted."""
    sample = data.take(gate.rows[stratified(data.take(gate.rows), most, seed)])
    return Answered(*_with_other_answers(sample, model.logits(sample)), model, gate, concerns, data)


def from_a_table(
    data: Dataset,
    table: str | os.PathLike,
    source: Data,
    reading: Reading,
    seed: int,
    label: str | None,
) -> Answered:
    data, _, concerns = stages.check(data, reading.skip_unreadable)
    origin = storage.as_path(source).name if isinstance(source, str | os.PathLike) else None
    answers = read_answers(storage.as_path(table), data, reading.encoding, origin, label)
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


def refuse_chance(answered: Answered, seed: int) -> None:
    """A model that only cheats can be at chance too, but not on its own training images."""
    data, logits, model = answered[:3]
    taught = answered.whole.take(answered.whole.listed(Subset.TRAIN))
    if model and len(np.unique(taught.labels)) > 1 and sanity.is_near_chance(data, logits):
        taught = taught.take(stratified(taught, TAUGHT_ASKED, seed))
        if not sanity.is_near_chance(*_with_other_answers(taught, model.logits(taught))):
            return
    sanity.refuse_chance(data, logits, model)


def context_of(data: Dataset, described_by: Dataset, setup: Setup, seed: int) -> Context:
    """The `data`, with parts and traits from the training examples of `described_by`."""
    sample = to_describe(described_by, SAMPLE, seed)
    sample = with_features(sample, setup)
    plain = Context(with_features(data, setup), setup, foreign=True)
    return plain.with_parts(sample, seed).with_traits(sample, seed)


def with_features(data: Dataset, setup: Setup) -> Dataset:
    if setup.backbone is None:
        return data
    return stages.features(data, setup, tokens=Context(data, setup).can_have_parts)


def examined(
    answered: Answered, context: Context, draws: int, seed: int, ignored: Sequence[Case] = ()
) -> Findings:
    """By the answers; then by swaps, in what is left of the `draws`; then in words."""
    findings = examine(Evidence.of(context, seed, answered.logits), ignored)
    if model := answered.model:
        classes, calls = answered.whole.classes, draws - len(answered.data)
        findings = intervened(findings, lambda x: model.answers(x, classes), calls, seed)
    describer = context.setup.describer
    return described(findings, describer, seed) if describer else findings


def begun(answered: Answered, name: str, setup: Setup, seed: int, notes: Sequence[str]) -> Summary:
    """What is known before the answers are examined."""
    data, gate = answered.data, answered.gate
    return Summary.begin(data, name, setup, seed).replace(
        concerns=[*gate.concerns, *sanity.too_good(data, answered.logits), *answered.concerns],
        leaks=gate.concerns,
        left_out=gate.left_out,
        notes=[*data.notes, *notes],
    )


def account(summary: Summary, findings: Findings, by: str | None) -> Result:
    """`summary` with the findings, the accuracy of each group, and the table of examples."""
    examples = findings.evidence.examples
    test = evaluation(examples, by, "the audited examples").replace(calibration_error=None)
    result = with_findings(
        Result(summary.replace(test=test), None, gallery.mistakes(examples)), findings
    )
    answers = {"": [examples], "_judged": [Annotator(findings).judged]}
    return result.with_table(answers, {"test": [examples.data]})


def words_to_repair(given: Any, overrides: Overrides, answered: Answered) -> list[str] | None:
    """The flags that name the model, if it can be mended."""
    if not (answered.model and isinstance(given, str | os.PathLike)):
        return None
    try:
        answered.model.to_mend(answered.data)
    except InputError:
        return None
    flags = {"model": os.fspath(given)} | overrides._asdict()
    listed = {
        k: v if isinstance(v, str) else ",".join(map(str, np.ravel(v)))
        for k, v in flags.items()
        if v is not None
    }
    return [word for name, value in listed.items() for word in (f"--{name}", value)]
