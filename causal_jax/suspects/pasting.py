"""Moving a region of one image into another."""

from collections.abc import Callable

import numpy as np
from PIL import Image
from scipy import ndimage

from causal_jax.data.made_images import pixels_at
from causal_jax.data.record import Dataset
from causal_jax.suspects.protocol import Swap

Masks = Callable[[Dataset], np.ndarray]


def swap_of_region(
    masks: Masks, data: Dataset, recipe: str, spared: Masks | None = None
) -> Swap | None:
    """An image takes its donor's pixels wherever either of the two has the region.

    In the control a region that the image has stays, and one of its shape is pasted beside it.
    What is `spared` in either image, such as its object, is neither covered nor brought along.
    """
    if (images := data.images) is None:
        return None
    mask, free = dict[int, np.ndarray](), dict[int, np.ndarray]()

    def prepare(rows: np.ndarray) -> None:
        own = masks(some := data.take(rows))
        mask.update(zip(rows.tolist(), own, strict=True))
        kept = spared(some) if spared else np.zeros_like(own)
        free.update(zip(rows.tolist(), ~kept, strict=True))

    def pasted(row: int, donor: int, where: np.ndarray) -> np.ndarray:
        source = pixels_at(images, donor)
        if (where & ~free[donor]).any():
            source = painted_out(source, ndimage.binary_dilation(~free[donor]))
        return blended(source, where & free[row], pixels_at(images, row))

    def swapped(row: int, donor: int) -> np.ndarray:
        return pasted(row, donor, mask[row] | mask[donor])

    def control(row: int, donor: int, other: int) -> np.ndarray:
        beside = np.roll(mask[row], np.array(mask[row].shape) // 2, (0, 1))
        return pasted(row, donor, (mask[other] | beside) & ~mask[row])

    return Swap(np.ones(len(data), bool), swapped, control, recipe, prepare)


def paste(
    image: np.ndarray, mask: np.ndarray, donor: np.ndarray, its_own: np.ndarray
) -> np.ndarray:
    """What is in `mask` of `image`, on `donor` with what is in `its_own` painted out."""
    return blended(image, mask, painted_out(donor, ndimage.binary_dilation(its_own)))


def painted_out(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The image, with a blur of the nearest pixels outside the mask in place of those inside."""
    if (hole := enlarged(mask, image.shape) > 0.5).all():
        return np.full_like(image, 128)
    nearest = ndimage.distance_transform_edt(hole, return_distances=False, return_indices=True)
    filled = ndimage.uniform_filter(image[tuple(nearest)], (max(len(image) // 12, 1),) * 2 + (0,))
    return np.where(hole[..., None], filled, image)


def blended(image: np.ndarray, mask: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """`image` inside a mask of any size, and `ground` outside it."""
    alpha = enlarged(mask, image.shape)[..., None]
    return np.round(alpha * image + (1 - alpha) * ground).astype(np.uint8)


def enlarged(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    coarse = Image.fromarray(mask.astype(np.float32))
    return np.asarray(coarse.resize((shape[1], shape[0]), Image.Resampling.BILINEAR))
