"""Moving a region of one image into another."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from causal_jax.bases.part_maps import PartMaps
from causal_jax.data.record import Dataset
from causal_jax.suspects.protocol import Swap

COVER = 0.02, 0.6
"""The least and the most of the frame that an object may take up, to be moved."""


def swap_of_parts(maps: PartMaps, parts: Sequence[int], data: Dataset) -> Swap | None:
    """An image takes its donor's pixels wherever either of them has the parts."""
    from scipy import ndimage

    if (images := data.images) is None:
        return None
    masks = ndimage.binary_dilation(np.isin(maps.of(data), parts), np.ones((1, 3, 3)))

    def composite(row: int, donor: int) -> np.ndarray:
        own, other = images[np.array([row, donor])]
        return _blended(other, masks[row] | masks[donor], own)

    return Swap(masks.mean(axis=(1, 2)) <= COVER[1] / 2, composite)


def paste(
    image: np.ndarray, mask: np.ndarray, donor: np.ndarray, its_own: np.ndarray
) -> np.ndarray:
    """The patches of `image` in `mask`, on `donor` with the patches in `its_own` painted out."""
    from scipy import ndimage

    hole = _enlarged(ndimage.binary_dilation(its_own), donor) > 0.5
    ground = donor.astype(np.float32)
    if not hole.all():
        nearest = ndimage.distance_transform_edt(hole, return_distances=False, return_indices=True)
        filled = ndimage.uniform_filter(ground[tuple(nearest)], (len(donor) // 12,) * 2 + (0,))
        ground = np.where(hole[..., None], filled, ground)
    return _blended(image, mask, ground)


def _blended(image: np.ndarray, mask: np.ndarray, ground: np.ndarray) -> np.ndarray:
    alpha = _enlarged(mask, image)[..., None]
    return np.round(alpha * image + (1 - alpha) * ground).astype(np.uint8)


def _enlarged(mask: np.ndarray, image: np.ndarray) -> np.ndarray:
    coarse = Image.fromarray(mask.astype(np.float32))
    return np.asarray(coarse.resize(image.shape[1::-1], Image.Resampling.BILINEAR))
