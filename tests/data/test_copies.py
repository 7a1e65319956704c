"""Copies are found, and images or vectors that are only alike are left apart."""

import dataclasses
import io

import numpy as np
import pytest
from PIL import Image, ImageOps

import causal_jax
from causal_jax import Dataset
from causal_jax.data import altered, checks, copies, likeness, readers
from causal_jax.errors import DataWarning


def pictures(count, seed=0, side=64):
    coarse = np.random.default_rng(seed).integers(0, 256, (count, 6, 6, 3), np.uint8)
    return [Image.fromarray(a).resize((side, side), Image.Resampling.BICUBIC) for a in coarse]


def saved(image, kind="JPEG", quality=60):
    image.save(file := io.BytesIO(), kind, quality=quality)
    return Image.open(file).convert("RGB")


def first_copies(inputs):
    data = Dataset.from_arrays(np.array(inputs), np.zeros(len(inputs), int))
    return copies.first_copies(copies.Sketches.of(data))[0]


@pytest.mark.parametrize(
    "change",
    [
        saved,
        lambda image: saved(image, "WEBP"),
        lambda image: saved(ImageOps.scale(image, 0.75), quality=90).resize(image.size),
        *(lambda image, turn=turn: saved(image.transpose(turn)) for turn in Image.Transpose),
    ],
)
def test_an_altered_image_is_a_copy_of_its_original_and_of_no_other(change):
    originals = pictures(40)
    identical, first = first_copies([*originals, *map(change, originals)]).T
    assert identical.tolist() == list(range(80))
    assert first.tolist() == [*range(40), *range(40)]


@pytest.mark.parametrize("side", [32, 64, 224])
def test_scans_of_one_organ_stay_apart_and_a_copy_among_them_is_found(side):
    y, x = np.mgrid[:side, :side] / side - 0.5
    organ = 40 + 150 * np.exp(-(((x / 0.3) ** 2 + (y / 0.4) ** 2) ** 2))
    scans = np.random.default_rng(0).normal(organ, 10, (60, side, side)).clip(0, 255).astype("u1")
    copy = saved(Image.fromarray(scans[7]), quality=95).convert("L")
    assert first_copies([*scans, copy])[:, 1].tolist() == [*range(60), 7]


def test_another_colour_another_object_or_another_shade_of_blank_is_no_copy():
    [ground] = pictures(1)
    marked, tinted = ground.copy(), np.asarray(ground.convert("YCbCr")).copy()
    marked.paste("white", (28, 28, 36, 36))
    tinted[..., 1:] = 128
    blanks = [Image.new("RGB", ground.size, (shade,) * 3) for shade in (100, 101)]
    others = [marked, Image.frombytes("YCbCr", ground.size, tinted).convert("RGB"), *blanks]
    assert first_copies([ground, *others])[:, 1].tolist() == list(range(5))


def test_the_tree_finds_what_comparing_all_pairs_does():
    originals = pictures(60)
    images = [*originals, *(saved(originals[i % 9], quality=30 + i) for i in range(40))]
    looks, (a, b) = np.array(list(map(likeness.look_of, images))), np.triu_indices(100, 1)
    same = likeness.compare(looks[a], looks[b])[1]
    expected = copies.first_linked(100, np.stack([a[same], b[same]]))
    assert first_copies(images)[:, 1].tolist() == expected.tolist()
    assert expected[60:].tolist() == [i % 9 for i in range(40)]


def test_a_file_and_an_array_of_the_same_pixels_are_identical(tmp_path):
    for row, image in enumerate(images := pictures(2)):
        (tmp_path / "ab"[row]).mkdir()
        image.save(tmp_path / "ab"[row] / "x.png")
    files = copies.Sketches.of(checks.screen(readers.read(tmp_path)))
    arrays = copies.Sketches.of(Dataset.from_arrays(np.array(images), [0, 1]))
    assert copies.first_copies(files.joined(arrays))[0][:, 0].tolist() == [0, 1, 0, 1]


def test_a_vector_that_was_rounded_is_a_copy_whatever_the_columns_units():
    z = np.random.default_rng(0).normal(size=(200, 64)) * np.geomspace(0.01, 1000, 64)
    assert first_copies([*z, *z.astype(np.float16)])[:, 1].tolist() == [*range(200)] * 2


@pytest.mark.parametrize("dimensions", [1, 2, 8])
def test_vectors_that_are_crowded_are_not_copies(dimensions):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(3000, dimensions)) @ rng.normal(size=(dimensions, 32))
    assert (first_copies(z)[:, 1] != np.arange(3000)).sum() <= 2


def test_no_two_sketches_in_pacs_are_copies(real):
    data = readers.read(real("data/PACS/sketch")).at_most(1000)
    assert checks.review(checks.screen(data)).data.groups is None


def test_evaluate_knows_a_recompressed_training_image_in_other_data():
    originals, labels = pictures(60, side=32), np.arange(60) % 2
    data = np.array(originals[:40]), labels[:40]
    model = causal_jax.fit(data, method="erm", steps=2, trials=1)
    again = np.array([*(saved(image, quality=95) for image in originals[:40]), *originals[40:]])
    with pytest.warns(DataWarning, match="are not scored"):
        found = causal_jax.evaluate(model, (again, labels))
    assert (found.examples, found.left_out) == (20, {"copy": 32, "validation": 8})


def with_features(images, labels, near):
    """Features that put each image beside that of its number in `near`, as a backbone would."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(len(images), 32))[near] + 0.2 * rng.normal(size=(len(images), 32))
    data = Dataset.from_arrays(z, labels)
    return dataclasses.replace(data, originals=np.array([x.resize((64, 64)) for x in images]))


ALTERED = {
    "cropped": lambda image: image.crop((9, 3, 60, 55)),
    "shifted": lambda image: image.rotate(0, translate=(5, -4)),
    "turned": lambda image: ImageOps.mirror(image.rotate(12, Image.Resampling.BILINEAR)),
    "recoloured": lambda image: image.point(lambda level: 40 + 0.7 * level),
}


@pytest.mark.parametrize("change", ALTERED)
def test_features_lead_to_an_altered_copy_and_the_pixels_decide(change):
    originals, own = pictures(30), np.arange(30)
    images = [*originals, *map(ALTERED[change], originals[:15]), *pictures(15, seed=1)]
    data = checks.review(with_features(images, np.tile(own % 2, 2), np.tile(own, 2))).data
    assert data.copies[:, 1].tolist() == [*range(30), *range(15), *range(45, 60)]


def test_the_neighbours_of_many_points_are_found_a_leaf_at_a_time(monkeypatch):
    monkeypatch.setattr(altered, "LEAF", 100)
    rng = np.random.default_rng(0)
    points = rng.normal(size=(500, 16)).repeat(2, axis=0) + 0.05 * rng.normal(size=(1000, 16))
    own, nearest = altered._neighbours(points, np.ones(1000, bool), 1)
    assert np.mean(own // 2 == nearest // 2) > 0.98


@pytest.mark.parametrize("parts", [1, 20])
def test_a_scratched_part_is_no_copy_of_a_good_one_nor_are_a_fixed_cameras_images(parts):
    rng, scenes = np.random.default_rng(0), pictures(parts, side=128)
    images = [
        np.array(scenes[at // 2 % parts]) + rng.normal(0, 1, (128, 128, 3)) for at in range(40)
    ]
    for image in images[1::2]:
        top, left = rng.integers(10, 110, 2)
        image[top : top + 2, left : left + 7] = 255 * (image[top, left].mean() < 128)
    data = Dataset.from_arrays(np.clip(images, 0, 255).astype("u1"), np.arange(40) % 2)
    assert checks.review(data).data.copies[:, 1].tolist() == list(range(40))
