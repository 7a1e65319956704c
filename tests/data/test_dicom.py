"""Scans of upright bands, whose greys follow from the standard's formulas."""

import dataclasses
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import pixels

import causal_jax
from causal_jax.data import checks, decoding, readers
from causal_jax.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")
VALUES = np.array([0, 700, 1500, 2600, 4095])
THEIRS = Path(pydicom.__file__).parent / "data" / "test_files"


def item(**tags):
    found = pydicom.Dataset()
    found.update(tags)
    return found


def scan(path, values=VALUES, kind="MONOCHROME2", bits=12, **tags):
    file = item(SOPClassUID=pydicom.uid.SecondaryCaptureImageStorage)
    file.set_pixel_data(np.array(values, "u2" if np.min(values) >= 0 else "i2")[None], kind, bits)
    file.update(tags)
    path.parent.mkdir(parents=True, exist_ok=True)
    file.save_as(path, enforce_file_format=True)
    return path


def greys(path):
    return np.asarray(decoding.decode(path))[0, :, 0]


def window(x, centre, width):
    """Section C.11.2.1.2.1 of part 3."""
    return 255 * ((x - (centre - 0.5)) / (width - 1) + 0.5).clip(0, 1)


@pytest.mark.parametrize("seed", range(12))
def test_any_rescale_window_and_polarity_follows_the_standard(tmp_path, seed):
    rng = np.random.default_rng(seed)
    slope, values = rng.choice([-1, 0.5, 1, 2]), VALUES - 2048 * rng.integers(2)
    rescaled = slope * values - 1000
    centre, width = np.median(rescaled), int(rng.integers(1500, 4000))
    rescale = {"RescaleSlope": float(slope), "RescaleIntercept": -1000}
    shown = {"WindowCenter": [float(centre), 5], "WindowWidth": [width, 9]}
    tags = rescale | shown
    if seed % 2:
        tags = {
            "SharedFunctionalGroupsSequence": [
                item(PixelValueTransformationSequence=[item(**rescale)])
            ],
            "PerFrameFunctionalGroupsSequence": [item(FrameVOILUTSequence=[item(**shown)])],
        }
    kind, shape = [(2, "IDENTITY"), (1, "INVERSE"), (2, "INVERSE")][seed % 3]
    file = scan(tmp_path / "a.dcm", values, f"MONOCHROME{kind}", PresentationLUTShape=shape, **tags)
    expected = window(rescaled, centre, width)
    np.testing.assert_allclose(greys(file), 255 - expected if seed % 3 else expected, atol=1)


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_a_lookup_table_of_any_depth_sets_white(tmp_path, bits):
    table = item()
    table.add_new("LUTDescriptor", "US", [2000, 600, bits])
    table.add_new("LUTData", "OW", np.linspace(0, 2 ** (bits - 1), 2000).astype("<u2").tobytes())
    expected = 128 * ((VALUES - 600) / 2000).clip(0, 1)
    np.testing.assert_allclose(
        greys(scan(tmp_path / "a", VOILUTSequence=[table])), expected, atol=1.5
    )


@pytest.mark.parametrize(
    "tags",
    [
        {"WindowWidth": 0, "WindowCenter": 0},
        {"RescaleSlope": None, "RescaleIntercept": None, "WindowWidth": None},
    ],
)
def test_empty_tags_are_no_window(tmp_path, tags):
    np.testing.assert_allclose(greys(scan(tmp_path / "a", **tags)), VALUES / 4095 * 255, atol=1)


def test_both_polarities_share_one_range(tmp_path):
    scan(tmp_path / "a" / "0.IMA", 4095 - VALUES, "MONOCHROME1", 16)
    scan(tmp_path / "b" / "0.vendor", VALUES, "MONOCHROME2", 16)
    first, second = checks.screen(readers.read(tmp_path)).inputs[[0, 1]].astype(int)
    assert np.ptp(first) == 255 and np.abs(first - second).max() <= 1


@pytest.mark.parametrize(
    "name", ["RLE", "jp2klossless", "jpeg_ls_lossless", "bigendian", "implicit"]
)
def test_every_transfer_syntax_gives_the_same_picture(name):
    plain = THEIRS / "MR_small.dcm"
    assert decoding.decode(THEIRS / f"MR_small_{name}.dcm") == decoding.decode(plain)
    file = pydicom.dcmread(plain)
    expected = window(pixels.pixel_array(file), file.WindowCenter, file.WindowWidth)
    np.testing.assert_allclose(np.asarray(decoding.decode(plain))[..., 0], expected, atol=1)


def study(folder):
    rng = np.random.default_rng(0)
    for n in range(48):
        tags = {"PatientID": f"SECRET{n // 2}", "PatientName": "Secret^Name"}
        tags |= {"Manufacturer": "AB"[n // 2 % 2], "InstitutionName": ["North", "South"][n // 24]}
        values = rng.integers(0, 2000, 9) + 2000 * (n % 2)
        scan(folder / "ab"[n % 2] / f"{n}.dcm", values, **tags)
    return folder


def test_tags_give_the_patient_the_columns_and_any_role(tmp_path):
    data = readers.read(study(tmp_path), columns=["domain=institution name"])
    number = np.array([int(Path(path).stem) for path in data.paths])
    assert data.group_names.tolist() == [f"SECRET{n // 2}" for n in number]
    assert data.column("domain").tolist() == [["North", "South"][n // 24] for n in number]
    assert data.columns.keys() == {"Manufacturer", "PhotometricInterpretation"}
    assert readers.read(tmp_path, columns=["group=none"]).groups is None
    assert readers.read(tmp_path, columns=["label=Manufacturer"]).classes == ("A", "B")
    with pytest.raises(InputError, match="StationName is neither a column nor a DICOM tag"):
        readers.read(tmp_path, columns=["domain=StationName"])


def test_nothing_that_a_fit_writes_names_a_person(tmp_path):
    data, run = readers.read(study(tmp_path / "scans")), tmp_path / "run"
    data = dataclasses.replace(data, parts=np.arange(48) % 3 + 1)  # So that patients leak.
    data = dataclasses.replace(
        data, parts=np.where(data.groups % 2, data.groups % 3 + 1, data.parts)
    )
    model = causal_jax.fit(data, out=run, backbone="none", size=8, method="erm", steps=2)
    causal_jax.write_report(run)
    written = b"".join(file.read_bytes() for file in run.rglob("*") if file.is_file())
    assert "patient" in str(model.summary["concerns"])
    assert "secret" not in f"{model.to_arrow().to_pydict()}{written}".lower()
