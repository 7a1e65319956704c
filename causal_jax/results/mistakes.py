"""Why a model made its surest mistakes: what misled there is swapped, and it is asked again."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from causal_jax.data.record import joined
from causal_jax.data.workers import workers
from causal_jax.evidence.audit import AuditedModel
from causal_jax.evidence.examples import Examples
from causal_jax.results import thumbnails
from causal_jax.suspects.pairing import swapped
from causal_jax.suspects.protocol import Suspect

FOR_A_MISTAKE = 2
"""The most suspects that are swapped in one image."""


class Attempt(NamedTuple):
    """One suspect, to be swapped in one `row` of the examples of one `model`."""

    doubt: float
    model: int
    row: int
    suspect: int


def explained(
    models: Sequence[AuditedModel], suspects: Sequence[Suspect], draws: int
) -> tuple[list[Examples], dict[int, bytes]]:
    """Each model's `annotated` examples, with the swap that helped each mistake most.

    Returns:
        Those, and the picture of each such swap by its example's number.
    """
    attempts = sorted(_attempts(models, suspects), key=lambda each: -each.doubt)[:draws]
    found, pictures = [], dict[int, bytes]()
    for at, model in enumerate(models):
        examples, own = _tried(model, suspects, [each for each in attempts if each.model == at])
        found.append(examples)
        pictures |= own
    return found, pictures


def _attempts(models: Sequence[AuditedModel], suspects: Sequence[Suspect]) -> Iterator[Attempt]:
    for at, model in enumerate(models):
        examples, more = model.examples, model.examples.more
        for row in np.flatnonzero(~examples.right).tolist() if model.ask else ():
            misled = [i for i, s in enumerate(suspects) if more[f"conflicts:{s.name}"][row]]
            yield from (Attempt(examples.doubts[row], at, row, i) for i in misled[:FOR_A_MISTAKE])


def _tried(
    model: AuditedModel, suspects: Sequence[Suspect], attempts: Sequence[Attempt]
) -> tuple[Examples, dict[int, bytes]]:
    examples, data, made, done = model.examples, model.examples.data, [], []
    for number in sorted({each.suspect for each in attempts}):
        suspect = suspects[number]
        if (swap := suspect.swap(data)) is None:
            continue
        # The donor is the example of the true class that the suspect speaks for most.
        support = examples.more[f"support:{suspect.name}"] * swap.possible
        own = [each.row for each in attempts if each.suspect == number and swap.possible[each.row]]
        pairs = [(row, (support * (data.labels == data.labels[row])).argmax()) for row in own]
        made += [swapped(swap, data, np.array(pairs))] if pairs else []
        done += [(row, suspect.name) for row in own]
    if not (done and model.ask):
        return examples, {}
    rows = np.array([row for row, _ in done])
    chances = model.ask(images := joined(made), rows)
    rising = np.argsort(chances[np.arange(len(rows)), data.labels[rows]])
    best = list(dict(zip(rows[rising].tolist(), rising.tolist(), strict=True)).values())
    said = examples.rule.answers(chances)
    columns = {
        "swap:suspect": np.array([name for _, name in done], object),
        "swap:answer": np.array(data.classes, object)[said],
        "swap:confidence": chances[np.arange(len(rows)), said].astype(object),
    }
    more = {name: np.full(len(data), None) for name in columns}
    for name, cells in columns.items():
        more[name][rows[best]] = cells[best]
    files = workers().map(
        lambda pixels: thumbnails.webp(pixels, 5000), images.inputs[np.array(best)]
    )
    pictures = dict(zip(examples.numbers[rows[best]].tolist(), files, strict=True))
    return dataclasses.replace(examples, more={**examples.more, **more}), pictures
