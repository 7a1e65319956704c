"""The gate for a model that is already trained, and its record of what it was trained on.

The record holds hashes, and for images a grey thumbnail of 48 pixels a side. That is still
something of each patient, so it is a file of its own, which stays behind when the model is
passed on. Patients' names are hashed with the user's secret key, which is not in the file: with a
plain hash, anyone could get them back by trying every number.
"""

import contextlib
import functools
import hashlib
import hmac
import os
import secrets
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import recording, warn
from causal_jax.data import gate, likeness
from causal_jax.data.copies import PROJECTED, Sketches, first_copies
from causal_jax.data.gate import LeftOut, Reason
from causal_jax.data.links import first_linked, namesakes
from causal_jax.data.record import Dataset
from causal_jax.data.splits import Sources

FORMAT_VERSION = 2


class Seen(NamedTuple):
    """What a model was fitted on.

    Attributes:
        sketches: of each example.
        groups: `[n]`, the hash of each one's patient or group, or nothing.
        validated: `[n]`, whether it only chose the settings, and was not trained on.
        request: the fingerprint of the fit, which ties the record to its model.
        key: the fingerprint of the secret key that the groups were hashed with.
    """

    sketches: Sketches
    groups: np.ndarray
    validated: np.ndarray
    request: str
    key: str

    @classmethod
    def of(cls, sources: Sources, request: str) -> Self:
        parts = sources.train, sources.validation
        first = Sketches.of(sources.train)
        sketches = first.joined(Sketches.of(sources.validation, first.scale))
        validated = np.repeat([False, True], list(map(len, parts)))
        groups = np.concatenate(list(map(_hashed_groups, parts)))
        return cls(sketches, groups, validated, request, _key_name())

    @classmethod
    def of_all(cls, data: Dataset, request: str) -> Self:
        """The record of a model that has learned from all of this data, and from no other."""
        unused = np.zeros(len(data), bool)
        return cls(Sketches.of(data), _hashed_groups(data), unused, request, _key_name())

    @property
    def knows_patients(self) -> bool:
        """Whether this user holds the key to its patients, if it has any."""
        return self.key == _key_name() or not (self.groups != b"").any()

    def adding(self, data: Dataset | None, request: str) -> Self:
        """The record of a later model, which has learned from this data too."""
        if data is None or not self.knows(data):
            return self._replace(request=request)
        sketches = self.sketches.joined(Sketches.of(data, self.sketches.scale))
        groups, new = np.concatenate([self.groups, _hashed_groups(data)]), np.zeros(len(data), bool)
        return type(self)(sketches, groups, np.r_[self.validated, new], request, self.key)

    def knows(self, data: Dataset) -> bool:
        """Whether the data is of the recorded kind: images, or features of the same width."""
        return len(self.sketches.scale) == (0 if data.holds_images else data.inputs.shape[1])

    def reasons(self, data: Dataset) -> np.ndarray:
        """`[n]`, why the model has seen each example."""
        both = self.sketches.joined(Sketches.of(data, self.sketches.scale))
        copies = first_copies(both, known=len(self.groups))[0]
        patients = namesakes(np.concatenate([self.groups, _hashed_groups(data)]))
        links = np.stack([np.tile(np.arange(len(copies)), 2), np.r_[copies[:, 1], patients]])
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
            arrays = _from_version_1(held) if held["format_version"] == 1 else held
            sketches = Sketches(*(arrays[name] for name in Sketches._fields))
            texts = (arrays[name].item() for name in ("request", "key"))
            return cls(sketches, arrays["groups"], arrays["validated"], *texts)


def _from_version_1(held: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """It has no thumbnails, classes or features, and its hashes have no key."""
    looks, rows = held["looks"], len(held["groups"])
    if of_images := looks.dtype.names is not None:
        looks, old = np.zeros(rows, likeness.LOOK), looks
        looks[list(old.dtype.names or ())] = old
    return dict(held) | {
        "looks": looks,
        "classes": np.zeros(rows, int),
        "features": np.zeros((rows, PROJECTED * of_images), np.float16),
        "in_scene": np.zeros(rows, bool),
        "groups": _keyed(held["groups"]),
        "key": np.array(_key_name()),
    }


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
    plain = [found if key else b"" for key, found in zip(keys, hashes, strict=True)]
    return _keyed(np.array(plain, "S16"))


def _keyed(hashes: np.ndarray) -> np.ndarray:
    key = _secret_key()
    return np.array([own and hmac.digest(key, own, "sha256") for own in hashes.tolist()], "S16")


def _key_name() -> str:
    return storage.fingerprint(_secret_key().hex())


def _secret_key() -> bytes:
    """`$CAUSAL_JAX_KEY`, or else a random key that is kept with the user's settings."""
    import platformdirs

    if given := os.environ.get("CAUSAL_JAX_KEY"):
        return given.encode()
    return _stored_key(platformdirs.user_config_path("causal-jax") / "key")


@functools.cache
def _stored_key(file: Path) -> bytes:
    """Where no file can be written, the key lasts as long as the process."""
    key = secrets.token_hex(32).encode()
    with contextlib.suppress(OSError):
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, buffering=0) as draft:
            draft.write(key)
            file.hardlink_to(draft.name)  # It fails if there is a key, so none is ever replaced.
    with contextlib.suppress(OSError):
        key = file.read_bytes().strip()
    return key
