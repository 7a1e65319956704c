"""Knowing how sure to be: a temperature for the probabilities, and a test for unfamiliar inputs."""

from typing import NamedTuple, Self

import numpy as np

from causal_jax.algorithms.linear import Scaling
from causal_jax.audit.accuracy import probabilities
from causal_jax.data.record import Dataset
from causal_jax.data.splits import stratified
from causal_jax.models.network import Network
from causal_jax.training.evaluation import Inputs, encode
from causal_jax.training.fitted import Fitted
from causal_jax.training.logistic import log_softmax
from causal_jax.training.workspace import Workspace

REFERENCES, FLAGGED = 1000, 0.05
"""The training examples that a model remembers, and the share of held-out ones that it flags."""
TEMPERATURES = np.geomspace(0.05, 20, 241)


def temperature(fitted: Fitted, data: Dataset) -> float:
    """What to divide the logits by, for the least cross-entropy on held-out examples.

    One example's worth of doubt is added, so that a flawless sample does not ask for certainty.
    """
    n, classes, labels = len(data), len(data.classes), data.labels
    logs = np.log(probabilities(fitted, data).astype(float) + 1e-45)
    truth = (n * np.eye(classes)[labels] + 1 / classes) / (n + 1)

    def loss(index: int) -> float:
        return float(-(truth * log_softmax(logs / TEMPERATURES[index])).sum())

    coarse = min(range(5, len(TEMPERATURES) - 5, 10), key=loss)
    return float(TEMPERATURES[min(range(coarse - 5, coarse + 6), key=loss)])


class Familiar(NamedTuple):
    """The features of some training examples, and how far from the nearest an input may lie.

    Features are first given unit length if `unit_length`, and then divided by `scale`.
    """

    references: np.ndarray
    scale: np.ndarray
    unit_length: np.ndarray
    limit: np.ndarray

    @classmethod
    def of(cls, fitted: Fitted, workspace: Workspace) -> Self:
        train = workspace.sources.train
        sample = train.take(stratified(train, REFERENCES, workspace.seed))

        def features(data: Dataset) -> np.ndarray:
            return _features(fitted.network, fitted.inputs_of(data))

        z = features(sample)
        scaling = Scaling.of(z, embedded=workspace.setup.backbone is not None)
        references = scaling._replace(mean=0 * scaling.mean)(z)
        found = cls(references, scaling.scale, np.array(scaling.unit_length), np.zeros((), "f4"))
        distances = found._distances(features(workspace.held_out))
        return found._replace(limit=np.array(np.quantile(distances, 1 - FLAGGED), np.float32))

    def lacks(self, network: Network, inputs: Inputs) -> np.ndarray:
        """`[n]`, whether each of a network's inputs is unlike the training examples."""
        return self._distances(_features(network, inputs)) > self.limit

    def _distances(self, z: np.ndarray) -> np.ndarray:
        middle = self.references.mean(axis=0)
        x = Scaling(bool(self.unit_length), middle * self.scale, self.scale)(z)
        known = self.references - middle
        nearest = (np.square(known).sum(axis=1) - 2 * x @ known.T).min(axis=1)
        return np.sqrt(np.maximum(np.square(x).sum(axis=1) + nearest, 0))


def _features(network: Network, inputs: Inputs) -> np.ndarray:
    return np.asarray(inputs) if len(inputs.shape) == 2 else encode(network.encoder, inputs)
