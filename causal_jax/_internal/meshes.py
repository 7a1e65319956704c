"""Working beside a user's own mesh, whose axes may be `Explicit`.

With such axes a sharding is part of an array's type, and JAX refuses any operation whose result
could be laid out in more than one way.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
from jax.sharding import PartitionSpec


def gathered(tree: Any, *, but_for_rows: bool = False) -> Any:
    """Every array of a pytree, whole on each device. Under other kinds of axis it does nothing."""

    def gather(leaf: Any) -> Any:
        if not isinstance(leaf, jax.Array) or not any((now := jax.typeof(leaf).sharding).spec):
            return leaf
        mesh = now.mesh if isinstance(leaf, jax.core.Tracer) else leaf.sharding.mesh  # type: ignore[attr-defined]
        spec = PartitionSpec(*tuple(now.spec)[:1]) if but_for_rows else PartitionSpec()
        return jax.sharding.reshard(leaf, jax.NamedSharding(mesh, spec))

    return jax.tree.map(gather, tree)


@contextlib.contextmanager
def apart() -> Iterator[None]:
    """Sets the user's mesh aside, for code that spreads its work over the devices by itself."""
    if jax.sharding.get_abstract_mesh().empty:
        yield
        return
    with jax.set_mesh(None):
        yield
