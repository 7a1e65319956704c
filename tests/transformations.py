"""Every pure function × every kind of head × every transformation, on four devices.

A script, as the number of devices is fixed when JAX starts. It prints each cell that fails.
"""

import functools
import json
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

import causal_jax
from causal_jax import Head, ace, pns

RNG, KEY = np.random.default_rng(0), jax.random.key(0)
Z = RNG.normal(size=(4, 8, 12)).astype("f4")  # Four batches of eight.
LABELS = np.stack([RNG.permutation(8) % 3 for _ in Z])
WEIGHTS = [RNG.normal(size=shape).astype("f4") for shape in ((12, 4), (4,), (4, 3), (3,))]
BRIEFLY = {"steps": 2, "trials": 1, "batch_size": 4, "targets": ["1"]}
MASKS = np.eye(3, dtype=bool).repeat(4, axis=1)
_RNGS = nnx.Rngs(0)
_GRAPH, _LIKE = nnx.split(
    nnx.Sequential(nnx.Linear(12, 4, rngs=_RNGS), nnx.tanh, nnx.Linear(4, 3, rngs=_RNGS))
)


def of_nnx(a, b, c, d):
    return nnx.merge(_GRAPH, jax.tree.structure(_LIKE).unflatten([b, a, d, c]))


def of_linen(a, b, c, d):
    params = {"layers_0": {"kernel": a, "bias": b}, "layers_2": {"kernel": c, "bias": d}}
    model = nn.Sequential([nn.Dense(4), nn.tanh, nn.Dense(3)])
    return lambda z: model.apply({"params": params}, z)


def of_a_head(a, b, c, d):
    return Head(a, b, jax.tree_util.Partial(lambda c, d, x: jnp.tanh(x) @ c + d[None], c, d))


def rates(head, z, labels, soft=True):
    """One key for all, as `vmap` wants its mapped arguments sharded alike."""
    one = functools.partial(pns.per_example, KEY, head, donors=z, masks=MASKS, draws=4, soft=soft)
    return jax.vmap(one)(z, labels)


def ranked(head, z, labels):
    found = rates(head, z, labels)
    best = pns.top_k(found, 2, ranking="joint")
    return pns.cross_domain(found, agreement_weight=0.5) + best.sum() + pns.auto_k(found)


def vectors(method):
    return lambda head, z, _: ace.vectors(KEY, head, z, center=z.mean(0), draws=4, method=method)


def losses(head, z, labels):
    found, triplets = head(z), ace.sample_triplets(KEY, labels)
    return (
        ace.margin_loss(found, triplets)
        + ace.nt_xent_loss(found, labels)
        + ace.active_share(found, triplets)
        + ace.distance(found, found * found).sum()
    )


FUNCTIONS = {
    "interventions": lambda _, z, y: pns.necessity(
        z, pns.sufficiency(z, z * z, MASKS[0]), MASKS[1]
    ),
    "hard scores": lambda *given: jax.lax.stop_gradient(rates(*given, False).pns),
    "soft scores": lambda *given: sum(rates(*given)),
    "ranking": ranked,
    **{method: vectors(method) for method in ("sampling", "knots", "cubic", "jacobian")},
    "expectation": lambda head, z, _: ace.interventional_expectation(
        KEY, head, z, center=z.mean(0), spread=z.std(0), draws=4
    ),
    "penalty": lambda head, z, y: ace.penalty(KEY, head, z, y, center=z.mean(0), mask=y < 3),
    "hard penalty": lambda head, z, y: ace.penalty(
        KEY, head, z, y, center=z.mean(0), relative=True, hardest=True
    ),
    "losses": losses,
}
HEADS = {"Head": of_a_head, "NNX": of_nnx, "Linen": of_linen}


def mesh_of(kind):
    return jax.make_mesh((4,), ("data",), (kind,))


def each(f, weights=WEIGHTS, place=lambda batch: batch):
    return jax.tree.map(
        lambda *same: np.stack(same), *(f(weights, *place(b)) for b in zip(Z, LABELS, strict=True))
    )


def under_a_mesh(kind, f, *, ambient=True):
    mesh = mesh_of(kind)
    place = functools.partial(jax.device_put, device=jax.NamedSharding(mesh, P("data")))
    with jax.set_mesh(mesh if ambient else None):
        return each(jax.jit(f), jax.device_put(WEIGHTS, jax.NamedSharding(mesh, P())), place)


def by_shard_map(kind, f):
    def on_one(weights, z, labels):
        # Weights that vary get a gradient on each device, and not the sum over all of them.
        weights = jax.lax.pcast(weights, "data", to="varying")
        return jax.tree.map(lambda x: x[None], f(weights, z[0], labels[0]))

    with jax.set_mesh(mesh_of(kind)):
        mapped = jax.shard_map(on_one, in_specs=(P(), P("data"), P("data")), out_specs=P("data"))
        return jax.jit(mapped)(WEIGHTS, *jax.device_put((Z, LABELS), P("data")))


TRANSFORMATIONS = {
    "eager": each,
    "vmap": lambda f: jax.jit(jax.vmap(f, (None, 0, 0)))(WEIGHTS, Z, LABELS),
    "scan": lambda f: jax.lax.scan(lambda w, batch: (w, f(w, *batch)), WEIGHTS, (Z, LABELS))[1],
    "pmap": lambda f: jax.pmap(f, in_axes=(None, 0, 0))(WEIGHTS, Z, LABELS),
    "shard_map, Auto": functools.partial(by_shard_map, AxisType.Auto),
    "shard_map, Explicit": functools.partial(by_shard_map, AxisType.Explicit),
    "set_mesh, Auto": functools.partial(under_a_mesh, AxisType.Auto),
    "set_mesh, Explicit": functools.partial(under_a_mesh, AxisType.Explicit),
    "sharded inputs alone": functools.partial(under_a_mesh, AxisType.Explicit, ambient=False),
}


def with_gradient(function, build):
    def loss(weights, z, labels):
        return jnp.sin(function(build(*weights), z, labels)).sum()

    return jax.value_and_grad(loss, (0, 1))


def failures(cells):
    """Each cell's values and gradients are held to those of a `Head` under `jit` on one device."""
    plain = functools.cache(lambda name: each(jax.jit(with_gradient(FUNCTIONS[name], of_a_head))))
    for name, head, way in cells:
        try:
            found = TRANSFORMATIONS[way](with_gradient(FUNCTIONS[name], HEADS[head]))
            for ours, theirs in zip(*map(jax.tree.leaves, (found, plain(name))), strict=True):
                np.testing.assert_allclose(ours, theirs, atol=2e-3 * max(1, abs(theirs).max()))
        except Exception as error:
            yield f"{name}, {head}, {way}: {type(error).__name__}: {str(error)[:300]}"


def matrix(whole):
    """Short of the `whole`, three functions meet each transformation, with each head in turn."""
    for row, name in enumerate(FUNCTIONS if whole else ("ranking", "sampling", "hard penalty")):
        for column, way in enumerate(TRANSFORMATIONS):
            heads = list(HEADS) if whole else [list(HEADS)[(row + column) % len(HEADS)]]
            yield from ((name, head, way) for head in heads if whole or way != "eager")


def failures_on_the_host():
    """What spreads its own work gives one answer, whatever mesh is set and holds the weights."""
    z, labels = Z.reshape(32, -1), LABELS.ravel()

    def scores(head, weights):
        return pns.estimate(KEY, HEADS[head](*weights), z, labels, None, segments=3, draws=4).pns

    def fitted():
        model = causal_jax.fit((z, labels, np.arange(32) % 2), method="erm", **BRIEFLY)
        return model.predict(z).probabilities

    def with_own_keys(keys, z, labels):
        one = functools.partial(pns.per_example, donors=Z[0], masks=MASKS, draws=4)
        return jax.vmap(one, (0, None, 0, 0))(keys, of_a_head(*WEIGHTS), z, labels).nc

    batch = jax.random.split(KEY, 32), z, labels
    expected = scores("NNX", WEIGHTS), fitted(), jax.jit(with_own_keys)(*batch)
    for kind in (AxisType.Auto, AxisType.Explicit):
        with jax.set_mesh(mesh_of(kind)):
            weights = jax.device_put(WEIGHTS, [P("data"), P(), P(), P()])
            found = {head: (scores(head, weights), expected[0]) for head in ("NNX", "Linen")}
            found["fit"] = fitted(), expected[1]
            found["keys"] = jax.jit(with_own_keys)(*jax.device_put(batch, P("data"))), expected[2]
        found["no mesh"] = scores("Linen", weights), expected[0]
        yield from (
            f"{n}, {kind}" for n, pair in found.items() if not np.allclose(*pair, atol=1e-3)
        )


if __name__ == "__main__":
    cells = matrix(whole=sys.argv[1:] == ["whole"])
    print(json.dumps([*failures(cells), *failures_on_the_host()], indent=1))
