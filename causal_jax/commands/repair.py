"""`repair`: audit someone's model, mend it, hand it back in its own format, and audit it again."""

import dataclasses
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from causal_jax._internal import devices, progress, storage
from causal_jax._internal.layout import BEFORE, MENDED
from causal_jax._internal.wording import listed, recording
from causal_jax.bases.traits import SAMPLE
from causal_jax.classifier.as_foreign import if_ours
from causal_jax.commands import auditing, stages
from causal_jax.commands.auditing import DRAWS, Answered
from causal_jax.commands.compare import from_tables
from causal_jax.commands.options import AuditOptions, Reading, Training, command_words
from causal_jax.commands.output import LastStep, Output
from causal_jax.commands.repair_rows import divided
from causal_jax.data.readers import Columns, Data
from causal_jax.data.record import Dataset
from causal_jax.data.seen import Admitted
from causal_jax.data.splits import Sources, hold_out, to_describe
from causal_jax.errors import CausalJaxError, InputError
from causal_jax.evidence.audit import Suspects, audit_of
from causal_jax.evidence.cases import Status
from causal_jax.foreign.formats import open_model
from causal_jax.foreign.last_layer import LastLayer, Saved
from causal_jax.foreign.mending import Mended, mend
from causal_jax.foreign.model import TOLERANCE, Foreign
from causal_jax.foreign.pixels import Overrides
from causal_jax.results import comparison
from causal_jax.results.comparison import Comparison
from causal_jax.results.repair_record import WHOLE, Repair
from causal_jax.results.result import Result
from causal_jax.results.summary import Summary
from causal_jax.suspects import registry
from causal_jax.suspects.protocol import Context, Suspect
from causal_jax.training.log import Callback
from causal_jax.training.workspace import Workspace

STEPS = 200


class Repaired(NamedTuple):
    """The mended `model`, as a module or a path, its audit, and the original beside it."""

    model: Any
    summary: Summary
    comparison: Comparison

    def _repr_html_(self) -> str:
        return self.summary._repr_html_()


@devices.given_the_cores()
def repair(
    data: Data,
    *,
    model: Any,
    out: str | os.PathLike | None = None,
    ignore: str | Sequence[str] = (),
    accept: str | Sequence[str] = (),
    review: str | os.PathLike | None = None,
    fine_tune: bool = False,
    steps: int | None = None,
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
    callback: Callback | None = None,
    then: LastStep | None = None,
) -> Repaired:
    """Trains a model's last layer again, so that it ignores its shortcuts. The original is kept.

    Args:
        model: a PyTorch or Flax module, an ONNX or PyTorch file, or a Hugging Face or timm
            classifier.
        out: a folder for the audit, that of the original in `before`, and the result in `model`.
        ignore: what to remove. The default is the shortcuts that an audit finds, and whatever the
            `review` rejects.
        fine_tune: whether to train the whole network first, for so many `steps` of 32 images.

    The other arguments are those of `audit`, and `callback` is that of `fit`.
    """
    if steps is not None and not (fine_tune and steps > 0):
        raise InputError("--steps is a number above 0 for --fine-tune; add that, or leave it out")
    told = Overrides(size, mean, std, classes, architecture)
    reading = Reading(splits, columns, encoding, skip_unreadable)
    output = Output(out, overwrite, then, with_repair=True)
    original, raw = _opened(model, auditing.checked(told, draws), output), reading.read(data, by)
    if not raw.holds_images:
        raise InputError("repair needs images; for features, use fit")
    training = Training(backbone, precision=precision)
    audit_options = AuditOptions(ignore, accept, review, describe, describer, by)
    setup = audit_options.applied_to(training.setup_for(raw), raw)
    with recording() as said:
        whole, _, concerns = stages.check(raw, skip_unreadable)
        rows = divided(whole, seed, choosing=not ignore)
    layer = original.to_mend(rows.train)
    if fine_tune and layer.body is None:
        raise InputError(
            "--fine-tune trains a Transformers or timm ResNet, ViT, DINOv2 or SigLIP; leave it out "
            "to mend the last layer of this model"
        )

    def answered_by(model: Foreign) -> Answered:
        return auditing.by_the_model(model, whole, rows.score, concerns, draws // 2, seed)

    old = answered_by(original.as_layer(layer.weights, layer.features, rows.train)[0])
    auditing.refuse_chance(old, seed)
    answers = str((told, setup.ignore, setup.accept))
    wishes = [original.name, answers, fine_tune, steps, draws, by, seed]
    steps = (steps or STEPS) if fine_tune else 0
    request = storage.fingerprint([whole.fingerprint(), whole.table_fingerprint(), wishes])
    output.is_finished_but_for_report(request)
    with output.running() as store, tempfile.TemporaryDirectory() as scratch:
        shown = auditing.context_of(old, setup, seed)
        train = auditing.with_features(rows.train, setup)
        ignored, accepted = registry.answered(dataclasses.replace(shown, data=train, answers=None))
        unasked = (
            [] if ignore else _shortcuts(old, rows.choose, shown, [*ignored, *accepted], draws)
        )
        suspects = Suspects(registry.usual(shown), [*ignored, *unasked], accepted, unasked)
        names = [s.name for s in suspects.ignored]
        log = output.log(request, callback).of(method="repair")
        mended = unchanged = Mended(layer.weights, layer.features, {})
        if names:
            progress.note(f"Removing {listed(names)}")
            held = hold_out(train, seed)
            place = Workspace(Sources(train.take(~held), train.take(held)), setup, seed, store, log)
            with log.opened():
                mended = _mended(original, layer, suspects.ignored, train, place, steps)
        saved, result, gap = _handed_back(original, layer, mended, Path(scratch), old.data)

        words = auditing.words_for(model, told)
        asked = auditing.begun(old, original.name, setup, seed, [*said, *rows.notes]).replace(
            command=words and command_words(data, reading, training, audit_options, seed=seed),
            model=words,
        )
        first = second = audit_of(auditing.as_audited(old, shown.data, draws), suspects, seed)
        before = after = auditing.account(asked, first, shown, by)
        if names:
            new = auditing.as_audited(answered_by(result), shown.data, draws)
            second = audit_of(new, suspects, seed, first.cases)
            classes, method = list(new.examples.data.classes), f"{asked.method}, repaired"
            asked = asked.replace(method=method, classes=classes, test_before=before.summary.test)
            after = auditing.account(asked, second, shown, by)
        found = _compared(before, after, by)
        lines = [*found.lines, *comparison.swap_lines(second)]
        found = found.replace(lines=lines).holding(found.to_arrow())
        if harm := comparison.harm_in(found.lines, first, second) if names else None:
            shutil.rmtree(scratch)
            Path(scratch).mkdir()
            saved, _, gap = _handed_back(original, layer, unchanged, Path(scratch), old.data)
            after = before
        record = Repair(
            runtime=saved.runtime,
            gap=gap,
            removed=names,
            swapped=list(mended.crossed),
            trained=(WHOLE if fine_tune else "the last layer") if names else "nothing",
            examples=len(rows.train) * bool(names),
            lines=found.lines,
            helped=(gain := None if harm else comparison.gain_in(found.lines)) is not None,
            gain=gain,
            undone=harm,
            file=saved.model if isinstance(saved.model, str) else None,
        )
        summary = after.summary.replace(repair=record).holding(after.examples)
        output.save(
            request,
            after.adding(summary, {}).write,
            log.write,
            lambda draft: before.write(draft / BEFORE),
            lambda draft: shutil.copytree(scratch, draft / MENDED),
        )
    if output.folder and isinstance(saved.model, str):
        return Repaired(output.folder / MENDED / saved.model, summary, found)
    return Repaired(saved.model, summary, found)


def _opened(model: Any, overrides: Overrides, output: Output) -> Foreign:
    if if_ours(model):
        raise InputError("this model is one of ours; run fit again, with --ignore")
    if isinstance(model, str | os.PathLike):
        if output.folder is None:
            raise InputError("a model from a file is handed back as one; give a folder as `out`")
        if storage.as_path(model).resolve().is_relative_to((output.folder / MENDED).resolve()):
            raise InputError(f"the result would replace {model} itself; choose another --out")
    return open_model(model, overrides)


def _shortcuts(
    old: Answered, choose: Dataset, shown: Context, answered: Sequence[Suspect], draws: int
) -> list[Suspect]:
    """Those that an audit finds on the examples that choose. A question is never acted on."""
    assert old.model
    everything = Admitted(np.arange(len(choose)), {}, [])
    asked = auditing.by_the_model(old.model, choose, everything, [], draws // 2, shown.seed)
    data = auditing.with_features(asked.data, shown.setup)
    context = dataclasses.replace(shown, data=data, answers=asked.examples.answers)
    suspects = Suspects(registry.usual(context), accepted=answered)
    found = audit_of(auditing.as_audited(asked, data, draws), suspects, shown.seed)
    return [finding.case.suspect for finding in found.in_state(Status.SHORTCUT)]


def _mended(
    original: Foreign,
    layer: LastLayer,
    suspects: Sequence[Suspect],
    train: Dataset,
    place: Workspace,
    steps: int,
) -> Mended:
    """The suspects are found again in `train` alone, as a report's parts may have seen the test."""
    sample = to_describe(train, SAMPLE, place.seed)
    context = Context.fitted_on(sample, train, place.setup, place.seed)
    found = {each.name: registry.found(each, context) for each in registry.signed(suspects)}
    if lacking := [name for name, suspect in found.items() if suspect is None]:
        raise InputError(
            f"{listed(lacking)} is not in the examples to train on; add some that have it"
        )
    again = {name: suspect for name, suspect in found.items() if suspect}
    mended = mend(original, layer, list(again.values()), place, steps)
    return mended._replace(crossed=[n for n, s in again.items() if s.name in mended.crossed])


def _handed_back(
    original: Foreign, layer: LastLayer, mended: Mended, folder: Path, data: Dataset
) -> tuple[Saved, Foreign, float]:
    """Saves the result, loads it with its own runtime, and checks its answers."""
    saved = layer.save(folder, mended.weights, mended.tensors)
    loaded = dataclasses.replace(original, function=saved.function, last_layer=None)
    result, gap = loaded.as_layer(mended.weights, mended.features, data)
    if gap > TOLERANCE:
        raise CausalJaxError(
            f"in {saved.runtime}, the mended model's scores are {gap:.2g} from the intended ones, "
            "so nothing was written; export the model to ONNX, and repair that"
        )
    return saved, result, gap


def _compared(before: Result, after: Result, by: str | None) -> Comparison:
    names = ["the original", "the result"]
    shared, on, _ = from_tables([before, after], names, by)
    return comparison.compared(names, [before.summary, after.summary], shared, on)
