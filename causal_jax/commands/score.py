"""`score`: the PNS scores of features that were made elsewhere."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np

from causal_jax import pns
from causal_jax._internal import devices, storage
from causal_jax._internal.cells import residuals
from causal_jax._internal.layout import SCORES
from causal_jax._internal.wording import warn
from causal_jax.algorithms.linear import BalancedLinear
from causal_jax.algorithms.segment_pns.balanced import LogisticHeads
from causal_jax.algorithms.segment_pns.method import SegmentPNS
from causal_jax.bases.traits import SAMPLE
from causal_jax.commands.options import Reading, command_words
from causal_jax.commands.output import LastStep, Output
from causal_jax.data import checks, gate
from causal_jax.data.images import Images
from causal_jax.data.readers import Columns, Data
from causal_jax.data.record import Dataset, Subset
from causal_jax.data.splits import Split, left_out, split_sources, to_describe
from causal_jax.errors import InputError
from causal_jax.evidence.accuracy import by_domain
from causal_jax.evidence.audit import AuditedModel, Suspects, audit_of
from causal_jax.evidence.examples import Examples
from causal_jax.foreign.linear_head import outputs_of, read_head
from causal_jax.head import Head
from causal_jax.models.weights import weights_digest
from causal_jax.removal.loop import audited, cleaned, context_of
from causal_jax.results import gallery
from causal_jax.results.account import Tests, of_our_classifier, with_audit
from causal_jax.results.result import Result
from causal_jax.results.summary import Summary
from causal_jax.results.verdict import SuspectRecord
from causal_jax.segments import resolve
from causal_jax.suspects import registry
from causal_jax.suspects.protocol import Context
from causal_jax.training import presets
from causal_jax.training.trials import fit_best
from causal_jax.training.workspace import Workspace


class _Scorer(SegmentPNS):
    heads_type = LogisticHeads


@devices.given_the_cores()
def score(
    data: Data,
    *,
    out: str | os.PathLike | None = None,
    head: Head | str | os.PathLike | None = None,
    segments: int = 8,
    basis: str = "raw",
    draws: int = 64,
    seed: int = 0,
    overwrite: bool = False,
    columns: Columns = None,
    encoding: str | None = None,
    then: LastStep | None = None,
) -> pns.Scores:
    """Scores the segments of features, under a head that it fits or under the user's own.

    Args:
        data: a features file, or `(features, labels, domains)`.
        out: a folder for `scores.npz` and the summary that a report is drawn from.
        head: a `Head`, or an `.npz` or `.safetensors` file with `kernel` `[features, classes]` or
            PyTorch's `weight`, and `bias`. All rows outside a training split are then scored, so
            give rows that the head was not fitted on. With no head, one is fitted on four fifths
            and scored on the rest.
        segments: how many equal runs of columns to cut the features into.
        basis: `raw` for the columns as they are, or `aligned`.
        draws, seed: as in `pns.estimate`.
        overwrite: whether to replace scores that are already in `out`.
        columns, encoding: how to read the data, as in `readers.read`.
        then: a last step that is given `out`, such as `write_report`.
    """
    output = Output(out, overwrite, then)
    features = (reading := Reading(columns=columns, encoding=encoding)).read(data)
    if features.holds_images:
        raise InputError("score reads features, and the data holds images; use fit for images")
    settings = {"segments": segments, "basis": basis, "draws": draws}
    method = _Scorer().with_settings(settings)
    method.check("score", len(features.domain_names), images=False)
    if basis == "raw":
        resolve(segments, features.inputs.shape[1])
    elif head is not None:
        raise InputError("your head reads the raw columns; leave out the basis, or the head")
    if not (head is None or isinstance(head, Head)):
        head = read_head(storage.as_path(head))
    features, _, concerns = checks.review(dataclasses.replace(features, official=False))
    sample = to_describe(features, SAMPLE, seed)
    features, unscored = _through_the_gate(features, own_head=head is not None)
    setup, features = presets.choose(features), _with_pictures(features, data)
    request = [features.fingerprint(), features.table_fingerprint(), settings, seed]
    name = "pns" if head is None else "your own head"
    asked = Summary.begin(features, name, setup, seed).replace(
        request=storage.fingerprint([*request, weights_digest(head)]),
        settings=settings,
        command=command_words(data, reading, seed=seed),
        concerns=concerns,
        left_out=unscored,
        notes=list(features.notes),
    )
    saved = output.is_finished_but_for_report(asked.request)

    with output.running():
        if saved and output.folder:
            return pns.Scores.load(output.folder / SCORES)
        if head is None:
            sources = split_sources(features, features.domain_names, seed)
            place = Workspace(sources, dataclasses.replace(setup, validate_on=len(features)), seed)
            context, linear = context_of(place), BalancedLinear()
            audit = audited(cleaned(linear.fit(place), linear, place), context, place)
            fitted, _ = fit_best([method], place)
            result = of_our_classifier(asked, fitted, audit, context, place, Tests())
        else:
            context = Context.fitted_on(sample, features, setup, seed)
            result = _under_own_head(head, context, asked, method)
        if basis == "raw":
            result = _with_segments_named(result, features, segments)
        output.save(asked.request, result.write)
    assert result.scores is not None
    return result.scores


def _through_the_gate(data: Dataset, *, own_head: bool) -> tuple[Dataset, gate.LeftOut]:
    """The user's own head is taken to have been fitted on the data's training split."""
    if own_head:
        why = gate.seen(data, data.listed(Subset.TRAIN))
        data, found = gate.passed(data, why, data.name), gate.tally(why)
        data = data.only(np.unique(data.column("domain")).tolist())
    else:
        found = left_out(data, [Split(data.domain_names, ())])
    if found:
        warn(gate.told(found))
    return data, found


def _with_pictures(features: Dataset, source: Data) -> Dataset:
    """Finds the images that the `paths` name, from here or from the features file's folder."""
    if features.paths is None:
        return features
    beside = [storage.as_path(source).parent] if isinstance(source, str | os.PathLike) else []
    for root in (*beside, Path()):
        files = [root / name for name in features.paths]
        if all(file.is_file() for file in files):
            images = checks.screen(features.with_inputs(Images(files))).inputs
            return dataclasses.replace(features, originals=images)
    warn(f"the report has no pictures, as a path such as {features.paths[0]} names no file")
    return features


def _under_own_head(head: Head, context: Context, summary: Summary, method: SegmentPNS) -> Result:
    data = context.data
    z, width = np.asarray(data.inputs), np.shape(head.kernel)[0]
    if width != z.shape[1]:
        raise InputError(
            f"the head reads {width} features, and the data has {z.shape[1]}; `kernel` must be "
            "[features, classes], and `weight` [classes, features]"
        )
    outputs = (places := outputs_of(data.classes, head(z[:1]).shape[1]))[data.labels]
    domains, key = np.array(data.domain_names)[data.domains], jax.random.key(summary.seed)
    options: Any = {"segments": method.segments, "draws": method.draws, "groups": data.groups}
    scores = pns.estimate(key, head, z, outputs, domains, **options)
    logits = np.asarray(head(z))[:, places]
    examples = Examples.of_logits(data, logits)
    context = dataclasses.replace(context, answers=examples.answers)
    suspects = Suspects(registry.usual(context))
    audit = audit_of(AuditedModel(examples, is_foreign=True), suspects, summary.seed)
    pictures = {}
    if data.images is not None:
        centred, masks = z - z.mean(axis=0), resolve(method.segments, z.shape[1]).masks
        alone = [np.asarray(head(z - centred * ~mask))[:, places] for mask in masks]
        pictures = gallery.surest_examples(alone, data)
    result = Result(summary.replace(sources=by_domain(examples)), scores, pictures)
    return with_audit(result, audit, context, {"test": [data]})


def _with_segments_named(result: Result, data: Dataset, count: int) -> Result:
    """Says in which of the user's columns each shortcut lies: those that move with it."""
    if not (result.summary.shortcuts and result.examples):
        return result
    data = data.take(np.isin(np.asarray(data.numbers), result.examples["row"].to_numpy()))
    z = residuals(np.asarray(data.inputs), data.labels, data.domains)
    z, masks = z / z.std(axis=0).clip(1e-9), resolve(count, z.shape[1]).masks

    def named(shortcut: SuspectRecord) -> SuspectRecord:
        values = np.stack(result.examples[f"values:{shortcut.name}"].to_numpy())  # type: ignore[index]
        links = np.square(residuals(values, data.labels, data.domains).T @ z).sum(axis=0)
        shares = masks @ links / links.sum().clip(1e-30)
        return shortcut.replace(segments=np.flatnonzero(shares >= 2 / count).tolist() or None)

    summary = result.summary.replace(shortcuts=list(map(named, result.summary.shortcuts)))
    return dataclasses.replace(result, summary=summary)
