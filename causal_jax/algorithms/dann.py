"""From "Domain-Adversarial Training of Neural Networks" (Ganin et al.), and its conditional form
from "Deep Domain Generalization via Conditional Invariant Adversarial Networks" (Li et al.)."""

import jax
import jax.numpy as jnp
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
from causal_jax.models.predictors import DomainPredictor, reverse_gradient


class DANN(GradientMethod):
    """Hides the domain from a predictor of three layers. The two sides take turns to step.

    `slope_weight` is that of the penalty on the squared gradient of the predictor's loss.
    """

    weight: float = setting(1.0, log_uniform(0.01, 100))
    slope_weight: float = setting(0.0, log_uniform(0.01, 10))
    predictor_width: int = setting(256)
    betas = (0.5, 0.9)
    least_sources = 2
    version = 2

    def build(self, task: Task, rngs: nnx.Rngs) -> Model:
        network = task.network(rngs, head=self.head)
        width, hidden = network.encoder.width, (self.predictor_width,) * 2
        return Model(
            network, predictor=DomainPredictor(width, task.domains, hidden=hidden, rngs=rngs)
        )

    def loss(self, model: Model, batch: Batch, key: jax.Array) -> Terms:
        features = model.network.encoder(batch.inputs)
        return {
            "cross-entropy": cross_entropy(model.network.classify(features), batch.labels).mean(),
            "domain": self.domain_loss(model, reverse_gradient(features, self.weight), batch),
        }

    def domain_loss(self, model: Model, features: jax.Array, batch: Batch) -> jax.Array:
        """How badly the predictor tells the domain."""
        return self.predictor_loss(model, features, batch, 1 / len(features))

    def predictor_loss(
        self, model: Model, seen: jax.Array, batch: Batch, weights: jax.Array | float
    ) -> jax.Array:
        """Its weighted cross-entropy on the inputs `seen`, with the gradient penalty."""
        losses, pull = jax.vjp(lambda x: cross_entropy(model.predictor(x), batch.domains), seen)
        steepness = jnp.square(pull(jnp.ones_like(losses))[0]).sum(axis=1).mean()
        return (weights * losses).sum() + self.slope_weight * steepness

    def step(self, state: State, batch: Batch, key: jax.Array) -> tuple[State, Terms]:
        gradients, model, terms = self.gradients(state.model, batch, key)
        turns = {name: batch.step % 2 == int(name == "network") for name in state.optimiser}
        return self.update(State(model, state.optimiser), gradients, batch, turns), terms


class CDANN(DANN):
    """DANN whose predictor also sees the class, and counts every class equally."""

    def build(self, task: Task, rngs: nnx.Rngs) -> Model:
        model = super().build(task, rngs)
        shape = task.architecture.classes, model.network.encoder.width
        embedding = nnx.Embed(*shape, embedding_init=nnx.initializers.normal(1.0), rngs=rngs)
        return Model(model.network, predictor=model.predictor, embedding=embedding)

    def domain_loss(self, model: Model, features: jax.Array, batch: Batch) -> jax.Array:
        classmates = (batch.labels[:, None] == batch.labels[None]).sum(axis=1)
        weights = 1 / (classmates * model.embedding.num_embeddings)
        return self.predictor_loss(model, features + model.embedding(batch.labels), batch, weights)
