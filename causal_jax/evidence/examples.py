"""Examples with a model's answers. Every figure comes from these, which are saved as one table."""

import dataclasses
import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from causal_jax._internal import storage
from causal_jax.data.copies import short_digests
from causal_jax.data.links import first_alike
from causal_jax.data.readers.examples import printable
from causal_jax.data.record import Dataset, Subset
from causal_jax.errors import InputError
from causal_jax.evidence.estimates import Mean
from causal_jax.rule import Rule
from causal_jax.training.answers import family_logits
from causal_jax.training.fitted import Fitted

if TYPE_CHECKING:
    import pyarrow

FORMAT_VERSION = 2


@dataclasses.dataclass(frozen=True, eq=False)
class Examples:
    """Examples that a model did not train on.

    Attributes:
        probabilities: `[n, classes]`, the model's.
        controls: for each control, `[n]`, the share of its classifiers that are right.
        more: other columns for the table, each `[n]` or `[n, d]`.
        rule: what made the probabilities, and turns them into answers.
    """

    data: Dataset
    probabilities: np.ndarray
    controls: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    more: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    rule: Rule = Rule()

    @classmethod
    def of_logits(cls, data: Dataset, logits: np.ndarray, rule: Rule = Rule()) -> Self:
        return cls(data, rule.probabilities(logits), rule=rule)

    @classmethod
    def answered_by(cls, fitted: Fitted, data: Dataset, rule: Rule = Rule()) -> Self:
        """Each domain is shown apart, as MTL and ARM adapt to what they are given."""
        logits = np.empty((len(data), len(data.classes)), np.float32)
        controls = {name: np.empty(len(data)) for name in fitted.controls}
        for rows in (data.domains == domain for domain in np.unique(data.domains)):
            [family] = family_logits([fitted], data.take(rows))
            logits[rows] = family["model"][0]
            for name, right in controls.items():
                right[rows] = (family[name].argmax(axis=2) == data.labels[rows]).mean(axis=0)
        return cls(data, rule.probabilities(logits), controls, rule=rule)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.data.take(rows), self.probabilities[rows], rule=self.rule)

    @functools.cached_property
    def answers(self) -> np.ndarray:
        return self.rule.answers(self.probabilities)

    @property
    def weights(self) -> np.ndarray:
        """How many examples each stands for."""
        return np.ones(len(self.data)) if self.data.weights is None else self.data.weights

    @functools.cached_property
    def has_scores(self) -> bool:
        """Whether the probabilities say more than which class was answered."""
        return len(np.unique(self.probabilities)) > 2

    @property
    def numbers(self) -> np.ndarray:
        return _numbers(self.data)

    @property
    def right(self) -> np.ndarray:
        return self.answers == self.data.labels

    @functools.cached_property
    def doubts(self) -> np.ndarray:
        """How likely the model finds it that each label is wrong."""
        return 1 - self.probabilities[np.arange(len(self.data)), self.data.labels]

    def mean(self, values: np.ndarray, weights: np.ndarray | bool = True) -> Mean:
        """A weighted mean over the examples, whose error counts each group once."""
        return Mean.of(values, weights * np.ones(len(values)), self._units)

    def class_weights(self) -> np.ndarray:
        """Weights that make the classes equal."""
        return self.weights / np.bincount(self.data.labels, self.weights)[self.data.labels]

    @functools.cached_property
    def _units(self) -> np.ndarray | None:
        return units_of(self.data)


def units_of(data: Dataset) -> np.ndarray | None:
    """Each example's group, numbered with no gaps, if there are groups."""
    return None if data.groups is None else np.unique(data.groups, return_inverse=True)[1]


def table_of(
    answers: Mapping[str, Sequence[Examples]], splits: Mapping[str, Sequence[Dataset]]
) -> "pyarrow.Table":
    """A row for each example that has an answer, with the columns that the manual lists.

    Args:
        answers: by the ending of their columns' names, such as "" or "_left_out".
        splits: the examples that each value of the column `split` is for.
    """
    import pyarrow.compute

    blocks = [(ending, each) for ending, some in answers.items() for each in some]
    rows = np.unique(np.concatenate([_numbers(each.data) for _, each in blocks]))
    pieces = [(each.data, dict(_columns(each, ending))) for ending, each in blocks]
    pieces += [(data, {"split": [name] * len(data)}) for name in splits for data in splits[name]]
    columns = {"row": pyarrow.array(rows)}
    for name in dict.fromkeys(name for _, own in pieces for name in own):
        holders = [(data, own[name]) for data, own in pieces if name in own]
        each = [pyarrow.table({name: _to_arrow(np.asarray(values))}) for _, values in holders]
        cells = pyarrow.concat_tables(each, promote_options="permissive")[name]
        numbers = pyarrow.array(np.concatenate([_numbers(data) for data, _ in holders]))
        columns[name] = cells.take(pyarrow.compute.index_in(columns["row"], numbers))
    # The user's own numbers, or their order, would tell who a patient is.
    columns["group"] = pyarrow.array(first_alike(columns["group"].to_numpy()))
    about = {"format_version": FORMAT_VERSION, "classes": blocks[0][1].data.classes}
    about["grouped"] = blocks[0][1].data.groups is not None
    return pyarrow.table(columns, metadata={"causal-jax": json.dumps(about)})


def read_table(file: Path) -> "pyarrow.Table":
    import pyarrow.parquet

    try:
        with file.open("rb") as opened:
            table = pyarrow.parquet.read_table(opened)
        storage.check_version(_about(table)["format_version"], FORMAT_VERSION, file)
    except (OSError, KeyError, TypeError, pyarrow.ArrowException) as error:
        raise InputError(f"{file} is missing or damaged; restore it, or run again") from error
    return table


def is_grouped(table: "pyarrow.Table") -> bool:
    """Whether its intervals count groups, and not single examples."""
    return bool(_about(table)["grouped"])


def _about(table: "pyarrow.Table") -> dict:
    return json.loads(table.schema.metadata[b"causal-jax"])


def _columns(examples: Examples, ending: str) -> Iterator[tuple[str, Sequence | np.ndarray]]:
    data, classes = examples.data, np.array(examples.data.classes)
    yield "name", [printable(data.name_of(row)) for row in range(len(data))]
    yield "digest", short_digests(data)
    yield "in_test_split", data.listed(Subset.TEST)
    yield "label", classes[data.labels]
    yield "domain", data.column("domain")
    yield "group", _numbers(data) if data.groups is None else data.groups.astype(np.int64)
    yield from [("weight", data.weights)] if data.weights is not None else ()
    yield from ((f"column:{name}", cells) for name, cells in data.columns.items())
    yield f"answer{ending}", classes[examples.answers]
    yield f"probabilities{ending}", examples.probabilities.astype(np.float32)
    yield "label_doubt", examples.doubts.astype(np.float32).clip(0, 1)
    yield from ((f"control{ending}:{name}", right) for name, right in examples.controls.items())
    yield from examples.more.items()


def _numbers(data: Dataset) -> np.ndarray:
    assert data.numbers is not None
    return data.numbers


def _to_arrow(values: np.ndarray) -> "pyarrow.Array":
    import pyarrow

    if values.ndim == 1:
        return pyarrow.array(values)
    return pyarrow.ListArray.from_arrays(
        np.arange(len(values) + 1) * values.shape[1], values.ravel()
    )
