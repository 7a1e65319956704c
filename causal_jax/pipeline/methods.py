from causal_jax.algorithms.registry import METHODS, find, register  # noqa: F401
