"""What a command is asked for, in small records. `fit` documents each field."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from causal_jax._internal.wording import flag
from causal_jax.backbones.phrases import DEFAULT_DESCRIBER, Describer
from causal_jax.data import readers
from causal_jax.data.readers import Columns, Data, tasks
from causal_jax.data.readers.options import Options
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError
from causal_jax.results.review import read_review
from causal_jax.suspects import registry
from causal_jax.suspects.protocol import Context
from causal_jax.training import presets
from causal_jax.training.setup import Reviewed, Setup


class Reading(NamedTuple):
    """How to read the data."""

    splits: str | os.PathLike | None = None
    columns: Columns = None
    encoding: str | None = None
    skip_unreadable: bool = False

    def read(self, source: Data, by: str | None = None, *, many: bool = False) -> Dataset:
        """The examples, numbered. A `by` that is no column is refused, as are `many` labels."""
        data = readers.read(
            source, splits=self.splits, columns=self.columns, encoding=self.encoding
        )
        data.column(by or "domain")
        if not many:
            tasks.refuse_many(data)
        return dataclasses.replace(data, numbers=np.arange(len(data)))


class Training(NamedTuple):
    """The encoder and the budget."""

    backbone: Any = None
    fine_tune: bool = False
    size: int | None = None
    settings: Mapping[str, Any] | None = None
    trials: int | None = None
    steps: int | None = None
    batch_size: int | None = None
    precision: str = "auto"

    def setup_for(self, data: Dataset) -> Setup:
        return presets.choose(data, **self._asdict())


class AuditOptions(NamedTuple):
    """What the user says of suspects, and how to group the results."""

    ignore: str | Sequence[str] = ()
    accept: str | Sequence[str] = ()
    review: str | os.PathLike | None = None
    describe: bool = False
    describer: str | None = None
    by: str | None = None

    def applied_to(
        self, setup: Setup, data: Dataset, label: str | None = None, labels: Sequence[str] = ()
    ) -> Setup:
        """The setup with the answers about one of any many `labels`, and with any describer."""
        ignore, accept = (
            registry.parse(said_of(label, texts, labels, name), Context(data, setup), name)
            for name, texts in (("ignore", self.ignore), ("accept", self.accept))
        )
        if both := {*ignore} & {*accept}:
            raise InputError(f"{both.pop().name} is both ignored and accepted; drop one flag")
        for cue in read_review(self.review) if self.review else ():
            if cue.label not in (None, label):
                continue
            reviewed = Reviewed(cue.name, cue.signature or {})
            if cue.answer == "ignore":
                ignore += (reviewed,)
            elif cue.answer == "accept":
                accept += (reviewed,)
        setup = dataclasses.replace(setup, ignore=ignore, accept=accept)
        if self.describe or registry.are_read("words", setup):
            return dataclasses.replace(setup, describer=self._describer(setup, data))
        if self.describer:
            raise InputError("--describer is for --describe, or for --ignore with words; add one")
        return setup

    def _describer(self, setup: Setup, data: Dataset) -> Describer:
        """A SigLIP backbone serves as its own."""
        if not data.holds_images:
            raise InputError("--describe needs images, and the data holds features; leave it out")
        is_siglip = setup.backbone is not None and setup.backbone.config.family == "siglip"
        name = self.describer or (setup.backbone_name if is_siglip else DEFAULT_DESCRIBER)
        _ = (found := Describer(name, setup.precision)).checkpoint  # Download before long work.
        return found


def said_of(
    label: str | None, texts: str | Sequence[str], labels: Sequence[str], name: str
) -> list[str]:
    """The values of the flag `name` for one label: `LABEL=WHAT` is for one, anything else for all.

    >>> said_of("a", ["blur", "a=mark", "b=domain", "column:a"], ["a", "b"], "ignore")
    ['blur', 'mark']
    """
    found = []
    for text in [texts] if isinstance(texts, str) else texts:
        whose = next((each for each in labels if text.startswith(f"{each}=")), label)
        if re.match(r"(part|trait):", text.strip().lower()) and labels[1:]:
            raise InputError(
                "each label has its own parts and traits; say whose, as in "
                + flag(name, f"{label}={text}")
            )
        if whose == label and text != f"column:{label}":
            found.append(text.removeprefix(f"{label}="))
    return found


def command_words(data: Data, *records: Any, **more: Any) -> list[str] | None:
    """The words of the command with these options. None if the data or the backbone has no name."""
    options = {k: v for r in records for k, v in r._asdict().items()}
    if not isinstance(data, str | os.PathLike) or callable(options.get("backbone")):
        return None
    words = [os.fspath(data)]
    for name, value in (options | more).items():
        option = "--" + {"columns": "column", "settings": "set"}.get(name, name.replace("_", "-"))
        value = Options.checked(value, None).columns if name == "columns" else value
        if isinstance(value, Mapping):
            value = [
                f"{key}={','.join(map(str, v)) if isinstance(v, list | tuple) else v}"
                for key, v in value.items()
            ]
        for each in value if isinstance(value, list | tuple) else [value]:
            if each and each != "auto":
                words += [option] if each is True else [option, str(each)]
    return words
