"""Turning images into what a method reads: a frozen backbone's features, or pixels of one size."""

import dataclasses
import math

import jax
import numpy as np

from causal_jax.backbones.extraction import extract_features, extract_tokens
from causal_jax.data.images import Images
from causal_jax.data.record import Dataset
from causal_jax.training.setup import Setup

DECODE_ONCE_UP_TO = 2**30
"""Small images whose pixels take up to this many bytes are held in memory, and not streamed."""


def prepared(data: Dataset, setup: Setup, *, tokens: bool = False, traits: bool = False) -> Dataset:
    """With the `tokens` that parts are found in, or the features that `traits` are, if asked."""
    if not data.holds_images:
        return data
    images = data.inputs.resized(setup.size) if isinstance(data.inputs, Images) else data.inputs
    inputs, stored, general = images, None, None
    describing = setup.describing
    if tokens and describing:
        general, stored = extract_tokens(describing, images, precision=setup.precision)
    elif traits and describing:
        general = extract_features(describing, images, precision=setup.precision)
    if general is not None and describing is setup.frozen:
        inputs, general = general, None
    elif setup.frozen:
        inputs = extract_features(setup.frozen, images, precision=setup.precision)
    small = jax.process_count() == 1 and math.prod(images.shape) <= DECODE_ONCE_UP_TO
    if isinstance(inputs, Images) and small and not setup.backbone:
        inputs = inputs[np.arange(len(data))]
    elif isinstance(inputs, Images):
        inputs = images = inputs.decoded_once()
    originals = None if inputs is images else images
    return dataclasses.replace(
        data, inputs=inputs, originals=originals, tokens=stored, general=general
    )
