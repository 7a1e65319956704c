"""`fit`: from labelled data to a saved classifier and its audit, in one call."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from causal_jax._internal import progress, storage
from causal_jax._internal.run_folder import MODEL
from causal_jax.algorithms import registry
from causal_jax.audit.accuracy import measure
from causal_jax.audit.fitted import audit_fitted
from causal_jax.audit.output import Output, Then
from causal_jax.audit.result import read_summary
from causal_jax.audit.summary import Summary
from causal_jax.classifier import folds, stages
from causal_jax.classifier.model import Classifier, load
from causal_jax.data import readers
from causal_jax.data.readers import Data
from causal_jax.data.splits import evaluation_set, given
from causal_jax.training import presets


def fit(
    data: Data,
    *,
    out: str | os.PathLike | None = None,
    method: str = "pns",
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
    then: Then | None = None,
) -> Classifier:
    """Fits a classifier on the source domains, and measures it on domains that it did not see.

    Args:
        data: a folder, archive, manifest or features file, or `(inputs, labels, domains)`.
        out: a folder for the model and its audit. An interrupted fit resumes from it.
        method: a name such as `pns`, `erm` or `cace-nd`.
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
        then: a last step that is given `out`, such as `write_report`.
    """
    output = Output(out, overwrite, then, also=[MODEL])
    revision = registry.find(method).revision
    raw = readers.read(data, splits=splits)
    targets = [targets] if isinstance(targets, str) else list(targets)
    sources = given(raw.domain_names, targets=targets).sources if targets else raw.domain_names
    setup = presets.choose(
        raw,
        backbone=backbone,
        fine_tune=fine_tune,
        size=size,
        precision=precision,
        trials=trials,
        steps=steps,
        batch_size=batch_size,
        settings=settings,
    )
    registry.check([method], setup, len(sources))
    raw, concerns = stages.check(raw, skip_unreadable=skip_unreadable)
    request = [raw.fingerprint(), method, revision, setup.describe_all(), targets, seed]
    asked = Summary.begin(raw, method, setup, seed).replace(
        request=storage.fingerprint(request), unseen_by="targets" if targets else "leaving each out"
    )
    saved = output.lacks_only_its_report(asked)

    with output.running() as store:
        if saved and output.folder:
            model = load(output.folder)  # It is an older one if the run was stopped while saving.
            if model.summary.get("request") == read_summary(output.folder)[0].request:
                return model
        prepared = stages.features(raw, setup)
        unseen, notes = ({}, []) if targets else folds.leave_each_out(prepared, setup, asked, store)
        progress.note(f"Fitting {method} on {', '.join(sources)}")
        workspace = stages.split(prepared, sources, setup, seed, store)
        fitted, chosen = stages.fit(method, workspace)
        held = {name: evaluation_set(prepared, name) for name in targets}
        unseen |= {name: measure(fitted, part) for name, part in held.items()}
        summary = asked.replace(settings=chosen.as_dict(), unseen=unseen, concerns=concerns + notes)
        audit = audit_fitted(fitted, workspace, summary, held)
        model = Classifier(fitted.network, raw.classes, setup.frozen, audit.summary.to_json())
        if folder := output.writable:
            audit.save(folder)
            model.save(folder, overwrite=True)
    return model
