"""What a user may say about how to read their data."""

import codecs
import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Self

from causal_jax.errors import InputError, unknown

ROLES = ("path", "label", "domain", "split", "group")
MANY, POSITIVE = "labels", "positive"
"""Two more: the columns of many labels, and the classes that count as a yes."""
NONE = "none"
"""In place of a column's name, it says that no column plays the role."""
TAGS = (
    *("Manufacturer", "ManufacturerModelName", "StationName", "InstitutionName", "Modality"),
    *("ViewPosition", "ImageLaterality", "BodyPartExamined", "ConvolutionKernel", "PatientSex"),
    "PhotometricInterpretation",
)
PATIENT = "PatientID"
"""The DICOM tags that may be a label or a domain, and the one that may be the group."""

Columns = Mapping[str, str | Sequence[str]] | Sequence[str] | None
"""For each role, a column's name or a pattern; as a mapping, or as `ROLE=NAME` texts."""


@dataclasses.dataclass(frozen=True)
class Options:
    """The chosen `columns` by role, the `encoding` of text, and whether labels are needed.

    Readers add to `account` how they read the data, a sentence for each decision.
    """

    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)
    encoding: str | None = None
    labelled: bool = True
    account: list[str] = dataclasses.field(default_factory=list)

    @classmethod
    def checked(cls, columns: Columns, encoding: str | None, *, labelled: bool = True) -> Self:
        if not isinstance(columns, Mapping):
            texts = [columns] if isinstance(columns, str) else columns or ()
            if lacking := [text for text in texts if "=" not in text]:
                raise InputError(f"--column {lacking[0]} has no role; write it as label=NAME")
            columns = {role.strip(): name for role, _, name in (t.partition("=") for t in texts)}
        if strangers := [role for role in columns if role not in (*ROLES, MANY, POSITIVE)]:
            raise unknown("role", strangers[0], (*ROLES, MANY, POSITIVE))
        if MANY in columns and {"label", POSITIVE} & {*columns}:
            raise InputError("--column labels= is for many labels; leave out label= and --positive")
        try:
            codecs.lookup(encoding or "utf-8")
        except LookupError:
            raise InputError(f"unknown encoding {encoding!r}; give one such as shift_jis") from None
        names = {r: n if isinstance(n, str) else ",".join(n or ()) for r, n in columns.items()}
        return cls({role: name or NONE for role, name in names.items()}, encoding, labelled)

    def without(self, *roles: str) -> Self:
        return dataclasses.replace(
            self, columns={r: n for r, n in self.columns.items() if r not in roles}
        )

    def listed(self, role: str) -> list[str]:
        """The names in `a,b`. A reader parts names that may hold commas by a NUL."""
        text = self.columns.get(role, "")
        return list(filter(None, map(str.strip, text.split("\0" if "\0" in text else ","))))

    def tag(self, role: str) -> str | None:
        """The DICOM tag that was named for `role`, in any spelling."""
        wanted = re.sub(r"[\W_]+", "", self.columns.get(role, "")).lower()
        return next(
            (t for t in ([PATIENT] if role == "group" else TAGS) if t.lower() == wanted), None
        )

    def is_from_the_files(self, role: str) -> bool:
        """Whether the files' names or tags can give `role`, if no column does."""
        return bool(self.pattern(role) or self.tag(role))

    def pattern(self, role: str) -> re.Pattern[str] | None:
        r"""The pattern that takes `role` from a file's name, if one was given.

        >>> Options({"label": "{}_*.jpg"}).pattern("label").search("sea_lion_7.jpg")[1]
        'sea_lion'
        >>> Options({"label": r"-(\d)"}).pattern("label").search("scan-3.png")[1]
        '3'
        """
        text = self.columns.get(role, "")
        if len(sides := re.split(r"\{[a-z]*\}", text, maxsplit=1)) == 2:
            before, after = (re.escape(side).replace(r"\*", ".*") for side in sides)
            return re.compile(rf"^{before}(.+){after}$" if after else rf"^{before}([^.]+)")
        try:
            return found if (found := re.compile(text)).groups else None
        except re.error:
            return None
