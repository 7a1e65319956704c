"""A pretrained image encoder together with its preprocessing."""

import contextlib
import contextvars
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import nnx

from causal_jax._internal import storage
from causal_jax.backbones.family import Family
from causal_jax.backbones.resnet import ResNet
from causal_jax.backbones.siglip import SigLIP
from causal_jax.backbones.vit import ViT
from causal_jax.errors import InputError
from causal_jax.models.weights import weights_digest

FAMILIES: dict[str, type[Family]] = {"resnet": ResNet, "vit": ViT, "siglip": SigLIP}


@dataclasses.dataclass(frozen=True)
class BackboneConfig:
    """All that is needed to rebuild a backbone. Saved models carry it.

    Attributes:
        family: one of `FAMILIES`, or `external` for one that runs in its own runtime.
        size: the side of the input, in pixels.
        mean, std: the normalisation of each channel, for pixels from 0 to 1.
        layout: the arguments of the family's constructor, as (name, value) pairs.
    """

    family: str
    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    layout: tuple[tuple[str, Any], ...]

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        return cls(**{name: _frozen(value) for name, value in content.items()})

    @property
    def is_external(self) -> bool:
        """Whether it runs in its own runtime, and so can't be trained."""
        return self.family not in FAMILIES

    @functools.partial(jax.jit, static_argnums=0)
    def normalised(self, images: jax.Array) -> jax.Array:
        """Floats `[n, size, size, 3]`, from images of any size with values from 0 to 255."""
        if images.ndim != 4 or images.shape[3] not in (1, 3):
            raise InputError(
                f"a backbone can't take images of shape {images.shape}; "
                "give [n, height, width, 1 or 3], with the channels last"
            )
        x, size = images.astype(jnp.float32) / 255, self.size
        if x.shape[1:3] != (size, size):
            x = jax.image.resize(x, (x.shape[0], size, size, x.shape[3]), "bilinear")
        return (x - jnp.array([[[self.mean]]])) / jnp.array([[[self.std]]])

    def build(self, rngs: nnx.Rngs) -> "Backbone":
        return Backbone(self, rngs=rngs)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


class Backbone(nnx.Module):
    """Maps images `[n, height, width, 1 or 3]` with values from 0 to 255 to `[n, self.width]`."""

    def __init__(
        self, config: BackboneConfig, net: Family | None = None, *, rngs: nnx.Rngs | None = None
    ) -> None:
        """Without a `net`, one of its family is made with random weights."""
        self.config = config
        family: Any = FAMILIES.get(config.family)
        self.net: Family = net or family(config.size, **dict(config.layout), rngs=rngs)
        self.width: int = self.net.width

    def __call__(self, images: jax.Array) -> jax.Array:
        return self.features_and_map(images)[0]

    def features_and_map(self, images: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The features, and patch tokens `[n, rows, columns, c]` whose mean is their last `c`."""
        return self.net.features_and_map(self.config.normalised(images))

    @property
    def grid(self) -> tuple[int, int, int]:
        """The rows, columns and channels of an image's patch tokens."""
        return self.net.tokens_shape

    def fingerprint(self) -> str:
        """Changes when the weights or the preprocessing do."""
        known = _fingerprints.get({})
        if self not in known:
            known[self] = storage.fingerprint(
                [dataclasses.asdict(self.config), weights_digest(self)]
            )
        return known[self]


_fingerprints = contextvars.ContextVar[dict[Backbone, str]]("fingerprints")


@contextlib.contextmanager
def unchanging(known: dict[Backbone, str] | None = None) -> Iterator[None]:
    """A block that alters no backbone in place, and so hashes each only once.

    Blocks that are given the same dictionary share what is `known`.
    """
    token = _fingerprints.set({} if known is None else known)
    try:
        yield
    finally:
        _fingerprints.reset(token)
