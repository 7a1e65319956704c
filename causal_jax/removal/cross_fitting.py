"""Answers on a classifier's own training examples that owe nothing to its having seen them."""

import dataclasses
import functools

import numpy as np

from causal_jax.algorithms.linear import BalancedLinear
from causal_jax.data.record import Dataset
from causal_jax.data.splits import Sources, deal, stratified
from causal_jax.errors import InputError
from causal_jax.evidence.audit import AuditedModel
from causal_jax.evidence.examples import Examples
from causal_jax.removal.debiasing import DebiasedSources, Prepare
from causal_jax.rule import Rule
from causal_jax.suspects.expert import offsets_for
from causal_jax.training.fitted import Fitted
from causal_jax.training.method import Method
from causal_jax.training.preparation import prepared
from causal_jax.training.trials import fit_trials
from causal_jax.training.workspace import Workspace

FOLDS = 5
TAUGHT = 8000
"""The most examples that the folds' models learn from. Every example is answered."""


def preparing(workspace: Workspace) -> Prepare:
    """Altered images get tokens if the model could be made blind to some parts."""
    train, setup = workspace.sources.train, workspace.setup
    return functools.partial(
        prepared, setup=setup, tokens=train.tokens is not None and train.general is None
    )


def cross_fitted(
    debiased: DebiasedSources, method: Method, workspace: Workspace, rule: Rule = Rule()
) -> AuditedModel:
    """Each training example is answered by a model that was fitted without its fifth of them."""
    data, taught = workspace.sources.train, debiased.sources.train
    folds, rows = deal(data, FOLDS, workspace.seed), stratified(taught, TAUGHT, workspace.seed)
    taught, trains = taught.take(rows), folds[debiased.hosts[rows]] != np.arange(FOLDS)[:, None]
    sources = Sources(taught, debiased.sources.validation)
    pairs = [(own, _with_offsets_from(own, sources, debiased)) for own in trains]
    embedded = workspace.setup.backbone is not None
    if not isinstance(method, BalancedLinear):
        models = [_fitted_on(own, its, method, workspace) for own, its in pairs]
    elif all(its is sources for _, its in pairs):
        models = method.fit_each(sources, trains, embedded=embedded)
    else:
        models = [method.fit_each(its, own[None], embedded=embedded)[0] for own, its in pairs]
    models = [dataclasses.replace(each.alone, backbone=debiased.backbone) for each in models]

    def chances(examples: Dataset, hosts: np.ndarray) -> np.ndarray:
        found = np.empty((len(examples), len(data.classes)), np.float32)
        for fold in np.unique(own := folds[hosts]):
            some = examples.take(own == fold)
            found[own == fold] = Examples.answered_by(models[fold], some, rule).probabilities
        return found

    prepare = preparing(workspace)
    examples = Examples(data, chances(data, np.arange(len(data))), rule=rule)
    can_ask = workspace.setup.frozen is not None
    return AuditedModel(
        examples, (lambda x, hosts: chances(prepare(x), hosts)) if can_ask else None
    )


def on_unseen(fitted: Fitted, data: Dataset, workspace: Workspace, rule: Rule) -> AuditedModel:
    """The classifier itself, on examples that it did not train on."""

    def ask(images: Dataset, _: np.ndarray) -> np.ndarray:
        return Examples.answered_by(fitted.alone, preparing(workspace)(images), rule).probabilities

    can_ask = workspace.setup.frozen is not None or data.holds_images
    return AuditedModel(Examples.answered_by(fitted, data, rule), ask if can_ask else None)


def _with_offsets_from(rows: np.ndarray, sources: Sources, debiased: DebiasedSources) -> Sources:
    """A suspect that was learnt from all labels would pass the other rows' on to the model."""
    if debiased.crossed or not debiased.suspects:
        return sources
    own = sources.train.take(rows)
    if (again := [each.refitted(own) for each in debiased.suspects]) == list(debiased.suspects):
        return sources
    train = dataclasses.replace(sources.train, offsets=offsets_for(again, own)(sources.train))
    return dataclasses.replace(sources, train=train)


def _fitted_on(rows: np.ndarray, sources: Sources, method: Method, workspace: Workspace) -> Fitted:
    if not sources.train.counts(rows).any(axis=1).all():
        raise InputError("a domain has no examples outside one fold")
    fewer = Sources(sources.train.take(rows), sources.validation)
    [[fitted]] = fit_trials([[method]], [Workspace(fewer, workspace.setup, workspace.seed)])
    if not isinstance(fitted, Fitted):
        raise fitted
    return fitted
