"""Weights as a flat mapping from dotted names to arrays, which is how we store them."""

import hashlib
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import jax
import numpy as np
from flax import nnx

from causal_jax.errors import InputError

Tree = TypeVar("Tree")


def _name(path: tuple[Any, ...]) -> str:
    # An NNX variable adds a last key of its own, which is no part of our file format.
    name = jax.tree_util.keystr(path, simple=True, separator=".")
    return name.removesuffix(".raw_value").removesuffix(".value")


def named_weights(tree: Any) -> dict[str, np.ndarray]:
    """Every array in a module or pytree, by its path."""
    return {_name(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


def with_weights(like: Tree, weights: Mapping[str, np.ndarray]) -> Tree:
    """A copy of `like`, which may be abstract, that holds `weights`."""

    def fill(path: tuple[Any, ...], leaf: Any) -> np.ndarray:
        found = weights.get(name := _name(path))
        if found is None or found.shape != leaf.shape:
            what = "is missing" if found is None else f"has shape {found.shape}, not {leaf.shape}"
            raise InputError(f"the weights don't fit their configuration: {name} {what}")
        return np.asarray(found, leaf.dtype, order="C")

    return jax.tree.map_with_path(fill, like)


def build_with(build: Callable[[nnx.Rngs], Tree], weights: Mapping[str, np.ndarray]) -> Tree:
    """The module that `build` makes, holding `weights`, without the cost of initialising it."""

    def blank() -> Tree:
        key = jax.random.key(0)  # One for all layers: tracing a new key for each is the main cost.
        return build(cast(nnx.Rngs, SimpleNamespace(params=lambda: key)))

    return with_weights(jax.eval_shape(blank), weights)


def weights_digest(tree: Any) -> str:
    """The SHA-256 of all weights."""
    digest = hashlib.sha256()
    for _, weight in sorted(named_weights(tree).items()):
        digest.update(np.ascontiguousarray(weight).data)
    return digest.hexdigest()
