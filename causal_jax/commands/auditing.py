"""The stages that `audit` and `repair` share: ask a model, examine its answers, and account."""

import contextlib
import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import warn
from causal_jax.bases.traits import SAMPLE
from causal_jax.classifier.unseen import unseen_by
from causal_jax.commands import stages
from causal_jax.commands.options import Reading
from causal_jax.data.readers import Data
from causal_jax.data.readers.answers import read_answers
from causal_jax.data.record import Dataset, Subset
from causal_jax.data.seen import Admitted
from causal_jax.data.splits import sample, to_describe
from causal_jax.errors import InputError
from causal_jax.evidence.accuracy import evaluation
from causal_jax.evidence.audit import Audit, AuditedModel
from causal_jax.evidence.examples import Examples
from causal_jax.foreign import sanity
from causal_jax.foreign.model import Foreign
from causal_jax.foreign.onnx_file import lines_of
from causal_jax.foreign.pixels import Overrides
from causal_jax.results import gallery
from causal_jax.results.account import with_audit
from causal_jax.results.result import Result
from causal_jax.results.summary import Summary
from causal_jax.rule import Rule
from causal_jax.suspects.protocol import Context
from causal_jax.training.setup import Setup

DRAWS, FEWEST_DRAWS = 4000, 60
TAUGHT_ASKED = 200
OTHER = "(another class)"


class Answered(NamedTuple):
    """The `examples` that a model has not seen, with its answers, and what the `gate` said.

    The `model` is None if only a table of its answers is known. `whole` is all the data.
    """

    examples: Examples
    model: Foreign | None
    gate: Admitted
    concerns: list[str]
    whole: Dataset

    @property
    def data(self) -> Dataset:
        return self.examples.data


def checked(overrides: Overrides, draws: int) -> Overrides:
    """With the names in a file of classes, if it gives one."""
    if draws < FEWEST_DRAWS:
        raise InputError(f"--draws {draws} is too few to show anything; use {FEWEST_DRAWS} or more")
    if (classes := overrides.classes) and len(classes) == 1 and classes[0].endswith(".txt"):
        return overrides._replace(classes=lines_of(storage.as_path(classes[0])))
    return overrides


def by_the_model(
    model: Foreign, data: Dataset, gate: Admitted, concerns: list[str], most: int, seed: int
) -> Answered:
    """Its answers on up to `most` of the rows that the gate admitted."""
    return Answered(
        _asked(model, sample(data.take(gate.rows), most, seed)), model, gate, concerns, data
    )


def _asked(model: Foreign, data: Dataset) -> Examples:
    every = Examples.of_logits(data, logits := model.logits(data), model.rule(data.classes))
    if (found := _with_other_answers(every)).data is not data:
        return found
    return Examples.of_logits(data, logits[:, :-1], found.rule)


def from_a_table(
    data: Dataset,
    table: Any,
    source: Data,
    reading: Reading,
    concerns: list[str],
    label: str | None,
) -> Answered:
    origin = storage.as_path(source).name if isinstance(source, str | os.PathLike) else None
    chances, rule = read_answers(table, data, reading.encoding, origin, label)
    if lacking := int((blank := np.isnan(chances[:, 0])).sum()):
        warn(f"{lacking:,} of {len(data):,} examples have no answer, and are left out")
    gate = unseen_by(None, data, ~blank)
    examples = Examples(data, chances, rule=rule).take(gate.rows)
    return Answered(_with_other_answers(examples), None, gate, concerns, data)


def _with_other_answers(examples: Examples) -> Examples:
    """Answers that are no class of the data are wrong, and get a class with no examples."""
    data, cutoffs = examples.data, examples.rule.cutoffs
    if (examples.answers < len(data.classes)).all():
        rule = Rule(cutoffs=cutoffs and cutoffs[:-1])
        return Examples(data, examples.probabilities[:, :-1], rule=rule)
    data = dataclasses.replace(data, classes=(*data.classes, OTHER))
    return dataclasses.replace(examples, data=data)


def refuse_chance(answered: Answered, seed: int) -> None:
    """A model that only cheats can be at chance too, but not on its own training images."""
    examples, model = answered[:2]
    taught = answered.whole.take(answered.whole.listed(Subset.TRAIN))
    could_be_cheating = len(np.unique(taught.labels)) > 1 and sanity.is_near_chance(examples)
    if (
        model
        and could_be_cheating
        and not sanity.is_near_chance(_asked(model, sample(taught, TAUGHT_ASKED, seed)))
    ):
        return
    sanity.refuse_chance(examples, model)


def context_of(answered: Answered, setup: Setup, seed: int) -> Context:
    """The examples, with the parts and traits that a `fit` of the whole data would find."""
    some = with_features(to_describe(answered.whole, SAMPLE, seed), setup)
    data, answers = with_features(answered.data, setup), answered.examples.answers
    return Context.fitted_on(some, data, setup, seed, answers=answers)


def with_features(data: Dataset, setup: Setup) -> Dataset:
    if setup.backbone is None:
        return data
    return stages.features(data, setup, tokens=Context(data, setup).can_have_parts)


def as_audited(answered: Answered, data: Dataset, draws: int) -> AuditedModel:
    """`data` is its examples with their features. They have used up some of the `draws`."""
    model, classes, rule = answered.model, answered.data.classes, answered.examples.rule

    def ask(images: Dataset, _: np.ndarray) -> np.ndarray:
        assert model is not None
        logits = model.logits(dataclasses.replace(images, classes=answered.whole.classes))
        return rule.probabilities(logits[:, : len(classes)])

    examples = dataclasses.replace(
        answered.examples, data=dataclasses.replace(data, classes=classes)
    )
    return AuditedModel(examples, ask if model else None, is_foreign=True, draws=draws - len(data))


def begun(answered: Answered, name: str, setup: Setup, seed: int, notes: Sequence[str]) -> Summary:
    """What is known before the answers are examined."""
    data, gate = answered.data, answered.gate
    return Summary.begin(data, name, setup, seed).replace(
        concerns=[*gate.concerns, *sanity.too_good(answered.examples), *answered.concerns],
        leaks=gate.concerns,
        left_out=gate.left_out,
        notes=[*data.notes, *notes],
    )


def account(summary: Summary, audit: Audit, context: Context, by: str | None) -> Result:
    """`summary` with the findings, the accuracy of each group, and the table of examples."""
    examples = audit.model.examples
    summary = summary.replace(test=evaluation(examples, by, "the audited examples"))
    result = Result(summary, None, gallery.mistakes(examples))
    return with_audit(result, audit, context, {"test": [examples.data]})


def words_for(given: Any, overrides: Overrides) -> list[str] | None:
    """The flags that name a model, if it is in a file."""
    if not isinstance(given, str | os.PathLike):
        return None
    flags = {"model": os.fspath(given)} | overrides._asdict()
    listed = {
        name: value if isinstance(value, str) else ",".join(map(str, np.ravel(value)))
        for name, value in flags.items()
        if value is not None
    }
    return [word for name, value in listed.items() for word in (f"--{name}", value)]


def overrides_in(flags: Mapping[str, str]) -> Overrides:
    """What `words_for` was given, from its flags and their values."""
    told: dict[str, Any] = {name: flags[name] for name in Overrides._fields if name in flags}
    for name, kind in {"mean": float, "std": float, "classes": str}.items():
        told |= {name: list(map(kind, told[name].split(",")))} if name in told else {}
    told["size"] = int(told.get("size", 0)) or None
    return checked(Overrides(**told), DRAWS)


def can_be_mended(answered: Answered) -> bool:
    with contextlib.suppress(InputError):
        return answered.model is not None and bool(answered.model.to_mend(answered.data))
    return False
