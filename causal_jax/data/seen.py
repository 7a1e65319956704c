"""The gate for a model that is already trained, and its record of what it was trained on.

The record holds hashes, and for images a grey thumbnail of 16 pixels a side. That is still
something of each patient, so it is a file of its own, which stays behind when the model is
passed on.
"""

import hashlib
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import recording, warn
from causal_jax.data import gate
from causal_jax.data.copies import Sketches, first_copies, first_linked
from causal_jax.data.gate import LeftOut, Reason
from causal_jax.data.record import Dataset
from causal_jax.data.splits import Sources

FORMAT_VERSION = 1


class Seen(NamedTuple):
    """What a model was fitted on.

    Attributes:
        sketches: of each example.
        groups: `[n]`, the hash of each one's patient or group, or nothing.
        validated: `[n]`, whether it only chose the settings, and was not trained on.
        request: the fingerprint of the fit, which ties the record to its model.
    """

    sketches: Sketches
    groups: np.ndarray
    validated: np.ndarray
    request: str

    @classmethod
    def of(cls, sources: Sources, request: str) -> Self:
        parts = sources.train, sources.validation
        first = Sketches.of(sources.train)
        sketches = first.joined(Sketches.of(sources.validation, first.scale))
        validated = np.repeat([False, True], list(map(len, parts)))
        return cls(sketches, np.concatenate(list(map(_hashed_groups, parts))), validated, request)

    def adding(self, data: Dataset | None, request: str) -> Self:
        """The record of a later model, which has learned from this data too."""
        if data is None or not self.knows(data):
            return self._replace(request=request)
        sketches = self.sketches.joined(Sketches.of(data, self.sketches.scale))
        groups, new = np.concatenate([self.groups, _hashed_groups(data)]), np.zeros(len(data), bool)
        return type(self)(sketches, groups, np.r_[self.validated, new], request)

    def knows(self, data: Dataset) -> bool:
        """Whether the data is of the recorded kind: images, or features of the same width."""
        return len(self.sketches.scale) == (0 if data.holds_images else data.inputs.shape[1])

    def reasons(self, data: Dataset) -> np.ndarray:
        """`[n]`, why the model has seen each example."""
        copies = first_copies(self.sketches.joined(Sketches.of(data, self.sketches.scale)))
        namesakes = gate.namesakes(np.concatenate([self.groups, _hashed_groups(data)]))
        links = np.stack([np.tile(np.arange(len(copies)), 2), np.r_[copies[:, 1], namesakes]])
        groups, new = first_linked(len(copies), links), np.zeros(len(data), bool)
        trained, validated = (
            gate.reasons(copies, groups, np.r_[rows, new])[len(rows) :]
            for rows in (~self.validated, self.validated)
        )
        return np.where(trained, trained, Reason.VALIDATION * (validated > 0))

    def save(self, path: Path) -> None:
        arrays = {"format_version": FORMAT_VERSION} | self.sketches._asdict() | self._asdict()
        del arrays["sketches"]
        storage.write_arrays(path, arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        with storage.opened_arrays(path, "a record of training data") as held:
            storage.check_version(held["format_version"].item(), FORMAT_VERSION, path)
            sketches = Sketches(*(held[name] for name in Sketches._fields))
            return cls(sketches, held["groups"], held["validated"], held["request"].item())


class Admitted(NamedTuple):
    """The `rows` that may be scored, how many are `left_out`, and `concerns` that remain."""

    rows: np.ndarray
    left_out: LeftOut
    concerns: list[str]


def admit(data: Dataset, wanted: np.ndarray, why: np.ndarray) -> Admitted:
    """Of the rows in the mask `wanted`, those with no reason against them.

    Rows that only chose the settings are scored if there is nothing better, and the user is told.
    """
    data, why, concerns = data.take(wanted), why[wanted], []
    if Reason.VALIDATION in why and not gate.is_enough(data, why):
        why = np.where(why == Reason.VALIDATION, 0, why)
        concerns.append(
            "the scored examples were held out in the fit, where they chose the model's settings, "
            "so its accuracy on them is a little optimistic"
        )
    gate.passed(data, why, data.name)
    if left_out := gate.tally(why):
        with recording():  # The report draws this from the counts, so it is no note.
            warn(gate.told(left_out))
    return Admitted(np.flatnonzero(wanted)[why == 0], left_out, concerns)


def _hashed_groups(data: Dataset) -> np.ndarray:
    assert data.group_names is not None
    keys = gate.group_keys(data.group_names).tolist()
    hashes = (hashlib.sha256(key.encode("utf-8", "replace")).digest() for key in keys)
    return np.array([found if key else b"" for key, found in zip(keys, hashes, strict=True)], "S16")
