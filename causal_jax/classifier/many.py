"""A model of many labels an image: a yes-or-no classifier for each, on one backbone."""

import dataclasses
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from causal_jax._internal import progress, storage
from causal_jax._internal.layout import LABELS, MODEL
from causal_jax.backbones.backbone import Backbone, unchanging
from causal_jax.backbones.extraction import extract_tokens
from causal_jax.bases.masked_backbone import MaskedBackbone
from causal_jax.classifier import model_file
from causal_jax.classifier.familiar import warn_of_strangers
from causal_jax.classifier.model import CHUNK, Classifier, joined, saving, uses_cache
from causal_jax.data import model_inputs
from causal_jax.data.images import Images
from causal_jax.data.readers.options import Columns, Options
from causal_jax.data.record import Inputs
from causal_jax.results.result import Result
from causal_jax.results.summary import Summary


class LabelPredictions(NamedTuple):
    """For each example: its name, and `[n, labels]` of whether it has each, and how probably."""

    paths: list[str]
    present: np.ndarray
    probabilities: np.ndarray
    unfamiliar: np.ndarray | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class ManyLabels:
    """What `fit` and `load` return for such data. `labels` has each one's own `Classifier`."""

    labels: Mapping[str, Classifier]
    summary: dict[str, Any] = dataclasses.field(repr=False)

    @property
    def first(self) -> Classifier:
        """It reads its inputs as all the others do."""
        return next(iter(self.labels.values()))

    @property
    def thresholds(self) -> dict[str, float]:
        """The probability from which each label is present."""
        return {label: (one.cutoffs or (0.5, 0.5))[1] for label, one in self.labels.items()}

    def predict(self, inputs: Any, **options: Any) -> LabelPredictions:
        """It takes what `Classifier.predict` does."""
        return LabelPredictions(*joined(self.stream(inputs, **options)))

    def stream(
        self,
        inputs: Any,
        *,
        skip_unreadable: bool = False,
        trust: bool = False,
        columns: Columns = None,
        encoding: str | None = None,
    ) -> Iterator[LabelPredictions]:
        """`predict`, a chunk at a time. An input is unfamiliar if it is so to most labels."""
        options = Options.checked(columns, encoding, labelled=False)
        paths, examples = model_inputs.gather(inputs, options, skip_unreadable)
        examples, models, strangers = self.first.shaped(examples), list(self.labels.values()), 0
        cache, known = uses_cache(examples), dict[Backbone, str]()
        with progress.bar("Predicting", len(paths)) as advance:
            for rows in np.split(np.arange(len(paths)), range(CHUNK, len(paths), CHUNK)):
                part = examples.take(rows) if isinstance(examples, Images) else examples[rows]
                with unchanging(known):
                    pairs = list(zip(models, self._features(part, cache), strict=True))
                chances = np.stack([model.chances(read) for model, read in pairs])
                present = np.stack(
                    [m.rule.answers(p) == 1 for m, p in zip(models, chances, strict=True)]
                )
                found = LabelPredictions([paths[row] for row in rows], present.T, chances[..., 1].T)
                if trust:
                    strange = np.mean([m.is_unfamiliar(read) for m, read in pairs], axis=0) > 0.5
                    found, strangers = found._replace(unfamiliar=strange), strangers + strange.sum()
                advance(len(rows))
                yield found
        warn_of_strangers(strangers, len(paths))

    def _features(self, inputs: Inputs, cache: bool) -> list[Inputs]:
        """What each label's network reads, from one pass of the backbone."""
        first, backbones = self.first, [model.backbone for model in self.labels.values()]
        if first.backbone is None or len(inputs.shape) != 4:
            return [inputs] * len(backbones)
        if not any(isinstance(each, MaskedBackbone) for each in backbones):
            return [first._features(inputs, cache=cache)] * len(backbones)
        if not all(getattr(each, "merges", True) for each in backbones):
            # Stored tokens are merged, so each label needs a pass of its own.
            return [model._features(inputs, cache=cache) for model in self.labels.values()]
        z, tokens = extract_tokens(first.base, inputs, precision=first.precision)
        masked = (isinstance(b, MaskedBackbone) and dataclasses.replace(b) for b in backbones)
        return [each.from_stored(z, tokens) if each else z for each in masked]

    def _repr_html_(self) -> str:
        return Result(Summary.from_json(self.summary)).summary._repr_html_()

    def in_float32(self) -> Self:
        return dataclasses.replace(self, labels={n: m.in_float32() for n, m in self.labels.items()})

    def fingerprint(self) -> str:
        return storage.fingerprint({name: m.fingerprint() for name, m in self.labels.items()})

    def save(self, folder: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Writes one file into `folder`, with the backbone in it once."""
        with saving(folder, self.summary, overwrite) as draft:
            self.write(draft)

    def write(self, draft: Path) -> None:
        fields = {name: model.stored for name, model in self.labels.items()}
        model_file.write_many(draft / MODEL, fields, self.summary)


def members(model: Classifier | ManyLabels) -> list[Classifier]:
    return list(model.labels.values()) if isinstance(model, ManyLabels) else [model]


def folders_of(labels: Iterable[str]) -> dict[str, str]:
    """Where each label's results are, inside a run.

    >>> folders_of(["Lung Opacity", "lung/opacity"])
    {'Lung Opacity': 'labels/lung-opacity', 'lung/opacity': 'labels/lung-opacity-1'}
    """
    found: dict[str, str] = {}
    for at, label in enumerate(labels):
        plain = re.sub(r"[\W_]+", "-", label.lower()).strip("-")[:60] or "label"
        found[label] = f"{LABELS}/{plain}" + f"-{at}" * (f"{LABELS}/{plain}" in found.values())
    return found
