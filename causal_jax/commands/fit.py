"""`fit`: from labelled data to a saved classifier and its audit, in one call."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

from causal_jax._internal import progress
from causal_jax._internal.wording import some
from causal_jax.algorithms import registry
from causal_jax.backbones.backbone import unchanging
from causal_jax.classifier.calibration import temperature
from causal_jax.classifier.loading import load
from causal_jax.classifier.many import ManyLabels
from causal_jax.classifier.model import Classifier
from causal_jax.classifier.threshold import threshold_for
from causal_jax.commands import folds, stages
from causal_jax.commands.each_label import Run, for_each_label
from causal_jax.commands.fit_plan import FitOptions, FitPlan, plan_fit
from causal_jax.commands.options import AuditOptions, Reading, Training
from causal_jax.commands.output import LastStep, Output
from causal_jax.data.readers import Columns, Data
from causal_jax.data.record import Dataset
from causal_jax.data.screening import depth_of
from causal_jax.data.splits import evaluation_set, tested_sources
from causal_jax.evidence.examples import Examples
from causal_jax.removal.loop import audited, cleaned, context_of, for_other_sources
from causal_jax.results.account import Tests, of_our_classifier
from causal_jax.results.clinical import Threshold
from causal_jax.rule import Rule
from causal_jax.training.checkpoints import Store
from causal_jax.training.fitted import Fitted
from causal_jax.training.log import Callback, Log
from causal_jax.training.trials import note_plan
from causal_jax.training.workspace import Workspace


@unchanging()
def fit(
    data: Data,
    *,
    out: str | os.PathLike | None = None,
    method: str | None = None,
    targets: Sequence[str] = (),
    backbone: Any = None,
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
    accept: str | Sequence[str] = (),
    review: str | os.PathLike | None = None,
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
        backbone: a timm or Transformers name or folder, an ONNX file, a PyTorch or Flax module, a
            function, or `none` to train a small encoder from scratch. The default is DINOv2-small,
            or `none` for arrays of images up to 32 pixels a side.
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
        accept: the suspects that may count, by the same names.
        review: the `review.json` of an earlier run, whose answers apply here too.
        describe: whether to name the suspects in words, with a SigLIP.
        describer: that SigLIP's hub name or folder, if not the default.
        sample: how many examples to use, for a first verdict. A later fit reuses their features.
        by: a column of the data's table, to group the test split by.
        sensitivity: what a threshold should reach on held-out examples of a yes-or-no task.
        columns, encoding: how to read the data, as in `readers.read`.
        callback: is given each line of `training.jsonl` as a dict, while training goes on.
        then: a last step that is given `out`, such as `write_report`.
    """
    output = Output(out, overwrite, then, with_model=True)
    audit_options = AuditOptions(ignore, accept, review, describe, describer, by)
    task = FitOptions(method, targets, sample, seed, sensitivity)
    reading = Reading(splits, columns, encoding, skip_unreadable)
    training = Training(backbone, fine_tune, size, settings, trials, steps, batch_size, precision)
    registry.find(method or "pns")
    plan = plan_fit(data, task, reading, training, audit_options)
    saved = output.is_finished_but_for_report(plan.request)
    with output.running() as store:
        note_plan(plan.setup, *plan.loops)
        if saved and output.folder:
            return load(output.folder, backbone=plan.setup.frozen)
        with output.log(plan.request, callback).opened() as log:
            done = for_each_label(
                plan.with_features(), functools.partial(_fit_label, plan, store, log)
            )
        labels: Any = {label: run.model for label, run in done.labels.items()}
        model = done.model or ManyLabels(labels, done.result.summary.to_json())
        output.save(plan.request, done.write, model.write, log.write)
        del plan, done  # The report is drawn from the files, and may need the features' memory.
    return model


def _fit_label(
    plan: FitPlan, store: Store | None, log: Log, label: str | None, data: Dataset
) -> Run:
    """Split → fit → remove → calibrate → audit, and then the account of it."""
    (sources, targets), each_out, setup, asked = plan.of_label(label, data)
    log = log.of(method=plan.method, **{"label": label} if label else {})
    workspace = stages.split(data, sources, setup, asked.seed, store, log)
    context = context_of(workspace)
    # The folds go first, as each one that finishes clears the checkpoints.
    left_out = folds.leaving_each_out(data, each_out, for_other_sources(workspace, context), asked)
    progress.note(f"Fitting {asked.method} on {some(sources, 10)}")
    plain, method = stages.fit(asked.method, workspace)
    concerns = stages.below_frozen(plain, workspace)
    model = cleaned(plain, method, workspace, context)
    rule, threshold = _calibrated(model.fitted, workspace, left_out, plan.task.sensitivity)
    audit = audited(model, context, workspace, rule)

    summary = asked.replace(
        settings=method.as_dict(),
        concerns=[*asked.concerns, *concerns, *left_out.gaps],
        temperature=rule.temperature,
        threshold=threshold,
    )
    unseen = [evaluation_set(data, name, sources) for name in targets]
    tests = Tests(unseen, left_out.examples, tested_sources(data, sources), plan.audit_options.by)
    result = of_our_classifier(summary, model.fitted, audit, context, workspace, tests)
    saved = Classifier.of(model.fitted, rule, context, workspace, result, left_out.overconfidence)
    return Run(result, dataclasses.replace(saved, depth=depth_of(plan.data, sources)))


def _calibrated(
    fitted: Fitted, workspace: Workspace, left_out: folds.Folds, sensitivity: float | None
) -> tuple[Rule, Threshold | None]:
    held_out = workspace.sources.validation
    rule = Rule(temperature(fitted, held_out) * left_out.overconfidence)
    if sensitivity is None:
        return rule, None
    threshold = threshold_for(Examples.answered_by(fitted.alone, held_out, rule), sensitivity)
    return rule._replace(cutoffs=threshold.cutoffs(held_out.classes)), threshold
