"""What every basis gives, and the plainest one."""

from typing import NamedTuple

import numpy as np

from causal_jax.segments import Segments, resolve


class Basis(NamedTuple):
    """`z @ directions` is a representation with these named segments. None leaves `z` as it is."""

    directions: np.ndarray | None
    segments: Segments


def raw(features: int, segments: int) -> Basis:
    """Equal runs of the features themselves, named by their position, as in the paper."""
    return Basis(None, resolve(segments, features))
