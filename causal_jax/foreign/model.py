"""Anyone's model, as a function from uint8 images to scores for the data's classes."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from causal_jax._internal import progress
from causal_jax.data.images import Images, to_pillow, workers
from causal_jax.data.record import Dataset
from causal_jax.errors import CausalJaxError, InputError
from causal_jax.foreign.outputs import columns_of
from causal_jax.foreign.pixels import Pixels

BATCH = 32


@dataclasses.dataclass(frozen=True)
class Foreign:
    """`function` takes uint8 images as `pixels` sizes them. `outputs` may name its scores."""

    name: str
    function: Callable[[np.ndarray], Any]
    pixels: Pixels
    outputs: Sequence[str] | None = None

    def answers(self, images: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        """The number of each image's class. One past the last stands for any other answer."""
        return self._by_class(self.scores(list(map(to_pillow, images))), classes).argmax(axis=1)

    def logits(self, data: Dataset) -> np.ndarray:
        """`[n, classes + 1]`. The last is the best of its outputs that are no class of the data."""
        inputs, found = data.inputs, []

        def whole(row: int) -> Image.Image:
            return inputs.decoded(row) if isinstance(inputs, Images) else to_pillow(inputs[row])

        with progress.bar("Asking the model", len(data)) as advance:
            for rows in np.split(np.arange(len(data)), range(BATCH, len(data), BATCH)):
                found.append(self.scores(list(workers().map(whole, rows))))
                self.columns(data.classes, found[0].shape[1])  # Refuses before the long work.
                advance(len(rows))
        scores = np.concatenate(found)
        are_chances = scores.min() >= 0 and scores.sum(axis=1).max() <= 1.001
        return self._by_class(np.log(scores + 1e-9) if are_chances else scores, data.classes)

    def scores(self, images: Sequence[Image.Image]) -> np.ndarray:
        """`[n, outputs]`, for images of any size."""
        sized = np.array(list(workers().map(self.pixels.sized, images)))
        try:
            found: Any = self.function(sized)
            found = getattr(found, "logits", found)
            found = found.detach().cpu().float() if hasattr(found, "detach") else found
            found = np.asarray(found, np.float32).reshape(len(images), -1)
        except CausalJaxError:
            raise
        except Exception as error:
            raise InputError(
                f"{self.name} failed on uint8 images of shape {sized.shape} ({error}); it must "
                "give a row of scores for each. If it reads another size, pass --size"
            ) from error
        if not np.isfinite(found).all():
            raise InputError(f"{self.name} gave NaN or infinite scores; check its normalisation")
        if found.shape[1] == 1:
            raise InputError(
                f"{self.name} gives one score, which could be a logit or a probability; give a "
                "score for each class, through a function that returns 0 and s, or 1 - p and p"
            )
        return found

    def columns(self, classes: Sequence[str], count: int) -> list[int]:
        """Which of `count` outputs is that of each class."""
        return columns_of(classes, self.outputs, count, self.name)

    def _by_class(self, scores: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        own = self.columns(classes, scores.shape[1])
        others = np.delete(scores, own, axis=1).max(axis=1, initial=-np.inf)
        return np.column_stack([scores[:, own], others])
