"""Error against time for each ACE estimator, and the cost of a training step with the default.

    python experiments/speed/ace_estimators.py --out ace_estimators.png

A three-layer head is trained on real features, and another on each of `--lifts`: a seeded
random layer with a ReLU, which stands in for a backbone of that width. Times are for the penalty
and its gradient on a batch of 96. Errors are against sampling with 512 draws, which is affordable
only on a random block of examples and features; a quarter of the error of 32 draws remains in it.
"""

import argparse
import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import real_features
from flax import nnx
from jax.flatten_util import ravel_pytree
from matplotlib.figure import Figure
from measure import matmul_peak, race, show

from causal_jax import Head, ace
from causal_jax.models import Classifier

BATCH, DRAWS, CONVERGED, CHECKED_EXAMPLES, ROUNDS = 96, 32, 512, 8, 2
FORWARD_FLOPS = 7e10  # The most that one contender may spend on its forward passes.
GRID = [("cubic", 32), ("cubic", 8), ("cubic", 128), ("knots", 8), ("knots", 32), ("jacobian", 32)]
ERRORS = ("ACE vectors", "features' gradient", "head's gradient")
OPTIMISER = optax.adam(1e-3)


@dataclasses.dataclass
class Point:
    method: str
    draws: int
    seconds: float
    errors: np.ndarray


def new_head(features: int, classes: int) -> Head:
    return Classifier(
        features, classes, hidden=(features // 2, features // 4), rngs=nnx.Rngs(0)
    ).as_head()


def forward_flops(head: Head, method: str, draws: int, examples: int = BATCH) -> float:
    """The products in the layers after the first, which are nearly all of an estimator's work."""
    first, *rest = [leaf for leaf in jax.tree.leaves(head) if leaf.ndim == 2]
    features, slopes = len(first), 1 + rest[-1].shape[1]
    passes = {
        "sampling": examples * features * draws,
        "knots": 2.5 * draws * (features + slopes),
        "cubic": 2 * max(draws * np.clip(64 / features, 1 / 8, 1 / 2), 2) * features
        + 4 * draws * slopes,
        "jacobian": draws * slopes,
    }
    return 2.0 * passes[method] * sum(kernel.size for kernel in rest)


def train_step(head: Head, state: Any, z: Any, labels: Any, key: jax.Array | None = None) -> Any:
    """One step of Adam, with the penalty if there is a key. The gradient for `z` comes back too."""

    def loss(head: Head, z: jax.Array) -> jax.Array:
        risk = optax.softmax_cross_entropy_with_integer_labels(head(z), labels).mean()
        if key is None:
            return risk
        return risk + ace.penalty(key, head, z, labels, center=z.mean(0), spread=z.std(0))

    for_head, for_z = jax.grad(loss, (0, 1))(head, z)
    updates, state = OPTIMISER.update(for_head, state)
    return optax.apply_updates(head, updates), state, for_z  # type: ignore[arg-type]


def train(z: np.ndarray, labels: np.ndarray) -> Head:
    """Three epochs of cross-entropy."""
    head: Any = new_head(z.shape[1], int(labels.max()) + 1)
    state, step = OPTIMISER.init(head), jax.jit(train_step)
    for rows in np.random.default_rng(0).integers(len(z), size=(3 * len(z) // BATCH, BATCH)):
        head, state, _ = step(head, state, z[rows], labels[rows])
    return head


def plain_sampling(
    key: jax.Array, head: Any, z: jax.Array, center: jax.Array, features: np.ndarray, draws: int
) -> jax.Array:
    """Eq. 17–19 for some of the features, with mirrored draws and none of the library's code."""
    noise = jax.random.uniform(key, (draws // 2, len(center)), minval=-0.5, maxval=0.5)
    others = center + jnp.concatenate([noise, -noise])
    hidden = others @ head.kernel + head.bias
    baseline = head.tail(hidden).mean(0)

    @jax.checkpoint
    def of_feature(inputs: tuple[jax.Array, ...]) -> jax.Array:
        row, drawn, values = inputs
        return jax.vmap(lambda v: head.tail(hidden + jnp.outer(v - drawn, row)).mean(0))(values)

    columns = head.kernel[features], others.T[features], z.T[features]
    return jax.lax.map(of_feature, columns).swapaxes(0, 1) - baseline


def compare(title: str, z: np.ndarray, labels: np.ndarray) -> list[Point]:
    """Trains a head, then times every estimator and measures its errors."""
    head, width = train(z, labels), z.shape[1]
    accuracy = (head(z).argmax(1) == labels).mean()
    center, spread = jnp.asarray(z.mean(0)), jnp.asarray(z.std(0))
    rng = np.random.default_rng(0)
    # The checked examples come first, in pairs of one class, so that each has a positive.
    twins = [rng.permutation(np.flatnonzero(labels == c))[:2] for c in np.unique(labels)]
    rows = np.concatenate([np.concatenate(twins)[:CHECKED_EXAMPLES], rng.permutation(len(z))])
    batch, labels = jnp.asarray(z[rows[:BATCH]]), labels[rows[:BATCH]]
    each = forward_flops(head, "sampling", CONVERGED, CHECKED_EXAMPLES) / width
    features = rng.permutation(width)[: max(16, int(FORWARD_FLOPS / each))]
    block = np.zeros((BATCH, width, 1), np.float32)
    block[:CHECKED_EXAMPLES, features] = 1
    answers: dict[tuple[str, int], list[Any]] = {}

    def library(method: str, draws: int, key: jax.Array, head: Head, z: jax.Array) -> jax.Array:
        return ace.vectors(key, head, z, center=center, spread=spread, draws=draws, method=method)

    def plain(draws: int, key: jax.Array, head: Head, z: jax.Array) -> jax.Array:
        vectors = plain_sampling(key, head, z[:CHECKED_EXAMPLES], center, features, draws)
        zeros = jnp.zeros((BATCH, width, vectors.shape[2]))
        return zeros.at[:CHECKED_EXAMPLES, features].set(vectors)

    def contender(name: tuple[str, int], estimate: Callable, examples: int = BATCH) -> Callable:
        """Each call takes a new key, does the whole work, and keeps its answer for the block."""

        def penalty(z: jax.Array, head: Head, key: jax.Array, block: jax.Array) -> Any:
            vectors = estimate(key, head, z) * block
            triplets = ace.sample_triplets(
                jax.random.key(0), labels[:examples], mask=block.any((1, 2))
            )
            # A wide margin keeps every hinge active, or a well-trained head has no gradient.
            return ace.triplet_loss(vectors, triplets, margin=1e3), vectors

        gradient = jax.jit(jax.grad(penalty, (0, 1), has_aux=True))
        inputs, kept = (batch[:examples], head), answers.setdefault(name, [])

        def call() -> Any:
            key = jax.random.key(1000 * name[1] + len(kept))
            gradients, vectors = gradient(*inputs, key, block[:examples])
            kept.append((vectors, *gradients))
            return kept[-1]

        return call

    def errors(name: tuple[str, int]) -> np.ndarray:
        [truth] = answers["sampling", CONVERGED]
        ratios = [list(map(relative_error, answer, truth)) for answer in answers[name]]
        return 100 * np.mean(ratios, axis=0)

    default = ace.default_method(head, width), DRAWS
    grid = [name for name in GRID if forward_flops(head, *name) < FORWARD_FLOPS]
    grid = list(dict.fromkeys([default, *grid]))
    contenders = {
        f"{m}, {d} draws": contender((m, d), functools.partial(library, m, d)) for m, d in grid
    }
    examples = int(np.clip(FORWARD_FLOPS / 4 / forward_flops(head, "sampling", DRAWS, 1), 1, BATCH))
    peer = f"sampling, {DRAWS} draws"
    contenders[peer] = contender(
        ("timed", 0), functools.partial(library, "sampling", DRAWS), examples
    )
    timings = race(contenders, ROUNDS)
    show(f"{title}; training accuracy {accuracy:.1%}", timings, {peer: BATCH / examples})

    contender(("sampling", CONVERGED), functools.partial(plain, CONVERGED))()
    points = [Point(m, d, timings[f"{m}, {d} draws"].median, errors((m, d))) for m, d in grid]
    sampling = timings[peer].median * BATCH / examples
    for draws in (8, DRAWS):
        call = contender(("sampling", draws), functools.partial(plain, draws))
        for _ in range(1 + ROUNDS):
            call()
        points.append(
            Point("sampling", draws, sampling * draws / DRAWS, errors(("sampling", draws)))
        )
    print(f"  Relative L2 error on {CHECKED_EXAMPLES} examples × {len(features)} features:")
    print(f"  {'':<22}{'speed-up':>10}{'vectors':>10}{'∇ features':>12}{'∇ head':>10}")
    for point in points:
        line = f"  {f'{point.method}, {point.draws} draws':<22}{sampling / point.seconds:9.0f}×"
        print(line + "{:9.1f}%{:11.1f}%{:9.1f}%".format(*point.errors))
    rate = 3 * forward_flops(head, *default) / points[0].seconds
    print(
        f"  The default reaches {rate / peak():.0%} of the matmul peak, not counting recomputation."
    )
    return points


def relative_error(estimate: Any, truth: Any) -> float:
    estimate, truth = ravel_pytree(estimate)[0], ravel_pytree(truth)[0]
    return float(jnp.linalg.norm(estimate - truth) / jnp.linalg.norm(truth))


peak = functools.cache(matmul_peak)


def step_cost(features: int, classes: int, runs: int) -> None:
    """Time and memory of a step of `runs` heads at once, with the default penalty and without."""
    head: Any = new_head(features, classes)
    rng = np.random.default_rng(0)
    z, labels = rng.standard_normal((BATCH, features), np.float32), np.arange(BATCH) // 2 % classes
    inputs = jax.tree.map(lambda x: jnp.stack([x] * runs), (head, OPTIMISER.init(head), z, labels))
    keys, step = jax.random.split(jax.random.key(0), runs), jax.jit(jax.vmap(train_step))
    timings = race(
        {"cross-entropy": lambda: step(*inputs), "with the penalty": lambda: step(*inputs, keys)},
        ROUNDS,
    )
    show(f"A step of {runs} × {layers(features, classes)}", timings)


def layers(features: int, classes: int) -> str:
    return f"{features}→{features // 2}→{features // 4}→{classes}"


def plot(curves: dict[str, list[Point]], path: Path) -> None:
    figure = Figure(figsize=(12, 3.4 * len(curves)), layout="constrained")
    panels = figure.subfigures(len(curves), squeeze=False)[:, 0]
    for panel, (title, points) in zip(panels, curves.items(), strict=True):
        panel.suptitle(f"{title}. Numbers are draws.")
        for column, axes in enumerate(panel.subplots(1, len(ERRORS))):
            for colour, method in enumerate(("jacobian", "cubic", "knots", "sampling")):
                own = sorted(
                    (p.draws, p.seconds, p.errors[column]) for p in points if p.method == method
                )
                axes.plot(*np.reshape(own, (-1, 3)).T[1:], f"C{colour}o-", label=method)
                for draws, *place in own:
                    axes.annotate(str(draws), place, (4, 4), textcoords="offset points")
            axes.margins(0.12)
            axes.set(xscale="log", xlabel="seconds for the penalty and its gradient")
            axes.set(ylim=(0, None), ylabel=f"{ERRORS[column]}: error, %")
        panel.axes[0].legend(frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", help=real_features.HELP)
    parser.add_argument("--lifts", type=int, nargs="*", default=[2048], help="other widths to try")
    parser.add_argument("--out", type=Path, help="where to draw error against time, as a PNG")
    options = parser.parse_args()
    data = real_features.load(options.data)
    z, labels, names = standardise(np.asarray(data.inputs)), data.labels, data.classes

    # First, while no freed memory can hide its peak.
    step_cost(2048, 126, runs=1)
    step_cost(256, 7, runs=8)
    step_cost(128, 10, runs=1)
    cases = {f"{layers(z.shape[1], len(names))} on real features": z}
    for width in options.lifts:
        lift = np.random.default_rng(0).standard_normal((z.shape[1], width), np.float32)
        lifted = np.maximum(z @ lift, 0)
        cases[f"{layers(width, len(names))} on a random ReLU lift"] = lifted / lifted.std(0).mean()
    curves = {title: compare(title, features, labels) for title, features in cases.items()}
    if options.out:
        plot(curves, options.out)


def standardise(z: np.ndarray) -> np.ndarray:
    centred = z - z.mean(0)
    return centred / centred.std()


if __name__ == "__main__":
    main()
