"""The loop over a classifier of ours: audit → remove, until nothing more goes, and a last audit."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from causal_jax.algorithms.linear import BalancedLinear
from causal_jax.algorithms.segment_pns.balanced import MARGIN
from causal_jax.algorithms.segment_pns.heads import OnSegments
from causal_jax.bases.traits import SAMPLE
from causal_jax.data.record import Dataset
from causal_jax.data.splits import to_describe
from causal_jax.errors import DivergedError, InputError
from causal_jax.evidence import rules
from causal_jax.evidence.audit import DRAWS, Audit, AuditedModel, Suspects, audit_of
from causal_jax.evidence.cases import Case
from causal_jax.evidence.costs import trial_removal
from causal_jax.evidence.examples import Examples
from causal_jax.evidence.interventions import IMAGES
from causal_jax.evidence.links import link_of
from causal_jax.removal.cross_fitting import cross_fitted, on_unseen, preparing
from causal_jax.removal.debiasing import DebiasedSources, fitted_without, with_offsets
from causal_jax.rule import Rule
from causal_jax.suspects import registry
from causal_jax.suspects.expert import offsets_for
from causal_jax.suspects.protocol import Context, Suspect
from causal_jax.training.evaluation import stack, validate
from causal_jax.training.fitted import Fitted
from causal_jax.training.method import Method
from causal_jax.training.trials import fit_best
from causal_jax.training.workspace import Workspace

ROUNDS = 4
"""The most suspects that are removed unasked. Each round removes one."""


class Cleaned(NamedTuple):
    """A classifier that was fitted on `debiased` sources, and the `plain` one that it replaces."""

    fitted: Fitted
    plain: Fitted
    method: Method
    debiased: DebiasedSources
    unasked: Sequence[Suspect] = ()


def context_of(workspace: Workspace, *, traits: bool = True) -> Context:
    """Where to look for suspects: in the sources alone."""
    sources, setup, seed = workspace.sources, workspace.setup, workspace.seed
    sample = to_describe(sources.both or sources.train, SAMPLE, seed)
    return workspace.once(
        ("context", traits),
        lambda: Context.fitted_on(
            sample, sources.train, setup, seed, traits=traits, pool=sources.both
        ),
    )


def for_other_sources(workspace: Workspace, context: Context) -> Workspace:
    """The same workspace, with answers that hold where parts and traits have other numbers."""
    ignore, accept = map(registry.signed, registry.answered(context))
    setup = dataclasses.replace(workspace.setup, ignore=ignore, accept=accept)
    return dataclasses.replace(workspace, setup=setup)


def cleaned(
    fitted: Fitted, method: Method, workspace: Workspace, context: Context | None = None
) -> Cleaned:
    """Without what the user ignores, and what the domains show to be safe to remove."""
    setup, sources = workspace.setup, workspace.sources
    removes = method.removes and len(sources.train.domain_names) > 1
    ignored, maps = [], None
    if removes or setup.ignore:
        context = context or context_of(workspace, traits=registry.are_read("traits", setup))
        ignored, maps = registry.answered(context)[0], context.parts
    asked = len(ignored)
    if removes and context:
        ignored, kept = _unasked(ignored, fitted, method, context, workspace)
        fitted = fitted if ignored else _less_reliant_head(fitted, kept, method, workspace)
    controls = {**fitted.controls, "before": [fitted.alone]}
    if not ignored:
        final = dataclasses.replace(fitted, controls=controls) if method.removes else fitted
        return Cleaned(final, fitted, method, with_offsets((), sources, None))

    again = method.without_shortcuts(sources.train.holds_images)
    names = [suspect.name for suspect in ignored]

    def fit(debiased: DebiasedSources) -> Fitted:
        labels: dict[str, object] = {"without": names}
        labels |= {"crossed": True} if debiased.crossed else {}
        place = workspace.on(debiased.sources, **labels)
        return dataclasses.replace(fit_best([again], place)[0], backbone=debiased.backbone)

    def answer(model: Fitted, data: Dataset) -> np.ndarray:
        return Examples.answered_by(model.alone, data).answers

    final, debiased = workspace.once(
        ("without", again, *names),
        lambda: fitted_without(
            ignored, sources, maps, preparing(workspace), fit, answer, workspace.seed
        ),
    )
    final = dataclasses.replace(final, controls=controls)
    return Cleaned(final, fitted, method, debiased, debiased.suspects[asked:])


def audited(model: Cleaned, context: Context, workspace: Workspace, rule: Rule = Rule()) -> Audit:
    """The audit of the very classifier that will be saved, under its `rule`."""
    ignored, seed = model.debiased.suspects, workspace.seed
    accepted = registry.answered(context)[1]
    suspects = Suspects(registry.usual(context), ignored, accepted, model.unasked)
    try:
        plain, final = _on_training_examples(model, context, workspace, rule)
    except (InputError, DivergedError):  # It trains on images, or four fifths are too few.
        held_out = workspace.sources.validation
        plain, final = (
            on_unseen(each, held_out, workspace, rule) for each in (model.plain, model.fitted)
        )
    before = audit_of(plain, Suspects(ignored=ignored), seed).cases if ignored else ()
    return audit_of(final._replace(draws=DRAWS + IMAGES * len(ignored)), suspects, seed, before)


def _on_training_examples(
    model: Cleaned, context: Context, workspace: Workspace, rule: Rule
) -> tuple[AuditedModel, AuditedModel]:
    """The plain classifier and the final one, each fitted again in folds."""
    if workspace.sources.train.holds_images:
        raise InputError("a network takes too long to train five more times")
    ignored = model.debiased.suspects
    plain = _in_folds(model.plain, model.method, workspace, rule)
    final = plain = plain._replace(without=_trial_of((), context, workspace, rule))
    if ignored:
        final = cross_fitted(model.debiased, model.method.without_shortcuts(False), workspace, rule)
    return plain, final._replace(without=_trial_of(ignored, context, workspace, rule))


def _in_folds(
    plain: Fitted, method: Method, workspace: Workspace, rule: Rule = Rule()
) -> AuditedModel:
    method = BalancedLinear() if plain.is_balanced_head else method
    return cross_fitted(with_offsets((), workspace.sources, None), method, workspace, rule)


def _trial_of(
    ignored: Sequence[Suspect], context: Context, workspace: Workspace, rule: Rule = Rule()
) -> Callable[..., Examples]:
    """Gives the answers of a linear head that ignores these suspects, and any more."""

    def without(*more: Suspect) -> Examples:
        debiased = with_offsets([*ignored, *more], workspace.sources, context.parts)
        return cross_fitted(debiased, BalancedLinear(), workspace, rule).examples

    return without


def _unasked(
    ignored: Sequence[Suspect],
    fitted: Fitted,
    method: Method,
    context: Context,
    workspace: Workspace,
) -> tuple[list[Suspect], list[Suspect]]:
    """All that is to be removed, and the suspects that stay though a linear head relies on them.

    None of the second are given if labels seem wrong, as counter-examples then show nothing.
    """
    answered = {each.name for each in (*ignored, *registry.answered(context)[1])}
    left = [s for s in registry.usual(context, removable=True) if s.name not in answered]
    left = [s for s in left if rules.is_linked(link_of(s, workspace.sources.train))]
    gone, relied = list(ignored), []
    for _ in range(ROUNDS if left else 0):
        without = _trial_of(tuple(gone), context, workspace)
        found = audit_of(AuditedModel(without(), without=without), Suspects(left), workspace.seed)
        relied = [case for case in found.cases if rules.relies(case)]
        safe = [case for case in relied if rules.is_safe_to_remove(case)]
        if safe and not (gone or fitted.is_balanced_head):
            safe = _worth_the_segments(safe, without, fitted, method, workspace)
        if not safe:
            break
        # The plainest goes first, as whatever differs between sites could be taken for the site.
        gone.append(max((case.suspect for case in safe), key=lambda suspect: suspect.plainness))
        left.remove(gone[-1])
    return gone, [] if any(map(rules.fades_with_all_else, relied)) else [c.suspect for c in relied]


def _worth_the_segments(
    cases: list[Case],
    without: Callable[[Suspect], Examples],
    fitted: Fitted,
    method: Method,
    workspace: Workspace,
) -> list[Case]:
    """The first removal also gives up the kept segments, which wrong labels harm far less."""
    with contextlib.suppress(InputError, DivergedError):  # Four fifths may be too few.
        now = _in_folds(fitted, method, workspace).examples
        trials = {case: trial_removal(case.link, now, without(case.suspect)) for case in cases}
        return [case for case in cases if rules.loses_little(case, trials[case])]
    return cases


def _less_reliant_head(
    fitted: Fitted, suspects: Sequence[Suspect], method: Method, workspace: Workspace
) -> Fitted:
    """The linear head in place of the kept segments, if the suspects mislead it less.

    The few directions that are kept favour whatever varies most, which is often the shortcut.
    """
    if not (suspects and isinstance(fitted, OnSegments) and fitted.applied):
        return fitted
    held_out, [plain] = workspace.held_out, fitted.controls["linear"]
    offsets = offsets_for(suspects, workspace.sources.train)(held_out)
    weighed = dataclasses.replace(held_out, offsets=offsets)
    ours, theirs = (validate(stack([each.network]), weighed)[0].mean() for each in (fitted, plain))
    is_free = method.as_dict()["keep"] == "auto"
    return fitted.given_up_for(plain) if is_free and theirs > ours + MARGIN else fitted
