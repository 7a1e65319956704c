"""Fitting several settings of one method, and choosing among them."""

from collections.abc import Sequence
from typing import Any

from causal_jax._internal import devices, progress
from causal_jax._internal.wording import count
from causal_jax.errors import DivergedError
from causal_jax.models.network import Network
from causal_jax.training.cohort import Search
from causal_jax.training.fitted import Fitted, Outcome
from causal_jax.training.loop import train, train_together
from causal_jax.training.method import Method
from causal_jax.training.protocol import GradientMethod
from causal_jax.training.setup import Setup
from causal_jax.training.workspace import Workspace

TOGETHER_ON_CPU = 5
"""The most runs on features that share one `vmap` on a CPU. More would leave its cache."""


def note_plan(setup: Setup, runs: int, sources: float) -> None:
    """Says how much training on images is about to start, while the user can still change it."""
    if setup.trains_on_images:
        images = round(runs * setup.trials * setup.steps * setup.batch_size * sources)
        progress.note(
            f"Plan: {count(runs, 'run')} × {count(setup.trials, 'trial')} × "
            f"{count(setup.steps, 'step')}, or {count(images, 'image')} to train on. "
            "Fewer --steps, --trials or methods shorten it."
        )


def fit_trials(
    trials: Sequence[Sequence[Method]], workspaces: Sequence[Workspace]
) -> list[list[Outcome]]:
    """Fits `trials[i]`, settings of one method, on `workspaces[i]`, together where that pays."""
    if not isinstance(trials[0][0], GradientMethod):
        return [
            [_fit(method, place.labelled(trial=at)) for at, method in enumerate(row)]
            for row, place in zip(trials, workspaces, strict=True)
        ]
    setup, store = workspaces[0].setup, workspaces[0].checkpoints
    images, total = workspaces[0].sources.train.holds_images, len(trials[0])
    pairs = list(zip(trials, workspaces, strict=True))
    if not images and not devices.on_cpu():
        return train_together([_search(*pair, range(total)) for pair in pairs], setup, store)
    size = 1 if images else TOGETHER_ON_CPU
    groups = [range(start, min(start + size, total)) for start in range(0, total, size)]
    return [
        [run for some in groups for run in train_together([_search(*pair, some)], setup, store)[0]]
        for pair in pairs
    ]


def train_in(workspace: Workspace, method: GradientMethod, start: Network | None = None) -> Fitted:
    """One loop, as a stage of a method that has several."""
    kept: Any = {"seed": workspace.seed, "checkpoints": workspace.checkpoints, "log": workspace.log}
    return train(method, workspace.sources, workspace.setup, start=start, **kept)


def best_trial(outcomes: Sequence[Outcome]) -> int:
    """The trial with the best source validation. A tie goes to the earlier; 0 is the default."""
    scores = [run.validation.mean() if isinstance(run, Fitted) else -1 for run in outcomes]
    return scores.index(max(scores))


def fit_best(trials: Sequence[Method], workspace: Workspace) -> tuple[Fitted, Method]:
    """The trial that does best on source validation, with its controls, and its settings."""
    [outcomes] = fit_trials([trials], [workspace])
    best = best_trial(outcomes)
    if isinstance(fitted := outcomes[best], DivergedError):
        raise fitted
    return trials[best].with_controls(fitted, workspace.labelled(trial=best)), trials[best]


def _fit(method: Method, workspace: Workspace) -> Outcome:
    try:
        return method.fit(workspace)
    except DivergedError as error:
        return error


def _search(trials: Sequence[Any], place: Workspace, numbers: range) -> Search:
    methods, logs = [trials[at] for at in numbers], [place.log.of(trial=at) for at in numbers]
    return Search(methods, place.sources, place.seed, place.observer, logs=logs)
