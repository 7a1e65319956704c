"""Decoding every image file once before the long work starts, and what that shows."""

import contextlib
import dataclasses
import hashlib
import operator
from pathlib import Path
from typing import Any

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import count, some, warn
from causal_jax.data import decoding
from causal_jax.data.decoding import Encoded, Held, UnreadableImage
from causal_jax.data.depth import Depth, window_for
from causal_jax.data.facts import FACTS_AND_LOOK, facts_of
from causal_jax.data.images import Images
from causal_jax.data.record import Dataset, Subset
from causal_jax.data.workers import are_helped, helped
from causal_jax.errors import InputError, StorageError


def object_to(unreadable: dict[str, str], total: int, skip: bool) -> None:
    """Refuses unreadable images, or warns that they are left out."""
    summary, listing = f"{len(unreadable)} of {count(total, 'image')}", listing_of(unreadable)
    if len(unreadable) == total:
        raise InputError(f"can't read any image; replace them:{listing}")
    if not skip:
        raise InputError(
            f"can't read {summary}; replace or remove them, or pass --skip-unreadable "
            f"(skip_unreadable=True in Python):{listing}"
        )
    warn(f"skipped {summary} as unreadable:{listing}")


def listing_of(unreadable: dict[str, str]) -> str:
    return "".join(f"\n  {name}: {reason}" for name, reason in unreadable.items())


def stretched(data: Dataset, sources: tuple[str, ...] = ()) -> Dataset:
    """Gives surveyed deep images one range, if that of their type would hide what they show."""
    images = data.inputs
    assert isinstance(images, Images) and images.facts is not None
    if images.levels or not (levels := window_for(images.facts[_taught(data, sources)])):
        return data
    return data.with_inputs(survey(dataclasses.replace(images, levels=levels))[0])


def depth_of(data: Dataset, sources: tuple[str, ...] = ()) -> Depth:
    """That of the screened training images of the `sources`."""
    if not isinstance(images := data.inputs, Images) or images.facts is None:
        return Depth()
    return Depth.of(images.facts[_taught(data, sources)], images.levels)


def _taught(data: Dataset, sources: tuple[str, ...]) -> np.ndarray:
    """The training examples, or all if the data is only for testing."""
    rows = ~data.listed(Subset.TEST) & np.isin(data.column("domain"), sources or data.domain_names)
    return rows | (not rows.any())


def survey(images: Images, kind: np.dtype = FACTS_AND_LOOK) -> tuple[Images, dict[int, str]]:
    """The images with their `facts`, and the rows that don't decode, with why.

    Each file is read once. It is not decoded again in later runs, unless its bytes change.
    """
    if not len(images):
        return images, {}
    ledger = _ledger(images, kind)
    known = _read_ledger(ledger)
    found = list(images.map(lambda file: _facts(file, images, known, kind), "Checking images"))
    bad = {row: reason for row, reason in enumerate(found) if isinstance(reason, str)}
    facts = np.zeros(len(images), kind)
    for row in (row for row in range(len(found)) if row not in bad):
        facts[row] = found[row]
    good = np.delete(facts, list(bad))
    if len(new := good[[digest.tobytes() not in known for digest in good["digest"]]]):
        with contextlib.suppress(StorageError):  # Without a cache, the next check is only slower.
            storage.write_arrays(ledger, {"facts": np.array([*known.values(), *new], kind)})
    if cut := [images.files[row] for row in np.flatnonzero(facts["cut_short"]).tolist()]:
        warn(f"read {count(len(cut), 'JPEG file')} whose last bytes are missing: {some(cut)}")
    if partial := [images.files[row] for row in np.flatnonzero(facts["is_partial"]).tolist()]:
        files = f"{count(len(partial), 'file')}: {some(partial)}"
        warn(f"read only the first frame, or the first three bands, of {files}")
    return dataclasses.replace(images, facts=facts), bad


def _facts(file: Encoded, images: Images, known: dict[bytes, np.void], kind: np.dtype) -> object:
    """A row of this `kind` of facts, or why there is none."""
    store = images.resized_store
    call: Any = helped if are_helped(len(images)) else operator.call
    try:
        if (digest := hashlib.sha256((held := Held.of(file)).raw).digest()) in known:
            return known[digest]
        # A small file is quick to decode again. So the copies never outgrow the dataset.
        size = store.size if store and len(held.raw) > 3 * store.size**2 else None
        facts, small = call(facts_of, held, digest, images.levels, kind, size)
    except UnreadableImage as error:
        return error.reason
    if store and small is not None:
        store.put((file, images.levels, size), small)
    return facts


def _ledger(images: Images, kind: np.dtype) -> Path:
    """The file of known facts. Each dataset has its own, so that none grows without bound."""
    first = images.files[0]
    folder = str(first.absolute().parent) if isinstance(first, Path) else f"{first} {len(images)}"
    key = [folder, images.levels, decoding.DECODING_VERSION, decoding.MAX_PIXELS, str(kind)]
    return storage.cache_folder() / "screened" / f"{storage.fingerprint(key)}.npz"


def _read_ledger(ledger: Path) -> dict[bytes, np.void]:
    with contextlib.suppress(InputError), storage.opened_arrays(ledger) as stored:
        return {row["digest"].tobytes(): row for row in stored["facts"]}
    return {}
