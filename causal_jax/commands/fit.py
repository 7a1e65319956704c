"""`fit`: from labelled data to a saved classifier and its audit, in one call."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

from causal_jax._internal import blas, progress
from causal_jax._internal.wording import some, warn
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
from causal_jax.commands.each_label import Run, for_each_label
from causal_jax.commands.fit_plan import FitPlan, LabelPlan, Task, plan_fit
from causal_jax.commands.options import Looking, Reading, Training
from causal_jax.commands.output import LastStep, Output
from causal_jax.commands.removal_loop import audited
from causal_jax.data.readers import Columns, Data
from causal_jax.data.record import Dataset
from causal_jax.data.rows import shared
from causal_jax.data.screening import depth_of
from causal_jax.data.seen import Seen
from causal_jax.data.splits import evaluation_set, tested_sources
from causal_jax.evidence.account import Tests, account
from causal_jax.evidence.annotation import Annotator
from causal_jax.evidence.examples import Examples
from causal_jax.evidence.findings import Findings
from causal_jax.evidence.naming import described
from causal_jax.rule import Rule
from causal_jax.suspects.protocol import Context
from causal_jax.training import forecast
from causal_jax.training.checkpoints import Store
from causal_jax.training.fitted import Fitted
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
    plan = plan_fit(data, task, reading, training, looking)
    saved = output.lacks_only_its_report(plan.request)
    with output.running() as store, forecast.planned(plan.setup, *plan.loops):
        if saved and output.folder:
            return load(output.folder)
        with output.log(plan.request, callback).opened() as log:
            done = for_each_label(_prepared(plan), functools.partial(_fit_label, plan, store, log))
        labels: Any = {label: run.model for label, run in done.labels.items()}
        model = done.model or ManyLabels(labels, done.result.summary.to_json())
        output.save(plan.request, done.write, model.write, log.write)
    return model


def _prepared(plan: FitPlan) -> Dataset:
    """The features, which all labels share, and the altered copies that they reveal."""
    setup, method = plan.setup, registry.find(plan.method)
    wanted = setup.frozen or stages.needs_parts(method, plan.data, setup)
    tokens = bool(wanted) and Context(plan.data, setup).can_have_parts
    data = stages.features(plan.data, setup, tokens=tokens)
    return dataclasses.replace(stages.with_altered_copies(data), inputs=shared(data.inputs))


def _fit_label(
    plan: FitPlan, store: Store | None, log: Log, label: str | None, data: Dataset
) -> Run:
    log = log.of(method=plan.method, **{"label": label} if label else {})
    with blas.threads_for(data.inputs.shape, len(data.classes)):
        return _fitted_on(data, plan.of_label(label, data), plan, store, log)


def _fitted_on(data: Dataset, own: LabelPlan, plan: FitPlan, store: Store | None, log: Log) -> Run:
    """Split → fit → audit → remove, and then the account of it."""
    (sources, targets), setup, asked, looking = own.split, own.setup, own.summary, plan.looking
    workspace = stages.split(data, sources, setup, asked.seed, store, log)
    with folds.leaving_each_out(data, own.folds, workspace, asked) as left_out:
        progress.note(f"Fitting {asked.method} on {some(sources, 10)}")
        fitted, method = stages.fit(asked.method, workspace)
        for concern in (concerns := stages.below_frozen(fitted, workspace)):
            warn(concern)
        validation, sensitivity = workspace.sources.validation, plan.task.sensitivity
        each_out, threshold = left_out(), None

        def rule_for(final: Fitted) -> Rule:
            nonlocal threshold
            rule = Rule(temperature(final, validation) * each_out.overconfidence)
            if sensitivity is None:
                return rule
            threshold = threshold_for(
                Examples.answered_by(final.alone, validation, rule), sensitivity
            )
            return rule._replace(cutoffs=threshold.cutoffs(data.classes))

        fitted, findings = audited(fitted, method, workspace, rule_for)
    if looking.describe and setup.describer:
        findings = described(findings, setup.describer, asked.seed)
    rule, explainer = findings.evidence.rule, _explainer(findings)
    summary = asked.replace(
        settings=method.as_dict(),
        concerns=[*asked.concerns, *concerns, *each_out.gaps],
        temperature=rule.temperature,
        threshold=threshold,
    )
    held_out = Examples.answered_by(fitted.alone, validation, rule)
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
        temperature=rule.temperature,
        familiar=Familiar.of(fitted, workspace),
        explainer=explainer,
        cutoffs=rule.cutoffs,
        reference=Reference.of(
            held_out, explainer.traits if explainer else None, each_out.overconfidence
        ),
        seen=Seen.of(workspace.sources, str(asked.request)),
        examples=result.examples,
    )
    return Run(result, model)


def _explainer(findings: Findings) -> Explainer | None:
    """None unless the model itself gives the features that its parts and traits are found in."""
    context, effects = findings.evidence.context, Annotator(findings).effects
    if not (context.traits and effects) or context.data.general is not None:
        return None
    return Explainer(context.traits, effects)
