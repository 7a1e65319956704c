"""One file a method, all behind the protocol of `GradientMethod`.

The names here are all that a method written outside the package needs.
"""

from causal_jax.training.protocol import GradientMethod, cross_entropy
from causal_jax.training.settings import log_uniform, setting, times, uniform
from causal_jax.training.setup import Task
from causal_jax.training.state import Batch, Logged, Model, State, Terms

__all__ = [
    "Batch",
    "GradientMethod",
    "Logged",
    "Model",
    "State",
    "Task",
    "Terms",
    "cross_entropy",
    "log_uniform",
    "setting",
    "times",
    "uniform",
]
