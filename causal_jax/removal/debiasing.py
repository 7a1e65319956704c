"""Training examples in which some suspects earn a classifier nothing.

*Offsets.* A small model tells the class from the suspects alone. Its log-probabilities are added
to the classifier's logits in training, and left out in use. That is the product of experts of
"Don't Take the Easy Way Out" (Clark, Yatskar and Zettlemoyer).

*Crossing.* Each class is also seen with the suspect and without it, in images whose seams are
alike. That needs no counter-example.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from causal_jax.bases.masked_backbone import MaskedBackbone
from causal_jax.bases.part_maps import PartMaps
from causal_jax.data.record import Dataset, joined
from causal_jax.data.splits import Sources
from causal_jax.evidence.links import conflicts_in
from causal_jax.suspects.expert import fit_expert, offsets_for
from causal_jax.suspects.pairing import altered, draw_trios
from causal_jax.suspects.protocol import Suspect
from causal_jax.training.evaluation import validation_weights

MIN_PAIRS, MAX_PAIRS, HELD_OUT_PAIRS = 96, 384, 24
"""The pairs of images that are crossed for a suspect. Each pair gives four."""
ENOUGH_HELD_OUT, MARGIN = 40, 0.02
"""With this many held-out counter-examples, crossing must win on them alone, by that much."""
MAX_REPEATS = 4
"""How often one counter-example may be crossed."""
CROSSED_SHARE = 0.25
"""Crossed images are repeated until there is at least this many for each intact one."""

Model = TypeVar("Model")
Prepare = Callable[[Dataset], Dataset]
"""From altered images to what the classifier reads of them."""


class DebiasedSources(NamedTuple):
    """What a classifier is trained on, so that it ignores some `suspects`.

    Attributes:
        sources: with offsets. The intact training examples come first, and then any crossed ones.
        hosts: for each training example, the row of the intact one that it was made from.
        backbone: what reads images in place of the frozen backbone, if some parts are hidden.
        crossed: the names of the suspects that were crossed.
    """

    suspects: Sequence[Suspect]
    sources: Sources
    hosts: np.ndarray
    backbone: MaskedBackbone | None = None
    crossed: Sequence[str] = ()


def with_offsets(
    suspects: Sequence[Suspect], sources: Sources, maps: PartMaps | None
) -> DebiasedSources:
    """Parts that a suspect hides are also left out where a frozen backbone pools its patches."""
    train, rows = sources.train, np.arange(len(sources.train))
    if not suspects:
        return DebiasedSources((), sources, rows)
    hidden = [part for suspect in suspects for part in suspect.removal().hidden]
    backbone = maps.without(hidden) if maps and hidden and not train.holds_images else None
    says = offsets_for(suspects, train)
    each = (_read_by(backbone, data, says(data)) for data in (train, sources.validation))
    return DebiasedSources(suspects, Sources(*each), rows, backbone)


def fitted_without(
    suspects: Sequence[Suspect],
    sources: Sources,
    maps: PartMaps | None,
    prepare: Prepare,
    fit: Callable[[DebiasedSources], Model],
    answer: Callable[[Model, Dataset], np.ndarray],
    seed: int,
) -> tuple[Model, DebiasedSources]:
    """A model that is `fit` with offsets alone, or with crossed images too: the better one.

    Accuracy where the cue still holds prefers a model that cheats. So they are judged by their
    `answer` on the held-out examples that the suspects get wrong. Where those are few, crossed
    held-out images count too. They are second best, as a swap may move the true cause as well.
    """
    plain = with_offsets(suspects, sources, maps)
    if not (crossed := with_crossed(plain, sources.train, prepare, seed)).crossed:
        return fit(plain), plain
    held_out, weighed = sources.validation, plain.sources.validation
    assert weighed.offsets is not None
    tests: list[tuple[Dataset, Any]] = [(held_out, validation_weights(weighed))]
    are_few = conflicts_in(np.exp(weighed.offsets), held_out.labels).sum() < ENOUGH_HELD_OUT
    made = (_crossed(s, sources.train, held_out, HELD_OUT_PAIRS, seed) for s in suspects)
    if are_few and (found := [each[0] for each in made if each]):
        tests.append((prepare(joined(found)), None))

    def merit(option: tuple[Model, DebiasedSources]) -> float:
        right = [np.average(answer(option[0], data) == data.labels, weights=w) for data, w in tests]
        return float(np.mean(right)) - MARGIN * (bool(option[1].crossed) and not are_few)

    return max(((fit(each), each) for each in (crossed, plain)), key=merit)


def with_crossed(
    debiased: DebiasedSources, train: Dataset, prepare: Prepare, seed: int
) -> DebiasedSources:
    """The same, with crossed copies of `train` for each suspect that can be swapped."""
    pieces, hosts, names = [debiased.sources.train], [debiased.hosts], []
    for suspect, images, rows in crossed_copies(debiased.suspects, train, seed):
        assert images.offsets is not None
        piece = _read_by(debiased.backbone, prepare(images), images.offsets)
        times = int(np.ceil(CROSSED_SHARE * len(train) / len(piece)))
        pieces, hosts = pieces + [piece] * times, hosts + [rows] * times
        names.append(suspect.name)
    if not names:
        return debiased
    # Training adds each class's share to the offsets, and the crossed images have other shares.
    whole = joined(pieces)
    shares = np.concatenate([piece.log_priors() for piece in pieces]) - whole.log_priors()
    whole = dataclasses.replace(whole, offsets=whole.offsets + shares)
    sources = Sources(whole, debiased.sources.validation)
    return debiased._replace(sources=sources, hosts=np.concatenate(hosts), crossed=names)


def crossed_copies(
    suspects: Sequence[Suspect], train: Dataset, seed: int
) -> Iterator[tuple[Suspect, Dataset, np.ndarray]]:
    """Each suspect that can be swapped, its crossed images, and the row that each is of.

    Their offsets are those of the other suspects, as this one tells nothing in them.
    """
    pairs = int(np.clip(len(train) // 4, MIN_PAIRS, MAX_PAIRS))
    for suspect in suspects:
        if made := _crossed(suspect, train, train, pairs, seed):
            images, rows = made
            says = offsets_for([other for other in suspects if other is not suspect], train)
            yield suspect, dataclasses.replace(images, offsets=says(train.take(rows))), rows


def _crossed(
    suspect: Suspect, train: Dataset, data: Dataset, pairs: int, seed: int
) -> tuple[Dataset, np.ndarray] | None:
    """Altered copies of some of the `data`, and the row that each is of."""
    if data.images is None or (swap := suspect.swap(data)) is None:
        return None
    expert = fit_expert(suspect.values(train), train, suspect.strata(train))
    says = np.exp(expert(suspect.values(data)))
    trios = draw_trios(says, data.labels, swap.possible, pairs, seed + 1)  # Not the audit's pairs.
    if swap.suits_any_host:
        rare = swap.possible & conflicts_in(says, data.labels)
        trios[:, 0] = _with_counter_examples(trios[:, 0], rare, data.labels, seed)
    return (altered(swap, data, trios), trios[:, 0].repeat(2)) if len(trios) else None


def _with_counter_examples(
    hosts: np.ndarray, rare: np.ndarray, labels: np.ndarray, seed: int
) -> np.ndarray:
    """Up to half of each class's hosts, replaced by its `rare` examples.

    No swap is perfect. If every host were typical, what is left of the cue would tell the class.
    """
    rng, hosts = np.random.default_rng([seed, 6]), hosts.copy()
    for label in np.unique(labels[hosts]):
        places = np.flatnonzero(labels[hosts] == label)
        own = np.tile(rng.permutation(np.flatnonzero(rare & (labels == label))), MAX_REPEATS)
        size = min(len(own), len(places) // 2)
        hosts[places[:size]] = own[:size]
    return hosts


def _read_by(backbone: MaskedBackbone | None, data: Dataset, offsets: np.ndarray) -> Dataset:
    inputs = backbone.from_stored(np.asarray(data.inputs), data.tokens) if backbone else data.inputs
    return dataclasses.replace(data, inputs=inputs, offsets=offsets)
