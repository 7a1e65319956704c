"""The typed contents of `summary.json`. A field that is None is left out of the file."""

from collections.abc import Mapping
from typing import Any, Self

import msgspec
import numpy as np

from causal_jax._internal.provenance import provenance
from causal_jax.data.record import Dataset
from causal_jax.training.setup import Setup


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """An immutable record that writes and reads its own JSON."""

    def to_json(self) -> dict[str, Any]:
        return msgspec.json.decode(msgspec.json.encode(self, enc_hook=lambda x: x.tolist()))

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Self:
        return msgspec.convert(content, cls)

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)


class Accuracy(Record, frozen=True):
    """On one domain: in all, for each class that it has, and of each control."""

    examples: int
    accuracy: float
    by_class: list[float | None]
    controls: dict[str, float] | None = None

    def of(self, control: str | None) -> float:
        """The model's own accuracy, or that of a control."""
        return (self.controls or {})[control] if control else self.accuracy


class Curve(Record, frozen=True):
    """Accuracy against K*, `on` the targets or the sources, of the best segments and controls."""

    on: str
    k: list[int]
    model: list[float]
    all: list[float]
    random: list[float]
    bottom: list[float]


class KeptSegments(Record, frozen=True):
    """What segment PNS chose.

    Attributes:
        ranking, agreement_weight: as in `pns.cross_domain`.
        kept: the segments that the model reads, best first.
        alone: `[segments, sources]`, the accuracy of a head on one segment.
        cues: the same for each source's own cue.
    """

    ranking: str
    agreement_weight: float
    kept: list[int]
    alone: list[list[float]]
    cues: dict[str, list[float]]
    curve: Curve


class Summary(Record, frozen=True, kw_only=True):
    """How a model was made, and how well it does.

    Attributes:
        request: a fingerprint of the data and of all that was asked for.
        unseen: the accuracy on domains that training never saw.
        unseen_by: how those were chosen: `targets`, or `leaving each out`.
        sources: the accuracy on the held-out part of each source.
    """

    dataset: str
    method: str
    backbone: str
    precision: str
    seed: int
    setup: dict[str, Any]
    provenance: dict[str, Any]
    request: str | None = None
    settings: dict[str, Any]
    unseen: dict[str, Accuracy]
    unseen_by: str | None = None
    concerns: list[str]
    classes: list[str]
    sources: dict[str, Accuracy]
    segments: KeptSegments | None = msgspec.field(default=None, name="selection")

    @classmethod
    def begin(cls, data: Dataset, method: str, setup: Setup, seed: int, **known: Any) -> Self:
        """A summary with nothing measured yet."""
        empty: dict[str, Any] = {"settings": {}, "unseen": {}, "concerns": [], "sources": {}}
        return cls(
            dataset=data.name,
            method=method,
            backbone=setup.backbone_name,
            precision=setup.precision,
            seed=seed,
            setup=setup.describe(),
            provenance=provenance(),
            classes=list(data.classes),
            **empty | known,
        )


def mean_accuracy(domains: Mapping[str, Accuracy], control: str | None = None) -> float:
    """Over domains, of the model or of one of its controls."""
    return float(np.mean([domain.of(control) for domain in domains.values()]))
