"""A DICOM file's picture, through pydicom's pipeline: rescale, window or table, and polarity."""

import io
from typing import Any

import numpy as np
from PIL import Image

from causal_jax.data.high_depth import HighDepth

MISSING = "it is DICOM, which needs pip install '.[dicom]' in the checkout"
_GROUPED = ("PixelValueTransformationSequence", "FrameVOILUTSequence")
"""Where an enhanced file keeps the tags that an ordinary one has at its top."""
_WINDOW = ("WindowCenter", "WindowWidth", "VOILUTFunction")


def from_dicom(raw: bytes, most_pixels: int) -> HighDepth:
    """The first frame, through its first lookup table or window if it has one."""
    try:
        import pydicom
        from pydicom import pixels
    except ImportError:
        raise ValueError(MISSING) from None

    scan = pydicom.dcmread(io.BytesIO(raw))
    if "Rows" not in scan:
        raise ValueError("it is a DICOM file with no picture, such as a report")
    if scan.Rows * scan.Columns > most_pixels:
        raise Image.DecompressionBombError
    values, kind = pixels.pixel_array(scan, index=0), scan.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        values = pixels.apply_color_lut(values, scan)[..., :3]
        return HighDepth.of(values, 8 * values.itemsize)._replace(is_final=True)
    if values.ndim == 3:
        return HighDepth.of(values, scan.BitsStored)._replace(is_final=True)
    _ungroup(scan)
    image = _rescaled(values, scan)
    image = _looked_up(image, scan) or _windowed(image, scan) or image
    is_negative = kind == "MONOCHROME1" or scan.get("PresentationLUTShape") == "INVERSE"
    return image._replace(is_negative=is_negative)


def _ungroup(scan: Any) -> None:
    """The first frame's own tags win over those that all frames share."""
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for group in (scan.get(groups) or [])[:1]:
            for item in (item for name in _GROUPED for item in (group.get(name) or [])[:1]):
                scan.update(item)
    for name in ("RescaleSlope", "RescaleIntercept", *_WINDOW):
        if name in scan and scan[name].is_empty:
            del scan[name]


def _rescaled(values: np.ndarray, scan: Any) -> HighDepth:
    from pydicom import pixels

    if values.dtype.kind == "f":
        return HighDepth.of(pixels.apply_modality_lut(values, scan))
    half = 2 ** (scan.BitsStored - 1)
    ends = np.array([-half, half - 1] if scan.PixelRepresentation else [0, 2 * half - 1])
    values, ends = (pixels.apply_modality_lut(each, scan) for each in (values, ends))
    return HighDepth(values, (float(ends.min()), float(ends.max())), is_final=half <= 128)


def _looked_up(image: HighDepth, scan: Any) -> HighDepth | None:
    from pydicom import pixels

    if not scan.get("VOILUTSequence"):
        return None
    count, first, bits = (table := scan.VOILUTSequence[0]).LUTDescriptor
    table.LUTDescriptor = [count, first, 16]  # pydicom counts entries in the type of the entries.
    inside = image.values.round().astype(int).clip(first, first + (count or 2**16) - 1)
    return HighDepth(pixels.apply_voi(inside, scan), (0, 2**bits - 1), is_final=True)


def _windowed(image: HighDepth, scan: Any) -> HighDepth | None:
    """pydicom would rescale the window's output too, so it is given the window alone."""
    from pydicom import Dataset, pixels

    if not ("WindowCenter" in scan and np.ravel(scan.get("WindowWidth", 0))[0] > 0):
        return None
    plain: Any = Dataset()
    plain.PhotometricInterpretation = "MONOCHROME2"
    plain.BitsStored, plain.PixelRepresentation = 16, 0
    plain.update({name: scan.get(name) for name in _WINDOW if name in scan})
    if np.ravel(plain.WindowWidth)[0] < 1:
        plain.VOILUTFunction = "LINEAR_EXACT"
    return HighDepth(pixels.apply_windowing(image.values, plain), (0, 2**16 - 1), is_final=True)
