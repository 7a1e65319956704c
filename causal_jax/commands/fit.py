"""`fit`: from labelled data to a saved classifier and its audit, in one call."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

from causal_jax._internal import blas, progress
from causal_jax._internal.wording import recording, some, warn
from causal_jax.algorithms import registry
from causal_jax.backbones.backbone import unchanging
from causal_jax.classifier.calibration import temperature
from causal_jax.classifier.explanation import Explainer
from causal_jax.classifier.familiar import Familiar
from causal_jax.classifier.loading import load
from causal_jax.classifier.many import ManyLabels
from causal_jax.classifier.model import Classifier
from causal_jax.classifier.reference import Reference
from causal_jax.classifier.threshold import threshold_for
from causal_jax.commands import folds, stages
from causal_jax.commands.each_label import EachLabel, ignored_by
from causal_jax.commands.fit_plan import FitPlan, Task, plan_fit
from causal_jax.commands.options import Looking, Reading, Training, command_words
from causal_jax.commands.output import LastStep, Output
from causal_jax.commands.removal_loop import audited
from causal_jax.data.readers import Columns, Data
from causal_jax.data.record import Dataset
from causal_jax.data.rows import shared
from causal_jax.data.screening import depth_of
from causal_jax.data.seen import Seen
from causal_jax.data.splits import evaluation_set, tested_sources
from causal_jax.errors import InputError
from causal_jax.evidence.account import Tests, account
from causal_jax.evidence.annotation import Annotator
from causal_jax.evidence.examples import Examples
from causal_jax.evidence.findings import Findings
from causal_jax.evidence.naming import described
from causal_jax.evidence.result import Result
from causal_jax.suspects.protocol import Context
from causal_jax.training import forecast
from causal_jax.training.checkpoints import Store
from causal_jax.training.log import Callback, Log


@unchanging()
def fit(
    data: Data,
    *,
    out: str | os.PathLike | None = None,
    method: str | None = None,
    targets: Sequence[str] = (),
    backbone: str | None = None,
    fine_tune: bool = False,
    size: int | None = None,
    splits: str | os.PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    trials: int | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    precision: str = "auto",
    seed: int = 0,
    skip_unreadable: bool = False,
    overwrite: bool = False,
    ignore: str | Sequence[str] = (),
    describe: bool = False,
    describer: str | None = None,
    by: str | None = None,
    sample: int | None = None,
    sensitivity: float | None = None,
    columns: Columns = None,
    encoding: str | None = None,
    callback: Callback | None = None,
    then: LastStep | None = None,
) -> Classifier | Any:
    """Fits a classifier on the sources, looks for its shortcuts, and measures it on unseen data.

    Data with many labels an image gives a `ManyLabels`, which has a classifier for each.

    Args:
        data: a folder, archive, manifest or features file, or `(inputs, labels, domains)`.
        out: a folder for the model and its audit. An interrupted fit resumes from it.
        method: a name such as `erm` or `cace-nd`. The default is segment PNS: `pns-parts` on a
            frozen backbone, `pns-balanced` on given features, and `pns` where an encoder trains.
        targets: domains to test on and never train on. With none, each domain is left out in turn
            to estimate accuracy on a new one, and then the model is trained on all.
        backbone: a hub name, a folder, or `none` to train a small encoder from scratch. The default
            is DINOv2-small, or `none` for arrays of images up to 32 pixels a side.
        fine_tune: whether to train the backbone too.
        size: the side that images are resized to: 224 for a backbone, and otherwise 32.
        splits: a folder of official split lists.
        settings: fixed values for the method's settings, such as `{"keep": 3}`.
        trials: how many settings to try. Source validation chooses among them.
        steps, batch_size: the updates, and the examples from each source in one.
        precision: `float32`, `bfloat16`, or `auto` for bfloat16 where it is faster.
        seed: decides the validation split, the initial weights and every random draw.
        skip_unreadable: whether to leave out images that can't be decoded, with a warning.
        overwrite: whether to replace a model that is already in `out`.
        ignore: what the model must not rely on: `background`, `domain`, `column:place`, `trait:3`,
            `examples:FILE.csv`, `words:snow` and so on. The report names the choices.
        describe: whether to name parts and shortcuts, and look for more, with a SigLIP.
        describer: that SigLIP's hub name or folder, if not the default.
        sample: how many examples to use, for a first verdict. A later fit reuses their features.
        by: a column of the data's table, to group the test split by.
        sensitivity: what a threshold should reach on held-out examples of a yes-or-no task.
        columns, encoding: how to read the data, as in `readers.read`.
        callback: is given each line of `training.jsonl` as a dict, while training goes on.
        then: a last step that is given `out`, such as `write_report`.
    """
    output = Output(out, overwrite, then, with_model=True)
    looking = Looking(ignore, describe, describer, by)
    task, reading = (
        Task(method, targets, sample, seed, sensitivity),
        Reading(splits, columns, encoding, skip_unreadable),
    )
    training = Training(backbone, fine_tune, size, settings, trials, steps, batch_size, precision)
    registry.find(method or "pns")
    if (raw := reading.read(data, by, many=True)).tasks:
        return _fit_many(data, EachLabel(raw, output), task, reading, training, looking, callback)
    plan = plan_fit(data, raw, task, reading, training, looking)
    saved = output.lacks_only_its_report(plan.summary.request)
    loops = (1 + len(plan.folds)) * registry.find(plan.summary.method).loops
    with output.running() as store, forecast.planned(plan.setup, loops, len(plan.split.sources)):
        if saved and output.folder:
            return load(output.folder)
        log = output.log(str(plan.summary.request), callback)
        model, result = _carry_out(plan, looking, store, log)
        output.save(plan.summary.request, result.write, model.write_with_record, log.write)
    return model


def _fit_many(
    source: Data,
    each: EachLabel,
    task: Task,
    reading: Reading,
    training: Training,
    looking: Looking,
    callback: Callback | None,
) -> ManyLabels:
    """A whole fit for each label. The backbone runs once, and the cache serves the rest."""
    if training.fine_tune:
        raise InputError("many labels share one frozen backbone; leave out --fine-tune")
    targets = task.targets if isinstance(task.targets, str) else ",".join(task.targets)
    command = command_words(source, reading, task._replace(targets=targets), training, looking)
    ignored = {label: ignored_by(label, looking.ignore, each.data.tasks) for label in each.folders}
    with recording() as said:
        setup = training.setup_for(each.data)

    logs = {label: Log(callback=callback).of(label=label) for label in each.folders}

    def fit_one(label: str, data: Dataset) -> tuple[Classifier, Result]:
        own = looking._replace(ignore=ignored[label])
        plan = plan_fit(source, data, task, reading, training, own, setup)
        notes = [*(plan.summary.notes or ()), *said]
        summary = plan.summary.replace(label=label, command=command, notes=notes)
        return _carry_out(plan._replace(summary=summary), own, None, logs[label])

    each.output.lacks_only_its_report(None)
    with each.output.running():
        done = each.run(fit_one)
        summary = each.summed_up({label: result.summary for label, (_, result) in done.items()})
        model = ManyLabels({label: one for label, (one, _) in done.items()}, summary.to_json())
        writers = {
            label: [result.write, one.write_record, logs[label].write]
            for label, (one, result) in done.items()
        }
        each.save(summary, writers, model.write)
    return model


def _carry_out(
    plan: FitPlan, looking: Looking, store: Store | None, log: Log
) -> tuple[Classifier, Result]:
    """Features → split → fit → audit → remove, and then the account of it."""
    setup, method = plan.setup, registry.find(plan.summary.method)
    wanted = setup.frozen or stages.needs_parts(method, plan.data, setup)
    tokens = bool(wanted) and Context(plan.data, setup).can_have_parts
    data = stages.features(plan.data, setup, tokens=tokens)
    data = dataclasses.replace(data, inputs=shared(data.inputs))
    with blas.threads_for(data.inputs.shape, len(data.classes)), log.opened():
        return _fitted_on(data, plan, looking, store, log.of(method=plan.summary.method))


def _fitted_on(
    data: Dataset, plan: FitPlan, looking: Looking, store: Store | None, log: Log
) -> tuple[Classifier, Result]:
    (sources, targets), setup, asked = plan.split, plan.setup, plan.summary
    workspace = stages.split(data, sources, setup, asked.seed, store, log)
    with folds.leaving_each_out(data, plan.folds, workspace, asked) as left_out:
        progress.note(f"Fitting {asked.method} on {some(sources, 10)}")
        fitted, method = stages.fit(asked.method, workspace)
        for concern in (concerns := stages.below_frozen(fitted, workspace)):
            warn(concern)
        fitted, findings = audited(fitted, method, workspace)
        each_out = left_out()
    if looking.describe and setup.describer:
        findings = described(findings, setup.describer, asked.seed)

    summary = asked.replace(
        settings=method.as_dict(),
        concerns=[*asked.concerns, *concerns, *each_out.gaps],
        temperature=temperature(fitted, workspace.held_out) * each_out.overconfidence,
    )
    held_out = Examples.answered_by(fitted.alone, workspace.held_out, summary.temperature or 1.0)
    if plan.sensitivity is not None:
        summary = summary.replace(threshold=threshold_for(held_out, plan.sensitivity))
    explainer = _explainer(findings, summary.temperature or 1.0)
    unseen = [evaluation_set(data, name, sources) for name in targets]
    tests = Tests(unseen, each_out.examples, tested_sources(data, sources), looking.by)
    result, parts = (
        account(summary, fitted, findings, workspace, tests),
        findings.evidence.context.parts,
    )
    model = Classifier(
        network=fitted.network,
        classes=data.classes,
        backbone=fitted.backbone or setup.frozen,
        summary=result.summary.to_json(),
        parts=parts.parts if parts and parts.pooled and setup.frozen else None,
        depth=depth_of(plan.data, sources),
        temperature=summary.temperature or 1.0,
        familiar=Familiar.of(fitted, workspace),
        explainer=explainer,
        cutoffs=summary.threshold.cutoffs(data.classes) if summary.threshold else None,
        reference=Reference.of(
            held_out, explainer.traits if explainer else None, each_out.overconfidence
        ),
        seen=Seen.of(workspace.sources, str(asked.request)),
        examples=result.examples,
    )
    return model, result


def _explainer(findings: Findings, temperature: float) -> Explainer | None:
    """None unless the model itself gives the features that its parts and traits are found in."""
    context, effects = findings.evidence.context, Annotator(findings).effects
    if not (context.traits and effects) or context.data.general is not None:
        return None
    return Explainer(context.traits, effects.calibrated(temperature))
