"""All that `fit` settles before its long work: read → gate, and whatever can be refused early."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import listed, recording, warn
from causal_jax.algorithms import registry
from causal_jax.classifier.threshold import positive_for
from causal_jax.commands import folds, stages
from causal_jax.commands.options import Looking, Reading, Training, command_words
from causal_jax.data import gate, splits
from causal_jax.data.readers import Data
from causal_jax.data.record import Dataset, Subset
from causal_jax.data.splits import Split
from causal_jax.errors import InputError
from causal_jax.evidence.findings import FEWEST_EXAMPLES
from causal_jax.evidence.summary import Summary
from causal_jax.suspects import registry as suspects
from causal_jax.training.setup import Setup


class Task(NamedTuple):
    """Which method to fit, on which examples."""

    method: str | None = None
    targets: str | Sequence[str] = ()
    sample: int | None = None
    seed: int = 0
    sensitivity: float | None = None


class FitPlan(NamedTuple):
    """The checked `data`, its `split` and `folds`, and a `summary` with nothing measured yet."""

    data: Dataset
    split: Split
    folds: list[Split]
    setup: Setup
    summary: Summary
    sensitivity: float | None


def plan_fit(
    source: Data,
    data: Dataset,
    task: Task,
    reading: Reading,
    training: Training,
    looking: Looking,
    setup: Setup | None = None,
) -> FitPlan:
    """`data` is what was read from the `source`. Many labels share a `setup`, and its backbone."""
    if task.sensitivity is not None:
        positive_for(data.classes, task.sensitivity)
    with recording() as said:
        data = _sampled(data, task.sample, task.seed)
        split = _sides(data, task.targets)
        setup = looking.applied_to(setup or training.setup_for(data), _trainable(data, split))
        method = task.method or _default_method(setup)
        registry.check([method], setup, len(split.sources))
        _warn_of_unused(method, setup, training)
    review = stages.check(data, reading.skip_unreadable, split.sources, setup.size)
    data, each_out = review.data, [] if split.targets else folds.splits_of(split.sources)

    contents, looking = data.fingerprint(), looking._replace(ignore=setup.ignore)
    made_with = [method, registry.find(method).revision, setup.describe_all(), setup.describer_key]
    request = [contents, data.table_fingerprint(), made_with, split, task.seed, looking]
    request += suspects.contents(setup.ignore) + [task.sensitivity] * bool(task.sensitivity)
    task = task._replace(targets=",".join(split.targets))
    summary = Summary.begin(data, method, setup, task.seed).replace(
        data=contents,
        request=storage.fingerprint(request),
        command=command_words(source, reading, task, training, looking),
        unseen_by="targets" if split.targets else "leaving each out",
        left_out=_left_out(data, split, each_out),
        concerns=review.concerns,
        notes=[*data.notes, *said],
    )
    return FitPlan(data, split, each_out, setup, summary, task.sensitivity)


def _trainable(data: Dataset, split: Split) -> Dataset:
    sources = data.only(split.sources) if split.targets else data
    test = sources.listed(Subset.TEST)
    return sources.take(~test) if test.any() and not test.all() else sources


def _default_method(setup: Setup) -> str:
    if setup.trains_on_images:
        return "pns"
    return "pns-parts" if setup.frozen else "pns-balanced"


def _sampled(data: Dataset, size: int | None, seed: int) -> Dataset:
    """Up to `size` examples to fit on, equal among classes and domains, and as many to test on."""
    if size is not None and size < FEWEST_EXAMPLES:
        raise InputError(f"--sample {size} is too small to fit on; use {FEWEST_EXAMPLES} or more")
    if size is None or size >= len(data):
        return data
    members = {subset: np.flatnonzero(data.listed(subset)) for subset in Subset}
    rows = [
        own[splits.stratified(data.take(own), size // 4 if s == Subset.VALIDATION else size, seed)]
        for s, own in members.items()
        if len(own)
    ]
    some = data.take(np.sort(np.concatenate(rows)))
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
    if found := splits.left_out(data, [Split(sources, (*targets, *with_tests)), *each_out]):
        warn(gate.told(found))
    return found
