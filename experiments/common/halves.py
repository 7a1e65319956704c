"""CelebA and HAM10000 as tasks with a shortcut. Half of the people, or lesions, are for testing."""

import csv
import dataclasses
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from causal_jax.data.images import Images
from causal_jax.data.record import Dataset, Subset
from causal_jax.errors import InputError

MALIGNANT = ("mel", "bcc", "akiec")
TRAINING_FACES, TEST_FACES = 4000, 250
"""In all, and of each group."""


def celeba(folder: Path) -> Dataset:
    """Blond hair, on a sample of whichever faces the folder holds. The column `sex` is the cue."""
    people = dict(map(str.split, _lines(folder, "identity_CelebA.txt")))
    lines = [line.split() for line in _lines(folder, "list_attr_celeba.txt")]
    header, files = next(line for line in lines if "Male" in line), _images(folder)
    rows = sorted((row for row in lines if row[0] in files), key=lambda row: _hash(row[0]))
    blond, male = (
        np.array([row[1 + header.index(name)] == "1" for row in rows])
        for name in ("Blond_Hair", "Male")
    )
    data = _halved(
        Dataset.from_arrays(Images([files[r[0]] for r in rows]), np.where(blond, "blond", "other")),
        [people[row[0]] for row in rows],
    )
    test, group = data.listed(Subset.TEST), 2 * blond + male
    kept = [np.flatnonzero(test & (group == each))[:TEST_FACES] for each in range(4)]
    data = dataclasses.replace(data, name="celeba", columns={"sex": np.where(male, "man", "woman")})
    return data.take(np.concatenate([np.flatnonzero(~test)[:TRAINING_FACES], *kept]))


def ham10000(folder: Path) -> Dataset:
    """Malignant or benign, with the four sources as domains."""
    files, table = _images(folder), csv.DictReader(_lines(folder, "HAM10000_metadata.csv"))
    rows = [row | {"file": row["image_id"].removesuffix(".jpg") + ".jpg"} for row in table]
    rows = [row for row in rows if row["file"] in files]
    data = Dataset.from_arrays(
        Images([files[row["file"]] for row in rows]),
        ["malignant" if row["dx"] in MALIGNANT else "benign" for row in rows],
        [row["dataset"] for row in rows],
        name="ham10000",
    )
    return _halved(data, [row["lesion_id"] for row in rows])


def _halved(data: Dataset, owners: Sequence[str]) -> Dataset:
    assert isinstance(data.inputs, Images)
    parts = np.array([Subset.TEST if _hash(owner) % 2 else Subset.TRAIN for owner in owners])
    paths, groups = np.array(list(map(str, data.inputs.files))), np.array(owners)
    numbered = np.unique(groups, return_inverse=True)[1]
    return dataclasses.replace(data, paths=paths, parts=parts, groups=numbered, group_names=groups)


def _hash(text: str) -> int:
    return zlib.crc32(text.encode())


def _images(folder: Path) -> dict[str, Path]:
    if not (files := {file.name: file for file in folder.rglob("*.jpg")}):
        raise InputError(f"{folder} holds no .jpg file; give the folder with the dataset's images")
    return files


def _lines(folder: Path, name: str) -> Iterable[str]:
    if not (folder / name).is_file():
        raise InputError(f"{folder} has no {name}; put the dataset's own copy of that there")
    return filter(None, (folder / name).read_text(encoding="utf-8").splitlines())
