"""The Flax modules that we train. docs/models.md puts them in a training loop of your own."""

from causal_jax.models.encoder import Encoder
from causal_jax.models.generator import Generator
from causal_jax.models.predictors import Classifier, DomainPredictor

__all__ = ["Classifier", "DomainPredictor", "Encoder", "Generator"]
