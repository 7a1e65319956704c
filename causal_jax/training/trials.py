"""Fitting several settings of one method, and choosing among them."""

from collections.abc import Sequence
from itertools import starmap

from causal_jax._internal import blas, devices
from causal_jax._internal.overlap import side_by_side
from causal_jax.errors import DivergedError
from causal_jax.training.cohort import Search
from causal_jax.training.fitted import Fitted, Outcome
from causal_jax.training.loop import train_together
from causal_jax.training.method import Method
from causal_jax.training.protocol import GradientMethod
from causal_jax.training.workspace import Workspace

TOGETHER_ON_CPU = 5
"""The most runs on features that share one `vmap` on a CPU. More would leave its cache."""
SHORT_STEPS = 1000
"""Runs on features up to this long may train on other threads, where a signal can't stop them."""


def fit_trials(
    trials: Sequence[Sequence[Method]], workspaces: Sequence[Workspace]
) -> list[list[Outcome]]:
    """Fits `trials[i]`, settings of one method, on `workspaces[i]`, together where that pays."""
    if not isinstance(trials[0][0], GradientMethod):
        return [
            [_fit(m, place) for m in row] for row, place in zip(trials, workspaces, strict=True)
        ]
    images = workspaces[0].sources.train.holds_images
    if not images and not devices.on_cpu():
        return _train(trials, workspaces)
    size = 1 if images else TOGETHER_ON_CPU
    jobs = [
        ([row[start : start + size]], [place])
        for row, place in zip(trials, workspaces, strict=True)
        for start in range(0, len(row), size)
    ]
    short = not images and workspaces[0].setup.steps <= SHORT_STEPS
    done = side_by_side(lambda job: _train(*job), jobs) if short else starmap(_train, jobs)
    runs = [run for [cohort] in done for run in cohort]
    return [runs[start : start + len(trials[0])] for start in range(0, len(runs), len(trials[0]))]


def best_trial(outcomes: Sequence[Outcome]) -> int:
    """The trial with the best source validation. A tie goes to the earlier; 0 is the default."""
    scores = [run.validation.mean() if isinstance(run, Fitted) else -1 for run in outcomes]
    return scores.index(max(scores))


def fit_best(trials: Sequence[Method], workspace: Workspace) -> tuple[Fitted, Method]:
    """The trial that does best on source validation, and its settings."""
    [outcomes] = fit_trials([trials], [workspace])
    best = best_trial(outcomes)
    if isinstance(fitted := outcomes[best], DivergedError):
        raise fitted
    return fitted, trials[best]


def _fit(method: Method, workspace: Workspace) -> Outcome:
    data = workspace.sources.train
    try:
        with blas.threads_for(data.inputs.shape, len(data.classes)):
            return method.fit(workspace)
    except DivergedError as error:
        return error


def _train(
    trials: Sequence[Sequence[Method]], workspaces: Sequence[Workspace]
) -> list[list[Outcome]]:
    searches = [
        Search([m for m in row if isinstance(m, GradientMethod)], place.sources, place.seed)
        for row, place in zip(trials, workspaces, strict=True)
    ]
    return train_together(searches, workspaces[0].setup, workspaces[0].checkpoints)
