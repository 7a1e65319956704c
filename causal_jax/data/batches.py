"""Training batches as a function of the seed and the step, so the step is the data position."""

import dataclasses
import functools
import weakref
from typing import Any, NamedTuple

import numpy as np

from causal_jax._internal import cells, devices
from causal_jax.data import augment
from causal_jax.data.images import Images
from causal_jax.data.record import Dataset

_tables: weakref.WeakKeyDictionary[Dataset, Any] = weakref.WeakKeyDictionary()
"""Few features go to the devices once, for all the runs that train on them."""


class Loaded(NamedTuple):
    """Arrays `[..., examples, ...]`, with any `changes` from `augment.draw` and any `offsets`.

    For features, `inputs` are the numbers of rows in a `table`, which is on every device.
    """

    inputs: Any
    labels: Any
    changes: Any = None
    offsets: Any = None
    table: Any = None


@dataclasses.dataclass(eq=False)
class Batches:
    """`size` examples from each domain at every step, interleaved: example i is of domain i mod D.

    Each domain is shuffled afresh for each of its epochs. With `paired`, the second half of a batch
    repeats the classes of the first half, so triplets exist however many classes there are.
    """

    data: Dataset
    size: int
    seed: int
    augmented: bool = False
    paired: bool = False

    def __post_init__(self) -> None:
        domains = len(self.data.domain_names)
        self.members = [np.flatnonzero(self.data.domains == d) for d in range(domains)]
        offsets = self.data.offsets  # With the priors in them, no class is favoured either.
        self._offsets = None if offsets is None else offsets + self.data.log_priors()
        self._epoch = functools.lru_cache(2 * domains)(self._shuffle)

    def rows(self, step: int, steps: int) -> np.ndarray:
        """The rows of `steps` batches from `step` on, `[steps, size × domains]`."""
        start, stop = step * self.size, (step + steps) * self.size
        columns = []
        for domain, members in enumerate(self.members):
            epochs = range(start // len(members), (stop - 1) // len(members) + 1)
            order = np.concatenate([self._epoch(domain, epoch) for epoch in epochs])
            columns.append(order[start % len(members) :][: stop - start].reshape(steps, self.size))
        rows = np.stack(columns, axis=-1)
        if self.paired:
            rows = np.stack([self._pair(batch, step + i) for i, batch in enumerate(rows)])
        return rows.reshape(steps, -1)

    def load(self, step: int, steps: int) -> Loaded:
        """This host's share of the batches, `[steps, examples, ...]`, padded for its devices."""
        whole = self.rows(step, steps)
        slots = devices.pad(np.arange(whole.shape[1]), devices.round_up(whole.shape[1]))
        slots = slots[devices.local_rows(len(slots))]
        rows = whole[:, slots]
        if self.data.holds_images:
            table, inputs = None, self.data.inputs[rows.ravel()]
        elif len(self.data) <= whole.size:
            if len(_tables.get(self.data, ())) != whole.size:
                _tables[self.data] = _on_devices(self.data.inputs, whole.size)
            table, inputs = _tables[self.data], rows.ravel()
        else:  # This table has the same shape, so one compiled step serves data of any size.
            table = _on_devices(self.data.inputs[whole.ravel()], whole.size)
            inputs = np.arange(whole.size).reshape(whole.shape)[:, slots].ravel()
        changes = [self._changes(b, step + i)[slots] for i, b in enumerate(whole) if self.augmented]
        return Loaded(
            inputs.reshape(*rows.shape, *inputs.shape[1:]),
            self.data.labels[rows],
            np.stack(changes) if changes else None,
            None if self._offsets is None else self._offsets[rows],
            table,
        )

    def _shuffle(self, domain: int, epoch: int) -> np.ndarray:
        rng = np.random.default_rng([self.seed, 0, domain, epoch])
        return rng.permutation(self.members[domain])

    def _changes(self, rows: np.ndarray, step: int) -> np.ndarray:
        return augment.draw(np.random.default_rng([self.seed, 1, step]), self._aspects[rows])

    @functools.cached_property
    def _aspects(self) -> np.ndarray:
        inputs = self.data.inputs
        # An array's crop is enlarged to the array's own shape, so it should have that shape too.
        return inputs.aspects if isinstance(inputs, Images) else np.ones(len(inputs))

    @functools.cached_property
    def _cells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        counts = self.data.counts()
        starts = (counts.cumsum() - counts.ravel()).reshape(counts.shape)
        return np.lexsort((self.data.labels, self.data.domains)), starts, counts

    def _pair(self, rows: np.ndarray, step: int) -> np.ndarray:
        """Gives each example in the first half a partner of its class, from the next domain."""
        order, starts, counts = self._cells
        half = self.size // 2
        cell = np.arange(rows.shape[1]), np.roll(self.data.labels[rows[:half]], 1, axis=1)
        luck = np.random.default_rng([self.seed, 2, step]).random(cell[1].shape)
        partners = order.take(starts[cell] + (luck * counts[cell]).astype(int), mode="clip")
        rows = rows.copy()
        rows[half : 2 * half] = np.where(counts[cell] > 0, partners, rows[half : 2 * half])
        return rows


def _on_devices(features: Any, size: int) -> Any:
    """With room for `size` rows. Those beyond the features are never read."""
    table = devices.empty((size, features.shape[1]))
    cells.copy_into(table[: len(features)], features)
    return devices.replicate(table)
