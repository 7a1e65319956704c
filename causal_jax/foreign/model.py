"""Anyone's model, as a function from uint8 images to scores for the data's classes."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from causal_jax._internal import progress
from causal_jax._internal.wording import some, warn
from causal_jax.data.images import to_pillow
from causal_jax.data.readers import names
from causal_jax.data.record import Dataset
from causal_jax.errors import CausalJaxError, InputError

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BATCH = 32
Scorer = Callable[[np.ndarray], Any]


class Overrides(NamedTuple):
    """What the user says of a model. It replaces what the model says of itself."""

    size: int | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    classes: Sequence[str] | None = None

    def normalisation(self, own: Any = None) -> tuple[np.ndarray, np.ndarray]:
        if own is None and (self.mean is None or self.std is None):
            warn("the model states no normalisation, so it gets ImageNet's; see --mean and --std")
        pairs = zip((self.mean, self.std), own or IMAGENET, strict=True)
        mean, std = (
            np.array(usual if given is None else given, np.float32) for given, usual in pairs
        )
        if not {mean.size, std.size} <= {1, 3} or (std <= 0).any():
            raise InputError("--mean and --std each take one number or three, and --std above 0")
        return mean, std

    def refuse_normalisation(self, kind: str) -> None:
        if self.mean is not None or self.std is not None:
            raise InputError(f"{kind} is given the pixels as they are; leave out --mean and --std")


@dataclasses.dataclass(frozen=True)
class Foreign:
    """`function` takes uint8 `[n, size, size, 3]`. `outputs` names its scores, if that is known."""

    name: str
    function: Scorer
    size: int
    outputs: Sequence[str] | None = None

    def scores(self, images: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        """`[n, classes]`, for images of any size."""
        side, bilinear = (self.size, self.size), Image.Resampling.BILINEAR
        sized = np.array([to_pillow(x).convert("RGB").resize(side, bilinear) for x in images])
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
        return found[:, self.columns(classes, found.shape[1])]

    def logits(self, data: Dataset) -> np.ndarray:
        """`[n, classes]` for a dataset of images. Probabilities are taken to their logarithms."""
        inputs, found = data.inputs, []
        inputs = inputs if isinstance(inputs, np.ndarray) else inputs.resized(self.size)
        with progress.bar("Asking the model", len(data)) as advance:
            for rows in np.split(np.arange(len(data)), range(BATCH, len(data), BATCH)):
                found.append(self.scores(inputs[rows], data.classes))
                advance(len(rows))
        scores = np.concatenate(found)
        are_chances = scores.min() >= 0 and scores.sum(axis=1).max() <= 1.001
        return np.log(scores + 1e-9) if are_chances else scores

    def columns(self, classes: Sequence[str], count: int) -> list[int]:
        """Which of `count` outputs is that of each class."""
        outputs = self.outputs
        if outputs is None and all(name.isdecimal() and int(name) < count for name in classes):
            outputs = list(map(str, range(count)))
        outputs = outputs or sorted(classes)
        if len(outputs) != count:
            raise InputError(
                f"{self.name} gives {count} scores, for the {len(outputs)} classes "
                f"{some(outputs)}; name each of its outputs in order, with --classes a,b"
            )
        # ImageNet gives each class several names.
        places = {
            names.key(n): at for at, all_ in enumerate(outputs) for n in (*all_.split(","), all_)
        }
        if strangers := [name for name in classes if names.key(name) not in places]:
            raise InputError(
                f"{self.name} has no output for {some(strangers)}, only for {some(outputs, 10)}; "
                "name its outputs in order as the data names them, with --classes a,b"
            )
        return [places[names.key(name)] for name in classes]
