"""The table of examples, as the data of the page's explorer."""

import base64
import gzip
import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from causal_jax.classifier.privacy import unfiled
from causal_jax.data import identifiers
from causal_jax.evidence.examples import is_grouped
from causal_jax.report.evidence_words import subject
from causal_jax.results import thumbnails
from causal_jax.results.result import Result
from causal_jax.suspects.registry import kind_of

if TYPE_CHECKING:
    import pyarrow

ANSWERED_BY = ("", "_judged", "_left_out")
"""The endings of the columns that can give a row its answer, the saved model's first."""
OF_A_COLUMN = "column:"
LIKELIEST = 4
DOUBTFUL = 900
"""In thousandths, the doubt from which a label is worth a second look."""


def content(result: Result, *, images: bool) -> dict[str, Any] | None:
    """Lists with an entry for each row, and `details` for the most telling rows.

    With no `images`, it has no name, no part and nothing of any column, and its rows are in the
    order of their answers, so that none can be traced to an example.
    """
    if (table := result.examples) is None:
        return None
    table = table if images else _untraceable(table, len(result.summary.classes))
    summary, names = result.summary, table.column_names
    chances, source = _probabilities(table, len(summary.classes))
    labels = np.array(
        [*map({c: at for at, c in enumerate(summary.classes)}.get, _cells(table, "label"))]
    )
    said = {at: _cells(table, f"answer{ANSWERED_BY[at]}") for at in np.unique(source).tolist()}
    places = {name: at for at, name in enumerate(summary.classes)}
    answers = [places[said[at][row]] for row, at in enumerate(source.tolist())]
    doubts = np.round(1000 * (1 - chances[np.arange(len(labels)), labels])).astype(int)
    files = thumbnails.unpacked(result.gallery) if images else {}
    pictured = np.flatnonzero(np.isin(numbers := np.array(_cells(table, "row")), list(files)))
    rows = pictured if files else thumbnails.most_telling(chances[np.arange(len(labels)), labels])
    withheld = [name for name, why in (summary.passed_over or {}).items() if why == identifiers.WHY]
    facets = [
        "domain",
        "split",
        *(n for n in names if n.startswith(OF_A_COLUMN) and n not in withheld),
    ]
    cleared = {unfiled(suspect.name) for suspect in summary.cleared or ()}
    listed = {unfiled(suspect.name) for _, suspect in summary.suspects} - cleared
    suspects = [name.partition(":")[2] for name in names if name.startswith("support:")]
    suspects = [name for name in suspects if unfiled(name) in listed]
    faces = (face for _, suspect in summary.suspects for face in suspect.faces or ())
    return {
        "classes": summary.classes,
        "names": _cells(table, "name") if images else None,
        "label": labels.tolist(),
        "answer": answers,
        "confidence": np.round(1000 * chances[np.arange(len(answers)), answers])
        .astype(int)
        .tolist(),
        "source": source.tolist(),
        "weight": _cells(table, "weight") if "weight" in names else None,
        "unit": np.unique(_cells(table, "group"), return_inverse=True)[1].tolist()
        if is_grouped(table)
        else None,
        "doubtful": int(np.sum(doubts >= DOUBTFUL)),
        "markable": [
            int(not in_test and split != "target" and (split is not None or not summary.unseen_by))
            for in_test, split in zip(
                _cells(table, "in_test_split"), _cells(table, "split"), strict=True
            )
        ],
        "facets": {name: _coded(_cells(table, name)) for name in facets},
        "suspects": {
            name if images else unfiled(name): {
                "support": _whole(table[f"support:{name}"], 100),
                "conflicts": _whole(table[f"conflicts:{name}"], 1),
            }
            for name in suspects
        },
        "doubt": doubts.tolist(),
        "judged": _has(table, "answer_judged"),
        "subjects": {face: kind_of(face).subject(face) for face in faces if images}
        | {s.name: subject(s) for _, s in summary.suspects if images or s.name in suspects},
        "swaps": dict(_swaps(table, thumbnails.unpacked(result.gallery, "swapped")))
        if images
        else {},
        "detailed": rows.tolist(),
        "details": dict(_details(table.take(rows), chances[rows])),
        "pictures": [base64.b64encode(files[number]).decode() for number in numbers[pictured]],
    }


def _has(table: "pyarrow.Table", name: str) -> list[int]:
    cells = _cells(table, name) if name in table.column_names else [None] * len(table)
    return [int(cell is not None) for cell in cells]


def _swaps(
    table: "pyarrow.Table", files: Mapping[int, bytes]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """For each mistake that a swap was tried on, what came of the best one."""
    for place in np.flatnonzero(_has(table, "swap:suspect")).tolist():
        found = {
            name: table[f"swap:{name}"][place].as_py()
            for name in ("suspect", "answer", "confidence")
        }
        yield (
            place,
            found | {"picture": base64.b64encode(files[table["row"][place].as_py()]).decode()},
        )


def _untraceable(table: "pyarrow.Table", classes: int) -> "pyarrow.Table":
    table = table.select([name for name in table.column_names if OF_A_COLUMN not in name])
    chances, _ = _probabilities(table, classes)
    return table.take(np.lexsort(chances.T))


def embedded(found: dict[str, Any]) -> dict[str, str]:
    """As text that is safe in a page. The pictures are compressed already."""
    text = json.dumps(
        {key: value for key, value in found.items() if key != "pictures"}, separators=(",", ":")
    )
    rows = base64.b64encode(gzip.compress(text.encode(), 4, mtime=0)).decode()
    return {"rows": rows, "pictures": " ".join(found["pictures"])}


def _details(table: "pyarrow.Table", chances: np.ndarray) -> Iterator[tuple[str, list]]:
    likeliest = np.argsort(-chances, axis=1)[:, :LIKELIEST]
    yield "likeliest", likeliest.tolist()
    yield "chances", np.round(1000 * np.take_along_axis(chances, likeliest, 1)).astype(int).tolist()
    if "traits" in table.column_names:
        yield "traits", _whole(table["traits"], 10)


def _probabilities(table: "pyarrow.Table", classes: int) -> tuple[np.ndarray, np.ndarray]:
    """`[n, classes]`, and for each row the place in `ANSWERED_BY` of whose they are."""
    chances, source = np.zeros((len(table), classes), np.float32), np.zeros(len(table), int)
    for at, ending in reversed(list(enumerate(ANSWERED_BY))):
        if (name := f"probabilities{ending}") in table.column_names:
            column = table[name].combine_chunks()
            given = column.is_valid().to_numpy(zero_copy_only=False)
            chances[given], source[given] = column.flatten().to_numpy().reshape(-1, classes), at
    return chances, source


def _cells(table: "pyarrow.Table", name: str) -> list:
    return table[name].to_pylist()


def _coded(cells: list[str | None]) -> dict[str, list]:
    levels, codes = np.unique([cell or "" for cell in cells], return_inverse=True)
    return {"levels": levels.tolist(), "codes": codes.tolist()}


def _whole(column: "pyarrow.ChunkedArray", scale: int) -> list:
    """Numbers, or lists of them, scaled and rounded. An empty cell stays so."""
    given = column.drop_null().to_numpy()
    numbers = np.array(list(given) if given.dtype == object else given, float)
    rounded = iter(np.round(scale * numbers).astype(int).tolist())
    return [next(rounded) if has else None for has in column.is_valid().to_numpy().tolist()]
