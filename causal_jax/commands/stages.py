"""The stages that `fit` and a sweep share: gate → features → split → fit."""

import dataclasses
from collections.abc import Sequence

from causal_jax._internal.wording import warn
from causal_jax.algorithms import registry
from causal_jax.algorithms.linear import BalancedLinear
from causal_jax.data import checks, gate
from causal_jax.data.depth import Depth
from causal_jax.data.images import Images
from causal_jax.data.record import Dataset
from causal_jax.data.resized_store import ResizedStore
from causal_jax.data.splits import Sources, split_sources
from causal_jax.suspects import registry as suspects
from causal_jax.suspects.protocol import Context
from causal_jax.training.checkpoints import Store
from causal_jax.training.evaluation import stack, validate
from causal_jax.training.fitted import Fitted
from causal_jax.training.log import Log
from causal_jax.training.method import Method
from causal_jax.training.preparation import prepared
from causal_jax.training.setup import Setup
from causal_jax.training.trials import fit_best
from causal_jax.training.workspace import Workspace

FROZEN_MARGIN = 0.01


def check(
    data: Dataset,
    skip_unreadable: bool,
    sources: tuple[str, ...] = (),
    size: int = 224,
    *,
    depth: Depth | None = None,
    official: bool = False,
) -> checks.CheckedData:
    """The readable examples with their copies linked, and what could make results mislead.

    Args:
        size: large images that are read later at this size are not decoded again.
        depth: that of a model which is already trained.
        official: whether a published benchmark keeps its protocol, leaks included.
    """
    data = dataclasses.replace(data, official=official and data.official)
    if isinstance(data.inputs, Images):
        data = data.with_inputs(dataclasses.replace(data.inputs, resized_store=ResizedStore(size)))
    data = checks.screen(data, skip_unreadable=skip_unreadable, sources=sources, depth=depth)
    return checks.review(data)


def needs_parts(method: Method, data: Dataset, setup: Setup) -> bool:
    """Whether a model that gets no report needs parts. Tokens take much room."""
    wanted = method.reads_parts or suspects.are_read("parts", setup)
    return wanted and Context(data, setup).can_have_parts


def features(data: Dataset, setup: Setup, *, tokens: bool = False) -> Dataset:
    """The data as methods and the user's suspects see it."""
    return prepared(data, setup, tokens=tokens, traits=suspects.are_read("traits", setup))


def with_altered_copies(data: Dataset) -> Dataset:
    """The data through the gate once more, if it now has features of its images."""
    has_features = data.images is not None and (data.general is not None or not data.holds_images)
    return gate.linked(data) if has_features and not data.official else data


def split(
    data: Dataset,
    sources: Sequence[str],
    setup: Setup,
    seed: int,
    store: Store | None = None,
    log: Log | None = None,
) -> Workspace:
    """The named domains alone, with their validation examples set apart."""
    return Workspace(split_sources(data, sources, seed), setup, seed, store, log or Log())


def fit(name: str, workspace: Workspace) -> tuple[Fitted, Method]:
    """The trial of a method that does best on source validation, and its settings."""
    trials = registry.trials(name, workspace.setup, workspace.seed)
    tunes = trials[0].is_worth_tuning(len(workspace.sources.train.domain_names))
    return fit_best(trials if tunes else trials[:1], workspace)


def is_solved(name: str, setup: Setup) -> bool:
    return registry.trials(name, setup, 0)[0].is_solved


def below_frozen(fitted: Fitted, workspace: Workspace) -> list[str]:
    """A concern, if fine-tuning ended below a linear head on the backbone as it was."""
    setup = workspace.setup
    if setup.tuned is None:
        return []

    def of_the_frozen() -> float:
        frozen = dataclasses.replace(setup, body="identity")
        parts = workspace.sources.train.at_most(setup.validate_on), workspace.held_out
        sources = Sources(*(features(part, frozen) for part in parts))
        probe = BalancedLinear().fit(Workspace(sources, frozen))
        return float(validate(stack([probe.network]), sources.validation)[0].mean())

    tuned, frozen = fitted.validation.mean(), workspace.once("frozen", of_the_frozen)
    concern = (
        f"fine-tuning ended at {tuned:.1%} on held-out source data, below the frozen backbone's "
        f"{frozen:.1%}; lower the rate with --set learning_rate=, take more --steps, or leave the "
        "backbone frozen"
    )
    if tuned >= frozen - FROZEN_MARGIN:
        return []
    warn(concern)
    return [concern]
