"""Images as microscopes, scanners, hospitals and phones write them."""

import io
from pathlib import Path

import numpy as np
import pydicom
import pytest
import tifffile
from conftest import slow_but_for
from PIL import Image

import causal_jax
from causal_jax.data.decoding import UnreadableImage, decode
from causal_jax.errors import DataWarning, InputError

RGB = np.random.default_rng(0).integers(0, 256, (12, 10, 3), np.uint8)
GREY = RGB[..., 0]
WIDE = RGB.astype(np.uint16) * 257


@pytest.mark.parametrize(
    ("stored", "options", "shown"),
    [
        (WIDE.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}, RGB),
        (65535 - WIDE[..., 0], {"photometric": "miniswhite"}, GREY),
        (np.dstack([RGB, 0 * GREY]), {"photometric": "rgb", "extrasamples": ["unspecified"]}, RGB),
        (WIDE[..., 0].astype(np.int32), {}, GREY),
        (WIDE, {"photometric": "rgb", "compression": "lzw"}, RGB),
    ],
    ids=["planar", "white is zero", "a fourth band", "32 bits", "compressed"],
)
def test_a_tiff_shows_what_was_scanned(tmp_path, stored, options, shown):
    tifffile.imwrite(tmp_path / "scan.tif", stored, **options)
    expected = np.broadcast_to(np.atleast_3d(shown), RGB.shape)
    np.testing.assert_array_equal(decode(tmp_path / "scan.tif"), expected)


@pytest.mark.parametrize(("kind", "shown"), [("2", [0, 128, 255]), ("1", [255, 127, 0])])
def test_dicom_is_rescaled_windowed_and_the_right_way_round(tmp_path, kind, shown):
    scan = pydicom.Dataset()
    scan.set_pixel_data(np.array([[500, 1040, 2000]], np.uint16), f"MONOCHROME{kind}", 12)
    scan.SOPClassUID = pydicom.uid.CTImageStorage
    scan.RescaleSlope, scan.RescaleIntercept, scan.WindowCenter, scan.WindowWidth = (
        1,
        -1000,
        40,
        400,
    )
    scan.save_as(tmp_path / "scan.dcm", enforce_file_format=True)
    np.testing.assert_allclose(np.asarray(decode(tmp_path / "scan.dcm"))[0, :, 0], shown, atol=1)


@pytest.mark.parametrize(
    ("name", "options"), [("a.avif", {"quality": 100}), ("a.png", {"icc_profile": bytes(2 << 20)})]
)
def test_avif_and_a_png_with_a_large_profile_are_read(tmp_path, name, options):
    Image.new("RGB", (16, 16), (200, 40, 90)).save(tmp_path / name, **options)
    np.testing.assert_allclose(decode(tmp_path / name).getpixel((8, 8)), (200, 40, 90), atol=3)


def test_a_jpeg_may_lack_its_last_bytes_and_no_more(tmp_path):
    Image.fromarray(np.tile(RGB, (20, 20, 1))).save(file := io.BytesIO(), "JPEG")
    for name, end in (("a/near.jpg", -9), ("b/half.jpg", len(file.getvalue()) // 2)):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(file.getvalue()[:end])
    np.testing.assert_array_equal(
        np.asarray(decode(tmp_path / "a/near.jpg"))[:200], np.asarray(Image.open(file))[:200]
    )
    with pytest.raises(UnreadableImage):
        decode(tmp_path / "b/half.jpg")
    with pytest.warns(DataWarning, match="last bytes are missing.*near.jpg"):
        assert len(causal_jax.inspect(tmp_path)["unreadable"]) == 1


def test_one_range_stretches_the_whole_dataset_and_is_saved_with_the_model(tmp_path):
    rng = np.random.default_rng(0)
    for index in range(20):
        (folder := tmp_path / "scans" / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        values = rng.integers(0, 300 + 700 * (index % 2), (8, 8), np.uint16)
        Image.fromarray(values).save(folder / f"{index}.png")
    options = {"method": "erm", "backbone": "none", "size": 8, "steps": 2, "batch_size": 8}
    with pytest.warns(DataWarning, match="stretched"):
        causal_jax.fit(tmp_path / "scans", out=tmp_path / "run", **options)
    model = causal_jax.load(tmp_path / "run")
    assert model.depth.levels == pytest.approx((0, 1000), abs=5)
    dim = np.asarray(Image.open(file := tmp_path / "scans/a/0.png"))
    stretched = np.round(np.dstack([dim] * 3)[None] * 255.0 / model.depth.levels[1]).astype(
        np.uint8
    )
    alone, expected = (model.predict(each).probabilities for each in (file, stretched))
    np.testing.assert_allclose(alone, expected, atol=1e-3)


def write_scans(folder, dtype, top):
    rng = np.random.default_rng(0)
    for index in range(20):
        (place := folder / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        values = top * (rng.random((8, 8)) + index % 2) / 2
        Image.fromarray(values.astype(dtype)).save(place / f"{index}.tif")
    return folder


SCALES = {"8": ("u1", 255), "12": ("u2", 4095), "16": ("u2", 65535), "float": ("f4", 1)}


@pytest.mark.filterwarnings("ignore:.*stretched")
@pytest.mark.parametrize("trained", slow_but_for(SCALES, "8", "12"))
def test_scans_of_another_depth_are_read_alike_or_refused_and_never_misread(tmp_path, trained):
    folders = {name: write_scans(tmp_path / name, *scale) for name, scale in SCALES.items()}
    options = {"method": "erm", "backbone": "none", "size": 8, "steps": 2, "batch_size": 8}
    causal_jax.fit(folders[trained], out=tmp_path / "run", **options)
    model, refused = causal_jax.load(tmp_path / "run"), set()
    expected = model.predict(folders[trained]).probabilities
    for name, folder in folders.items():
        try:
            np.testing.assert_allclose(model.predict(folder).probabilities, expected, atol=0.02)
        except InputError as error:
            assert "would be misread" in str(error)
            refused.add(name)
            with pytest.raises(InputError, match="would be misread"):
                causal_jax.evaluate(model, folder)
    assert refused == (SCALES.keys() - {"12"} if trained == "12" else {"12"})


def test_a_target_of_another_depth_than_the_sources_is_refused(tmp_path):
    write_scans(tmp_path / "north", *SCALES["8"])
    write_scans(tmp_path / "south", *SCALES["12"])
    with pytest.raises(InputError, match=r"south.*would be misread"):
        causal_jax.fit(tmp_path, targets="south", method="erm", backbone="none", size=8)


def test_heic_is_read():
    """The file is one colour, written by libheif."""
    pixels = np.asarray(decode(Path(__file__).with_name("red.heic")))
    np.testing.assert_allclose(pixels, np.broadcast_to([200, 40, 10], (8, 16, 3)), atol=4)
