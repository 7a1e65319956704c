"""Average causal effects of features on a classifier's outputs, and losses that align them.

From "Contrastive-ACE: Domain Generalization Through Alignment of Causal Mechanisms" (Wang et al.),
whose equation numbers the docstrings use. `penalty` is the one-call version. Everything but
`anova` is pure and differentiable, and runs under `jit`, `vmap`, `pmap` and `shard_map`.
"""

from causal_jax.ace.analysis import anova
from causal_jax.ace.effects import (
    METHODS,
    baseline,
    default_method,
    interventional_expectation,
    vectors,
)
from causal_jax.ace.losses import (
    active_share,
    distance,
    margin_loss,
    nt_xent_loss,
    penalty,
    triplet_loss,
)
from causal_jax.ace.triplets import Triplets, hardest_triplets, sample_triplets

__all__ = [
    "METHODS",
    "Triplets",
    "active_share",
    "anova",
    "baseline",
    "default_method",
    "distance",
    "hardest_triplets",
    "interventional_expectation",
    "margin_loss",
    "nt_xent_loss",
    "penalty",
    "sample_triplets",
    "triplet_loss",
    "vectors",
]
