"""The one result of an audit, which is all that a report is drawn from, and its files."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import msgspec

from causal_jax import pns
from causal_jax._internal import storage
from causal_jax._internal.layout import GALLERY, SCORES, SUMMARY
from causal_jax.audit.summary import Summary
from causal_jax.errors import InputError

FORMAT_VERSION = 3


@dataclasses.dataclass(frozen=True, eq=False)
class Audit:
    """The `summary`, the segments' `scores` if there are any, and the `gallery`'s arrays."""

    summary: Summary
    scores: pns.Scores | None = None
    gallery: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def write(self, folder: Path) -> None:
        """Writes its files into an empty folder, such as `run_folder.writing` gives."""
        files = [name for name, held in ((SCORES, self.scores), (GALLERY, self.gallery)) if held]
        header = {"format_version": FORMAT_VERSION, "files": files}
        storage.write_json(folder / SUMMARY, header | self.summary.to_json())
        if self.scores:
            self.scores.save(folder / SCORES)
        if self.gallery:
            arrays = {"format_version": FORMAT_VERSION, **self.gallery}
            storage.write_arrays(folder / GALLERY, arrays, compress=True)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Reads what `write` wrote."""
        summary, files = read_summary(folder)
        arrays = {}
        if GALLERY in files:
            with storage.opened_arrays(folder / GALLERY, "a gallery") as stored:
                arrays = dict(stored)
                storage.check_version(arrays.pop("format_version").item(), FORMAT_VERSION, GALLERY)
        return cls(summary, pns.Scores.load(folder / SCORES) if SCORES in files else None, arrays)


def read_summary(folder: Path) -> tuple[Summary, list[str]]:
    """The summary in `folder`, and the names of the files that go with it."""
    content = storage.read_json(folder / SUMMARY, newest=FORMAT_VERSION)
    try:
        return Summary.from_json(content), content.get("files", [])
    except msgspec.ValidationError as error:
        raise InputError(f"{folder / SUMMARY} is damaged ({error}); restore it") from error
