"""One job of a sweep: a method on a split, with some seeds, under each selection rule."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from causal_jax.algorithms.segment_pns.heads import OnSegments
from causal_jax.benchmark.plan import Plan
from causal_jax.data import gate
from causal_jax.data.record import Dataset
from causal_jax.data.splits import Sources, Split, evaluation_set, hold_out
from causal_jax.models.network import Network
from causal_jax.removal.loop import cleaned
from causal_jax.training.answers import hits
from causal_jax.training.evaluation import logits
from causal_jax.training.fitted import Fitted, Outcome
from causal_jax.training.method import Method
from causal_jax.training.state import Observer
from causal_jax.training.trials import best_trial, fit_trials
from causal_jax.training.workspace import Workspace

Row = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class TriedMethod:
    """The settings that one seed tried, and what came of each."""

    workspace: Workspace
    trials: Sequence[Method]
    outcomes: Sequence[Outcome]

    @property
    def fitted(self) -> dict[int, Fitted]:
        """The trials that did not diverge."""
        return {i: run for i, run in enumerate(self.outcomes) if isinstance(run, Fitted)}

    def with_controls(self, trial: int) -> Fitted:
        """A trial's classifier with its controls, which are trained once."""
        fitted, place = self.fitted[trial], self.workspace.labelled(trial=trial)
        return place.once(
            ("controls", fitted), lambda: self.trials[trial].with_controls(fitted, place)
        )

    def final(self, trial: int) -> Fitted:
        """A trial's classifier with its controls, and without any shortcut that is removed."""
        fitted, method = self.with_controls(trial), self.trials[trial]
        return self.workspace.once(fitted, lambda: cleaned(fitted, method, self.workspace).fitted)


def test_sets(data: Dataset, split: Split, plan: Plan) -> dict[str, Dataset]:
    """The data behind each column of a split's results."""
    names = (*split.sources, *split.targets) if plan.test_sources else split.targets
    return {name: evaluation_set(data, name, split.sources) for name in names}


class Measured(NamedTuple):
    """How a classifier did on a test domain."""

    accuracy: float
    worst_group: float
    examples: int

    @classmethod
    def of(cls, right: np.ndarray, data: Dataset, by: str | None) -> "Measured":
        conditions = np.unique(data.column(by or "domain"), return_inverse=True)[1]
        groups = np.unique(conditions * len(data.classes) + data.labels, return_inverse=True)[1]
        worst = (np.bincount(groups, right) / np.bincount(groups)).min()
        return cls(float(right.mean()), float(worst), len(right))


class Choice(NamedTuple):
    """The `trial` that a rule chose for a test domain, and the `step` if it chose one too."""

    target: str
    trial: int
    by_role: dict[str, Measured]
    step: int | None = None


def rows_of(name: str, run: TriedMethod, tests: dict[str, Dataset], plan: Plan) -> Iterator[Row]:
    """A row for each rule and test domain, for the method and for each of its controls."""
    for rule in plan.selections:
        for target, trial, by_role, step in _RULES[rule](run, tests, plan.by):
            fitted = run.final(trial)
            family = fitted.family
            for role, measured in by_role.items():
                row = {
                    "method": name if role == "model" else f"{name}-{role}",
                    "settings": run.trials[trial].as_dict(),
                    "trial": trial,
                    "target": target,
                    "seed": run.workspace.seed,
                    "selection": rule,
                    **measured._asdict(),
                    "validation": float(np.mean([member.validation for member in family[role]])),
                }
                row |= {"step": step} if step else {}
                if role != "model":
                    row["control_of"] = name
                elif isinstance(fitted, OnSegments) and fitted.applied:
                    row["kept"] = fitted.kept
                yield row


def target_observer(tests: dict[str, Dataset], seed: int, by: str | None) -> Observer:
    """For `oracle-checkpoint`: measures the oracle's fifth of each target, and the other four."""

    def observe(network: Network) -> dict[str, Any]:
        found = {}
        for name, data in tests.items():
            right = logits(network, data.inputs).argmax(1) == data.labels
            peeked = hold_out(data, seed)
            rest = Measured.of(right[~peeked], data.take(~peeked), by)
            found[name] = [float(right[peeked].sum()), *rest]
        return found

    return observe


def _by_source(run: TriedMethod, tests: dict[str, Dataset], by: str | None) -> Iterator[Choice]:
    return _evaluated(run, best_trial(run.outcomes), tests, by)


def _by_left_out_source(
    run: TriedMethod, tests: dict[str, Dataset], by: str | None
) -> Iterator[Choice]:
    """The settings whose models do best on the source that they were not trained on."""
    whole, totals = run.workspace.sources, dict.fromkeys(run.fitted, 0.0)
    for name in whole.train.domain_names if len(totals) > 1 else ():
        others = [other for other in whole.train.domain_names if other != name]
        fewer = Sources(
            whole.train.only(others),
            whole.validation.only(set(others) & set(whole.validation.domain_names)),
        )
        place = run.workspace.on(fewer, left_out=[name])
        [outcomes] = fit_trials([run.trials], [place])
        is_out = whole.train.domains == whole.train.domain_index(name)
        unseen = is_out & (gate.seen(whole.train, ~is_out) == 0)
        left_out = whole.train.take(unseen).only([name]).at_most(place.setup.validate_on)
        for trial in totals if len(left_out) else ():
            if isinstance(fitted := outcomes[trial], Fitted):
                totals[trial] += hits([fitted.alone], left_out)[0]["model"].mean()
    return _evaluated(run, max(totals, key=totals.__getitem__), tests, by)


def _by_oracle(run: TriedMethod, tests: dict[str, Dataset], by: str | None) -> Iterator[Choice]:
    """The last weights that do best on a fifth of the target, reported on the other four."""
    for name, data in tests.items():
        peeked, trials = hold_out(data, run.workspace.seed), list(run.fitted)
        best = trials[0]
        if len(trials) > 1 and peeked.any():
            seen = hits([run.final(trial).alone for trial in trials], data.take(peeked), last=True)
            best = trials[int(np.argmax([right["model"].mean() for right in seen]))]
        yield Choice(name, best, _measured(run.final(best), data.take(~peeked), by, last=True))


def _by_oracle_checkpoint(
    run: TriedMethod, tests: dict[str, Dataset], by: str | None
) -> Iterator[Choice]:
    """The same, among the weights of every check. A tie goes to the later step.

    A method of several stages, an average of weights, and a model that was trained again without
    a shortcut have no checks to choose among.
    """
    checks = [
        (trial, check)
        for trial, fitted in run.fitted.items()
        if run.final(trial) is fitted and not getattr(run.trials[trial], "swad", False)
        for check in fitted.history
        if "observed" in check
    ]
    if len(checks) <= len(run.fitted):
        yield from _by_oracle(run, tests, by)
        return
    for name in tests:
        trial, check = max(checks, key=lambda c: (c[1]["observed"][name][0], c[1]["step"]))
        yield Choice(name, trial, {"model": Measured(*check["observed"][name][1:])}, check["step"])


def _evaluated(
    run: TriedMethod, trial: int, tests: dict[str, Dataset], by: str | None
) -> Iterator[Choice]:
    return (Choice(name, trial, _measured(run.final(trial), tests[name], by)) for name in tests)


def _measured(
    fitted: Fitted, data: Dataset, by: str | None, last: bool = False
) -> dict[str, Measured]:
    [family] = hits([fitted], data, last=last)
    return {role: Measured.of(right, data, by) for role, right in family.items()}


_RULES = {
    "source": _by_source,
    "leave-one-source-out": _by_left_out_source,
    "oracle": _by_oracle,
    "oracle-checkpoint": _by_oracle_checkpoint,
}
