"""The audit of a classifier that we fitted."""

from collections.abc import Mapping

import numpy as np

from causal_jax.algorithms.segment_pns.heads import OnSegments
from causal_jax.audit import accuracy, gallery
from causal_jax.audit.result import Audit
from causal_jax.audit.summary import Curve, KeptSegments, Summary
from causal_jax.data.record import Dataset
from causal_jax.training.fitted import Fitted
from causal_jax.training.workspace import Workspace

CURVE_UP_TO = 16
"""With more segments than this, accuracy against K* is measured at this many values."""


def audit_fitted(
    fitted: Fitted, workspace: Workspace, summary: Summary, targets: Mapping[str, Dataset]
) -> Audit:
    """Adds to `summary` the accuracy on each source, and all that can be said of the segments.

    Accuracy against K* is measured on the `targets`, or on the sources if there are none.
    """
    held_out = workspace.held_out
    sources = {n: accuracy.measure(fitted, held_out.only([n])) for n in held_out.domain_names}
    summary = summary.replace(sources=sources)
    [fitted] = fitted.controls.get("before", [fitted])
    if not isinstance(fitted, OnSegments):
        return Audit(summary)
    heads, cues = fitted.heads, fitted.cues()
    alone = heads.each_alone()
    probes = dict(zip(cues.segments.names, cues.each_alone(), strict=True)) if cues else {}
    segments = KeptSegments(
        fitted.ranking,
        fitted.agreement_weight,
        fitted.kept,
        alone=[probe.validation.tolist() for probe in alone],
        cues={source: probe.validation.tolist() for source, probe in probes.items()},
        curve=_curve(fitted, targets),
        applied=fitted.applied,
    )
    arrays = {}
    if held_out.images is not None:
        z = np.asarray(heads.representation.sources.validation.inputs)
        networks = [probe.network for probe in (*alone, *probes.values())]
        arrays = gallery.drivers(networks, held_out, workspace.setup.frozen)
        if (generator := heads.representation.generator) is not None:
            arrays |= gallery.swaps(generator, heads.segments, fitted.kept, z, held_out)
    return Audit(summary.replace(segments=segments), heads.scores, arrays)


def _curve(fitted: OnSegments, targets: Mapping[str, Dataset]) -> Curve:
    """Mean accuracy against K*, for the best segments and for the controls."""
    ks = np.unique(np.linspace(1, len(fitted.order), CURVE_UP_TO).round().astype(int)).tolist()
    runs = [fitted.heads.with_controls(fitted.order, k) for k in ks]
    if targets:
        by_domain = [accuracy.hits(runs, data) for data in targets.values()]
        points = [
            {name: [right[name].mean() for right in same_k] for name in same_k[0]}
            for same_k in zip(*by_domain, strict=True)
        ]
    else:
        points = [
            {name: [member.validation for member in group] for name, group in run.family.items()}
            for run in runs
        ]
    lines = {name: [float(np.mean(point[name])) for point in points] for name in points[0]}
    return Curve("targets" if targets else "sources", ks, **lines)
