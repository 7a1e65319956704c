import numpy as np
import pytest
from flax import nnx

from causal_jax._internal import cells
from causal_jax.models import Classifier
from causal_jax.models.mlp import MLP
from causal_jax.models.network import Architecture, Network
from causal_jax.training.evaluation import logits_of_all


@pytest.mark.usefixtures("full_precision")
@pytest.mark.parametrize(
    "plan",
    [
        {"unit_length": True},
        {"neck": (12, 10), "head": "mlp", "final_relu": True},
        {"body": "adapter", "widths": (20,), "head": "mlp"},
    ],
)
def test_heads_on_the_host_give_what_the_networks_do(plan, monkeypatch):
    monkeypatch.setattr(cells, "blocks", lambda x: [slice(0, 100), slice(100, None)])
    x = np.random.default_rng(0).normal(size=(300, 16)).astype("f4")
    first, other = (Network(Architecture((16,), 3, **plan), rngs=nnx.Rngs(s)) for s in (0, 1))
    neck = MLP(first.encoder.width, 5, rngs=nnx.Rngs(2))
    networks = [first, other, first.with_layers(neck=neck, head=Classifier(5, 3, rngs=nnx.Rngs(3)))]
    for found, network in zip(logits_of_all(networks, x), networks, strict=True):
        np.testing.assert_allclose(found, network(x), atol=1e-6)
