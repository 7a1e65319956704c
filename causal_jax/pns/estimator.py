"""The checked, chunked and sharded estimate of every segment's scores."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from causal_jax._internal import devices, meshes, overlap, progress
from causal_jax.errors import InputError, unknown
from causal_jax.head import Head
from causal_jax.pns import classifiers, counting, design, hybrids, inputs, strata
from causal_jax.pns.counting import Counts, Groups
from causal_jax.pns.scores import Scores
from causal_jax.pns.tally import Tally
from causal_jax.segments import resolve

METHODS = ("auto", "exact", "additive", "general")
EXACT_UP_TO = 512 * 512  # pairs of an example and a donor
FIRST_ROUND = 8  # draws


def estimate(
    key: Any,
    classify: Any,
    z: Any,
    labels: Any,
    domains: Any,
    *,
    segments: Any,
    draws: Any = 64,
    method: str = "auto",
    donors: Any = None,
    donor_domains: Any = None,
    until: Any = None,
    chunk: Any = None,
    balanced: bool = False,
    groups: Any = None,
    errors: bool = True,
) -> Scores:
    """Scores every segment in every domain by SF, NC, joint PNS and agreement (eq. 24–30).

    Donors are drawn without regard to the example's class, and each domain has equal weight among
    them. The work is spread over all devices; with several hosts, all pass the same arguments.

    Args:
        key: a JAX random key. It fixes the result, whatever the devices and the `chunk`.
        classify: any function from `[n, features]` to `[n, classes]`. A `Head` is much faster.
        z: `[examples, features]`, not used to fit `classify`. It may be memory-mapped.
        labels: `[examples]`, class numbers.
        domains: `[examples]`, integers or strings, or None for a single domain.
        segments: a count, a list of index groups, or a mapping from names to groups.
        draws: the least number of donors for each example and intervention.
        method: "general" builds each hybrid; "additive" adds up the segments' shares of a
            `Head`'s first layer; "exact" uses every donor; "auto" takes the best that applies.
        donors: `[donors, features]`, a pool to draw from in place of `z`.
        donor_domains: `[donors]`. Without them all donors weigh the same.
        until: a rule such as `settled(3)`. The draws then double until it holds, up to `draws`.
        chunk: about how many examples a device holds at once.
        balanced: whether each domain's classes weigh equally, as examples and as donors.
        groups: `[examples]`, integers or strings that name each one's patient or other origin.
            The errors and intervals then count groups, and not examples. The scores don't change.
        errors: whether to find the errors. Without them it is quicker, and they are NaN.

    >>> from causal_jax import Head
    >>> z = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    >>> reads_first = Head(np.array([[-1, 1], [0, 0]]), np.zeros(2))
    >>> scores = estimate(jax.random.key(0), reads_first, z, z[:, 0] > 0, None, segments=2)
    >>> scores.sf.tolist(), scores.nc.tolist(), scores.pns.tolist()
    ([[0.0, 0.5]], [[0.5, 1.0]], [[0.5, 0.0]])
    """
    traced = key, classify, z, labels, domains, donors
    inputs.refuse_tracers(traced, "estimate", inputs.TRACING_ADVICE)
    rng, draws = inputs.generator(key), inputs.positive(draws, "draws")
    chunk = None if chunk is None else inputs.positive(chunk, "chunk")
    if until is not None and not callable(until):
        raise InputError(f"until={until!r} must be a function of the scores, such as settled(3)")
    if until is not None and not errors:
        raise InputError("until needs the errors; leave out errors=False")
    population = inputs.population(z, labels, domains, donors, donor_domains, groups)
    features = population.examples.z.shape[1]
    segments = resolve(segments, features)
    with meshes.only(mesh := classifiers.mesh_of(classify, features)):
        classify, classes = classifiers.prepare(classify, features)
        inputs.check_labels(population.label, classes)
        population, merged = strata.by_class(population) if balanced else (population, lambda s: s)
        method = _choose(method, classify, population, draws)
        if method == "general" and isinstance(classify, Head):
            classify = jax.tree_util.Partial(Head.__call__, classify)

        plan = hybrids.StepShape(
            len(segments), batch=1 << (19 if devices.on_cpu() else 26), effects=errors
        )
        shared = classify, hybrids.layout(classify, segments), population.donor_shares.astype("f4")
        width = np.shape(classify.bias)[0] if isinstance(classify, Head) else classes
        tally = Tally(rng, population, classes, len(segments), errors)
        shared = shared if mesh else devices.replicate(shared)
        job = _Job(population, tally, shared, plan, width, chunk, on_own_mesh=bool(mesh))
        if method == "exact":
            job.count_all_pairs()
            return merged(tally.scores(segments.names, method, len(population.donors.z), weight=1))
        done = 0
        while True:
            wanted = draws if until is None else min(max(done, FIRST_ROUND), draws - done)
            done += job.count_rings(design.deal(rng, population, wanted))
            scores = merged(tally.scores(segments.names, method, done, weight=done))
            if until is None or done >= draws or until(scores):
                return scores


def _choose(method: str, classify: Any, population: inputs.Population, draws: int) -> str:
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    is_head = isinstance(classify, Head)
    if method == "additive" and not is_head:
        raise InputError("method='additive' needs a Head(kernel, bias, tail); or use 'general'")
    if method != "auto":
        return method
    if not is_head:
        return "general"
    examples, donors = len(population.examples.z), len(population.donors.z)
    few = examples * donors <= EXACT_UP_TO or donors <= draws
    return "exact" if classify.tail is None and few else "additive"


@dataclasses.dataclass(frozen=True)
class _Job:
    """Feeds chunks to the steps, and their counts to the tally.

    A chunk is split among the devices, unless the classifier's weights lie `on_own_mesh`.
    """

    population: inputs.Population
    tally: Tally
    shared: tuple[Any, ...]
    plan: hybrids.StepShape
    width: int
    chunk: int | None
    on_own_mesh: bool

    def count_rings(self, dealt: design.Design) -> int:
        """Adds every example with the weight of its number of draws, and returns that number."""
        rings, _, size = dealt.member.shape
        member, domain = dealt.member.reshape(-1, size), self.population.domain
        slots = np.bincount(member.ravel())
        # In a domain, examples fill m or m + 1 slots: weights m + 1 and m give each the same total.
        fewest = np.bincount(domain, slots).astype(int) // self.population.sizes
        weight = 2 * fewest[domain] + 1 - slots
        self_chance = 1 / len(member)
        shared = *self.shared, self._everywhere(np.float32(self_chance))
        per_ring = design.RING * size
        per_device = max(1, self._rows_per_device(size, rings * per_ring) // per_ring)

        def step(part: np.ndarray) -> Counts:
            groups = self._sharded(part, weight, per_device * design.RING)
            return self._ready(counting.count_rings)(*shared, groups)

        for part, counts in self._run(step, member, per_device * design.RING):
            self.tally.add_rows(part, dealt.draws / slots[part], counts, self_chance)
            self.tally.add_donors(part, dealt.draws / slots[part], counts)
        return dealt.draws

    def count_all_pairs(self) -> None:
        """Adds every example with weight 1."""
        everyone, examples = len(self.population.label), len(self.population.examples.z)
        # Index -1 is padding, and has weight 0.
        pool = np.arange(everyone - len(self.population.donors.z), everyone)
        pool = _padded(pool, max(_power_of_two(len(pool)), 128))
        real = np.append(np.ones(everyone), 0)
        donors = self._everywhere(self._groups(pool, real))
        size = min(self._rows_per_device(pool.size, examples), 128)
        weight = np.append(1 / self.population.sizes[self.population.domain], 0)

        def step(part: np.ndarray) -> Counts:
            group = self._sharded(part, weight, 1)
            return self._ready(counting.count_all_pairs)(*self.shared, donors, group)

        for part, counts in self._run(step, _padded(np.arange(examples), size), 1):
            self.tally.add_rows(part % everyone, real[part], counts)
            lenders = np.repeat(pool, len(part), axis=0)
            self.tally.add_donors(lenders, real[lenders], counts)

    def _everywhere(self, tree: Any) -> Any:
        return tree if self.on_own_mesh else devices.replicate(tree)

    def _ready(self, step: Callable[..., Counts]) -> Callable[..., Counts]:
        if self.on_own_mesh:
            step = jax.default_matmul_precision("highest")(jax.jit(step, static_argnames="plan"))
        else:
            head = self.shared[0]
            step = counting.compiled(step, isinstance(head, Head) and head.tail is None)
        return functools.partial(step, plan=self.plan)

    @property
    def _devices(self) -> int:
        return 1 if self.on_own_mesh else devices.mesh().size

    def _run(
        self, step: Callable[[np.ndarray], Counts], groups: np.ndarray, per_device: int
    ) -> Iterator[tuple[np.ndarray, Counts]]:
        """Yields each chunk of groups with its counts, while the devices work on the next."""
        size = per_device * self._devices
        parts = [groups[start : start + size] for start in range(0, len(groups), size)]
        # A model that JAX can't trace may not be thread-safe, and a mesh is set for one thread.
        alone = self.on_own_mesh or classifiers.calls_host(self.shared[0])
        each = map if alone else overlap.queued
        with progress.bar("Scoring segments", len(groups)) as advance:
            for part, counts in zip(parts, each(step, parts), strict=True):
                unpadded = operator.itemgetter(slice(len(part)))
                yield part, jax.tree.map(unpadded, devices.to_host(counts))
                advance(len(part))

    def _rows_per_device(self, donors: int, rows: int) -> int:
        """A power of two that bounds the memory, and varies little with the number of `rows`."""
        if self.chunk is not None:
            return self.chunk
        # A hybrid has its class and three hits, and a donor four effects on each domain.
        per_segment = 4 * donors + self.width + 4 * len(self.population.sizes)
        per_row = self.plan.segments * per_segment + self.population.examples.z.shape[1]
        fits = _power_of_two(max(1, 8 * self.plan.batch // per_row))
        needed = _power_of_two(max(rows // self._devices, 4 * design.MIN_SLOTS))
        return min(fits, design.MIN_SLOTS if devices.on_cpu() else needed)

    def _groups(self, member: np.ndarray, weight: np.ndarray) -> Groups:
        population, index = self.population, member % len(self.population.label)
        in_domain = population.domain[index][..., None] == np.arange(len(population.sizes))
        weights = (weight[member][..., None] * in_domain).astype(np.float32)
        return Groups(population.rows(index), population.label[index].astype(np.int32), weights)

    def _sharded(self, member: np.ndarray, weight: np.ndarray, per_device: int) -> Groups:
        """Pads to `per_device` groups for each device. A host reads only the rows that it holds."""
        total = per_device * self._devices
        if self.on_own_mesh:
            return self._groups(devices.pad(member, total), weight)
        local = devices.pad(member, total)[devices.local_rows(total)]
        return jax.tree.map(devices.shard_local, self._groups(local, weight))


def _padded(index: np.ndarray, size: int) -> np.ndarray:
    return np.pad(index, (0, -len(index) % size), constant_values=-1).reshape(-1, size)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
