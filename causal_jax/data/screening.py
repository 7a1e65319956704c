"""Decoding every image file once before the long work starts, and what that shows."""

import contextlib
import dataclasses
import functools
from pathlib import Path

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import count, some, warn
from causal_jax.data import decoding
from causal_jax.data.depth import Depth, window_for
from causal_jax.data.facts import FACTS_AND_LOOK, digest_of, facts_of
from causal_jax.data.images import Images
from causal_jax.data.record import Dataset, Subset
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

    A file is not decoded again in later runs, unless its bytes change.
    """
    if not len(images):
        return images, {}
    known, store = _read_ledger(ledger := _ledger(images, kind)), images.resized_store
    facts, new, bad = np.zeros(len(images), kind), [], {}
    digests = images.map(digest_of, "Reading images") if known else [b""] * len(images)
    for row, digest in enumerate(digests):
        if digest in known:
            facts[row] = known[digest]
        else:
            new.append(row)
    size = store.size if store else None
    look = functools.partial(facts_of, levels=images.levels, kind=kind, size=size)
    for row, found in zip(new, images.take(new).map(look, "Checking images"), strict=True):
        if isinstance(found, str):
            bad[row] = found
            continue
        facts[row], small = found
        if store and small is not None:
            store.put((images.files[row], images.levels, store.size), small)
    if good := [row for row in new if row not in bad]:
        with contextlib.suppress(StorageError):  # Without a cache, the next check is only slower.
            storage.write_arrays(ledger, {"facts": np.array([*known.values(), *facts[good]], kind)})
    if cut := [images.files[row] for row in np.flatnonzero(facts["cut_short"]).tolist()]:
        warn(f"read {count(len(cut), 'JPEG file')} whose last bytes are missing: {some(cut)}")
    if partial := [images.files[row] for row in np.flatnonzero(facts["is_partial"]).tolist()]:
        files = f"{count(len(partial), 'file')}: {some(partial)}"
        warn(f"read only the first frame, or the first three bands, of {files}")
    return dataclasses.replace(images, facts=facts), bad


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
