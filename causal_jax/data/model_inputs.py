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
from causal_jax.data.readers import dispatch, memory
from causal_jax.data.readers.options import Options
from causal_jax.data.record import Dataset, Inputs, check_inputs
from causal_jax.data.workers import workers
from causal_jax.errors import InputError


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
    inputs = [inputs] if isinstance(inputs, str | os.PathLike | Image.Image) else inputs
    if isinstance(inputs, list | tuple | np.ndarray) and not len(inputs):
        raise InputError("there is nothing to classify; give images, folders or features")
    places = memory.paths_in(inputs)
    read = [_read(source, options) for source in places or [inputs]]
    parts: list[Any] = [part for _, part in read]
    if len({part.shape[1:] if isinstance(part, np.ndarray) else None for part in parts}) > 1:
        raise InputError("the paths hold inputs of different kinds or shapes; give one at a time")
    if isinstance(images := parts[0], np.ndarray):
        rows = np.concatenate(parts) if parts[1:] else images
        return [name for names, _ in read for name in names], rows
    if places:
        images = Images(list(dict.fromkeys(f for p in parts for f in p.files)))
    images, bad = screening.survey(images, FACTS)
    if bad:
        listing = {str(images.files[row]): reason for row, reason in bad.items()}
        screening.object_to(listing, len(images), skip_unreadable)
        images = images.take(np.delete(np.arange(len(images)), list(bad)))
    return [str(file) for file in images.files], images


def _read(source: Any, options: Options) -> tuple[list[str], Inputs]:
    """An array and the names of its rows, or else images, which name themselves."""
    if isinstance(source, str) and not dispatch.holds_many(source):
        return [], Images(readers.find_images([source]))
    if isinstance(source, Images):
        return [], source
    if not memory.is_columns(source) and memory.is_array(source):
        return list(map(str, range(len(source)))), check_inputs(source)
    data = dispatch.read_any(source, options)
    if data.paths is not None and not isinstance(source, Dataset):
        return data.paths.tolist(), data.inputs
    start = f"{storage.as_path(source)}#" if isinstance(source, str) else ""
    return [f"{start}{row}" for row in range(len(data))], data.inputs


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
