"""Working beside a user's own mesh, whose axes may be `Explicit`.

With such axes a sharding is part of an array's type, and JAX refuses any operation whose result
could be laid out in more than one way.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
from jax.sharding import Mesh, PartitionSpec


def gathered(tree: Any, *, but_for_rows: bool = False) -> Any:
    """Every array of a pytree, whole on each device. Under other kinds of axis it does nothing."""

    def gather(leaf: Any) -> Any:
        if not isinstance(leaf, jax.Array) or not any((now := jax.typeof(leaf).sharding).spec):
            return leaf
        mesh = now.mesh if isinstance(leaf, jax.core.Tracer) else leaf.sharding.mesh  # type: ignore[attr-defined]
        spec = PartitionSpec(*tuple(now.spec)[:1]) if but_for_rows else PartitionSpec()
        return jax.sharding.reshard(leaf, jax.NamedSharding(mesh, spec))

    return jax.tree.map(gather, tree)


def take(array: jax.Array, index: jax.Array) -> jax.Array:
    """`array[index]`, where `vmap` may have split `index` along an axis that can't be seen here."""
    mesh = jax.typeof(index).sharding.mesh
    whole = jax.NamedSharding(mesh, PartitionSpec()) if mesh.explicit_axes else None
    return array.at[index].get(mode="clip", out_sharding=whole)


@contextlib.contextmanager
def only(mesh: Mesh | None) -> Iterator[None]:
    """Sets this mesh in place of the user's. With None, code can spread its work by itself."""
    is_so = mesh is None and jax.sharding.get_abstract_mesh().empty
    with contextlib.nullcontext() if is_so else jax.set_mesh(mesh):
        yield
