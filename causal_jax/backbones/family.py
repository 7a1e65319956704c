"""What a family of backbones provides, so that it loads its own checkpoints."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import jax
import numpy as np
from flax import nnx

from causal_jax.errors import InputError

Config = Mapping[str, Any]
"""A checkpoint's `config.json`, or the layout that a family reads from it."""
Tensors = Mapping[str, np.ndarray]
Named = Iterator[tuple[str, np.ndarray]]


class Unsupported(InputError):
    """A checkpoint that no family in JAX follows. Its own library may."""


class Family(nnx.Module):
    """A network that is built as `Family(size, **layout, rngs=rngs)`, with `width` features."""

    kinds: ClassVar[tuple[str, ...]]
    """The values of `model_type`, or of timm's `architecture`, that it loads."""
    width: int
    tokens_shape: tuple[int, int, int]

    @staticmethod
    def read_layout(theirs: Config) -> dict[str, Any]:
        """The constructor's arguments, from a checkpoint's configuration."""
        raise NotImplementedError

    @staticmethod
    def read_weights(tensors: Tensors, layout: Config, size: int) -> Named:
        """Each of our weights by its dotted name, from a checkpoint's tensors."""
        raise NotImplementedError

    @staticmethod
    def classifier_reads(count: int) -> slice:
        """Which `count` of the features a checkpoint's own classifier takes."""
        return slice(count)

    def features_and_map(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The features of normalised images, and their patch tokens `[n, rows, columns, c]`."""
        raise NotImplementedError


def insist(theirs: Config, **supported: Any) -> None:
    """Refuses a checkpoint with an option that would change the network that we build."""
    for option, value in supported.items():
        if theirs.get(option, value) != value:
            raise Unsupported(f"its {option}={theirs[option]!r} does not run in JAX")
