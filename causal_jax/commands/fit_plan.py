"""All that `fit` settles before its long work: read → gate, and whatever can be refused early."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import listed, recording, warn
from causal_jax.algorithms import registry
from causal_jax.classifier.threshold import positive_for
from causal_jax.commands import folds, stages
from causal_jax.commands.each_label import usable_labels
from causal_jax.commands.options import AuditOptions, Reading, Training, command_words
from causal_jax.data import checks, gate, splits
from causal_jax.data.readers import Data, tasks
from causal_jax.data.record import Dataset, Subset
from causal_jax.data.rows import shared
from causal_jax.data.splits import Split
from causal_jax.errors import InputError
from causal_jax.evidence.rules import MIN_EXAMPLES
from causal_jax.results.summary import Summary
from causal_jax.suspects import registry as suspects
from causal_jax.suspects.protocol import Context
from causal_jax.training.setup import Setup


class FitOptions(NamedTuple):
    """Which method to fit, on which examples."""

    method: str | None = None
    targets: str | Sequence[str] = ()
    sample: int | None = None
    seed: int = 0
    sensitivity: float | None = None


class LabelPlan(NamedTuple):
    """One label's `split` and `folds`, and a `summary` with nothing measured yet."""

    split: Split
    folds: list[Split]
    setup: Setup
    summary: Summary


class FitPlan(NamedTuple):
    """The checked `data`, and what is to be done with it.

    Attributes:
        setup: that of all labels together, whose `setups` differ in what they ignore.
        request: the fingerprint of the data, with all that was asked for.
        command: the words that repeat the fit.
    """

    data: Dataset
    task: FitOptions
    audit_options: AuditOptions
    method: str
    setup: Setup
    setups: dict[str | None, Setup]
    request: str
    command: list[str] | None

    @property
    def loops(self) -> tuple[int, int]:
        """How many loops of training it takes, and the number of sources in each."""
        with recording(quiet=True):
            sources, targets = _sides(self.data, self.task.targets)
        fits = 1 + (0 if targets else len(folds.splits_of(sources)))
        return fits * len(self.setups) * registry.find(self.method).loops, len(sources)

    def with_features(self) -> Dataset:
        """The data as features, which all labels share, with the altered copies linked."""
        setup, method = self.setup, registry.find(self.method)
        wanted = setup.frozen or stages.needs_parts(method, self.data, setup)
        tokens = bool(wanted) and Context(self.data, setup).can_have_parts
        data = stages.features(self.data, setup, tokens=tokens)
        return stages.with_altered_copies(data).with_inputs(shared(data.inputs))

    def of_label(self, label: str | None, data: Dataset) -> LabelPlan:
        """For that label's `data`, once it has been through the gate."""
        with recording(quiet=True):
            split, setup = _sides(data, self.task.targets), self.setups[label]
        each_out = [] if split.targets else folds.splits_of(split.sources)
        if left_out := _left_out(data, split, each_out):
            warn(gate.told(left_out))
        summary = Summary.begin(data, self.method, setup, self.task.seed).replace(
            data=None if label else self.data.fingerprint(),
            request=storage.fingerprint([self.request, label]) if label else self.request,
            command=self.command,
            label=label,
            unseen_by="targets" if split.targets else "leaving each out",
            left_out=left_out,
            concerns=checks.of_linked(data).concerns,
            notes=list(data.notes),
        )
        return LabelPlan(split, each_out, setup, summary)


def plan_fit(
    source: Data,
    task: FitOptions,
    reading: Reading,
    training: Training,
    audit_options: AuditOptions,
) -> FitPlan:
    data = reading.read(source, audit_options.by, many=True)
    if data.tasks and training.fine_tune:
        raise InputError("many labels share one frozen backbone; leave out --fine-tune")
    if task.sensitivity is not None:
        positive_for(tasks.SIDES if data.tasks else data.classes, task.sensitivity)
    with recording() as said:
        data = _sampled(data, task.sample, task.seed)
        split, setup, setups = _sides(data, task.targets), training.setup_for(data), {}
        for label, own in usable_labels(data):
            setups[label] = audit_options.applied_to(
                setup, _trainable(own, split), label, data.tasks
            )
        method = task.method or _default_method(setup)
        registry.check([method], setups.get(None, setup), len(split.sources))
        _warn_of_unused(method, setup, training)
    ignore, accept = (
        tuple(one for each in setups.values() for one in getattr(each, name))
        for name in ("ignore", "accept")
    )
    setup = setups.get(None) or dataclasses.replace(setup, ignore=ignore, accept=accept)
    data = stages.check(data, reading.skip_unreadable, split.sources, setup.size).data
    data = dataclasses.replace(data, notes=(*data.notes, *said))
    if not data.tasks:
        _left_out(data, split, [])
    describers = [each.describer_key for each in setups.values()][:1]
    made_with = [method, registry.find(method).revision, setup.describe_all(), *describers]
    request = [data.fingerprint(), data.table_fingerprint(), made_with, split, task.seed]
    request += [
        str(audit_options._replace(ignore=(), accept=())),
        str([s.ignore + s.accept for s in setups.values()]),
    ]
    request += suspects.contents(setup) + [task.sensitivity] * bool(task.sensitivity)
    asked = task._replace(targets=",".join(split.targets))
    command = command_words(source, reading, asked, training, audit_options)
    return FitPlan(
        data, task, audit_options, method, setup, setups, storage.fingerprint(request), command
    )


def _trainable(data: Dataset, split: Split) -> Dataset:
    sources = data.only({*split.sources} & {*data.domain_names}) if split.targets else data
    test = sources.listed(Subset.TEST)
    return sources.take(~test) if test.any() and not test.all() else sources


def _default_method(setup: Setup) -> str:
    if setup.trains_on_images:
        return "pns"
    return "pns-parts" if setup.frozen else "pns-balanced"


def _sampled(data: Dataset, size: int | None, seed: int) -> Dataset:
    """Up to `size` examples to fit on, equal among classes and domains, and as many to test on."""
    if size is not None and size < MIN_EXAMPLES:
        raise InputError(f"--sample {size} is too small to fit on; use {MIN_EXAMPLES} or more")
    if size is None or size >= len(data):
        return data
    weights = np.zeros(len(data))
    for subset in Subset:
        own = data.take(data.listed(subset))
        most = size // (4 if subset == Subset.VALIDATION else 1)
        if len(own):
            drawn = splits.sample(own, most, seed)
            weights[drawn.numbers] = 1 if drawn.weights is None else drawn.weights
    some = dataclasses.replace(data, weights=weights).take(weights > 0)
    warn(
        f"this is a sample of {len(some):,} of {len(data):,} examples, and may miss a weak shortcut"
    )
    return some


def _sides(data: Dataset, targets: str | Sequence[str]) -> Split:
    """The sources and targets. A domain with no training examples can only be a target."""
    named = [targets] if isinstance(targets, str) else list(targets)
    for name in named:
        data.domain_index(name)
    untrained = [name for name in splits.untrainable(data) if name not in named]
    if untrained and len({*untrained, *named}) < len(data.domain_names):
        warn(f"{listed(untrained)} can only be a target, as it has no training examples")
        named += untrained
    if not named:
        return Split(data.domain_names, ())
    sources = splits.given(data.domain_names, targets=named).sources
    return Split(sources, tuple(dict.fromkeys(named)))


def _warn_of_unused(method: str, setup: Setup, training: Training) -> None:
    """Says which of the settings that the user gave have no effect on this method."""
    unused = registry.trials(method, setup, 0)[0].unused(setup.trains_on_images)
    asked = [name for name in ("steps", "batch_size") if getattr(training, name) is not None]
    asked += [name.rpartition(".")[2] for name in setup.settings]
    if idle := [name for name in asked if name in unused]:
        has_head = "head_steps" not in unused and method.startswith("pns")
        warn(
            f"{listed(idle)} {'do' if idle[1:] else 'does'} not apply to {method} on features, and "
            "changed nothing; to train by steps, "
            + ("set head_steps" if has_head else "use --method erm")
        )


def _left_out(data: Dataset, split: Split, each_out: Sequence[Split]) -> gate.LeftOut:
    """Counts what will not be scored. A test with nothing left is refused."""
    sources, targets = split
    for name in targets:
        splits.evaluation_set(data, name, sources)
    splits.tested_sources(data, sources)
    with_tests = set(data.column("domain")[data.listed(Subset.TEST)].tolist()) & set(sources)
    return splits.left_out(data, [Split(sources, (*targets, *with_tests)), *each_out])
