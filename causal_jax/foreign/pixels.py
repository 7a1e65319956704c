"""What the user says of a model's pixels and classes."""

from collections.abc import Sequence
from typing import NamedTuple

from causal_jax.backbones.pixels import Pixels
from causal_jax.errors import InputError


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

    def applied_to(self, stated: Pixels, name: str) -> Pixels:
        """What nobody has said is asked for, as a guess could be wrong."""
        found = stated.with_normalisation(self.mean, self.std)
        if self.size and (self.size, self.size) != stated.sides:
            found = found._replace(sides=(self.size, self.size), resize=None, sizer=None)
        if found.normalisation is None:
            raise InputError(
                f"{name} doesn't say how its pixels were normalised; pass --mean and --std, for "
                "pixels from 0 to 1. ImageNet's are --mean 0.485,0.456,0.406 --std "
                "0.229,0.224,0.225, and none at all is --mean 0 --std 1"
            )
        if found.sides is None:
            raise InputError(f"{name} doesn't say what size of image it reads; pass --size")
        return found
