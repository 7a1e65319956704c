"""The stages that `fit` and a sweep share: check → features → split → fit."""

import dataclasses
import math
from collections.abc import Sequence

import jax
import numpy as np

from causal_jax.algorithms import registry
from causal_jax.backbones.extraction import extract_features
from causal_jax.data import checks
from causal_jax.data.images import Images
from causal_jax.data.record import Dataset
from causal_jax.data.splits import split_sources
from causal_jax.errors import DivergedError
from causal_jax.training.checkpoints import Store
from causal_jax.training.fitted import Fitted
from causal_jax.training.method import Method
from causal_jax.training.setup import Setup
from causal_jax.training.trials import best_trial, fit_trials
from causal_jax.training.workspace import Workspace

DECODE_ONCE_UP_TO = 2**30
"""Small images whose pixels take up to this many bytes are held in memory, and not streamed."""


def check(data: Dataset, *, skip_unreadable: bool = False) -> tuple[Dataset, list[str]]:
    """The readable examples with their duplicates grouped, and what could make results mislead."""
    return checks.review(checks.screen(data, skip_unreadable=skip_unreadable))


def features(data: Dataset, setup: Setup) -> Dataset:
    """The data as methods see it: features from the frozen backbone, or images of one size."""
    images = data.inputs.resized(setup.size) if isinstance(data.inputs, Images) else data.inputs
    if setup.frozen:
        vectors = extract_features(setup.frozen, images, precision=setup.precision)
        return dataclasses.replace(data, inputs=vectors, originals=images)
    small = jax.process_count() == 1 and math.prod(images.shape) <= DECODE_ONCE_UP_TO
    if isinstance(images, Images) and small and not setup.backbone:
        images = images[np.arange(len(data))]
    return data.with_inputs(images)


def split(
    data: Dataset, sources: Sequence[str], setup: Setup, seed: int, store: Store | None = None
) -> Workspace:
    """The named domains alone, with their validation examples set apart."""
    return Workspace(split_sources(data, sources, seed), setup, seed, store)


def fit(name: str, workspace: Workspace) -> tuple[Fitted, Method]:
    """The trial of a method that does best on source validation, and its settings."""
    trials = registry.trials(name, workspace.setup, workspace.seed)
    [outcomes] = fit_trials([trials], [workspace])
    best = best_trial(outcomes)
    if isinstance(fitted := outcomes[best], DivergedError):
        raise fitted
    return fitted, trials[best]
