"""The one result of a command, which is all that a report is drawn from, and its files."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec

from causal_jax import pns
from causal_jax._internal import notebook, storage
from causal_jax._internal.layout import EXAMPLES, GALLERY, REVIEW, SCORES, SUMMARY
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError
from causal_jax.evidence.examples import Examples, read_table, table_of
from causal_jax.results import review
from causal_jax.results.review import Cue
from causal_jax.results.summary import Summary
from causal_jax.results.thumbnails import thumbnails_of

if TYPE_CHECKING:
    import pyarrow

FORMAT_VERSION = 4


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
    """The `summary`, the segments' `scores`, the `gallery`'s arrays and the table of `examples`.

    Those that are `pictured` get their thumbnails when it is written or shown.
    """

    summary: Summary
    scores: pns.Scores | None = None
    gallery: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    examples: "pyarrow.Table | None" = None
    review: Sequence[Cue] | None = None
    pictured: Sequence[Examples] = ()

    def __post_init__(self) -> None:
        vars(self.summary)["report"] = notebook.Report(self)

    def adding(self, summary: Summary, pictures: Mapping[str, Any]) -> Self:
        return dataclasses.replace(self, summary=summary, gallery={**self.gallery, **pictures})

    def with_table(
        self, answers: Mapping[str, Sequence[Examples]], splits: Mapping[str, Sequence[Dataset]]
    ) -> Self:
        """The arguments are those of `table_of`."""
        table, every = table_of(answers, splits), (e for some in answers.values() for e in some)
        pictured = [
            dataclasses.replace(each, data=dataclasses.replace(each.data, tokens=None))
            for each in every
            if each.data.images is not None
        ]
        summary = self.summary.holding(table)
        return dataclasses.replace(self, summary=summary, examples=table, pictured=pictured)

    def with_thumbnails(self) -> Self:
        return dataclasses.replace(
            self, gallery={**self.gallery, **thumbnails_of(self.pictured)}, pictured=()
        )

    def write(self, folder: Path) -> None:
        """Writes its files into an empty folder, such as `run_folder.writing` gives."""
        gallery = self.with_thumbnails().gallery
        held = {SCORES: self.scores, GALLERY: gallery, EXAMPLES: self.examples}
        files = [name for name, content in held.items() if content]
        header = {"format_version": FORMAT_VERSION, "files": files}
        storage.write_json(folder / SUMMARY, header | self.summary.to_json())
        if self.review is not None:
            storage.write_json(folder / REVIEW, review.to_json(self.review))
        if self.scores:
            self.scores.save(folder / SCORES)
        if gallery:
            arrays = {"format_version": FORMAT_VERSION, **gallery}
            storage.write_arrays(folder / GALLERY, arrays)
        if self.examples:
            import pyarrow.parquet

            with storage.replacing(folder / EXAMPLES) as scratch, scratch.open("wb") as file:
                pyarrow.parquet.write_table(self.examples, file)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Reads what a report is drawn from."""
        summary, files = read_summary(folder)
        arrays = read_gallery(folder) if GALLERY in files else {}
        scores = pns.Scores.load(folder / SCORES) if SCORES in files else None
        table = read_table(folder / EXAMPLES) if EXAMPLES in files else None
        cues = review.read_review(folder) if (folder / REVIEW).is_file() else None
        return cls(summary, scores, arrays, table, cues)


def read_gallery(folder: Path) -> dict[str, Any]:
    with storage.opened_arrays(folder / GALLERY, "a gallery") as stored:
        arrays = dict(stored)
        storage.check_version(arrays.pop("format_version").item(), FORMAT_VERSION, GALLERY)
    return arrays


def read_summary(folder: Path) -> tuple[Summary, list[str]]:
    """The summary in `folder`, and the names of the files that go with it."""
    content = storage.read_json(folder / SUMMARY, newest=FORMAT_VERSION)
    try:
        return Summary.from_json(content), content.get("files", [])
    except msgspec.ValidationError as error:
        raise InputError(f"{folder / SUMMARY} is damaged ({error}); restore it") from error
