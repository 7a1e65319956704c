"""The one protocol that every method follows: `init` and `step` over an immutable state."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import chex
import jax
import jax.numpy as jnp
import optax
from flax import nnx

from causal_jax.training.method import Method
from causal_jax.training.settings import log_uniform, setting, times
from causal_jax.training.setup import Pace, Setup, Task
from causal_jax.training.state import Batch, Logged, Model, State, Terms


class GradientMethod(Method):
    """Empirical risk minimisation with Adam, and the base of every method that is one loop.

    A method overrides `loss`, and `build` if it needs more than the network. One that changes the
    update itself overrides `optimiser`, `rate_at`, `gradients` or `step`. Float settings are
    traced, and `build` must not read them: runs that differ only in those share one initial state
    and one compilation.

    Attributes:
        learning_rate: Adam's.
        weight_decay: L2 added to the gradient, as in DomainBed, and not AdamW's decay.
        cosine: whether the learning rate falls to zero along a cosine.
        head: one linear layer, or three.
        swad: whether to average the weights over the valley of the validation loss.
    """

    learning_rate: float = setting(1e-3, times(0.2, 5))
    weight_decay: float = setting(0.0, log_uniform(1e-6, 1e-2))
    cosine: bool = False
    head: Literal["linear", "mlp"] = "linear"
    swad: bool = False

    betas: ClassVar[tuple[float, float]] = (0.9, 0.999)
    needs_positives: ClassVar[bool] = False
    """Whether a batch must hold several examples of a class."""
    supervised: ClassVar[bool] = True
    """If False, the batches carry no labels and the last state is kept."""
    divergence: ClassVar[float] = 1e4
    """A term this many times the first loss counts as diverged."""

    def build(self, task: Task, rngs: nnx.Rngs) -> Model:
        """The untrained model."""
        return Model(task.network(rngs, head=self.head))

    def loss(self, model: Model, batch: Batch, key: jax.Array) -> Terms:
        """The terms to minimise."""
        return {"cross-entropy": cross_entropy(model.network(batch.inputs), batch.labels).mean()}

    def unused(self, images: bool) -> tuple[str, ...]:
        return ()

    def steps_taken(self, setup: Setup) -> dict[str, int]:
        return {"model": setup.steps}

    def without_shortcuts(self, images: bool) -> Method:
        return self

    def init(self, key: jax.Array, task: Task) -> State:
        """The state before the first step."""
        model = self.build(task, nnx.Rngs(key))
        start = self.optimiser(self.learning_rate).init
        return State(model, {name: start(p) for name, p in nnx.state(model, nnx.Param).items()})

    def step(self, state: State, batch: Batch, key: jax.Array) -> tuple[State, Terms]:
        """One update."""
        gradients, model, terms = self.gradients(state.model, batch, key)
        return self.update(State(model, state.optimiser), gradients, batch), terms

    def gradients(self, model: Model, batch: Batch, key: jax.Array) -> tuple[Any, Model, Terms]:
        """The gradient of the loss, the model with its memory updated, and the terms."""
        graph, parameters, memory = take_apart(model)

        def total(parameters: nnx.State) -> tuple[jax.Array, tuple[nnx.State, Terms]]:
            model = nnx.merge(graph, parameters, memory, copy=True)
            with model.network.head.offset_by(batch.offsets):
                terms = self.loss(model, batch, key)
            losses = [term for term in terms.values() if not isinstance(term, Logged)]
            return jnp.stack(losses).sum(), (take_apart(model)[2], terms)

        gradients, (memory, terms) = jax.grad(total, has_aux=True)(parameters)
        return gradients, nnx.merge(graph, parameters, memory, copy=True), terms

    def rate_at(self, batch: Batch) -> jax.Array | float:
        """The learning rate at this step."""
        fall = optax.cosine_decay_schedule(1.0, 1)(batch.step / batch.steps) if self.cosine else 1.0
        return self.learning_rate * fall

    def optimiser(self, rate: Any) -> optax.GradientTransformation:
        """What turns gradients into updates at this step's `rate`, such as `optax.sgd(rate)`."""
        adam = optax.scale_by_adam(*self.betas)

        # Not a chain, whose state would have other names than it has in stored checkpoints.
        def update(gradients: Any, state: Any, params: Any = None) -> Any:
            decayed = optax.tree.add_scale(gradients, self.weight_decay, params)
            direction, state = adam.update(decayed, state)
            return optax.tree.scale(-rate, direction), state

        return optax.GradientTransformation(adam.init, update)

    def update(
        self,
        state: State,
        gradients: Any,
        batch: Batch,
        active: Mapping[str, jax.Array] | None = None,
    ) -> State:
        """Moves each part of the model, but for those that `active` switches off."""
        graph, parameters, memory = take_apart(state.model)
        update = self.optimiser(self.rate_at(batch)).update
        optimiser, moved = {}, {}
        for name, before in state.optimiser.items():
            change, after = update(gradients[name], before, part := parameters[name])
            result = optax.tree.add(part, _paced(change, batch)), after
            if active is not None:
                result = optax.tree.where(active[name], result, (part, before))
            moved[name], optimiser[name] = result
        return State(nnx.merge(graph, nnx.State(moved), memory, copy=True), optimiser)


def _paced(direction: Any, batch: Batch) -> Any:
    """Slows a pretrained body's first updates, and speeds up those of all other layers."""
    if batch.pace == Pace():
        return direction
    risen = optax.linear_schedule(0, 1, 1)(
        (batch.step + 1) / jnp.maximum(batch.pace.ramp * batch.steps, 1)
    )

    def scaled(path: tuple[Any, ...], change: jax.Array) -> jax.Array:
        return change * (risen if "body" in jax.tree_util.keystr(path) else batch.pace.boost)

    return jax.tree.map_with_path(scaled, direction)


def take_apart(model: Model) -> Any:
    """The model's graph, its parameters and its memory."""
    return nnx.split(model, nnx.Param, ...)


def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """The loss of each example, `[n]`."""
    chex.assert_shape(logits, (*labels.shape, None))
    targets = jax.nn.one_hot(labels, logits.shape[-1])
    return -(targets * jax.nn.log_softmax(logits)).sum(axis=-1)
