"""The typed contents of `summary.json`. A field that is None is left out of the file."""

from collections.abc import Mapping
from typing import Any, Self

import msgspec
import numpy as np

from causal_jax._internal import notebook
from causal_jax._internal.provenance import provenance
from causal_jax.data.record import Dataset
from causal_jax.evidence.accuracy import Accuracy, Evaluation
from causal_jax.evidence.diagnosis import Diagnosis
from causal_jax.evidence.records import Record
from causal_jax.results.clinical import Adaptation, Label, Threshold
from causal_jax.results.repair_record import Repair
from causal_jax.results.verdict import Verdict
from causal_jax.training.setup import Setup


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
        applied: False if a linear head on all features was kept in their place.
    """

    ranking: str
    agreement_weight: float
    kept: list[int]
    alone: list[list[float]]
    cues: dict[str, list[float]]
    curve: Curve
    applied: bool = True


class Summary(Verdict, frozen=True, kw_only=True):
    """How a model was made, and how well it does, beside its `Verdict`.

    Attributes:
        data, request: fingerprints of the data, and of that with all that was asked for.
        described: the model that chose any names, if one did.
        positive, negative: the data's own classes that were joined into the class of that name.
        command: the words of a command that repeats the run, but for its `--out`.
        audited, model: the flags that name an audited model; the same if `repair` can mend it.
        sources: the accuracy on the held-out part of each source.
        unseen: the accuracy on domains that training never saw.
        unseen_by: how those were chosen: `targets`, or `leaving each out`.
        test, test_before: on the sources' test split, the saved model, and the one that was
            fitted before any shortcut was removed.
        diagnoses: on all held-out examples, and then at each site.
        temperature: what the saved model divides its logits by.
        leaks: those of the `concerns` that may inflate an accuracy.
        left_out: how many examples some figure leaves out as its model had seen them, by reason:
            `training`, `identical`, `copy`, `group` or `validation`.
        notes: what was skipped or interpreted in reading the data.
        label, labels: which of many labels this is about, or all of them if it sums them up.
        skipped: the labels that could not be examined, and why.
    """

    # What was asked for.
    dataset: str
    method: str
    backbone: str
    precision: str
    seed: int
    setup: dict[str, Any]
    settings: dict[str, Any]
    provenance: dict[str, Any]
    data: str | None = None
    request: str | None = None
    described: str | None = None
    classes: list[str]
    positive: list[str] | None = None
    negative: list[str] | None = None
    command: list[str] | None = None
    audited: list[str] | None = None
    model: list[str] | None = None

    # What was measured, and chosen.
    sources: dict[str, Accuracy]
    unseen: dict[str, Accuracy]
    unseen_by: str | None = None
    test: Evaluation | None = None
    test_before: Evaluation | None = None
    diagnoses: list[Diagnosis] | None = None
    segments: KeptSegments | None = msgspec.field(default=None, name="selection")
    temperature: float | None = None
    threshold: Threshold | None = None
    repair: Repair | None = None
    adaptation: Adaptation | None = None

    # What was doubtful in the data.
    concerns: list[str]
    leaks: list[str] | None = None
    left_out: dict[str, int] | None = None
    notes: list[str] | None = None

    # Of many labels.
    label: str | None = None
    labels: list[Label] | None = None
    skipped: dict[str, str] | None = None

    def _repr_html_(self) -> str:
        report = vars(self).get("report")
        return report.above(self.as_tables()) if report else self.as_tables()

    def as_tables(self) -> str:
        """The verdict and the accuracy, in HTML."""
        rows = [
            [s.name, state, str(s.remains or s.cost or "not measured")]
            for state, s in self.suspects
        ]
        notes = [*(self.gaps or ()), *self.concerns]
        verdict = notebook.card(
            f"Verdict: {self.verdict or 'none'}",
            ["Suspect", "State", "Cost in points [95%]"],
            rows,
            *notes,
        )
        if self.test:
            return verdict + self.test._repr_html_()
        kinds = {"unseen": self.unseen, "held out": self.sources}
        rows = [
            [name, kind, "one class" if a.balanced is None else f"{100 * a.balanced:.1f}"]
            for kind in kinds
            for name, a in kinds[kind].items()
        ]
        return verdict + notebook.card(
            "Accuracy (%), with the classes weighted equally",
            ["Domain", "Examples", "Accuracy"],
            rows,
        )

    def of_model_alone(self, **known: Any) -> Self:
        """How the model was made, with nothing measured, for a run on other data."""
        made = ["method", "backbone", "precision", "seed", "setup", "settings", "classes"]
        made += ["positive", "negative", "threshold", "label"]
        empty: dict[str, Any] = {"unseen": {}, "sources": {}, "provenance": provenance()}
        return type(self)(**{name: self[name] for name in made}, **empty, **known)

    @property
    def reads_segments(self) -> bool:
        """Whether the saved model is the head on the kept segments."""
        removed = any(s.ignored for s in self.shortcuts or ())
        return self.segments is not None and self.segments.applied and not removed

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
            positive=list(data.positive) or None,
            negative=list(data.negative) or None,
            described=setup.describer.name if setup.describer else None,
            **empty | known,
        )


def mean_accuracy(domains: Mapping[str, Accuracy], control: str | None = None) -> float:
    """Over domains, of the model or of one of its controls."""
    return float(np.mean([domain.of(control) for domain in domains.values()]))
