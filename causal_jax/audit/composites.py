"""Intervening on pixels: an image's object is pasted onto another's background.

These are eq. 25 and 26 of Cheng and Li with two segments, the object and the background. They need
nothing of a model but its answers.
"""

from collections.abc import Callable

import numpy as np
from PIL import Image
from scipy import ndimage

from causal_jax._internal import progress
from causal_jax.audit import gallery
from causal_jax.audit.estimates import Mean, class_weights, units_of
from causal_jax.audit.evidence import Evidence
from causal_jax.audit.summary import Intervention, Swaps

BATCH, SHOWN, FEWEST = 16, 8, 10
COVER = 0.02, 0.6
"""The least and the most of the frame that an object may take up, to be moved."""


def intervene(
    answer: Callable[[np.ndarray], np.ndarray],
    evidence: Evidence,
    typical: np.ndarray,
    calls: int,
    seed: int,
) -> tuple[Swaps | None, dict[str, np.ndarray]]:
    """The scores, and pictures of composites whose answer flipped.

    Args:
        answer: from uint8 images to class numbers.
        typical: `[n]`, the examples whose background may be given to another.
        calls: the most composites to show the model. Each example takes three.
    """
    data, cut, rng = evidence.data, evidence.cut, np.random.default_rng(seed)
    if cut is None or not cut.parts.background.any() or (images := data.images) is None:
        return None, {}
    objects = ~cut.parts.background[cut.maps(data)]
    cover = objects.mean(axis=(1, 2))
    movable = (cover >= COVER[0]) & (cover <= COVER[1])
    donors = np.flatnonzero(movable & typical)
    trios = []
    for row in gallery.in_turn(rng.permutation(np.flatnonzero(movable)), data.labels)[: calls // 3]:
        same = data.labels[donors] == data.labels[row]
        pools = donors[~same], donors[same & (donors != row)]
        trios += [(row, *map(rng.choice, pools))] if all(map(len, pools)) else []
    if len(trios) < FEWEST:
        return None, {}

    def composites(trio: np.ndarray) -> np.ndarray:
        own, other, same = zip(images[trio], objects[trio], strict=True)
        return np.stack([paste(*own, *other), paste(*other, *own), paste(*own, *same)])

    answers, chosen = [], np.array(trios)
    with progress.bar("Swapping backgrounds", len(chosen)) as advance:
        for start in range(0, len(chosen), BATCH):
            batch = chosen[start : start + BATCH]
            answers.append(answer(np.concatenate(list(map(composites, batch)))).reshape(-1, 3))
            advance(len(batch))
    rows, said = chosen[:, 0], np.concatenate(answers)
    moved, replaced, control = (said == data.labels[rows, None]).T
    weights, units = class_weights(data.take(rows)), units_of(data.take(rows))

    def mean(values: np.ndarray) -> Mean:
        return Mean.of(values.astype(float), weights, units)

    def scores(alone: np.ndarray, without: np.ndarray) -> Intervention:
        return Intervention(*(mean(x).rate() for x in (~alone, without, alone & ~without)))

    swaps = Swaps(
        examples=len(rows),
        intact=mean(evidence.right[rows]).rate(),
        same_class=mean(control).rate(),
        other_class=mean(moved).rate(),
        drop=mean(control).minus(mean(moved)).difference(),
        object=scores(moved, replaced),
        background=scores(replaced, moved),
    )
    flipped = np.flatnonzero(evidence.right[rows] & control & ~moved)[:SHOWN]
    if not len(flipped):
        return swaps, {}
    return swaps, {
        "flipped.images": np.stack(
            [gallery.thumbnail(composites(chosen[at])[0]) for at in flipped]
        ),
        "flipped.intact": gallery.thumbnails(data, rows[flipped]),
        "flipped.labels": data.labels[rows[flipped]],
        "flipped.predicted": said[flipped, 0],
    }


def paste(
    image: np.ndarray, mask: np.ndarray, donor: np.ndarray, its_own: np.ndarray
) -> np.ndarray:
    """The patches of `image` in `mask`, on `donor` with the patches in `its_own` painted out."""
    hole = _enlarged(ndimage.binary_dilation(its_own), donor) > 0.5
    ground = donor.astype(np.float32)
    if not hole.all():
        nearest = ndimage.distance_transform_edt(hole, return_distances=False, return_indices=True)
        filled = ndimage.uniform_filter(ground[tuple(nearest)], (len(donor) // 12,) * 2 + (0,))
        ground = np.where(hole[..., None], filled, ground)
    alpha = _enlarged(mask, image)[..., None]
    return np.round(alpha * image + (1 - alpha) * ground).astype(np.uint8)


def _enlarged(mask: np.ndarray, image: np.ndarray) -> np.ndarray:
    coarse = Image.fromarray(mask.astype(np.float32))
    return np.asarray(coarse.resize(image.shape[1::-1], Image.Resampling.BILINEAR))
