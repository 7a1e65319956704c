"""The loop over a classifier of ours: audit → remove, until nothing more goes, and a last audit."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from causal_jax.bases.traits import SAMPLE
from causal_jax.data.splits import Sources, to_describe
from causal_jax.errors import DivergedError, InputError
from causal_jax.evidence.cases import Case
from causal_jax.evidence.examples import Examples
from causal_jax.evidence.findings import Findings, examine, to_remove
from causal_jax.evidence.out_of_fold import Evidence
from causal_jax.rule import Rule
from causal_jax.suspects import registry as suspects
from causal_jax.suspects.protocol import Context
from causal_jax.suspects.removal import fit_without, least_swayed, may_give_way
from causal_jax.training.fitted import Fitted
from causal_jax.training.method import Method
from causal_jax.training.trials import fit_best
from causal_jax.training.workspace import Workspace


def context_of(workspace: Workspace, *, traits: bool, shown: Workspace | None = None) -> Context:
    """Where to look for suspects. `shown` is the workspace whose numbers the user has seen."""
    sources, setup, seed = workspace.sources, workspace.setup, workspace.seed
    sample = to_describe(sources.both or sources.train, SAMPLE, seed)
    plain = Context(sources.train, setup, pool=sources.both)
    context = workspace.once("parts", lambda: plain.with_parts(sample, seed))
    if traits:
        context = workspace.once("traits", lambda: context.with_traits(sample, seed))
    if shown and setup.ignore:
        context = dataclasses.replace(context, numbered=context_of(shown, traits=traits))
    return context


def to_ignore(
    fitted: Fitted, method: Method, workspace: Workspace, context: Context
) -> tuple[Evidence, list[Case]]:
    """What the user asked to ignore, and what the sources show to be safe to remove.

    Features are judged under a linear head, across folds of the training examples. A network that
    trained on images is judged by its own answers on the held-out ones.
    """
    if context.data.holds_images:
        evidence = _on_held_out(context, fitted, workspace)
        return evidence, [Case(suspect, evidence) for suspect in suspects.ignored(context)]
    evidence = workspace.once(context, lambda: Evidence.of(context, workspace.seed))
    unasked = method.removes
    return evidence, workspace.once(
        (evidence, unasked), lambda: to_remove(evidence, unasked=unasked)
    )


def remove(
    evidence: Evidence,
    ignored: Sequence[Case],
    fitted: Fitted,
    method: Method,
    workspace: Workspace,
) -> Fitted:
    """The classifier trained again without what is ignored. Its control is the one `before`."""
    if method.removes and not ignored and may_give_way(fitted, method):
        found = examine(evidence, among=evidence.removable).found
        fitted = least_swayed(fitted, [case.suspect for case in found], method, workspace)
    controls = {**fitted.controls, "before": [fitted.alone]}
    if not ignored:
        return dataclasses.replace(fitted, controls=controls) if method.removes else fitted
    removed, parts = tuple(case.suspect for case in ignored), evidence.context.parts
    again = workspace.once(
        (removed, method), lambda: fit_without(removed, method, workspace, parts)
    )
    return dataclasses.replace(again, controls=controls)


def cleaned(
    fitted: Fitted, method: Method, workspace: Workspace, shown: Workspace | None = None
) -> Fitted:
    """The classifier without its shortcuts, if it is to get no report of its own."""
    if not (method.removes or workspace.setup.ignore):
        return fitted
    traits = any(suspects.kind_of(name).needs_traits for name in workspace.setup.ignore)
    context = context_of(workspace, traits=traits, shown=shown)
    return remove(*to_ignore(fitted, method, workspace, context), fitted, method, workspace)


def audited(
    fitted: Fitted,
    method: Method,
    workspace: Workspace,
    rule_for: Callable[[Fitted], Rule] = lambda _: Rule(),
) -> tuple[Fitted, Findings]:
    """The classifier without its shortcuts, and the audit of that very classifier, under its rule.

    It has seen the training examples, so it is fitted again without each fold of them.
    """
    evidence, ignored = to_ignore(fitted, method, workspace, context_of(workspace, traits=True))
    final, context = remove(evidence, ignored, fitted, method, workspace), evidence.context
    evidence = dataclasses.replace(evidence, rule=(rule := rule_for(final)))
    if context.data.holds_images:
        return final, examine(_on_held_out(context, final, workspace, rule), ignored)
    evidence = evidence.without(*(case.suspect for case in ignored))
    if not final.is_balanced_head:
        try:
            evidence = dataclasses.replace(
                evidence, given=_out_of_fold(evidence, method, workspace)
            )
        except (InputError, DivergedError):  # There are too few examples to fit on four fifths.
            evidence = _on_held_out(context, final, workspace, rule)
    return final, examine(evidence, ignored)


def _on_held_out(
    context: Context, fitted: Fitted, workspace: Workspace, rule: Rule = Rule()
) -> Evidence:
    data = workspace.sources.validation
    scores = np.log(Examples.answered_by(fitted.alone, data).probabilities + 1e-30)
    return Evidence.of(dataclasses.replace(context, data=data), workspace.seed, scores, rule)


def _out_of_fold(evidence: Evidence, method: Method, workspace: Workspace) -> np.ndarray:
    data, found = evidence.sample, np.empty((len(evidence.data), len(evidence.data.classes)), "f4")
    for fold in np.unique(evidence.folds):
        trained, held = evidence.trained[fold], evidence.folds == fold
        if not data.counts(trained).any(axis=1).all():
            raise InputError("a domain has no examples outside one fold")
        place = Workspace(
            Sources(data.take(trained), workspace.sources.validation),
            workspace.setup,
            workspace.seed,
        )
        if evidence.removed:
            fitted = fit_without(evidence.removed, method, place, evidence.context.parts)
        else:
            fitted = fit_best([method], place)[0]
        answers = Examples.answered_by(fitted.alone, evidence.data.take(held))
        found[held] = np.log(answers.probabilities + 1e-30)
    return found
