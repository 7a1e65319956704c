"""Class activation maps, for ConvNets, ResNets and ViTs."""

import jax
import jax.numpy as jnp
import numpy as np

from causal_jax.backbones.backbone import Backbone
from causal_jax.bases.masked_backbone import MaskedBackbone
from causal_jax.errors import InputError
from causal_jax.head import Classify
from causal_jax.models.network import Network

BATCH = 8


def has_maps(network: Network, backbone: Backbone | MaskedBackbone | None = None) -> bool:
    """Whether the network's features are means over places in the image."""
    plan = network.architecture
    base = backbone.base if isinstance(backbone, MaskedBackbone) else backbone
    has_places = base.grid[0] > 0 if base else plan.body in ("convnet", "backbone")
    return plan.context == "none" and has_places


def activation_maps(
    network: Network,
    images: np.ndarray,
    labels: np.ndarray,
    *,
    backbone: Backbone | MaskedBackbone | None = None,
) -> np.ndarray:
    """How much each place speaks for each image's label, `[n, rows, columns]`.

    This is Grad-CAM on the last feature map, or on a ViT's patch tokens, for the label's logit
    less the mean logit. Under a linear head it is the plain class activation map. A ViT's class
    token has no place, so its share is not shown.

    Args:
        network: a classifier, as in `Classifier.network`.
        images: uint8 `[n, height, width, channels]`.
        labels: `[n]` class numbers.
        backbone: the frozen backbone that the network reads, as in `Classifier.backbone`.
    """
    if not has_maps(network, backbone):
        raise InputError(
            "activation maps need a backbone or a ConvNet, and a method other than mtl or arm"
        )
    network, backbone = jax.tree.map(jnp.asarray, (network, backbone))
    batches = np.arange(-(-len(images) // BATCH) * BATCH).reshape(-1, BATCH) % len(images)
    maps = [_maps(network, backbone, images[rows], labels[rows]) for rows in batches]
    return np.concatenate(maps)[: len(images)]


@jax.jit
def _maps(
    network: Network,
    backbone: Backbone | MaskedBackbone | None,
    images: jax.Array,
    labels: jax.Array,
) -> jax.Array:
    if backbone is not None:
        return from_tokens(network, *backbone.features_and_map(images), labels)
    encoder = network.encoder
    features, places = encoder.body.features_and_map(encoder.scaler(images))
    return _grad_cam(network.classify, features, places, labels)


@jax.jit
def from_tokens(
    network: Network, features: jax.Array, tokens: jax.Array, labels: jax.Array
) -> jax.Array:
    """`activation_maps`, given what the frozen backbone made of the images."""
    return _grad_cam(network.__call__, features, tokens, labels)


def _grad_cam(
    rest: Classify, features: jax.Array, places: jax.Array, labels: jax.Array
) -> jax.Array:
    logits, pull_back = jax.vjp(rest, features)
    [slopes] = pull_back(jax.nn.one_hot(labels, logits.shape[1]) - 1 / logits.shape[1])
    return jnp.einsum("nijc,nc->nij", places, slopes[:, -places.shape[3] :])
