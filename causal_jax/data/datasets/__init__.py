"""The benchmark datasets, by name."""

from causal_jax.data.datasets.catalogue import GROUPED_BY, NAMES, load

__all__ = ["GROUPED_BY", "NAMES", "load"]
