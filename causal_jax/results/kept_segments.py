"""What segment PNS kept, how its controls do, and the pictures of each segment."""

from collections.abc import Sequence

import numpy as np

from causal_jax.algorithms.segment_pns.heads import OnSegments
from causal_jax.data.record import Dataset
from causal_jax.results import gallery
from causal_jax.results.result import Result
from causal_jax.results.summary import Curve, KeptSegments, Summary
from causal_jax.training.answers import hits
from causal_jax.training.fitted import Fitted
from causal_jax.training.workspace import Workspace

CURVE_UP_TO = 16
"""With more segments than this, accuracy against K* is measured at this many values."""


def with_segments(
    summary: Summary, fitted: Fitted, workspace: Workspace, targets: Sequence[Dataset]
) -> Result:
    """`summary`, with all that can be said of the segments that a classifier of ours kept.

    Accuracy against K* is measured on the `targets`, or on the sources if there are none.
    """
    held_out = workspace.held_out
    [fitted] = fitted.controls.get("before", [fitted])
    if not isinstance(fitted, OnSegments):
        return Result(summary)
    heads, alone = fitted.heads, fitted.heads.each_alone()
    segments = KeptSegments(
        fitted.ranking,
        fitted.agreement_weight,
        fitted.kept,
        alone=[probe.validation.tolist() for probe in alone],
        cues={},
        curve=_curve(fitted, targets),
        applied=fitted.applied,
    )
    arrays = {}
    if held_out.images is not None:
        z = np.asarray(heads.representation.sources.validation.inputs)
        networks = [probe.network for probe in alone]
        arrays = gallery.drivers(networks, held_out, workspace.setup.frozen)
        if (generator := heads.representation.generator) is not None:
            arrays |= gallery.swaps(generator, heads.segments, fitted.kept, z, held_out)
    return Result(summary.replace(segments=segments), heads.scores, arrays)


def _curve(fitted: OnSegments, targets: Sequence[Dataset]) -> Curve:
    """Mean accuracy against K*, for the best segments and for the controls."""
    ks = np.unique(np.linspace(1, len(fitted.order), CURVE_UP_TO).round().astype(int)).tolist()
    runs = fitted.heads.for_each(fitted.order, ks)
    if targets:
        by_domain = [hits(runs, data) for data in targets]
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
