"""Anyone's model, as a function from uint8 images to scores for the data's classes."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from PIL import Image

from causal_jax._internal import overlap, progress
from causal_jax.backbones.pixels import Pixels
from causal_jax.data.images import Images, to_pillow
from causal_jax.data.record import Dataset
from causal_jax.data.workers import workers
from causal_jax.errors import CausalJaxError, InputError
from causal_jax.foreign.last_layer import Function, LastLayer, Weights, last_step, remembering
from causal_jax.foreign.outputs import columns_of
from causal_jax.rule import Rule

BATCH, CHECKED = 32, 16
TOLERANCE = 0.02
"""Of the largest score. It allows for half precision."""


@dataclasses.dataclass(frozen=True)
class Foreign:
    """`function` takes uint8 images as `pixels` sizes them. `outputs` may name its scores.

    `last_layer` looks for that, in a format that can be written back. `cutoffs` are those of a
    `Rule`, or for a model of many labels their thresholds, one for each output.
    """

    name: str
    function: Callable[[np.ndarray], Any]
    pixels: Pixels
    outputs: Sequence[str] | None = None
    last_layer: Callable[[], LastLayer] | None = None
    cutoffs: Sequence[float] | None = None

    def rule(self, classes: Sequence[str]) -> Rule:
        """What turns its `logits` for these classes into answers."""
        if self.cutoffs is None:
            return Rule()
        own = self.columns(classes, len(self.cutoffs))
        return Rule(cutoffs=(*(self.cutoffs[at] for at in own), max(self.cutoffs)))

    def logits(self, data: Dataset) -> np.ndarray:
        """`[n, classes + 1]`. The last is the best of its outputs that are no class of the data."""
        found = []
        for sized in self.batches(data, "Asking the model"):
            found.append(self._of_classes(sized))
            self.columns(data.classes, found[0].shape[1])  # Refuses before the long work.
        return self._by_class(np.concatenate(found), data.classes)

    def batches(self, data: Dataset, description: str) -> Iterator[np.ndarray]:
        """The images at its size. The next ones are decoded while the model works."""
        whole = pictures_of(data)

        def load(rows: np.ndarray) -> np.ndarray:
            return np.array(list(workers().map(lambda row: self.pixels.sized(whole(row)), rows)))

        rows = np.split(np.arange(len(data)), range(BATCH, len(data), BATCH))
        with progress.bar(description, len(data)) as advance:
            for images in overlap.prefetch(load, rows):
                yield images
                advance(len(images))

    def scores(self, images: Sequence[Image.Image]) -> np.ndarray:
        """`[n, outputs]`, for images of any size."""
        return self._of_classes(np.array(list(workers().map(self.pixels.sized, images))))

    def _of_classes(self, sized: np.ndarray) -> np.ndarray:
        if (found := self.scores_of(sized)).shape[1] == 1:
            raise InputError(
                f"{self.name} gives one score, which could be a logit or a probability; give a "
                "score for each class, through a function that returns 0 and s, or 1 - p and p"
            )
        return found

    def scores_of(self, sized: np.ndarray) -> np.ndarray:
        """The same, for images that already have its size."""
        try:
            found: Any = self.function(sized)
            found = getattr(found, "logits", found)
            found = found.detach().cpu().float() if hasattr(found, "detach") else found
            found = np.asarray(found, np.float32).reshape(len(sized), -1)
        except CausalJaxError:
            raise
        except Exception as error:
            raise InputError(
                f"{self.name} failed on uint8 images of shape {sized.shape} ({error}); it must "
                "give a row of scores for each. If it reads another size, pass --size"
            ) from error
        if not np.isfinite(found).all():
            raise InputError(f"{self.name} gave NaN or infinite scores; check its normalisation")
        return found

    def to_mend(self, data: Dataset) -> LastLayer:
        """Its last layer, once that is seen to give its scores on some of the data."""
        if self.last_layer is None:
            raise InputError(
                f"{self.name} can only be asked, and has no weights to mend; give the model "
                "itself, as a module, an ONNX or PyTorch file, or a Transformers or timm folder"
            )
        layer = (layer := self.last_layer())._replace(features=remembering(layer.features))
        if self.as_layer(layer.weights, layer.features, data)[1] > TOLERANCE:
            raise InputError(
                f"the scores of {self.name} are not those of its last linear layer; give a model "
                "that ends in that layer, or in a softmax or a sigmoid after it"
            )
        return layer

    def as_layer(self, weights: Weights, features: Function, data: Dataset) -> tuple[Self, float]:
        """The same model, answering by that layer, and how far the two differ on some of the data.

        Models that differ only in the layer can so share the work of its `features`.
        """
        rows = np.unique(np.linspace(0, len(data) - 1, CHECKED).astype(int))
        [images] = self.batches(data.take(rows), "Checking the last layer")
        scores, z = self._of_classes(images), features(images)
        if z.shape[1] != weights.weight.shape[1]:
            return self, np.inf
        gap, step = last_step(scores, weights(z))
        return dataclasses.replace(self, function=lambda x: step(weights(features(x)))), gap

    def columns(self, classes: Sequence[str], count: int) -> list[int]:
        """Which of `count` outputs is that of each class."""
        return columns_of(classes, self.outputs, count, self.name)

    def _by_class(self, scores: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        own, cutoffs = self.columns(classes, scores.shape[1]), np.array(self.cutoffs or 1)
        are_chances = scores.min() >= 0 and scores.sum(axis=1).max() <= 1.001
        logits = np.log(scores.astype(float) + 1e-300) if are_chances else scores.astype(float)
        others = np.delete(logits + np.log(cutoffs.max() / cutoffs), own, axis=1)
        return np.column_stack([logits[:, own], others.max(axis=1, initial=-np.inf)])


def pictures_of(data: Dataset) -> Callable[[int], Image.Image]:
    """From a row to its image, at its own size."""
    images = data.images
    assert images is not None
    return images.decoded if isinstance(images, Images) else lambda row: to_pillow(images[row])
