import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile

from causal_jax.data import decoding
from causal_jax.data.decoding import UnreadableImage, decode
from causal_jax.data.images import Images

COLOUR = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)
GREY = COLOUR[..., 0]
AS_GREY = np.repeat(GREY[..., None], 3, axis=2)
RGB = Image.fromarray(COLOUR)


@pytest.mark.parametrize(
    ("name", "image", "pixels"),
    [
        ("rgb.PNG", RGB, COLOUR),
        ("rgb.webp", RGB, COLOUR),
        ("rgb.tiff", RGB, COLOUR),
        ("rgb.bmp", RGB, COLOUR),
        ("opaque.png", RGB.convert("RGBA"), COLOUR),
        ("palette.png", RGB.quantize(), COLOUR),
        ("palette.gif", RGB.quantize(), COLOUR),
        ("cmyk.tif", RGB.convert("CMYK"), COLOUR),
        ("grey.png", Image.fromarray(GREY), AS_GREY),
        ("grey-alpha.png", Image.fromarray(GREY).convert("LA"), AS_GREY),
        ("16-bit.png", Image.fromarray(GREY * np.uint16(257)), AS_GREY),
        ("16-bit.pgm", Image.fromarray(GREY * np.uint16(257)), AS_GREY),
        ("big-endian.tif", Image.fromarray((GREY * np.uint16(257)).astype(">u2")), AS_GREY),
        ("float.tif", Image.fromarray(GREY / np.float32(255)), AS_GREY),
        ("one-bit.png", Image.fromarray(GREY > 127), (AS_GREY > 127) * 255),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_kind_of_image_gives_the_same_pixels(tmp_path, name, image, pixels):
    image.save(tmp_path / name, lossless=True)
    np.testing.assert_array_equal(decode(tmp_path / name), pixels)


def test_a_cmyk_jpeg_is_not_inverted(tmp_path):
    Image.new("RGB", (8, 8), (200, 40, 90)).convert("CMYK").save(tmp_path / "a.jpg", quality=95)
    np.testing.assert_allclose(decode(tmp_path / "a.jpg").getpixel((4, 4)), (200, 40, 90), atol=3)


def test_transparency_is_laid_over_white(tmp_path):
    Image.fromarray(np.uint8([[[0, 0, 0, 0], [0, 0, 0, 255], [0, 0, 0, 51]]])).save(
        tmp_path / "a.png"
    )
    assert np.asarray(decode(tmp_path / "a.png"))[0, :, 0].tolist() == [255, 0, 204]
    Image.new("P", (1, 1)).save(tmp_path / "b.png", transparency=0)
    assert decode(tmp_path / "b.png").getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif"])
@pytest.mark.parametrize(("orientation", "turns"), [(6, 1), (3, 2), (8, 3)])
def test_exif_rotation_is_applied_once(tmp_path, name, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = Image.fromarray(np.rot90(AS_GREY, turns))
    stored.save(
        tmp_path / name, exif=exif, lossless=True, **{"quality": 100} if "jpg" in name else {}
    )
    np.testing.assert_allclose(np.asarray(decode(tmp_path / name), int), AS_GREY, atol=2)


def test_damaged_metadata_and_a_wrong_extension_do_no_harm(tmp_path):
    RGB.save(tmp_path / "a.jpg", "PNG", exif=b"Exif\0\0not a header")
    np.testing.assert_array_equal(decode(tmp_path / "a.jpg"), COLOUR)


def test_any_size_is_resized_without_a_crop(tmp_path):
    files = []
    for size in [(1, 1), (3000, 2), (2, 3000), (10, 6)]:
        RGB.resize(size).save(path := tmp_path / f"{size}.png")
        files.append(path)
    batch = Images(files, 16)[[3, 0, 1, 2]]
    assert (batch.shape, batch.dtype) == ((4, 16, 16, 3), np.uint8)
    np.testing.assert_array_equal(batch[0], RGB.resize((16, 16), Image.Resampling.BILINEAR))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.bmp"])
@pytest.mark.parametrize("share", [0, 0.8])
def test_a_truncated_file_is_refused(tmp_path, name, share):
    RGB.resize((64, 64)).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(UnreadableImage, match=name):
        decode(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9_000, 12_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, monkeypatch, side):
    RGB.save(path := tmp_path / "a.png")
    raw = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + raw[24:29]
    path.write_bytes(raw[:12] + header + struct.pack(">I", zlib.crc32(header)) + raw[33:])
    monkeypatch.setattr(ImageFile.ImageFile, "load", None)
    with pytest.raises(UnreadableImage, match=f"more than {decoding.MAX_PIXELS:,} pixels"):
        decode(path)


def test_a_thumbnail_is_made_once_for_all_subsets_and_is_of_its_own_image(tmp_path):
    files = [tmp_path / f"{shade}.png" for shade in (10, 20, 30)]
    for file in files:
        Image.new("RGB", (9, 5), (int(file.stem), 0, 0)).save(file)
    images = Images(files, 16)
    assert images.thumbnails(np.arange(3), 8).shape == (3, 8, 8, 3)
    assert images.thumbnails(np.arange(3), 4).shape == (3, 4, 4, 3)
    for file in files:
        file.unlink()
    assert images.take([2, 0]).thumbnails(np.array([0, 1, 0]), 8)[:, 0, 0, 0].tolist() == [
        30,
        10,
        30,
    ]
