"""Testing the tester: how strong a shortcut must be, to be noticed in these very features."""

import bisect
import dataclasses

import numpy as np

from causal_jax._internal.cells import residuals
from causal_jax.bases.traits import SAMPLE, Traits
from causal_jax.data.record import Dataset
from causal_jax.data.splits import stratified
from causal_jax.suspects.protocol import Context
from causal_jax.suspects.trait import Trait

GAPS = (2.0, 3.0, 4.0, 6.0, 8.0)
"""Between two states of a planted cue, in standard deviations within a class."""
AGREES, STATES = 0.97, 4
"""A cue that seldom misleads costs the most, and is the hardest to see. So we plant one."""
MATCH = 0.5
"""The correlation with the planted cue, within the classes, from which a trait is that cue."""


def weakest_found(context: Context, seed: int) -> float | None:
    """The least of the `GAPS` at which a cue that nobody named becomes a suspect, if any does.

    The cue has a state for each class, up to four, and nearly always takes its class's. Each
    lies along a random direction in which the features already vary. A group shares one state.
    """
    rng, data = np.random.default_rng(seed), context.data
    assert data.vectors is not None
    z = Traits(context.traits_embedded, 0 * data.vectors[0], np.eye(0)).centred(data.vectors)
    cue, rows = _cue(data, rng), stratified(data, SAMPLE, seed)
    within, own = (residuals(each, data.labels, data.domains) for each in (z, cue))
    directions = np.linalg.qr(within.T @ rng.normal(size=own.shape).astype(np.float32))[0]
    directions *= (within @ directions).std(axis=0) / np.sqrt(2)
    shift = cue[:, : directions.shape[1]] @ directions.T

    def is_found(gap: float) -> bool:
        planted, cells = z + gap * shift, (data.labels[rows], data.domains[rows])
        traits = Traits.fit(planted[rows], *cells, embedded=False, seed=seed)
        some = dataclasses.replace(data, general=planted)
        suspects = Trait.find(dataclasses.replace(context, data=some, traits=traits))
        seen = (residuals(s.values(some), data.labels, data.domains)[:, 0] for s in suspects)
        lengths = np.linalg.norm(own, axis=0)
        return any((abs(x @ own) > MATCH * np.linalg.norm(x) * lengths).any() for x in seen)

    at = bisect.bisect_left(GAPS, True, key=is_found)
    return GAPS[at] if at < len(GAPS) else None


def _cue(data: Dataset, rng: np.random.Generator) -> np.ndarray:
    """`[n, states]`, one-hot."""
    labels = np.unique(data.labels, return_inverse=True)[1]
    states = min(int(labels.max()) + 1, STATES)
    slips = rng.integers(1, states, len(data)) * (rng.random(len(data)) >= AGREES)
    if data.groups is not None:
        slips = slips[np.unique(data.groups, return_inverse=True)[1]]
    return np.eye(states, dtype=np.float32)[(labels + slips) % states]
