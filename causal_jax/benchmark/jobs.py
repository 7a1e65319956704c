"""One job of a sweep: a method on a split, with some seeds, under each selection rule."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from causal_jax.algorithms.segment_pns.heads import OnSegments
from causal_jax.benchmark.plan import Plan
from causal_jax.commands.removal_loop import cleaned
from causal_jax.data import gate
from causal_jax.data.record import Dataset
from causal_jax.data.splits import Sources, Split, evaluation_set, hold_out
from causal_jax.training.answers import hits
from causal_jax.training.fitted import Fitted, Outcome
from causal_jax.training.method import Method
from causal_jax.training.trials import best_trial, fit_trials
from causal_jax.training.workspace import Workspace

Row = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Run:
    """The settings that one seed tried, and what came of each."""

    workspace: Workspace
    trials: Sequence[Method]
    outcomes: Sequence[Outcome]

    @property
    def fitted(self) -> dict[int, Fitted]:
        """The trials that did not diverge."""
        return {i: run for i, run in enumerate(self.outcomes) if isinstance(run, Fitted)}

    def final(self, trial: int) -> Fitted:
        """A trial's classifier, without any shortcut that is to be removed."""
        fitted, method = self.fitted[trial], self.trials[trial]
        return self.workspace.once(fitted, lambda: cleaned(fitted, method, self.workspace))


def test_sets(data: Dataset, split: Split, plan: Plan) -> dict[str, Dataset]:
    """The data behind each column of a split's results."""
    names = (*split.sources, *split.targets) if plan.test_sources else split.targets
    return {name: evaluation_set(data, name, split.sources) for name in names}


def rows_of(name: str, run: Run, tests: dict[str, Dataset], plan: Plan) -> Iterator[Row]:
    """A row for each rule and test domain, for the method and for each of its controls."""
    for rule in plan.selections:
        for target, trial, data, right in _RULES[rule](run, tests):
            fitted = run.final(trial)
            family = fitted.family
            for role, values in right.items():
                row = {
                    "method": name if role == "model" else f"{name}-{role}",
                    "settings": run.trials[trial].as_dict(),
                    "trial": trial,
                    "target": target,
                    "seed": run.workspace.seed,
                    "selection": rule,
                    "accuracy": float(values.mean()),
                    "worst_group": _worst_group(values, data, plan.by),
                    "examples": len(values),
                    "validation": float(np.mean([member.validation for member in family[role]])),
                }
                if role != "model":
                    row["control_of"] = name
                elif isinstance(fitted, OnSegments) and fitted.applied:
                    row["kept"] = fitted.kept
                yield row


def _worst_group(right: np.ndarray, data: Dataset, by: str | None) -> float:
    conditions = np.unique(data.column(by or "domain"), return_inverse=True)[1]
    groups = np.unique(conditions * len(data.classes) + data.labels, return_inverse=True)[1]
    return float((np.bincount(groups, right) / np.bincount(groups)).min())


Choice = tuple[str, int, Dataset, dict[str, np.ndarray]]
"""A test domain's name, the chosen trial, the examples, and who is right on each."""


def _by_source(run: Run, tests: dict[str, Dataset]) -> Iterator[Choice]:
    return _evaluated(run, best_trial(run.outcomes), tests)


def _by_left_out_source(run: Run, tests: dict[str, Dataset]) -> Iterator[Choice]:
    """The settings whose models do best on the source that they were not trained on."""
    whole, totals = run.workspace.sources, dict.fromkeys(run.fitted, 0.0)
    for name in whole.train.domain_names if len(totals) > 1 else ():
        others = [other for other in whole.train.domain_names if other != name]
        fewer = Sources(
            whole.train.only(others),
            whole.validation.only(set(others) & set(whole.validation.domain_names)),
        )
        place = run.workspace.on(fewer)
        [outcomes] = fit_trials([run.trials], [place])
        is_out = whole.train.domains == whole.train.domain_index(name)
        unseen = is_out & (gate.seen(whole.train, ~is_out) == 0)
        left_out = whole.train.take(unseen).only([name]).at_most(place.setup.validate_on)
        for trial in totals if len(left_out) else ():
            if isinstance(fitted := outcomes[trial], Fitted):
                totals[trial] += hits([fitted.alone], left_out)[0]["model"].mean()
    return _evaluated(run, max(totals, key=totals.__getitem__), tests)


def _by_oracle(run: Run, tests: dict[str, Dataset]) -> Iterator[Choice]:
    """The last weights that do best on a fifth of the target, reported on the other four."""
    for name, data in tests.items():
        peeked, trials = hold_out(data, run.workspace.seed), list(run.fitted)
        best = trials[0]
        if len(trials) > 1 and peeked.any():
            seen = hits([run.final(trial).alone for trial in trials], data.take(peeked), last=True)
            best = trials[int(np.argmax([right["model"].mean() for right in seen]))]
        rest = data.take(~peeked)
        yield name, best, rest, hits([run.final(best)], rest, last=True)[0]


def _evaluated(run: Run, trial: int, tests: dict[str, Dataset]) -> Iterator[Choice]:
    for name, data in tests.items():
        yield name, trial, data, hits([run.final(trial)], data)[0]


_RULES = {"source": _by_source, "leave-one-source-out": _by_left_out_source, "oracle": _by_oracle}
