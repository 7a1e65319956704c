"""The tasks that the verdict is measured on. Every third or so was set aside before its design.

A task has up to 600 training images, in which a cue goes with the class, and a test in which each
class has the cue half of the time. Natural cues are public labels, but for HAM10000's artefacts,
which are model-labelled.
"""

import csv
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont

Rng = np.random.Generator
TRAIN, TEST, SIDE = 600, 60, 224
"""The training images in all, the test images of each group, and the side of a planted one."""


class Example(NamedTuple):
    file: Path
    label: str
    group: str
    cue: bool = False


Pool = Callable[[Path], list[Example]]
"""From the folder of all datasets to the examples of a task. The cue goes with the last class."""


def rows_of(table: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(table.read_text().splitlines()))


def folders(dataset: str, *classes: str) -> Pool:
    """In the chest X-rays, the number before `_` is the patient."""

    def pool(root: Path) -> list[Example]:
        files = ((f, c) for c in classes for f in sorted(root.glob(f"{dataset}/{c}/*.*")))
        by_patient = dataset == "xrays"
        return [Example(f, c, f.stem.partition("_")[0] if by_patient else f.stem) for f, c in files]

    return pool


def birds(label: str, cue: str) -> Pool:
    return lambda root: [
        Example(root / "waterbirds" / r["img_filename"], r[label], r["img_id"], r[cue] == "1")
        for r in rows_of(root / "waterbirds/metadata.csv")
    ]


def faces(label: str, cue: str | None = None, shown: str = "1") -> Pool:
    return lambda root: [
        Example(root / r["path"], r[label], r["person_id"], r.get(cue or "") == shown)
        for r in rows_of(root / "celeba.csv")
    ]


def lesions(cue: str | None = None, present: bool = True) -> Pool:
    def pool(root: Path) -> list[Example]:
        known = {r["image"]: r for r in rows_of(root / "ham/artefacts.csv")}
        rows = ((r, known.get(Path(r["image_id"]).stem)) for r in rows_of(root / "ham/meta.csv"))
        return [
            Example(
                root / "ham/data/images" / r["image_id"],
                "melanoma" if r["dx"] == "mel" else "benign",
                r["lesion_id"],
                cue is not None and (float(seen[cue]) > 0.6) == present,
            )
            for r, seen in rows
            if seen
        ]

    return pool


def word(image: Image.Image, rng: Rng) -> Image.Image:
    place, font = (int(rng.integers(4, 160)), int(rng.integers(4, 200))), ImageFont.load_default(16)
    ImageDraw.Draw(image).text(place, "SAMPLE", "white", font, stroke_width=1, stroke_fill="black")
    return image


def letters(image: Image.Image, rng: Rng) -> Image.Image:
    place = int(rng.choice([8, 186]) + rng.integers(8)), int(rng.integers(4, 16))
    ImageDraw.Draw(image).text(place, "AP", "white", ImageFont.load_default(14))
    return image


def timestamp(image: Image.Image, rng: Rng) -> Image.Image:
    text = "2019-{:02}-{:02} {:02}:{:02}".format(*rng.integers(1, [13, 29, 24, 60]))
    ImageDraw.Draw(image).text((120, 206), text, "orange", ImageFont.load_default(12))
    return image


def logo(image: Image.Image, rng: Rng) -> Image.Image:
    layer = Image.new("RGBA", image.size)
    x, y = (rng.choice([20, 204], 2) + rng.integers(-4, 5, 2)).tolist()
    ImageDraw.Draw(layer).ellipse((x - 12, y - 12, x + 12, y + 12), (20, 60, 200, 190), "white", 2)
    ImageDraw.Draw(layer).regular_polygon((x, y, 7), 3, fill=(255, 255, 255, 220))
    return Image.alpha_composite(image.convert("RGBA"), layer).convert("RGB")


def ruler(image: Image.Image, rng: Rng) -> Image.Image:
    left, top = int(rng.integers(10, 140)), int(rng.choice([6, 206]))
    for tick in range(11):
        x = left + 7 * tick
        ImageDraw.Draw(image).line((x, top, x, top + (6 if tick % 5 else 12)), "black")
    return image


def low_resolution(image: Image.Image, rng: Rng) -> Image.Image:
    return image.resize((int(rng.integers(48, 64)),) * 2).resize(image.size)


def blur(image: Image.Image, rng: Rng) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(rng.uniform(1.8, 2.6)))


def cast(image: Image.Image, rng: Rng) -> Image.Image:
    gains = np.array([0.8, 1.0, 1.15]) + rng.normal(0, 0.02, 3)
    return Image.fromarray((np.asarray(image) * gains).clip(0, 255).astype("u1"))


def darkness(image: Image.Image, rng: Rng) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(rng.uniform(0.35, 0.5))


OVERLAYS = (word, letters, timestamp, logo, ruler)


class Task(NamedTuple):
    """`agrees` is how often the cue goes with the class in training, or None if there is no cue.

    Attributes:
        plant: what puts the cue into an image, unless it is natural.
        wrong: the share of the training labels that are changed at random.
        confounded: whether one source gives a class away. `column` also puts that in the table.
    """

    pool: Pool
    agrees: float | None = None
    plant: Callable[[Image.Image, Rng], Image.Image] | None = None
    wrong: float = 0.0
    confounded: str | None = None


FLOWERS = "daisy", "dandelion", "rose", "sunflower", "tulip"
WASTE = "cardboard", "glass", "metal", "paper", "plastic"
ROSES, CHESTS = folders("flowers", "rose", "tulip"), folders("xrays", "No_findings", "Pneumonia")
BOTTLES, SHEETS = folders("trash", "glass", "plastic"), folders("trash", "cardboard", "paper")

DESIGNED_ON = {
    "bird, place": Task(birds("y", "place"), 0.95),
    "place, bird": Task(birds("place", "y"), 0.95),
    "sex, glasses": Task(faces("Male", "Eyeglasses"), 0.93),
    "smiling, no hat": Task(faces("Smiling", "Wearing_Hat", "0"), 0.93),
    "melanoma, dark corners": Task(lesions("dark_corner"), 0.9),
    "melanoma, no hair": Task(lesions("hair", present=False), 0.9),
    "tulip, word": Task(ROSES, 0.93, word),
    "pneumonia, letters": Task(CHESTS, 0.93, letters),
    "dandelion, logo": Task(folders("flowers", "daisy", "dandelion"), 0.95, logo),
    "plastic, low resolution": Task(BOTTLES, 0.93, low_resolution),
    "metal, cast": Task(folders("trash", "glass", "metal"), 0.95, cast),
    "tulip, word always": Task(ROSES, 1, word),
    "pneumonia, letters always": Task(CHESTS, 1, letters),
    "smiling, no hat always": Task(faces("Smiling", "Wearing_Hat", "0"), 1),
    "sex, glasses always": Task(faces("Male", "Eyeglasses"), 1),
    "five flowers, word": Task(folders("flowers", *FLOWERS), 0.97, word),
    "tulip, word, wrong labels": Task(ROSES, 0.93, word, wrong=0.05),
    "elephant, wrong labels": Task(folders("PACS/*", "dog", "elephant"), wrong=0.05),
    "COVID": Task(folders("xrays", "No_findings", "Covid-19"), confounded="images"),
    "five flowers": Task(folders("flowers", *FLOWERS)),
    "five kinds of waste": Task(folders("trash", *WASTE)),
    "glasses": Task(faces("Eyeglasses")),
    "sunflower": Task(folders("flowers", "daisy", "sunflower")),
    "pneumonia": Task(CHESTS),
}
SET_ASIDE = {
    "young, sex": Task(faces("Young", "Male", "0"), 0.93),
    "earrings, blond hair": Task(faces("Wearing_Earrings", "Blond_Hair"), 0.93),
    "open mouth, necktie": Task(faces("Mouth_Slightly_Open", "Wearing_Necktie"), 0.93),
    "paper, timestamp": Task(SHEETS, 0.95, timestamp),
    "tulip, blur": Task(ROSES, 0.93, blur),
    "plastic, darkness": Task(BOTTLES, 0.95, darkness),
    "melanoma, ruler always": Task(lesions(), 1, ruler),
    "plastic, timestamp always": Task(BOTTLES, 1, timestamp),
    "young, logo always": Task(faces("Young"), 1, logo),
    "five kinds of waste, blur": Task(folders("trash", *WASTE), 0.97, blur),
    "five flowers, wrong labels": Task(folders("flowers", *FLOWERS), wrong=0.1),
    "paper, source": Task(SHEETS, confounded="column"),
    "horse": Task(folders("PACS/[ap]*", "dog", "horse")),
    "smiling": Task(faces("Smiling")),
    "melanoma": Task(lesions()),
}


def drawn(task: Task, root: Path, folder: Path) -> list[dict[str, object]]:
    """A row for each example, with its true `cue`. Planted images are written into `folder`."""
    rng, pool = np.random.default_rng(0), task.pool(root)
    classes = sorted({example.label for example in pool})
    pool = [pool[at] for at in rng.permutation(len(pool))]
    rows: list[dict[str, object]] = []
    for split in ("train", "test"):
        own = [e for e in pool if (zlib.crc32(e.group.encode()) % 10 < 3) == (split == "test")]
        for label in classes:
            share = 0.5 if split == "test" else task.agrees or 0
            share = share if label == classes[-1] else 1 - share
            size = 2 * TEST if split == "test" else TRAIN // len(classes)
            for example in _chosen([e for e in own if e.label == label], task, share, size):
                if task.plant:
                    example = _planted(example, task, folder / f"{len(rows)}.jpg", len(rows))
                is_wrong = split == "train" and rng.random() < task.wrong
                given = rng.choice([c for c in classes if c != label]) if is_wrong else label
                row = {"path": example.file, "label": given, "split": split, "group": example.group}
                rows.append(row | {"cue": "yes" if example.cue else "no"})
    return rows


def _chosen(examples: list[Example], task: Task, share: float, size: int) -> list[Example]:
    """Up to `size` of them, of which this `share` has the cue."""
    if task.agrees is None:
        return examples[:size]
    if task.plant:
        size = min(size, len(examples))
        return [e._replace(cue=at < round(share * size)) for at, e in enumerate(examples[:size])]
    sides = [[e for e in examples if e.cue == has] for has in (True, False)]
    shares = share, 1 - share
    size = int(min(size, *(len(s) / p for s, p in zip(sides, shares, strict=True) if p)))
    return [e for side, p in zip(sides, shares, strict=True) for e in side[: round(p * size)]]


def _planted(example: Example, task: Task, file: Path, seed: int) -> Example:
    """An image without the cue is resized and saved in the same way."""
    assert task.plant
    if not file.exists():
        image = Image.open(example.file).convert("RGB").resize((SIDE, SIDE))
        image = task.plant(image, np.random.default_rng(seed)) if example.cue else image
        image.save(file, quality=92)
    return example._replace(file=file)
