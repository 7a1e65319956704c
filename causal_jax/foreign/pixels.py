"""How a model wants its images, as Transformers and timm state it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image

from causal_jax.backbones.hub import stated_normalisation
from causal_jax.errors import InputError

Sides = tuple[int, int]
"""Height and width."""
Normalisation = tuple[Sequence[float], Sequence[float]]
"""The mean and deviation of each channel, for pixels from 0 to 1."""

_PROCESSORS = {"vit": 2, "convnext": 3, "bit": 3, "siglip": 3, "clip": 3}
"""Those of Transformers that we follow, each with its own filter, by Pillow's number."""


class Overrides(NamedTuple):
    """What the user says of a model. It replaces what the model says of itself."""

    size: int | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    classes: Sequence[str] | None = None
    architecture: str | None = None

    def refuse_normalisation(self, kind: str) -> None:
        if self.mean is not None or self.std is not None:
            raise InputError(f"{kind} is given the pixels as they are; leave out --mean and --std")


class Pixels(NamedTuple):
    """None stands for what is not known.

    Attributes:
        sides: of the model's input.
        resize: what an image is first resized to, or the length of its short side. Its middle is
            then cut out. With None it is resized whole.
        rounds: whether an odd margin is rounded, as by torchvision, and not floored.
    """

    sides: Sides | None = None
    normalisation: Normalisation | None = None
    resize: Sides | int | None = None
    resample: int = Image.Resampling.BILINEAR
    blue_first: bool = False
    rounds: bool = False

    @classmethod
    def of_timm(cls, stated: Mapping[str, Any]) -> Self:
        """From a `pretrained_cfg`."""
        *channels, height, width = stated.get("input_size", (3, 224, 224))
        mode, share = stated.get("crop_mode") or "center", stated.get("crop_pct") or 0.875
        if channels != [3] or not (mode == "squash" or (mode == "center" and height == width)):
            raise _unsupported(f"crop_mode={mode!r} and input_size={[*channels, height, width]}")
        larger = math.floor(height / share), math.floor(width / share)
        return cls(
            (height, width),
            stated_normalisation(stated),
            larger if mode == "squash" else larger[0],
            Image.Resampling[stated.get("interpolation", "bicubic").upper()],
            rounds=True,
        )

    @classmethod
    def of_transformers(cls, stated: Mapping[str, Any]) -> Self:
        """From a `preprocessor_config.json`."""
        named = stated.get("image_processor_type") or stated.get("feature_extractor_type") or "vit"
        if (kind := next((k for k in _PROCESSORS if named.lower().startswith(k)), None)) is None:
            raise _unsupported(f"the image processor {named}")
        for flag, usual in {"do_resize": True, "do_pad": False}.items():
            if stated.get(flag) not in (usual, None):
                raise _unsupported(f"{flag}={stated[flag]}")
        resize = _size(stated.get("size"), squares=kind in ("vit", "siglip"))
        crops = stated.get("do_center_crop", kind in ("bit", "clip"))
        sides = _size(stated.get("crop_size", 224), squares=True) if crops else resize
        if kind == "convnext" and isinstance(resize, int):
            share, sides = stated.get("crop_pct") or 0.875, (resize, resize)
            resize = int(resize / share) if resize < 384 else None
        if isinstance(sides, int):
            raise _unsupported("size={'shortest_edge': …} with no crop")
        resample = stated.get("resample", _PROCESSORS[kind])
        return cls(sides, stated_normalisation(stated), resize, resample)

    def settled(self, overrides: Overrides, name: str) -> Self:
        """With what the user says. What nobody has said is asked for, as a guess could be wrong."""
        found, (mean, std) = self, self.normalisation or (None, None)
        if (size := overrides.size) and (size, size) != self.sides:
            found = self._replace(sides=(size, size), resize=None)
        mean, std = (
            b if a is None else a for a, b in ((overrides.mean, mean), (overrides.std, std))
        )
        if mean is None or std is None:
            raise InputError(
                f"{name} doesn't say how its pixels were normalised; pass --mean and --std, for "
                "pixels from 0 to 1. ImageNet's are --mean 0.485,0.456,0.406 --std "
                "0.229,0.224,0.225, and none at all is --mean 0 --std 1"
            )
        if not {np.size(mean), np.size(std)} <= {1, 3} or np.min(std) <= 0:
            raise InputError("--mean and --std each take one number or three, and --std above 0")
        if found.sides is None:
            raise InputError(f"{name} doesn't say what size of image it reads; pass --size")
        return found._replace(normalisation=(mean, std))

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of one image, as the model reads it."""
        assert self.sides is not None
        return *self.sides, 3

    def for_a_backbone(self, name: str) -> tuple[int, Any]:
        """The side and the normalisation, for the same network in JAX."""
        assert self.sides and self.normalisation
        if self.sides[0] != self.sides[1]:
            raise InputError(f"{name} reads images of {self.sides}, not square; export it to ONNX")
        return self.sides[0], [tuple(np.resize(each, 3).tolist()) for each in self.normalisation]

    def sized(self, image: Image.Image) -> np.ndarray:
        """uint8 `[height, width, 3]`."""
        assert self.sides is not None
        resize = self.resize or self.sides
        if isinstance(resize, int):
            resize = (
                resize * image.height // min(image.size),
                resize * image.width // min(image.size),
            )
        image = image.convert("RGB").resize(resize[::-1], Image.Resampling(self.resample))
        margins = (np.array(resize) - self.sides) / 2
        top, left = (np.round(margins) if self.rounds else np.floor(margins)).astype(int).tolist()
        return np.asarray(image.crop((left, top, left + self.sides[1], top + self.sides[0])))

    def normalised(self, images: np.ndarray) -> np.ndarray:
        """Floats of the same shape, from uint8 RGB."""
        assert self.normalisation is not None
        mean, std = (np.array(each, np.float32) for each in self.normalisation)
        return (images[..., :: -1 if self.blue_first else 1] / np.float32(255) - mean) / std


def _size(stated: Any, *, squares: bool) -> Sides | int | None:
    """Sides, or a short side. A bare number is either, by the kind of processor."""
    if isinstance(stated, Mapping):
        given = {key: value for key, value in stated.items() if value}
        if given.keys() not in ({"height", "width"}, {"shortest_edge"}):
            raise _unsupported(f"size={given}")
        return given.get("shortest_edge") or (given["height"], given["width"])
    return (stated, stated) if squares and stated else stated


def _unsupported(what: str) -> InputError:
    return InputError(
        f"the model's preprocessing has {what}, which we can't follow; apply it in a function of "
        "your own, and give file.py:function"
    )
