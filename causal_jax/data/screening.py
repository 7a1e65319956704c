"""Decoding every image file once before the long work starts, and what that shows."""

import contextlib
import dataclasses
import hashlib
import os
from pathlib import Path

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import count, recording, some, warn
from causal_jax.data import decoding, statistics
from causal_jax.data.decoding import Encoded, UnreadableImage
from causal_jax.data.deep import Deep
from causal_jax.data.images import FACTS, Images
from causal_jax.data.record import Dataset, Subset
from causal_jax.errors import InputError, StorageError

DARK = 0.02
"""A mean brightness, from 0 to 1, that no ordinary set of images stays under."""
STRETCH_BELOW = 0.25
"""Deep images that use less than this share of their type's range are stretched."""


def screen(
    data: Dataset, *, skip_unreadable: bool = False, sources: tuple[str, ...] = ()
) -> Dataset:
    """Checks that every image file decodes, and lists all that don't at once.

    With `skip_unreadable` they are left out, with a warning. Features and arrays pass unchanged.
    If deep images need stretching, the range comes from the training examples of the `sources`.
    """
    if not isinstance(data.inputs, Images):
        return data
    with recording() as said:
        images, bad = survey(data.inputs)
        kept = data.with_inputs(images)
        if bad:
            listing = {data.name_of(row): reason for row, reason in bad.items()}
            kept = kept.take(np.delete(np.arange(len(data)), list(bad)))
            if skip_unreadable and (emptied := np.setdiff1d(data.domains, kept.domains).tolist()):
                names = some(data.domain_names[domain] for domain in emptied)
                raise InputError(
                    f"no image can be read in {names}; replace these:{_lines(listing)}"
                )
            object_to(listing, len(data), skip_unreadable)
        kept = stretched(kept, sources)
        facts = kept.inputs.facts if isinstance(kept.inputs, Images) else None
        if facts is not None and facts["statistics"][:, 0].max() < DARK:
            warn("every image is nearly black; if they use little of their range, stretch them")
    return dataclasses.replace(kept, notes=(*data.notes, *said))


def object_to(unreadable: dict[str, str], total: int, skip: bool) -> None:
    """Refuses unreadable images, or warns that they are left out."""
    summary, listing = f"{len(unreadable)} of {count(total, 'image')}", _lines(unreadable)
    if len(unreadable) == total:
        raise InputError(f"can't read any image; replace them:{listing}")
    if not skip:
        raise InputError(
            f"can't read {summary}; replace or remove them, or pass --skip-unreadable "
            f"(skip_unreadable=True in Python):{listing}"
        )
    warn(f"skipped {summary} as unreadable:{listing}")


def _lines(unreadable: dict[str, str]) -> str:
    return "".join(f"\n  {name}: {reason}" for name, reason in unreadable.items())


def stretched(data: Dataset, sources: tuple[str, ...] = ()) -> Dataset:
    """Gives surveyed deep images one range, if that of their type would hide what they show."""
    images = data.inputs
    assert isinstance(images, Images) and images.facts is not None
    seen = ~data.listed(Subset.TEST) & np.isin(data.column("domain"), sources or data.domain_names)
    facts = images.facts[seen & (images.facts["type"][:, 1] != 0)]
    if images.levels or not len(facts):
        return data
    low, high = float(facts["used"].min()), float(facts["used"].max())
    black, white = facts["type"].min(), facts["type"].max()
    if high == low or (
        black <= low and STRETCH_BELOW * (white - black) < high - low and high <= white
    ):
        return data
    warn(
        f"the images use the values {low:g} to {high:g}, and their type runs from {black:g} to "
        f"{white:g}; all are stretched so that {low:g} is black and {high:g} is white"
    )
    return data.with_inputs(survey(dataclasses.replace(images, levels=(low, high)))[0])


def survey(images: Images) -> tuple[Images, dict[int, str]]:
    """The images with their `facts`, and the rows that don't decode, with why.

    Each file is read once. It is not decoded again in later runs, unless its bytes change.
    """
    if not len(images):
        return images, {}
    ledger = _ledger(images)
    known = _read_ledger(ledger)
    found = list(images.map(lambda file: _facts(file, images, known), "Checking images"))
    bad = {row: reason for row, reason in enumerate(found) if isinstance(reason, str)}
    facts = np.zeros(len(images), FACTS)
    for row in (row for row in range(len(found)) if row not in bad):
        facts[row] = found[row]
    good = np.delete(facts, list(bad))
    if len(new := good[[digest.tobytes() not in known for digest in good["digest"]]]):
        with contextlib.suppress(StorageError):  # Without a cache, the next check is only slower.
            storage.write_arrays(ledger, {"facts": np.array([*known.values(), *new], FACTS)})
    if cut := [images.files[row] for row in np.flatnonzero(facts["cut_short"]).tolist()]:
        warn(f"read {count(len(cut), 'JPEG file')} whose last bytes are missing: {some(cut)}")
    return dataclasses.replace(images, facts=facts), bad


def _facts(file: Encoded, images: Images, known: dict[bytes, np.void]) -> object:
    """A row of `FACTS`, or why there is none."""
    try:
        raw = file.read_bytes()
    except OSError as cause:
        return UnreadableImage(file, cause).reason
    if (digest := hashlib.sha256(raw).digest()) in known:
        return known[digest]
    try:
        opened = decoding.opened(file, raw)
    except UnreadableImage as error:
        return error.reason
    levels, shelf, small = images.levels, images.shelf, None
    image, deep = opened.rgb(levels), opened.image if isinstance(opened.image, Deep) else None
    pixels = hashlib.sha256(repr(image.size).encode())
    pixels.update(deep.values.tobytes() if deep else image.tobytes())
    ranges = (deep.used(), deep.levels) if deep and not deep.is_final else ((0, 0), (0, 0))
    if shelf and shelf.is_worth(raw):
        small = decoding.square(image, shelf.size)
        shelf.put((file, levels, shelf.size), np.asarray(small))
    measured = statistics.measure(image, small)
    return list(digest), list(pixels.digest()), *ranges, opened.cut_short, measured


def _ledger(images: Images) -> Path:
    """The file of known facts. Each dataset has its own, so that none grows without bound."""
    first = images.files[0]
    folder = str(Path(first).absolute().parent) if isinstance(first, os.PathLike) else str(first)
    key = [folder, images.levels, decoding.DECODING_VERSION, decoding.MAX_PIXELS, str(FACTS)]
    return storage.cache_folder() / "screened" / f"{storage.fingerprint(key)}.npz"


def _read_ledger(ledger: Path) -> dict[bytes, np.void]:
    with contextlib.suppress(InputError), storage.opened_arrays(ledger) as stored:
        return {row["digest"].tobytes(): row for row in stored["facts"]}
    return {}
