"""Turning what a user passes to `predict` into inputs of the shape that a model reads."""

import dataclasses
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from causal_jax.data import readers, screening
from causal_jax.data.images import Images, decode, to_pillow, workers
from causal_jax.data.record import Dataset, check_inputs
from causal_jax.errors import DataWarning, InputError


@dataclasses.dataclass(frozen=True, eq=False)
class ShapedImages(Images):
    """Image files read as `[height, width, channels]`, for a model that was fitted on arrays."""

    each: tuple[int, ...] = ()

    @property
    def shape(self) -> Any:
        return len(self.files), *self.each

    def __getitem__(self, rows: np.ndarray | Sequence[int]) -> np.ndarray:
        return np.stack(list(workers().map(lambda i: _fit(decode(self.files[i]), self.each), rows)))


def gather(
    inputs: Any, shape: tuple[int, ...], backbone_size: int | None, skip_unreadable: bool
) -> tuple[list[str], np.ndarray | Images]:
    """The name of each example, and the examples, checked against the network's input `shape`."""
    if isinstance(inputs, Dataset):
        inputs = inputs.inputs
    if isinstance(inputs, str | os.PathLike):
        inputs = [inputs]
    if len(inputs) == 0:
        raise InputError("there is nothing to classify; give images, folders or features")
    if not isinstance(inputs, Images) and isinstance(inputs[0], str | os.PathLike):
        places = [Path(place).expanduser() for place in inputs]
        if all(place.suffix.lower() in (".npz", ".npy") for place in places):
            read = [(place, *readers.read_feature_rows(place)) for place in places]
            names = [str(n) for place, z, own in read for n in _names(place, len(z), own)]
            return names, np.concatenate([_array(z, shape, backbone_size) for _, z, _ in read])
        inputs = Images(readers.find_images(places))
    if not isinstance(inputs, Images):
        return [str(row) for row in range(len(inputs))], _array(inputs, shape, backbone_size)
    if len(shape) == 1 and not backbone_size:
        raise InputError("the model was fitted on features, and can't read images; give features")
    files = _readable(inputs, skip_unreadable).files
    shaped = Images(files, backbone_size) if backbone_size else ShapedImages(files, each=shape)
    return [str(file) for file in files], shaped


def _names(place: Path, count: int, own: Any) -> Sequence[str]:
    return [f"{place}#{row}" for row in range(count)] if own is None else own


def _array(values: Any, shape: tuple[int, ...], backbone_size: int | None) -> np.ndarray:
    array = check_inputs(values)
    if array.shape[1:] == shape or (array.ndim == 4 and backbone_size):
        return array
    if array.ndim == 4 and len(shape) == 3:
        return np.stack([_fit(to_pillow(image), shape) for image in array])
    raise InputError(
        f"each input has shape {array.shape[1:]}, and the model reads {shape}; give inputs of the "
        "kind that it was fitted on"
    )


def _fit(image: Image.Image, shape: tuple[int, ...]) -> np.ndarray:
    image = image.convert("L" if shape[2] == 1 else "RGB")
    return np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.BILINEAR)).reshape(shape)


def _readable(images: Images, skip: bool) -> Images:
    bad = screening.unreadable(images)
    if not bad:
        return images
    summary = f"{len(bad)} of {len(images)} images"
    listing = "".join(f"\n  {images.files[row]}: {reason}" for row, reason in bad.items())
    if len(bad) == len(images):
        raise InputError(f"can't read any image; replace them:{listing}")
    if not skip:
        raise screening.refusal(summary, listing)
    warnings.warn(f"skipping {summary}:{listing}", DataWarning, stacklevel=2)
    return images.take([row for row in range(len(images)) if row not in bad])
