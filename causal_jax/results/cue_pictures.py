"""The pictures that let a reader see a suspect: each class with it and without, and one swap."""

import numpy as np
from PIL import Image
from scipy import ndimage

from causal_jax.data.images import Images, thumbnail, to_pillow
from causal_jax.data.made_images import pixels_at
from causal_jax.data.record import Dataset
from causal_jax.data.splits import in_turn
from causal_jax.data.workers import workers
from causal_jax.evidence.cases import Case
from causal_jax.evidence.examples import Examples
from causal_jax.evidence.interventions import Effect
from causal_jax.results import gallery
from causal_jax.suspects.pasting import enlarged
from causal_jax.suspects.protocol import Context
from causal_jax.suspects.trait import Trait

IN_A_ROW, SIDE, MASK_SIDE = 6, 176, 112
SMALLEST_CROP, ROOM = 0.4, 1.5
"""A crop's side is at least this share of the image's, and this many times its suspect's."""

Pictures = dict[str, np.ndarray]


def of_case(name: str, case: Case, examples: Examples) -> Pictures:
    """Under `name.high` and `name.low`, its two states. Under `name.swap`, before and after."""
    data = examples.data
    if data.images is None:
        return {}
    high, low = _two_states(case, data)
    masks = [case.suspect.masks(data.take(rows)) for rows in (high, low)]
    if masks[0] is not None and masks[1] is not None and masks[1].mean() > masks[0].mean():
        high, low, masks = low, high, masks[::-1]
    found: Pictures = {}
    for end, rows, own in (("high", high, masks[0]), ("low", low, masks[1])):
        found |= gallery.answered(f"{name}.{end}", examples, rows, SIDE)
        if own is not None and masks[0] is not None and masks[0].any():
            found |= {
                f"{name}.{end}.{key}": a for key, a in _crops(data, rows, own, masks[0]).items()
            }
    for key, rows in case.suspect.pictures(data, IN_A_ROW).items():
        found |= gallery.answered(f"{name}.{key}", examples, rows, SIDE)
    effect = (case.before or case).effect
    return found | (_one_swap(f"{name}.swap", effect, examples) if effect else {})


def of_traits(context: Context, examples: Examples) -> Pictures:
    """A few from each end of every trait, whether or not it is a suspect."""
    found: Pictures = {}
    traits = [] if examples.data.images is None else Trait.every(context)
    for number, trait in enumerate(traits):
        rising = np.argsort(trait.place(examples.data))
        for end, order in (("low", rising), ("high", rising[::-1])):
            rows = in_turn(order[: len(order) // 2], examples.data.labels)[:4]
            found |= gallery.answered(f"trait.{number}.{end}", examples, rows)
    return found


def _two_states(case: Case, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The rows where it speaks most for one class, and least. Each has the classes that occur."""
    says, labels = case.link.says, data.labels
    own = np.bincount(labels, says[np.arange(len(labels)), labels], says.shape[1])
    told = (own / np.bincount(labels, minlength=says.shape[1]).clip(1)).argmax()
    level, sides, found = says[:, told], (labels != told).astype(int), []
    middle = np.quantile(level, [0.01, 0.99]).mean()
    for sign in (1, -1):
        order = np.argsort(-sign * level, kind="stable")
        order = order[: max(2, (sign * (level - middle) > 0).sum())]
        rows = in_turn(order, sides)[:IN_A_ROW]
        found.append(rows[np.argsort(sides[rows], kind="stable")])
    return found[0], found[1]


def _crops(data: Dataset, rows: np.ndarray, masks: np.ndarray, usual: np.ndarray) -> Pictures:
    """Round the suspect. An image that lacks it is cut where the `usual` masks have it."""
    images, usual = data.images, usual[usual.any(axis=(1, 2))]
    assert images is not None
    images = images.resized(2 * images.size) if isinstance(images, Images) else images

    def crop(at: int) -> tuple[np.ndarray, np.ndarray]:
        shown = masks[at] if masks[at].any() else usual[at % len(usual)]
        smooth = ndimage.gaussian_filter(enlarged(masks[at], (MASK_SIDE,) * 2), MASK_SIDE / 60)
        picture, mask = (
            np.asarray(each.resize((SIDE, SIDE), Image.Resampling.BICUBIC, _box(shown, each)))
            for each in (to_pillow(pixels_at(images, rows[at])), Image.fromarray(smooth))
        )
        return np.atleast_3d(picture), mask > 0.4

    pictures, outlines = zip(*workers().map(crop, range(len(rows))), strict=True)
    return {"images": np.stack(pictures), "masks": np.stack(outlines)}


def _box(mask: np.ndarray, image: Image.Image) -> tuple[float, float, float, float]:
    """A square round the mask, as its left, top, right and bottom in that image."""
    places, shape = np.argwhere(mask), image.size[::-1]
    start, end = places.min(axis=0) / mask.shape, (places.max(axis=0) + 1) / mask.shape
    side = np.clip(ROOM * (end - start).max(), SMALLEST_CROP, 1)
    top, left = ((start + end - side) / 2).clip(0, 1 - side) * shape
    return left, top, min(left + side * shape[1], shape[1]), min(top + side * shape[0], shape[0])


def _one_swap(name: str, effect: Effect, examples: Examples) -> Pictures:
    """The image whose true class lost the most, as it was and once swapped."""
    hosts, data, rule = effect.trios[:, 0], examples.data, examples.rule
    own = effect.chances[np.arange(len(hosts)), :, data.labels[hosts]]
    host, donor, _ = effect.trios[at := (own[:, 1] - own[:, 0]).argmax()]
    assert data.images is not None
    images = pixels_at(data.images, host), effect.swap.images(host, donor)
    chances = np.stack([effect.intact[at], effect.chances[at, 0]])
    return {
        f"{name}.images": np.stack([thumbnail(each, 224) for each in images]),
        f"{name}.labels": data.labels[[host, host]],
        f"{name}.predicted": (said := rule.answers(chances)),
        f"{name}.confidence": chances[[0, 1], said],
    }
