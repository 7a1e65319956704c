"""What image files say of themselves: in their names, and in their tags if they are DICOM."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from causal_jax._internal.wording import count, warn
from causal_jax.data.decoding import FORMATS, Encoded
from causal_jax.data.images import Images
from causal_jax.data.readers import names
from causal_jax.data.readers.cells import cell
from causal_jax.data.readers.files import EXTENSIONS
from causal_jax.data.readers.options import PATIENT, TAGS, Options
from causal_jax.errors import InputError

STUDY, FRAMES = "StudyInstanceUID", "NumberOfFrames"
_PLACEHOLDERS = ("", "0", "anon", "anonymous", "anonymized", "anonymised", "unknown", "none")
_OTHER_FORMATS = tuple(set(EXTENSIONS) - set(FORMATS["DICOM"]))


def from_the_files(
    role: str, inputs: np.ndarray | Images, paths: Sequence[str], options: Options
) -> list[str]:
    """The values of the tag that the user named for `role`, or what their pattern takes."""
    tag, pattern = options.tag(role), options.pattern(role)
    options.account.append(f"each file's {tag or 'name'} gives the {role}")
    if pattern is None:
        cells = read_tags(inputs).get(str(tag))
        if cells is None or (role != "group" and "" in cells):
            raise InputError(
                f"the {role} {tag} is neither a column nor a DICOM tag of every image; name "
                f"another with --column {role}=NAME"
            )
        return cells.tolist()
    found = [pattern.search(path.rpartition("/")[2]) for path in paths]
    if None in found:
        raise InputError(
            f"--column {role}={options.columns[role]} fits neither a column nor the file name "
            f"{paths[found.index(None)]!r}; mark the {role} with {{}}, as in '{{}}_*.jpg'"
        )
    return [cell(match[1]) for match in found if match]


def read_tags(inputs: np.ndarray | Images) -> dict[str, np.ndarray]:
    """Each tag that some file has. Where a patient is blank or always one, the study stands in."""
    if not (isinstance(inputs, Images) and any(map(_may_be_dicom, inputs.files))):
        return {}
    found = list(inputs.map(_tags, "Reading tags"))
    if several := sum(own.get(FRAMES, "1") not in ("", "1") for own in found):
        warn(f"only the first frame is read of {count(several, 'DICOM file')} with several")
    cells = {tag: np.array([own.get(tag, "") for own in found]) for tag in (*TAGS, PATIENT, STUDY)}
    ids = np.where(np.isin(np.char.lower(cells[PATIENT]), _PLACEHOLDERS), "", cells[PATIENT])
    cells[PATIENT] = np.where((ids == "") | (ids == ids[0]).all(), cells.pop(STUDY), ids)
    return {t: c for t, c in cells.items() if (c != "").any() or (t == PATIENT and any(found))}


def _may_be_dicom(file: Encoded) -> bool:
    return isinstance(file, Path) and not file.name.lower().endswith(_OTHER_FORMATS)


def _tags(file: Encoded) -> dict[str, str]:
    """A file that can't be read is reported with all others, when its pixels are."""
    with contextlib.suppress(Exception):
        import pydicom

        if isinstance(file, Path) and _may_be_dicom(file):
            wanted = [*TAGS, PATIENT, STUDY, FRAMES]
            scan = pydicom.dcmread(file, stop_before_pixels=True, specific_tags=wanted)
            return {tag: names.tidy(str(scan.get(tag) or ""))[:80] for tag in wanted}
    return {}
