"""How a network wants its images, as Transformers, timm and ONNX state it."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image

from causal_jax.backbones.checkpoint import CONFIG, PREPROCESSING, Checkpoint
from causal_jax.backbones.family import Unsupported
from causal_jax.backbones.runtimes import OnnxRunner
from causal_jax.errors import InputError

Sides = tuple[int, int]
"""Height and width."""
Normalisation = tuple[Sequence[float], Sequence[float]]
"""The mean and deviation of each channel, for pixels from 0 to 1."""

AS_BYTES = [0.0], [1 / 255]
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_RANGES = {
    "nominalrange_0_255": AS_BYTES,
    "normalized_0_1": ([0.0], [1.0]),
    "normalized_1_1": ([0.5], [0.5]),
}
_PROCESSORS = {"vit": 2, "convnext": 3, "bit": 3, "siglip": 3, "clip": 3}
"""Those of Transformers that we follow, each with its own filter, by Pillow's number."""


class Pixels(NamedTuple):
    """None stands for what is not known.

    Attributes:
        sides: of the model's input.
        resize: what an image is first resized to, or the length of its short side. Its middle is
            then cut out. With None it is resized whole.
        rounds: whether an odd margin is rounded, as by torchvision, and not floored.
        sizer: does the resizing and the cutting, if a library does that.
    """

    sides: Sides | None = None
    normalisation: Normalisation | None = None
    resize: Sides | int | None = None
    resample: int = Image.Resampling.BILINEAR
    blue_first: bool = False
    rounds: bool = False
    sizer: Callable[[Image.Image], np.ndarray] | None = None

    @classmethod
    def of_timm(cls, stated: Mapping[str, Any]) -> Self:
        """From a `pretrained_cfg`."""
        _, height, width = stated.get("input_size", (3, 224, 224))
        mode, share = stated.get("crop_mode") or "center", stated.get("crop_pct") or 0.875
        if not (mode == "squash" or (mode == "center" and height == width)):
            raise _unsupported(f"crop_mode={mode!r} and input_size={height, width}")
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

    @classmethod
    def of_processor(cls, processor: Callable[..., Any]) -> Self:
        """From any image processor of Transformers, by what it makes of black, white and red."""

        def prepare(image: Image.Image) -> np.ndarray:
            found = processor(image.convert("RGB"), return_tensors="pt")["pixel_values"]
            return found[0].numpy().transpose(1, 2, 0)

        plain = [prepare(Image.new("RGB", (64, 64), name)) for name in ("black", "white", "red")]
        black, white, red = (np.median(each, axis=(0, 1)).astype(float) for each in plain)
        mean, std, blue_first = -black / (white - black), 1 / (white - black), red[2] > black[2]

        def sized(image: Image.Image) -> np.ndarray:
            levels = np.round(255 * (prepare(image) * std + mean)).clip(0, 255).astype(np.uint8)
            return levels[..., ::-1] if blue_first else levels

        normalisation = mean.round(6).tolist(), std.round(6).tolist()
        return cls(plain[0].shape[:2], normalisation, blue_first=bool(blue_first), sizer=sized)

    @classmethod
    def stated_in(cls, checkpoint: Checkpoint) -> Self:
        """From the JSON files of a checkpoint, or those beside an ONNX file."""
        with checkpoint.reading():
            theirs, stated = checkpoint.json(CONFIG), checkpoint.json(PREPROCESSING)
            if "pretrained_cfg" in theirs:
                return cls.of_timm(theirs["pretrained_cfg"])
            found = cls.of_transformers(stated) if stated else cls()
            side = theirs.get("vision_config", theirs).get("image_size")
        return found._replace(sides=found.sides or (side and (side, side)))

    @classmethod
    def of_onnx(cls, runner: OnnxRunner, beside: Checkpoint) -> Self:
        """From the graph's input, its metadata and the files beside it."""
        about = runner.session.get_modelmeta().custom_metadata_map
        order, levels = (
            about.get(f"Image.{key}", "").lower()
            for key in ("BitmapPixelFormat", "NominalPixelRange")
        )
        if is_ultralytics := about.get("author") == "Ultralytics":
            found = cls(normalisation=_RANGES["normalized_0_1"], rounds=True)
        elif not (found := cls.stated_in(beside)).normalisation:
            if order not in ("", "rgb8", "bgr8", "gray8") or (levels and levels not in _RANGES):
                raise _unsupported(f"{order} pixels in {levels}")
            found = found._replace(normalisation=_RANGES.get(levels), blue_first=order == "bgr8")
        if (sides := runner.sides) and found.sides != sides:
            crops = is_ultralytics and sides[0] == sides[1]
            found = found._replace(sides=sides, resize=sides[0] if crops else None)
        return found._replace(normalisation=AS_BYTES) if runner.dtype == "u1" else found

    def with_normalisation(self, mean: Any, std: Any) -> Self:
        """Where either is None, what the network states is kept."""
        stated = self.normalisation or (None, None)
        mean, std = (
            own if given is None else given for given, own in zip((mean, std), stated, strict=True)
        )
        if mean is None and std is None:
            return self
        sizes = {0 if each is None else np.size(each) for each in (mean, std)}
        if not sizes <= {1, 3} or np.min(std) <= 0:
            raise InputError("--mean and --std each take one number or three, and --std above 0")
        return self._replace(normalisation=(mean, std))

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of one image, as the model reads it."""
        assert self.sides is not None
        return *self.sides, 3

    def for_a_backbone(self, name: str) -> tuple[int, Any]:
        """The side and the normalisation, in the order of red, green and blue."""
        assert self.sides and self.normalisation
        if self.sides[0] != self.sides[1]:
            raise Unsupported(f"{name} reads images of {self.sides}; use one of square images")
        order = -1 if self.blue_first else 1
        return self.sides[0], [tuple(np.resize(x, 3)[::order].tolist()) for x in self.normalisation]

    def sized(self, image: Image.Image) -> np.ndarray:
        """uint8 `[height, width, 3]`."""
        if self.sizer:
            return self.sizer(image)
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


def stated_normalisation(stated: Mapping[str, Any]) -> Normalisation | None:
    """For pixels from 0 to 1, whatever range Transformers or timm states them for."""
    stated = {key.removeprefix("image_"): value for key, value in stated.items()}
    if not stated.get("do_normalize", True):
        stated |= {"mean": 0.0, "std": 1.0}
    if stated.get("mean") is None or stated.get("std") is None:
        return None
    white = 255 * (stated.get("rescale_factor", 1 / 255) if stated.get("do_rescale", True) else 1)
    mean, std = (np.broadcast_to(stated[key], 3) / round(white, 6) for key in ("mean", "std"))
    return tuple(mean.tolist()), tuple(std.tolist())


def _size(stated: Any, *, squares: bool) -> Sides | int | None:
    """Sides, or a short side. A bare number is either, by the kind of processor."""
    if isinstance(stated, Mapping):
        given = {key: value for key, value in stated.items() if value}
        if given.keys() not in ({"height", "width"}, {"shortest_edge"}):
            raise _unsupported(f"size={given}")
        return given.get("shortest_edge") or (given["height"], given["width"])
    return (stated, stated) if squares and stated else stated


def _unsupported(what: str) -> Unsupported:
    return Unsupported(
        f"the model's preprocessing has {what}, which we can't follow; apply it in a function of "
        "your own, and give that"
    )
