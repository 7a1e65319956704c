"""`fit`: from labelled data to a saved classifier and its audit, in one call."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

from causal_jax._internal import progress, storage
from causal_jax._internal.wording import recording, some, warn
from causal_jax.algorithms import registry
from causal_jax.audit import ignoring
from causal_jax.audit.accuracy import measure, probabilities
from causal_jax.audit.evaluation import evaluation, mistake_pictures
from causal_jax.audit.fitted import audit_fitted
from causal_jax.audit.output import Output, Then
from causal_jax.audit.proof import with_findings
from causal_jax.audit.result import Audit
from causal_jax.audit.summary import Summary
from causal_jax.audit.words import Words, described
from causal_jax.classifier import folds, request, stages
from causal_jax.classifier.calibration import temperature
from causal_jax.classifier.familiar import Familiar
from causal_jax.classifier.model import Classifier, load
from causal_jax.data import gate, readers, screening
from causal_jax.data.readers import Columns, Data
from causal_jax.data.record import Dataset, Subset
from causal_jax.data.seen import Seen
from causal_jax.data.splits import Split, evaluation_set, left_out, tested_sources
from causal_jax.training import forecast, presets
from causal_jax.training.fitted import Fitted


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
    columns: Columns = None,
    encoding: str | None = None,
    then: Then | None = None,
) -> Classifier:
    """Fits a classifier on the sources, looks for its shortcuts, and measures it on unseen data.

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
        ignore: what the model must not rely on: `background`, `part:7`, `column:place`, `blur`,
            `words:snow` and so on. The report names the choices.
        describe: whether to name parts and shortcuts, and look for more, with a SigLIP.
        describer: that SigLIP's hub name or folder, if not the default.
        sample: how many examples to use, for a first verdict. A later fit reuses their features.
        by: a column of the data's table, to group the test split by.
        columns, encoding: how to read the data, as in `readers.read`.
        then: a last step that is given `out`, such as `write_report`.
    """
    arguments = {k: v for k, v in locals().items() if k not in ("data", "out", "overwrite", "then")}
    output = Output(out, overwrite, then, with_model=True)
    registry.find(method or "pns")

    raw = readers.read(data, splits=splits, columns=columns, encoding=encoding)
    with recording() as said:
        raw = request.sampled(raw, sample, seed)
        sources, targets = request.sides(raw, targets)
        budget: dict[str, Any] = {"steps": steps, "batch_size": batch_size}
        encoder: dict[str, Any] = {"backbone": backbone, "fine_tune": fine_tune, "size": size}
        setup = presets.choose(
            raw, trials=trials, settings=settings, precision=precision, **budget, **encoder
        )
        setup = dataclasses.replace(setup, ignore=ignoring.checked(ignore, raw, setup))
        method = method or request.default_method(setup)
        registry.check([method], setup, len(sources))
        request.warn_of_unused(method, setup, budget)
    raw.column(by or "domain")
    setup = request.with_words(setup, raw, describe, describer)

    review = stages.check(raw, skip_unreadable, sources, setup.size)
    raw, concerns, contents = review.data, review.concerns, review.data.fingerprint()
    revision, tests = registry.find(method).revision, [] if targets else folds.splits_of(sources)
    wishes = [method, revision, setup.describe_all(), targets, seed, by, describe]
    asked = Summary.begin(raw, method, setup, seed).replace(
        data=contents,
        request=storage.fingerprint(
            [contents, raw.table_fingerprint(), setup.describer_key, *wishes]
        ),
        command=request.command(data, arguments | {"targets": targets, "ignore": setup.ignore}),
        unseen_by="targets" if targets else "leaving each out",
        left_out=_through_the_gate(raw, Split(sources, targets), tests),
        notes=[*raw.notes, *said],
    )
    saved = output.lacks_only_its_report(asked.request)
    runs = (1 + len(tests)) * registry.find(method).loops

    with output.running() as store, forecast.planned(setup, runs, len(sources)):
        if saved and output.folder:
            return load(output.folder)
        prepared = stages.features(
            raw, setup, tokens=stages.needs_parts(registry.find(method), setup)
        )
        workspace = stages.split(prepared, sources, setup, seed, store)
        each_out = (
            folds.LeftOut({}, [], [])
            if targets
            else folds.leave_each_out(prepared, workspace, asked)
        )
        progress.note(f"Fitting {method} on {some(sources, 10)}")
        fitted, chosen = stages.fit(method, workspace)
        for concern in stages.below_frozen(fitted, workspace):
            warn(concern)
            concerns.append(concern)
        findings = stages.audit(fitted, chosen, workspace)
        fitted = stages.remove(findings, fitted, chosen, workspace)
        if describe and setup.describer:
            findings = described(findings, Words(setup.describer), seed)

        held = {name: evaluation_set(prepared, name, sources) for name in targets}
        summary = asked.replace(
            settings=chosen.as_dict(),
            unseen=each_out.accuracy | {name: measure(fitted, part) for name, part in held.items()},
            concerns=concerns + each_out.gaps,
            temperature=temperature(fitted, workspace.held_out) * each_out.overconfidence,
        )
        audit = with_findings(audit_fitted(fitted, workspace, summary, held), findings)
        audit = _with_the_test(audit, fitted, tested_sources(prepared, sources), by)
        model = Classifier(
            fitted.network,
            raw.classes,
            fitted.backbone or setup.frozen,
            audit.summary.to_json(),
            findings.evidence.cut.parts if findings.evidence.cut and setup.frozen else None,
            screening.depth_of(raw, sources),
            summary.temperature or 1.0,
            Familiar.of(fitted, workspace),
            Seen.of(workspace.sources, str(asked.request)),
        )
        output.save(asked.request, audit.write, model.write_with_record)
    return model


def _through_the_gate(data: Dataset, split: Split, folds: Sequence[Split]) -> gate.LeftOut:
    """Counts what will not be scored. A test with nothing left is refused before the long work."""
    sources, targets = split
    for name in targets:
        evaluation_set(data, name, sources)
    tested_sources(data, sources)
    own = [
        name for name in sources if data.listed(Subset.TEST)[data.column("domain") == name].any()
    ]
    if found := left_out(data, [Split(sources, (*targets, *own)), *folds]):
        warn(gate.told(found))
    return found


def _with_the_test(audit: Audit, fitted: Fitted, test: Dataset | None, by: str | None) -> Audit:
    """Scores the saved model, and the one before any removal, on the sources' own test split."""
    if test is None:
        return audit
    chances = probabilities(fitted, test, audit.summary.temperature or 1.0)
    summary = audit.summary.replace(test=evaluation(chances, test, by, "test split"))
    if any(shortcut.removed for shortcut in summary.shortcuts or ()):
        before = probabilities(fitted.controls["before"][0], test)
        summary = summary.replace(test_before=evaluation(before, test, by, "test split"))
    return Audit(summary, audit.scores, {**audit.gallery, **mistake_pictures(chances, test)})
