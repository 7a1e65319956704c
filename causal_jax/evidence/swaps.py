"""Intervening on pixels: a suspect, such as the background, is exchanged between two images.

These are eq. 25 and 26 of Cheng and Li with two segments, the suspect and the rest. They need
nothing of a model but its answers.
"""

import dataclasses
from collections.abc import Callable

import numpy as np

from causal_jax._internal import progress
from causal_jax.data.images import thumbnail
from causal_jax.data.splits import in_turn
from causal_jax.evidence import gallery
from causal_jax.evidence.cases import COST, Case
from causal_jax.evidence.causes import causes_of
from causal_jax.evidence.estimates import Mean
from causal_jax.evidence.findings import Findings
from causal_jax.evidence.summary import Intervention, Swaps
from causal_jax.suspects.protocol import Swap

BATCH, SHOWN, FEWEST = 16, 8, 10
Answer = Callable[[np.ndarray], np.ndarray]
"""From uint8 images to class numbers."""


def intervened(findings: Findings, answer: Answer, calls: int, seed: int) -> Findings:
    """Adds what swapping does, for the first suspect that can be swapped.

    One whose swapping costs the model clearly is found, whatever its answers showed. The model is
    shown at most `calls` composites, and each example takes three.
    """
    data = findings.evidence.data
    case, swap = next(((c, s) for c in findings.cases if (s := c.suspect.swap(data))), (None, None))
    if not (case and swap) or len(trios := _trios(case, swap, calls // 3, seed)) < FEWEST:
        return findings
    rows, said = trios[:, 0], _answers(answer, swap, trios)
    moved, replaced, control = (said == data.labels[rows, None]).T
    intact = findings.evidence.examples.take(rows)

    def mean(values: np.ndarray) -> Mean:
        return intact.mean(values.astype(float), intact.class_weights())

    def scores(alone: np.ndarray, without: np.ndarray) -> Intervention:
        return Intervention(*(mean(x).rate() for x in (~alone, without, alone & ~without)))

    swaps = Swaps(
        examples=len(rows),
        intact=mean(intact.right).rate(),
        same_class=mean(control).rate(),
        other_class=mean(moved).rate(),
        drop=mean(control).minus(mean(moved)).difference(),
        object=scores(moved, replaced),
        background=scores(replaced, moved),
        of=case.suspect.name,
    )
    pictures, is_named = {}, said[:, 0] < len(data.classes)
    if len(flipped := np.flatnonzero(intact.right & control & ~moved & is_named)[:SHOWN]):
        pictures = {
            "flipped.images": np.stack(
                [thumbnail(swap.images(*trios[at, :2]), gallery.THUMBNAIL) for at in flipped]
            ),
            "flipped.intact": gallery.thumbnails(data, rows[flipped]),
            "flipped.labels": data.labels[rows[flipped]],
            "flipped.predicted": said[flipped, 0],
        }
    found = findings.found
    if swaps.drop.low >= COST and not case.suspect.may_be_the_cause:
        found = causes_of([c for name, faces in found.items() for c in (name, *faces)], [case])
    return dataclasses.replace(findings, found=found, swaps=swaps, pictures=pictures)


def _trios(case: Case, swap: Swap, most: int, seed: int) -> np.ndarray:
    """`[examples, 3]`: each one, and typical donors of another class and of its own."""
    labels, rng, trios = case.evidence.data.labels, np.random.default_rng(seed), []
    donors = np.flatnonzero(swap.possible & ~case.conflicts)
    for row in in_turn(rng.permutation(np.flatnonzero(swap.possible)), labels)[:most]:
        same = labels[donors] == labels[row]
        pools = donors[~same], donors[same & (donors != row)]
        trios += [(row, *map(rng.choice, pools))] if all(map(len, pools)) else []
    return np.array(trios)


def _answers(answer: Answer, swap: Swap, trios: np.ndarray) -> np.ndarray:
    """`[examples, 3]`: with the other class's suspect, as its donor, and with its own class's."""
    found = []
    with progress.bar("Swapping", len(trios)) as advance:
        for batch in np.split(trios, range(BATCH, len(trios), BATCH)):
            pairs = batch[:, [0, 1, 1, 0, 0, 2]].reshape(-1, 2)
            found.append(answer(np.stack([swap.images(*pair) for pair in pairs])).reshape(-1, 3))
            advance(len(batch))
    return np.concatenate(found)
