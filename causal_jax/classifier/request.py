"""What `fit` was asked for: the default method, what doesn't apply, and how to ask again."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from causal_jax._internal.wording import listed, warn
from causal_jax.algorithms import registry
from causal_jax.audit import words
from causal_jax.audit.findings import FEWEST_EXAMPLES
from causal_jax.backbones.phrases import DEFAULT_DESCRIBER, Describer
from causal_jax.data.readers.options import Options
from causal_jax.data.record import Dataset, Subset
from causal_jax.data.splits import Split, given, stratified, untrainable
from causal_jax.errors import InputError
from causal_jax.training.setup import Setup


def default_method(setup: Setup) -> str:
    if setup.trains_on_images:
        return "pns"
    return "pns-parts" if setup.frozen else "pns-balanced"


def with_words(setup: Setup, data: Dataset, describe: bool, describer: str | None) -> Setup:
    """The setup with its describer, if it needs one. A SigLIP backbone serves as its own."""
    if not (describe or any(map(words.phrases_in, setup.ignore))):
        if describer:
            raise InputError("--describer is for --describe, or for --ignore with words; add one")
        return setup
    if not data.holds_images:
        raise InputError("--describe needs images, and the data holds features; leave it out")
    is_siglip = setup.backbone is not None and setup.backbone.config.family == "siglip"
    found = Describer(
        describer or (setup.backbone_name if is_siglip else DEFAULT_DESCRIBER), setup.precision
    )
    _ = found.checkpoint  # A failed download should come before the long work.
    return dataclasses.replace(setup, describer=found)


def sampled(data: Dataset, size: int | None, seed: int) -> Dataset:
    """Up to `size` examples to fit on, equal among classes and domains, and as many to test on."""
    if size is not None and size < FEWEST_EXAMPLES:
        raise InputError(f"--sample {size} is too small to fit on; use {FEWEST_EXAMPLES} or more")
    if size is None or size >= len(data):
        return data
    subsets = {
        Subset.ANY: size,
        Subset.TRAIN: size,
        Subset.VALIDATION: size // 4,
        Subset.TEST: size,
    }
    members = {subset: np.flatnonzero(data.listed(subset)) for subset in subsets}
    rows = [
        own[stratified(data.take(own), subsets[subset], seed)]
        for subset, own in members.items()
        if len(own)
    ]
    some = data.take(np.sort(np.concatenate(rows)))
    warn(
        f"this is a sample of {len(some):,} of {len(data):,} examples, and may miss a weak shortcut"
    )
    return some


def sides(data: Dataset, targets: str | Sequence[str]) -> Split:
    """The sources and targets. A domain with no training examples can only be a target."""
    named = [targets] if isinstance(targets, str) else list(targets)
    for name in named:
        data.domain_index(name)
    untrained = [name for name in untrainable(data) if name not in named]
    if untrained and len({*untrained, *named}) < len(data.domain_names):
        warn(f"{listed(untrained)} can only be a target, as it has no training examples")
        named += untrained
    if not named:
        return Split(data.domain_names, ())
    return Split(given(data.domain_names, targets=named).sources, tuple(dict.fromkeys(named)))


def warn_of_unused(method: str, setup: Setup, budget: Mapping[str, int | None]) -> None:
    """Says which of the settings that the user gave have no effect on this method."""
    unused = registry.trials(method, setup, 0)[0].unused(setup.trains_on_images)
    asked = [name for name, value in budget.items() if value is not None]
    asked += [name.rpartition(".")[2] for name in setup.settings]
    if idle := [name for name in asked if name in unused]:
        how = (
            "set head_steps"
            if "head_steps" not in unused and method.startswith("pns")
            else "use --method erm"
        )
        warn(
            f"{listed(idle)} {'do' if idle[1:] else 'does'} not apply to {method} on features, and "
            f"changed nothing; to train by steps, {how}"
        )


def command(data: object, arguments: Mapping[str, Any]) -> list[str] | None:
    """The words of the command with these arguments, or None if the data is not in a file."""
    if not isinstance(data, str | os.PathLike):
        return None
    words = [os.fspath(data)]
    for name, value in arguments.items():
        flag = {"columns": "--column", "settings": "--set"}.get(name, f"--{name.replace('_', '-')}")
        if name == "columns":
            value = Options.checked(value, None).columns
        if isinstance(value, Mapping):
            value = [
                f"{key}={','.join(map(str, v)) if isinstance(v, list | tuple) else v}"
                for key, v in value.items()
            ]
        elif name == "targets":
            value = ",".join(value)
        for each in value if isinstance(value, list | tuple) else [value]:
            if each and each != "auto":
                words += [flag] if each is True else [flag, str(each)]
    return words
