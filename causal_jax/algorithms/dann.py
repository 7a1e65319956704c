"""From "Domain-Adversarial Training of Neural Networks" (Ganin et al.), and its conditional form
from "Deep Domain Generalization via Conditional Invariant Adversarial Networks" (Li et al.)."""

import jax
from flax import nnx

from causal_jax.algorithms import (
    Batch,
    GradientMethod,
    Model,
    State,
    Task,
    Terms,
    cross_entropy,
    log_uniform,
    setting,
)
from causal_jax.models.mlp import MLP


def reverse_gradient(x: jax.Array, weight: float | jax.Array) -> jax.Array:
    """`x` itself, with its gradient multiplied by −`weight`."""
    fixed = jax.lax.stop_gradient(x)
    return fixed - weight * (x - fixed)


class DANN(GradientMethod):
    """Hides the domain from a predictor of three layers. The two sides take turns to step."""

    weight: float = setting(1.0, log_uniform(0.01, 10))
    predictor_width: int = setting(256)
    betas = (0.5, 0.9)
    least_sources = 2

    def build(self, task: Task, rngs: nnx.Rngs) -> Model:
        network = task.network(rngs, head=self.head)
        widths = (network.encoder.width, self.predictor_width, self.predictor_width, task.domains)
        return Model(network, predictor=MLP(widths, rngs=rngs))

    def loss(self, model: Model, batch: Batch, key: jax.Array) -> Terms:
        features = model.network.encoder(batch.inputs)
        return {
            "cross-entropy": cross_entropy(model.network.classify(features), batch.labels).mean(),
            "domain": self.domain_loss(model, reverse_gradient(features, self.weight), batch),
        }

    def domain_loss(self, model: Model, features: jax.Array, batch: Batch) -> jax.Array:
        """How badly the predictor tells the domain."""
        return cross_entropy(model.predictor(features), batch.domains).mean()

    def step(self, state: State, batch: Batch, key: jax.Array) -> tuple[State, Terms]:
        gradients, model, terms = self.gradients(state.model, batch, key)
        turns = {name: batch.step % 2 == int(name == "network") for name in state.optimiser}
        return self.update(State(model, state.optimiser), gradients, batch, turns), terms


class CDANN(DANN):
    """DANN whose predictor also sees the class, and counts every class equally."""

    def build(self, task: Task, rngs: nnx.Rngs) -> Model:
        model = super().build(task, rngs)
        embedding = nnx.Embed(task.architecture.classes, model.network.encoder.width, rngs=rngs)
        return Model(model.network, predictor=model.predictor, embedding=embedding)

    def domain_loss(self, model: Model, features: jax.Array, batch: Batch) -> jax.Array:
        logits = model.predictor(features + model.embedding(batch.labels))
        classmates = (batch.labels[:, None] == batch.labels[None]).sum(axis=1)
        balanced = cross_entropy(logits, batch.domains) / classmates
        return balanced.sum() / model.embedding.num_embeddings
