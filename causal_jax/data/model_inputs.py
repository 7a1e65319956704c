"""Turning what a user passes to `predict` into inputs of the shape that a model reads."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from causal_jax._internal import storage
from causal_jax.data import readers, screening
from causal_jax.data.depth import Depth
from causal_jax.data.facts import FACTS
from causal_jax.data.images import Images, to_pillow
from causal_jax.data.readers import dispatch
from causal_jax.data.readers.options import Options
from causal_jax.data.record import Dataset, check_inputs
from causal_jax.data.workers import workers
from causal_jax.errors import InputError

Inputs = np.ndarray | Images


@dataclasses.dataclass(frozen=True, eq=False)
class ShapedImages(Images):
    """Image files read as `[height, width, channels]`, for a model that was fitted on arrays."""

    each: tuple[int, ...] = ()

    @property
    def shape(self) -> Any:
        return len(self.files), *self.each

    def __getitem__(self, rows: np.ndarray | Sequence[int]) -> np.ndarray:
        return np.stack(list(workers().map(lambda i: _fit(self.decoded(i), self.each), rows)))


def gather(inputs: Any, options: Options, skip_unreadable: bool) -> tuple[list[str], Inputs]:
    """The name of each example, and the examples, from arrays or from data in any form."""
    if isinstance(inputs, Dataset):
        inputs = inputs.inputs
    if isinstance(inputs, str | os.PathLike):
        inputs = [inputs]
    if len(inputs) == 0:
        raise InputError("there is nothing to classify; give images, folders or features")
    if not isinstance(inputs, Images) and isinstance(inputs[0], str | os.PathLike):
        read = [_read(place, options) for place in inputs]
        if all(isinstance(part, np.ndarray) for _, part in read):
            if len({part.shape[1:] for _, part in read}) > 1:
                raise InputError(
                    "the files hold inputs of different shapes; give one kind at a time"
                )
            return [name for names, _ in read for name in names], np.concatenate(
                [p for _, p in read]
            )
        if any(isinstance(part, np.ndarray) for _, part in read):
            raise InputError("the paths hold both images and features; give one kind at a time")
        inputs = Images(list(dict.fromkeys(file for _, part in read for file in part)))
    if not isinstance(inputs, Images):
        return [str(row) for row in range(len(inputs))], check_inputs(inputs)
    images, bad = screening.survey(inputs, FACTS)
    if bad:
        listing = {str(images.files[row]): reason for row, reason in bad.items()}
        screening.object_to(listing, len(images), skip_unreadable)
        images = images.take(np.delete(np.arange(len(images)), list(bad)))
    return [str(file) for file in images.files], images


def _read(place: str | os.PathLike, options: Options) -> tuple[Sequence[str], Any]:
    """Names and an array, or else image files."""
    if not dispatch.holds_many(place):
        return (), readers.find_images([os.fspath(place)])
    if str(place).lower().endswith((".npz", ".npy")):
        rows, names = readers.read_feature_rows(storage.as_path(place))
    else:
        data = dispatch.read_place(place, options)
        if isinstance(data.inputs, Images):
            return (), data.inputs.files
        rows, names = data.inputs, data.paths
    own = [f"{storage.as_path(place)}#{row}" for row in range(len(rows))]
    return own if names is None else list(map(str, names)), rows


def shaped(inputs: Inputs, shape: tuple[int, ...], side: int | None, depth: Depth) -> Inputs:
    """`inputs` for a network that reads `shape`, behind a backbone that reads `side` if any."""
    if isinstance(inputs, Images):
        if len(shape) == 1 and not side:
            raise InputError(
                "the model was fitted on features, and can't read images; give features"
            )
        if inputs.facts is not None:
            depth.refuse_others(inputs)
        common: Any = {"levels": depth.levels, "facts": inputs.facts}
        return (
            Images(inputs.files, side, **common)
            if side
            else ShapedImages(inputs.files, each=shape, **common)
        )
    if inputs.shape[1:] == shape or (inputs.ndim == 4 and side):
        return inputs
    if inputs.ndim == 4 and len(shape) == 3:
        return np.stack([_fit(to_pillow(image), shape) for image in inputs])
    raise InputError(
        f"each input has shape {inputs.shape[1:]}, and the model reads {shape}; give inputs of the "
        "kind that it was fitted on"
    )


def _fit(image: Image.Image, shape: tuple[int, ...]) -> np.ndarray:
    image = image.convert("L" if shape[2] == 1 else "RGB")
    return np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.BILINEAR)).reshape(shape)
