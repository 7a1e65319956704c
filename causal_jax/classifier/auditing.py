"""`audit`: the findings and the report of `fit`, for a model that we did not train."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from causal_jax._internal import progress, storage
from causal_jax._internal.wording import recording, warn
from causal_jax.audit import composites, ignoring, suspects
from causal_jax.audit.answers import Sway
from causal_jax.audit.evaluation import evaluation, mistake_pictures
from causal_jax.audit.evidence import Evidence
from causal_jax.audit.findings import Findings, examine
from causal_jax.audit.output import Output, Then
from causal_jax.audit.proof import with_findings
from causal_jax.audit.result import Audit
from causal_jax.audit.shortcuts import COST
from causal_jax.audit.summary import Summary, Swaps
from causal_jax.audit.suspects import Cut
from causal_jax.audit.words import Words, described
from causal_jax.classifier import request, stages
from causal_jax.classifier.foreign import Foreign, Stated
from causal_jax.classifier.opening import open_model
from causal_jax.classifier.scored import unseen_by
from causal_jax.data import readers
from causal_jax.data.readers import Columns, Data
from causal_jax.data.readers.answers import read_answers
from causal_jax.data.record import Dataset
from causal_jax.data.splits import stratified
from causal_jax.errors import InputError
from causal_jax.training import presets
from causal_jax.training.logistic import log_softmax
from causal_jax.training.setup import Setup

DRAWS, AT_MOST, BATCH, FEWEST_DRAWS = 4000, 6000, 32, 60
NEAR_CHANCE = 0.15
"""The share of the way from guessing to perfect that a model must get, to be worth auditing."""
FLAWLESS = 0.995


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
    then: Then | None = None,
) -> Summary:
    """Finds what sways a model's answers on labelled data that it was not trained on.

    Args:
        model: a function from uint8 images `[n, size, size, 3]` to scores `[n, classes]`, a PyTorch
            module, an ONNX file, a Hugging Face or timm classifier, a run folder of ours, or
            `file.py:function`.
        predictions: in place of the model, a table of its answers, with `path` and `label`.
        draws: the most images that the model is given. Half are intact, and half composites.
        size, mean, std: the model's preprocessing, for pixels from 0 to 1, if it states none.
        classes: the names of its outputs, in order, if it states none. The default is sorted.
        backbone: the one that cuts the images into parts.

    The other arguments are those of `fit`.
    """
    if (model is None) == (predictions is None):
        raise InputError("give the model with --model, or its answers with --predictions, not both")
    stated = Stated(size, mean, std, classes)
    if model is None and stated != Stated():
        raise InputError("--size, --mean, --std and --classes describe a --model; leave them out")
    if draws < FEWEST_DRAWS:
        raise InputError(f"--draws {draws} is too few to show anything; use {FEWEST_DRAWS} or more")
    output = Output(out, overwrite, then)
    raw = readers.read(data, splits=splits, columns=columns, encoding=encoding)
    raw.column(by or "domain")
    if model is not None and not raw.holds_images:
        raise InputError("--model needs images; for features, use score, or give --predictions")
    with recording() as said:
        foreign = None if model is None else open_model(model, stated)
    ours = foreign.ours if foreign else None
    raw, _, concerns = stages.check(raw, skip_unreadable, depth=ours.depth if ours else None)
    with recording() as more:
        answers = None if foreign else _read_answers(predictions, raw, data, encoding)
    rows, left_out, doubts = unseen_by(
        ours, raw, np.ones(len(raw), bool) if answers is None else answers >= 0
    )
    rows = rows[stratified(raw.take(rows), draws // 2 if foreign else AT_MOST, seed)]
    unseen = raw.take(rows)
    logits = _scores(foreign, unseen) if foreign else _as_logits(answers, rows, len(raw.classes))
    _refuse_chance(unseen, logits, foreign)
    setup = presets.choose(unseen, backbone=backbone, precision=precision)
    setup = request.with_words(setup, unseen, describe, describer)
    name = foreign.name if foreign else f"the answers in {predictions}"
    wishes = [by, describe, draws, seed, setup.describe_all(), setup.describer_key]
    contents = [unseen.fingerprint(), unseen.table_fingerprint(), logits.tolist()]
    asked = Summary.begin(raw, name, setup, seed).replace(
        request=storage.fingerprint([*contents, *wishes]),
        command=request.command(data, {"splits": splits, "columns": columns, "encoding": encoding}),
        concerns=[*doubts, *_too_good(unseen, logits), *concerns],
        leaks=doubts,
        left_out=left_out,
        notes=[*raw.notes, *said, *more],
    )
    output.lacks_only_its_report(asked.request)

    with output.running():
        findings = _examined(unseen, logits, setup, seed)
        swaps, pictures = None, dict[str, np.ndarray]()
        if foreign:
            findings, swaps, pictures = _intervened(findings, foreign, draws - len(unseen), seed)
        if describe and setup.describer:
            findings = described(findings, Words(setup.describer), seed)
        chances = np.exp(log_softmax(logits))
        test = evaluation(chances, unseen, by, "the audited examples").replace(
            calibration_error=None
        )
        gallery = pictures | mistake_pictures(chances, unseen)
        result = with_findings(
            Audit(asked.replace(test=test, swaps=swaps), None, gallery), findings
        )
        output.save(asked.request, result.write)
    return result.summary


def _read_answers(table: Any, data: Dataset, source: Data, encoding: str | None) -> np.ndarray:
    name = storage.as_path(source).name if isinstance(source, str | os.PathLike) else None
    answers = read_answers(storage.as_path(table), data, encoding, name)
    if lacking := int((answers < 0).sum()):
        warn(f"{lacking:,} of {len(data):,} examples have no answer, and are left out")
    return answers


def _as_logits(answers: Any, rows: np.ndarray, classes: int) -> np.ndarray:
    return np.log(np.eye(classes, dtype=np.float32)[answers[rows]] + 1e-6)


def _scores(model: Foreign, data: Dataset) -> np.ndarray:
    inputs, found = data.inputs, []
    inputs = inputs if isinstance(inputs, np.ndarray) else inputs.resized(model.size)
    with progress.bar("Asking the model", len(data)) as advance:
        for rows in np.split(np.arange(len(data)), range(BATCH, len(data), BATCH)):
            found.append(model.scores(inputs[rows], data.classes))
            advance(len(rows))
    scores = np.concatenate(found)
    are_chances = scores.min() >= 0 and scores.sum(axis=1).max() <= 1.001
    return np.log(scores + 1e-9) if are_chances else scores


def _refuse_chance(data: Dataset, logits: np.ndarray, model: Foreign | None) -> None:
    from scipy.optimize import linear_sum_assignment

    classes, present = len(data.classes), np.unique(data.labels)
    if len(present) < 2:
        raise InputError("the examples to audit are all of one class; give two or more")
    said = np.eye(classes)[logits.argmax(axis=1)]
    shares = np.stack([said[data.labels == label].mean(axis=0) for label in present])
    enough = 1 / classes + NEAR_CHANCE * (1 - 1 / classes)
    if (accuracy := shares[np.arange(len(present)), present].mean()) >= enough:
        return
    truth, answer = linear_sum_assignment(shares, maximize=True)
    cause = "check the table against the data"
    if (best := shares[truth, answer].mean()) >= enough:
        cause = f"with its classes in another order it would get {best:.0%}"
        if model and len(present) == classes == len(model.outputs or data.classes):
            meant = dict(zip(model.columns(data.classes, classes), np.argsort(answer), strict=True))
            cause += (
                f", so try --classes {','.join(data.classes[meant[at]] for at in sorted(meant))}"
            )
    elif model:
        cause = "its preprocessing is probably wrong: check --size, --mean and --std"
    raise InputError(
        f"the model is right on only {accuracy:.0%} of intact examples, where guessing gives "
        f"{1 / classes:.0%}; {cause}"
    )


def _too_good(data: Dataset, logits: np.ndarray) -> list[str]:
    advice = "a model hides its shortcuts there, so audit it on examples that it never saw"
    if (logits.argmax(axis=1) == data.labels).mean() >= FLAWLESS:
        return [f"the answers are nearly all right, as on training images; {advice}"]
    return []


def _examined(data: Dataset, logits: np.ndarray, setup: Setup, seed: int) -> Findings:
    cut = None
    if setup.backbone and ignoring.has_parts(setup):
        data = stages.features(data, setup, tokens=True)
        cut = Cut.fit(data, setup.backbone, seed)
    evidence = Evidence.of(data, seed, logits=logits, cut=cut)
    return examine(
        dataclasses.replace(evidence, foreign=True), also=list(suspects.from_columns(data))
    )


def _intervened(
    findings: Findings, model: Foreign, calls: int, seed: int
) -> tuple[Findings, Swaps | None, dict[str, np.ndarray]]:
    """A background whose swapping costs the model clearly is found, whatever its answers showed."""
    case = next((case for case in findings.cases if case.suspect.name == "background"), None)
    if not isinstance(case, Sway):
        return findings, None, {}

    def answer(images: np.ndarray) -> np.ndarray:
        return model.scores(images, findings.evidence.data.classes).argmax(axis=1)

    swaps, pictures = composites.intervene(answer, findings.evidence, ~case.conflicts, calls, seed)
    if swaps and swaps.drop.low >= COST and case not in findings.found:
        findings = dataclasses.replace(findings, found=[case, *findings.found])
    return findings, swaps, pictures
