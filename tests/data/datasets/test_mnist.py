"""The datasets made from digits, against Pillow applied to one image at a time."""

import gzip

import numpy as np
import pytest
import synthetic
from data.readers.samples import put
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from causal_jax.data.datasets import load, mnist, multidomain
from causal_jax.data.record import Subset
from causal_jax.errors import InputError

IMAGES = np.pad(
    np.random.default_rng(0).integers(0, 256, (24, 20, 20), np.uint8), [(0, 0), (4, 4), (4, 4)]
)
LABELS = np.arange(24, dtype=np.uint8) % 3
BILINEAR = Image.Resampling.BILINEAR
BLUR = ImageFilter.GaussianBlur(1.2)
PILLOW = {
    "clean": lambda image: image,
    "blur": lambda image: image.filter(BLUR),
    "contrast": lambda image: ImageEnhance.Contrast(image).enhance(0.4),
    "rotate": lambda image: image.rotate(20, BILINEAR),
    "invert": ImageOps.invert,
    "thick": lambda image: image.filter(ImageFilter.MaxFilter(3)),
    "thin": lambda image: PILLOW["contrast"](image.filter(BLUR).filter(ImageFilter.MinFilter(3))),
}


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


@pytest.fixture
def folder(tmp_path):
    for split, rows in [("train", slice(18)), ("t10k", slice(18, None))]:
        put(tmp_path / f"MNIST/raw/{split}-images-idx3-ubyte.gz", gzip.compress(idx(IMAGES[rows])))
        put(tmp_path / f"MNIST/raw/{split}-labels-idx1-ubyte", idx(LABELS[rows]))
    return tmp_path


def test_idx_files(folder):
    np.testing.assert_equal(mnist.read_mnist(folder), (IMAGES, LABELS, np.arange(24) >= 18))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("train-images-idx3-ubyte.gz", gzip.compress(idx(IMAGES))[:-20], "cut short"),
        ("t10k-labels-idx1-ubyte", b"<html>", "not an IDX file"),
        ("t10k-labels-idx1-ubyte", idx(LABELS), "6 t10k images but 24 labels"),
        ("t10k-labels-idx1-ubyte", None, "has no t10k-labels"),
    ],
    ids=["cut", "page", "lengths", "absent"],
)
def test_bad_idx_files(folder, name, content, message):
    path = folder / "MNIST/raw" / name
    path.unlink() if content is None else put(path, content)
    with pytest.raises(InputError, match=message):
        load("rotated-mnist", folder)


@pytest.mark.parametrize("name", PILLOW)
def test_each_domain_is_pillows_operation(folder, name):
    domain = load("multidomain-mnist", folder).only([name])
    oracle = [PILLOW[name](Image.fromarray(x).resize((32, 32), BILINEAR)) for x in IMAGES]
    # Pillow's rotation truncates where ours rounds.
    np.testing.assert_allclose(domain.inputs[..., 0], np.array(oracle, int), atol=name == "rotate")
    assert domain.labels.tolist() == LABELS.tolist()
    assert domain.groups.tolist() == list(range(24))
    assert domain.parts.tolist() == [Subset.ANY] * 18 + [Subset.TEST] * 6


def test_noise_has_the_papers_deviation_and_is_repeatable():
    grey = np.full((600, 8, 8), 128, np.uint8)
    noisy = multidomain.shift(grey, "noise")
    np.testing.assert_allclose(np.percentile(noisy, [15.87, 84.13]), [64.25, 191.75], atol=2)
    assert len(np.unique(noisy, axis=0)) == 600
    assert (noisy == multidomain.shift(grey, "noise")).all()
    assert (noisy != multidomain.shift(grey, "noise", seed=1)).any()


def test_an_export_is_read_back_exactly(folder, tmp_path_factory):
    data, out = load("multidomain-mnist", folder), tmp_path_factory.mktemp("export")
    assert set(data.domain_names) == {*multidomain.SOURCES, *multidomain.TARGETS}
    multidomain.export(data, out)
    assert Image.open(out / "thin/00000.png").mode == "L"
    again = load("multidomain-mnist", out)
    np.testing.assert_equal(vars(again) | {"paths": None}, vars(data))
    with pytest.raises(InputError, match="not empty"):
        multidomain.export(data, out)


def test_the_papers_layout_with_only_file_names_and_labels(tmp_path):
    for split in ("train", "test"):
        for domain in ("clean", "invert"):
            put(tmp_path / split / domain / "labels.csv", "filename,label\n0.png,7\n1.png,3\n")
            for name in "01":
                Image.new("L", (32, 32), 9).save(tmp_path / split / domain / f"{name}.png")
    data = load("multidomain-mnist", tmp_path)
    assert (data.domain_names, data.inputs.shape) == (("clean", "invert"), (8, 32, 32, 1))
    assert data.groups.tolist() == [0, 1, 2, 3] * 2
    assert data.parts.tolist() == [Subset.ANY, Subset.ANY, Subset.TEST, Subset.TEST] * 2


@pytest.mark.parametrize("name", ["rotated-mnist", "rotated-mnist-normalised"])
def test_rotated_mnist_deals_each_digit_to_one_angle(folder, name):
    data = load(name, folder)
    assert (data.name, data.domain_names) == (name, ("0", "15", "30", "45", "60", "75"))
    origins = []
    for image, domain in zip(data.inputs[..., 0], data.domains, strict=True):
        turned = np.array([Image.fromarray(x).rotate(15 * domain, BILINEAR) for x in IMAGES], int)
        (origin,) = np.flatnonzero(np.abs(turned - image).max(axis=(1, 2)) <= 1)
        origins.append(origin)
    assert sorted(origins) == list(range(24)) != origins
    assert data.labels.tolist() == LABELS[origins].tolist()
    assert np.bincount(data.domains).tolist() == [4] * 6


def test_no_test_digit_of_the_demo_is_ever_trained_on():
    data = load("digits")
    test = data.parts == Subset.TEST
    assert (data.inputs.shape, round(test.mean(), 2)) == ((8 * 1797, 32, 32, 1), 0.3)
    assert not set(data.groups[test]) & set(data.groups[~test])


def test_colour_agrees_with_the_label_as_often_as_the_domains_name_says():
    data = load("coloured-digits")
    agrees = data.inputs[..., 1].any(axis=(1, 2)) == data.labels
    for domain, name in enumerate(data.domain_names):
        assert agrees[data.domains == domain].mean() == pytest.approx(int(name) / 100, abs=0.02)
    assert len(set(zip(data.groups, data.domains, strict=True))) == 1797


def test_a_features_file_stands_in_for_the_digits(folder):
    data = load("rotated-mnist", folder)
    synthetic.write_features(folder / "saved.npz", data)
    again = load("rotated-mnist", folder / "saved.npz")
    np.testing.assert_equal((again.inputs, again.domains), (data.inputs, data.domains))


def test_options_that_do_not_apply_are_refused(folder):
    with pytest.raises(InputError, match="reads no files"):
        load("digits", folder)
    with pytest.raises(InputError, match="no split lists"):
        load("rotated-mnist", folder, splits=folder)
