"""The two networks that read a representation: one tells the class, and one the domain."""

import contextlib
from collections.abc import Iterator, Sequence

import jax
from flax import nnx

from causal_jax.errors import InputError
from causal_jax.models.mlp import MLP


class Classifier(MLP):
    """Maps features `[n, features]` to logits `[n, outputs]`: the g of both papers.

    It is linear unless it has `hidden` layers. Contrastive-ACE's has two, a half and a quarter as
    wide as the features. `as_head()` gives it in the form that `pns` and `ace` are fastest on.

    >>> Classifier(128, 10, hidden=(64, 32), rngs=nnx.Rngs(0))(jax.numpy.ones((5, 128))).shape
    (5, 10)
    """

    def __call__(self, x: jax.Array) -> jax.Array:
        outputs = super().__call__(x)
        if (offsets := getattr(self, "offsets", None)) is None:
            return outputs
        if offsets.shape != outputs.shape:
            raise InputError(
                "to ignore a shortcut, a method must call its network on the whole batch at once; "
                "do that, and then part the logits with batch.by_domain"
            )
        return outputs + offsets

    @contextlib.contextmanager
    def offset_by(self, offsets: jax.Array | None) -> Iterator[None]:
        """Adds `offsets` to every batch of outputs in the block, whatever loss is taken of them."""
        if offsets is None:
            yield
            return
        self.offsets = nnx.data(offsets)
        yield
        del self.offsets


class DomainPredictor(MLP):
    """Maps features or ACE vectors `[n, ...]` to logits `[n, domains]` (Wang et al., eq. 15).

    `features` is the number of values in one example's input.

    >>> DomainPredictor(16 * 3, 4, rngs=nnx.Rngs(0))(jax.numpy.ones((5, 16, 3))).shape
    (5, 4)
    """

    def __init__(
        self, features: int, domains: int, *, hidden: Sequence[int] = (64,), rngs: nnx.Rngs
    ) -> None:
        super().__init__(features, domains, hidden=hidden, rngs=rngs)

    def __call__(self, x: jax.Array, *, reverse: float | jax.Array | None = None) -> jax.Array:
        """With `reverse`, the gradient that reaches `x` is multiplied by −`reverse` (eq. 16).

        One loss then trains the predictor to tell the domain, and the encoder to hide it.
        """
        x = x if reverse is None else reverse_gradient(x, reverse)
        return super().__call__(jax.lax.collapse(x, 1))


def reverse_gradient(x: jax.Array, weight: float | jax.Array) -> jax.Array:
    """`x` itself, with its gradient multiplied by −`weight`."""
    fixed = jax.lax.stop_gradient(x)
    return fixed - weight * (x - fixed)
