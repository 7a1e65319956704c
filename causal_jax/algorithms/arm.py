"""From "Adaptive Risk Minimization: Learning to Adapt to Domain Shift" (Zhang et al.)."""

import jax
from flax import nnx

from causal_jax.algorithms import Batch, GradientMethod, Model, Task, Terms, cross_entropy


class ARM(GradientMethod):
    """Joins to each input the mean output of a context network over its domain.

    The context is mapped linearly and added. For a first layer that is linear, that spans the same
    functions as extra channels do, and it leaves a pretrained backbone's shape alone.
    """

    def build(self, task: Task, rngs: nnx.Rngs) -> Model:
        return Model(task.network(rngs, head=self.head, context="input"))

    def loss(self, model: Model, batch: Batch, key: jax.Array) -> Terms:
        network = model.network
        contexts = batch.by_domain(network.context_of(batch.inputs)).mean(axis=1)
        logits = network.classify(network.encoder(batch.inputs, batch.to_examples(contexts)))
        return {"cross-entropy": cross_entropy(logits, batch.labels).mean()}
