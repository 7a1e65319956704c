"""`repair`: audit someone's model, mend it, hand it back in its own format, and audit it again."""

import dataclasses
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from causal_jax._internal import progress, storage
from causal_jax._internal.layout import BEFORE, MENDED
from causal_jax._internal.wording import listed, recording
from causal_jax.classifier.as_foreign import if_ours
from causal_jax.commands import auditing, stages
from causal_jax.commands.auditing import DRAWS, Answered
from causal_jax.commands.compare import from_tables
from causal_jax.commands.options import Looking, Reading, Training, command_words
from causal_jax.commands.output import LastStep, Output
from causal_jax.commands.repair_rows import Rows, divided
from causal_jax.data.images import Images
from causal_jax.data.readers import Columns, Data
from causal_jax.data.record import Dataset
from causal_jax.data.seen import Admitted
from causal_jax.errors import CausalJaxError, InputError
from causal_jax.evidence import comparison, diagnosis
from causal_jax.evidence.comparison import Comparison
from causal_jax.evidence.examples import Examples
from causal_jax.evidence.findings import case_of
from causal_jax.evidence.result import Result
from causal_jax.evidence.summary import WHOLE, Repair, Summary
from causal_jax.foreign.formats import open_model
from causal_jax.foreign.last_layer import LastLayer, Saved
from causal_jax.foreign.mending import Mended, mend
from causal_jax.foreign.model import TOLERANCE, Foreign
from causal_jax.foreign.pixels import Overrides
from causal_jax.suspects import registry
from causal_jax.suspects.lessons import Lessons
from causal_jax.suspects.protocol import Context
from causal_jax.training.log import Callback

STEPS = 200
COMPOSITES = 600
"""The most that each of its audits shows the model."""


class Repaired(NamedTuple):
    """The mended `model`, as a module or a path, its audit, and the original beside it."""

    model: Any
    summary: Summary
    comparison: Comparison


def repair(
    data: Data,
    *,
    model: Any,
    out: str | os.PathLike | None = None,
    ignore: str | Sequence[str] = (),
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
        ignore: what to remove. The default is what an audit finds.
        fine_tune: whether to train the whole network first, for so many `steps` of 32 images.

    The other arguments are those of `audit`, and `callback` is that of `fit`.
    """
    if steps is not None and not (fine_tune and steps > 0):
        raise InputError("--steps is a number above 0 for --fine-tune; add that, or leave it out")
    told, reading = (
        Overrides(size, mean, std, classes, architecture),
        Reading(splits, columns, encoding, skip_unreadable),
    )
    output = Output(out, overwrite, then, with_repair=True)
    original, raw = _opened(model, auditing.checked(told, draws), output), reading.read(data, by)
    if not raw.holds_images:
        raise InputError("repair needs images; for features, use fit")
    training = Training(backbone, precision=precision)
    setup = Looking(ignore, describe, describer, by).applied_to(training.setup_for(raw), raw)
    with recording() as said:
        whole, _, concerns = stages.check(raw, skip_unreadable)
        rows = divided(whole, seed, choosing=not setup.ignore)
    layer = original.to_mend(rows.train)
    if fine_tune and layer.body is None:
        raise InputError(
            "--fine-tune trains a Transformers or timm ResNet, ViT, DINOv2 or SigLIP; leave it out "
            "to mend the last layer of this model"
        )

    def answered_by(model: Foreign) -> Answered:
        return auditing.by_the_model(model, whole, rows.score, concerns, draws // 2, seed)

    old = answered_by(original)
    auditing.refuse_chance(old, seed)
    wishes = [original.name, str(told), setup.ignore, fine_tune, steps, draws, by, seed]
    request = storage.fingerprint([whole.fingerprint(), whole.table_fingerprint(), wishes])
    output.lacks_only_its_report(request)
    with output.running(), tempfile.TemporaryDirectory() as scratch:
        shown = auditing.context_of(old.data, whole, setup, seed)
        names = setup.ignore or _found(old, rows, shown, draws, seed)
        lessons = lessons_for(names, rows.train, shown, original, seed)
        mended = unchanged = Mended(layer.weights, layer.features, {})
        log = output.log(request, callback).of(method="repair", seed=seed)
        if names:
            progress.note(f"Removing {listed(names)}")
            with log.opened():
                mended = mend(original, layer, lessons, (steps or STEPS) * fine_tune, seed, log)
        saved, result, gap = _handed_back(original, layer, mended, Path(scratch), old.data)

        words = auditing.words_to_repair(model, told, old)
        asked = auditing.begun(old, original.name, setup, seed, [*said, *rows.notes]).replace(
            command=words and command_words(data, reading, training, Looking(by=by), seed=seed),
            model=words,
        )
        new = answered_by(result) if names else old
        before, after = _audits(asked, old, new, shown, lessons, names, by, draws)
        found, harm = _compared(before, after, by), None
        if names and (harm := _harm_in(old.examples, new.examples, found, bool(setup.ignore))):
            shutil.rmtree(scratch)
            Path(scratch).mkdir()
            saved, _, gap = _handed_back(original, layer, unchanged, Path(scratch), old.data)
            after = before
        record = Repair(
            runtime=saved.runtime,
            gap=gap,
            removed=list(names),
            swapped=lessons.swapped,
            trained=(WHOLE if fine_tune else "the last layer") if names else "nothing",
            examples=len(rows.train) * bool(names),
            lines=found.lines,
            helped=(gain := None if harm else comparison.gain_in(found.lines)) is not None,
            gain=gain,
            undone=harm,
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


def _found(old: Answered, rows: Rows, shown: Context, draws: int, seed: int) -> list[str]:
    """The shortcuts on the examples that choose, each with those of its faces that are regions."""
    assert old.model
    everything = Admitted(np.arange(len(rows.choose)), {}, [])
    answered = auditing.by_the_model(old.model, rows.choose, everything, [], draws // 2, seed)
    context = dataclasses.replace(shown, data=auditing.with_features(answered.data, shown.setup))
    found = auditing.examined(answered, context, _within(draws, answered), seed).found
    faces = (face.suspect for some in found.values() for face in some)
    regions = [s for s in faces if not s.may_be_the_cause and s.swap(context.data)]
    return [suspect.name for suspect in (*(case.suspect for case in found), *regions)]


def lessons_for(
    names: Sequence[str],
    train: Dataset,
    shown: Context,
    model: Foreign,
    seed: int,
    *,
    swap: bool = True,
) -> Lessons:
    """Parts and traits are fitted afresh, as those that were `shown` may have seen the test."""
    if not names:
        return Lessons([], Context(train))
    context = auditing.context_of(train, train, shown.setup, seed)
    if isinstance(train.images, Images):  # Pasting is slow, so it is done at the model's size.
        small = train.images.resized(int(np.max(model.pixels.resize or model.pixels.shape)))
        context = dataclasses.replace(
            context, data=dataclasses.replace(context.data, originals=small.decoded_once())
        )
    context = dataclasses.replace(context, numbered=shown)
    return Lessons(
        [registry.kind_of(name).named(name, context) for name in names], context, swap=swap
    )


def _handed_back(
    original: Foreign, layer: LastLayer, mended: Mended, folder: Path, data: Dataset
) -> tuple[Saved, Foreign, float]:
    """Saves the result, loads it with its own runtime, and checks its answers."""
    saved = layer.save(folder, mended.weights, mended.tensors)
    result = dataclasses.replace(original, function=saved.function, last_layer=None)
    if (gap := result.gap_from(mended.weights, mended.features, data)) > TOLERANCE:
        raise CausalJaxError(
            f"in {saved.runtime}, the mended model's scores are {gap:.2g} from the intended ones, "
            "so nothing was written; export the model to ONNX, and repair that"
        )
    return saved, result, gap


def _audits(
    asked: Summary,
    old: Answered,
    new: Answered,
    shown: Context,
    lessons: Lessons,
    names: Sequence[str],
    by: str | None,
    draws: int,
) -> tuple[Result, Result]:
    """Of the original, and of the result, on the same examples."""
    context, seed = dataclasses.replace(shown, pool=lessons.data), asked.seed
    first = auditing.examined(old, context, _within(draws, old), seed)
    before = auditing.account(asked, old, first, by)
    if not names:
        return before, before
    suspects = [registry.kind_of(name).named(name, context) for name in names]
    ignored = [case_of(suspect, first.evidence) for suspect in suspects]
    data = dataclasses.replace(context.data, classes=new.data.classes)
    context = dataclasses.replace(context, data=data)
    second = auditing.examined(new, context, _within(draws, new), seed, ignored)
    asked = asked.replace(
        method=f"{asked.method}, repaired",
        classes=list(data.classes),
        test_before=before.summary.test,
    )
    return before, auditing.account(asked, new, second, by)


def _harm_in(old: Examples, new: Examples, found: Comparison, was_asked: bool) -> str | None:
    """Why the result is worse than the original, if it is.

    Where the cue still holds, a model that cheats is the more accurate, so the price of a repair
    can be some accuracy. It is paid only for a clear gain in the groups that were weak.
    """
    gain, [balanced] = (
        comparison.gain_in(found.lines),
        (x for x in found.lines if x.name == comparison.BALANCED),
    )
    change = balanced.change[0]
    if change.high < 0 and (gain is None or (not was_asked and _ranks_worse(old, new))):
        return f"it was {-100 * change.value:.0f} points less accurate"
    if gain is None and not was_asked and (change.value < 0 or _ranks_worse(old, new)):
        return "it was no better in any group, and a little worse in all"
    return None


def _ranks_worse(old: Examples, new: Examples) -> bool:
    aucs = [[d.auc.value for d in diagnosis.of(e, "", e.weights > 0) if d.auc] for e in (old, new)]
    return bool(aucs[0]) and np.mean(aucs[1]) < np.mean(aucs[0]) - 0.01


def _within(draws: int, answered: Answered) -> int:
    return min(draws, len(answered.data) + COMPOSITES)


def _compared(before: Result, after: Result, by: str | None) -> Comparison:
    names = ["the original", "the result"]
    shared, on, _ = from_tables([before, after], names, by)
    return comparison.compared(names, [before.summary, after.summary], shared, on)
