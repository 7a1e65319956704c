"""Watching a run as the Contrastive-ACE paper does, without being able to affect it."""

import jax
import numpy as np

from causal_jax import ace
from causal_jax.data.record import Dataset
from causal_jax.models.network import Network
from causal_jax.training.evaluation import encode, logits
from causal_jax.training.state import Observer


def observer(target: Dataset, held_out: Dataset) -> Observer:
    """An observer for `train`.

    At each check it records the `accuracy` on `target`, and the median `f` and `log_p` over
    features of `ace.anova` on `held_out` source data. Features that never vary are left out.
    """

    def observe(network: Network) -> dict[str, float]:
        z = encode(network.encoder, held_out.inputs)
        head, key = network.head.as_head(), jax.random.key(0)
        vectors = ace.vectors(key, head, z, center=z.mean(axis=0), spread=z.std(axis=0))
        f, p = ace.anova(vectors, held_out.labels)
        alive = f > 0 if f.any() else f == 0
        return {
            "accuracy": float((logits(network, target.inputs).argmax(1) == target.labels).mean()),
            "f": float(np.median(f[alive])),
            "log_p": float(np.median(np.log10(p[alive].clip(1e-300)))),
        }

    return observe
