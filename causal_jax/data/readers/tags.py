"""What DICOM files say of themselves: the patient as the group, and the equipment as columns."""

import contextlib
import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from causal_jax._internal.wording import count, listed, warn
from causal_jax.data.decoding import FORMATS, Encoded
from causal_jax.data.images import Images
from causal_jax.data.readers import columns, names
from causal_jax.data.readers.files import EXTENSIONS
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError

COLUMNS = (
    *("Manufacturer", "ManufacturerModelName", "StationName", "InstitutionName", "Modality"),
    *("ViewPosition", "ImageLaterality", "BodyPartExamined", "ConvolutionKernel", "PatientSex"),
    "PhotometricInterpretation",
)
"""No other tag is ever read, but for the patient's and the study's, which only make groups."""
PATIENT, STUDY, FRAMES = "PatientID", "StudyInstanceUID", "NumberOfFrames"
_PLACEHOLDERS = ("", "0", "anon", "anonymous", "anonymized", "anonymised", "unknown", "none")
_OTHER_FORMATS = tuple(set(EXTENSIONS) - set(FORMATS["DICOM"]))


def named_in(chosen: Mapping[str, str]) -> dict[str, str]:
    """The tags that the user's choice of columns names, by role."""
    fits = {"label": COLUMNS, "domain": COLUMNS, "group": (PATIENT,)}
    return {
        role: tag
        for role, name in chosen.items()
        for tag in fits.get(role, ())
        if columns.key(tag) == columns.key(name)
    }


def with_tags(data: Dataset, roles: Mapping[str, str], *, grouping: bool) -> Dataset:
    """`roles` are those that tags play. What a table says wins over any other tag."""
    images, found = data.inputs, list[dict[str, str]]()
    if isinstance(images, Images) and any(map(_may_be_dicom, images.files)):
        found = list(images.map(_tags, "Reading tags"))
    cells = {
        tag: np.array([own.get(tag, "") for own in found]) for tag in {*COLUMNS, PATIENT, STUDY}
    }
    for role, tag in roles.items():
        if not len(cells[tag]) or (role != "group" and "" in cells[tag]):
            raise InputError(
                f"the {role} {tag} is neither a column nor a DICOM tag of every image; name "
                f"another with --column {role}=NAME"
            )
    if not any(found):
        return data
    if several := sum(own.get(FRAMES, "1") not in ("", "1") for own in found):
        warn(f"only the first frame is read of {count(several, 'DICOM file')} with several")
    if "domain" in roles:
        places, domains = names.number(names.unify_domains(cells[roles["domain"]].tolist()))
        data = dataclasses.replace(data, domain_names=places, domains=domains)
    if "label" in roles:
        classes, labels = names.number(cells[roles["label"]].tolist())
        data = dataclasses.replace(data, classes=classes, labels=labels)
    kept = {t: cells[t] for t in COLUMNS if (cells[t] != "").any() and t not in roles.values()}
    told = [f"the {role} from {tag}" for role, tag in roles.items() if role != "group"]
    if grouping and (patients := _patients(cells, data)) is not None:
        tags = [
            tag for tag in (PATIENT, STUDY) if np.isin(patients[patients != ""], cells[tag]).any()
        ]
        data, told = _grouped(data, patients), [*told, f"the group from {' or '.join(tags)}"]
    account = f"the DICOM tags give {listed([*told, *(f'the column {tag}' for tag in kept)])}"
    return dataclasses.replace(
        data, columns={**kept, **data.columns}, reading=(*data.reading, account)
    )


def _patients(cells: Mapping[str, np.ndarray], data: Dataset) -> np.ndarray | None:
    """Where a patient is blank, or the same in every scan, the study stands in."""
    ids = np.where(np.isin(np.char.lower(cells[PATIENT]), _PLACEHOLDERS), "", cells[PATIENT])
    ids = np.where((ids == "") | (ids == ids[0]).all(), cells[STUDY], ids)
    if len(set(ids.tolist())) == 1 and len(data) > 1 and data.group_names is None:
        warn(
            f"{PATIENT} doesn't tell these scans' patients apart; if a patient has several, name "
            "them in a table, or with --column group='{}_*'"
        )
    return ids if len(set(ids.tolist())) > 1 else None


def _grouped(data: Dataset, patients: np.ndarray) -> Dataset:
    """A table's groups, such as lesions, take the name of their patient."""
    if data.groups is not None and data.group_names is not None:
        owner = dict(
            zip(data.groups[patients != ""].tolist(), patients[patients != ""], strict=True)
        )
        spread = {*zip(data.groups.tolist(), patients.tolist(), strict=True)}
        if len(spread) > len(set(data.groups.tolist())):  # The table's groups are the wider.
            return data
        pairs = zip(data.groups.tolist(), data.group_names, strict=True)
        patients = np.array([owner.get(group, name) for group, name in pairs])
    own = [name or f"\0{row}" for row, name in enumerate(patients.tolist())]
    return dataclasses.replace(data, groups=names.number(own)[1], group_names=patients)


def _may_be_dicom(file: Encoded) -> bool:
    return isinstance(file, Path) and not file.name.lower().endswith(_OTHER_FORMATS)


def _tags(file: Encoded) -> dict[str, str]:
    """A file that can't be read is reported with all others, when its pixels are."""
    with contextlib.suppress(Exception):
        import pydicom

        if isinstance(file, Path) and _may_be_dicom(file):
            wanted = [*COLUMNS, PATIENT, STUDY, FRAMES]
            scan = pydicom.dcmread(file, stop_before_pixels=True, specific_tags=wanted)
            return {tag: names.tidy(str(scan.get(tag) or ""))[:80] for tag in wanted}
    return {}
