"""The typed contents of `summary.json`. A field that is None is left out of the file."""

from collections.abc import Mapping
from typing import Any, Self

import msgspec
import numpy as np

from causal_jax._internal import notebook
from causal_jax._internal.provenance import provenance
from causal_jax.data.record import Dataset
from causal_jax.evidence.clinical import Adaptation, Diagnosis, Label, Threshold
from causal_jax.evidence.records import Estimate, Record, Tabled
from causal_jax.training.setup import Setup


class Accuracy(Record, frozen=True):
    """On one domain: in all, for each class that it has, and of each control."""

    examples: int
    accuracy: float
    by_class: list[float | None]
    controls: dict[str, float] | None = None

    @property
    def balanced(self) -> float | None:
        """The mean over the classes that the domain has, or None if it has only one."""
        known = [share for share in self.by_class if share is not None]
        return float(np.mean(known)) if known[1:] else None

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
        applied: False if a linear head on all features was kept in their place.
    """

    ranking: str
    agreement_weight: float
    kept: list[int]
    alone: list[list[float]]
    cues: dict[str, list[float]]
    curve: Curve
    applied: bool = True


class Without(Record, frozen=True):
    """How a classifier does once a suspect is removed.

    Attributes:
        accuracy, agreeing, conflicting: on all examples, and on those of either side.
        worst_source: the accuracy there, before and after.
        loss, gain: in the worst source, and on the conflicting examples.
        sufficient, gains: whether the second and the third test for removing it are passed.
    """

    accuracy: Estimate
    conflicting: Estimate | None
    worst_source: list[float]
    loss: Estimate
    gain: Estimate
    sufficient: bool
    gains: bool
    agreeing: Estimate | None = None


class Shortcut(Record, frozen=True, kw_only=True):
    """One suspect. Every figure is out of fold, with the classes weighted equally.

    Attributes:
        name: what `--ignore` calls it.
        removed: whether the saved model was trained to ignore it, and its audit shows that it does.
        kind: its family, such as `parts`, `site`, `column` or `trait`.
        found, asked: whether the evidence shows a shortcut, and whether the user named it.
        parts: those that it consists of.
        alone, alone_by_source: the accuracy of the suspect by itself.
        instability, unstable: the gap in that between two sources, and whether it is clear.
        accuracy: of the model, before any removal.
        conflicts: the number of examples where the suspect speaks against the true class.
        conflicting, agreeing, cost: the model's accuracy on those and on the rest, with the classes
            mixed alike, and the gap between the two.
        reliance: its PNS: how often it is both necessary and sufficient for a right answer.
        description: words that match it, chosen by a model.
        phrases: those that it consists of, if it is made of words.
        twin_of: in format 2, another shortcut that the data can't tell it from.
        faces: the other suspects that are the same cause.
        covered: whether another shortcut hides its cost, which is then given without that help.
        remains: its cost in the saved model, if that was trained to ignore it.
        sides_now: that model's `agreeing` and `conflicting`, if there is no `without` to hold them.
        more_examples: for an open suspect, about how many would settle it, if any number would.
        segments: of the user's own features, those whose link to the class differs by domain.
    """

    name: str
    removed: bool
    kind: str
    found: bool
    asked: bool
    parts: list[int]
    alone: Estimate
    alone_by_source: dict[str, float]
    instability: Estimate | None
    unstable: bool
    accuracy: Estimate
    conflicts: int
    conflicting: Estimate | None
    cost: Estimate | None
    without: Without | None
    reliance: Estimate | None = None
    description: str | None = None
    phrases: list[str] | None = None
    twin_of: str | None = None
    segments: list[int] | None = None
    agreeing: Estimate | None = None
    faces: list[str] | None = None
    covered: bool = False
    remains: Estimate | None = None
    sides_now: list[Estimate | None] | None = None
    more_examples: int | None = None

    @property
    def ignored(self) -> bool:
        """Whether the saved model was trained to ignore it, with or without success."""
        return self.removed or self.asked or self.remains is not None


class TraitRecord(Record, frozen=True):
    """One trait of the examples.

    Attributes:
        gap, link: between its two modes in standard deviations, and between the classes' shares of
            the upper one.
        two_modes: whether every class clearly has both, which makes it a suspect.
        reliance: its PNS under the model, if more than its answers is known.
    """

    gap: float
    link: float
    two_modes: bool
    reliance: Estimate | None
    description: str | None = None


class Part(Record, frozen=True):
    """One part of the images.

    Attributes:
        area: the share of the frame that it covers on average.
        background: whether it is presumed to be background.
        goes_with, link: the class whose images it covers most of, and how many standard
            deviations more than the other classes'.
        unstable: whether that link differs between the sources.
        reliance: its PNS under a linear head on the mean patch token.
    """

    area: float
    background: bool
    goes_with: str
    link: float
    unstable: bool
    reliance: Estimate | None
    description: str | None = None


class Intervention(Record, frozen=True):
    """SF, NC and PNS, as in `pns.Rates`, with donors of another class."""

    sf: Estimate
    nc: Estimate
    pns: Estimate


class Swaps(Record, frozen=True):
    """What a model made of objects that were pasted onto other backgrounds.

    Attributes:
        intact, same_class, other_class: its accuracy on the images as they are, on a background
            from their own class, which is the control for the seams, and on one from another.
        drop: the second of those less the third.
        of: the name of the suspect that was swapped, whose scores are under `background`.
    """

    examples: int
    intact: Estimate
    same_class: Estimate
    other_class: Estimate
    drop: Estimate
    object: Intervention
    background: Intervention
    of: str = "background"


class Group(Record, frozen=True):
    """The accuracy on one `label` under one `condition`, with its 95% interval."""

    name: str
    accuracy: float
    low: float
    high: float
    examples: int
    label: str | None = None
    condition: str | None = None


class Mistake(Record, frozen=True):
    path: str
    label: str
    predicted: str
    confidence: float


class Evaluation(Tabled, frozen=True, kw_only=True):
    """How a saved model does on labelled examples.

    Attributes:
        on: `test split`, or `all examples`.
        intervals: of `accuracy` and `balanced_accuracy`, at 95%.
        by: the column that, with the class, makes a group.
        confusion: `[true class][predicted class]`, as counts.
        mistakes: those that the model was surest of.
        left_out: the examples that were not scored as the model had seen them, by reason.
    """

    accuracy: float
    balanced_accuracy: float
    worst_group: Group
    on: str
    examples: int
    intervals: dict[str, list[float]]
    by: str
    groups: list[Group]
    classes: list[str]
    confusion: list[list[int]]
    mistakes: list[Mistake]
    concerns: list[str]
    calibration_error: float | None = None
    left_out: dict[str, int] | None = None
    diagnoses: list[Diagnosis] | None = None

    def _repr_html_(self) -> str:
        whole = {"accuracy": "All examples", "balanced_accuracy": "Classes weighted equally"}
        rows = [(n, self.examples, Estimate(self[k], *self.intervals[k])) for k, n in whole.items()]
        rows += [(g.name, g.examples, Estimate(g.accuracy, g.low, g.high)) for g in self.groups]
        cells = ([name, f"{size:,}", str(rate)] for name, size, rate in rows)
        header = ["Group", "Examples", "Accuracy [95%]"]
        return notebook.card(f"Accuracy (%): {self.on}", header, cells, *self.concerns)


class Line(Record, frozen=True):
    """Each run's `accuracy` on some examples, and each later run's `change` from the first."""

    name: str
    examples: int
    accuracy: list[Estimate]
    change: list[Estimate]

    @property
    def cells(self) -> list[str]:
        cells = [self.name, f"{self.examples:,}", f"{100 * self.accuracy[0].value:.1f}"]
        for rate, gap in zip(self.accuracy[1:], self.change, strict=True):
            change = f"{100 * gap.value:+z.1f} [{100 * gap.low:+z.1f}, {100 * gap.high:+z.1f}]"
            cells += [f"{100 * rate.value:.1f}", change]
        return cells


WHOLE = "the whole network"


class Repair(Record, frozen=True, kw_only=True):
    """What `repair` did.

    Attributes:
        removed, swapped: the suspects, and those of them that were exchanged in pixels.
        trained: `the last layer`, `the whole network` or `nothing`, on so many `examples`.
        runtime, gap: what loaded the result, and how far its scores were from the intended ones.
        lines: the original beside the result, as `compare` gives them.
        gain: the line that shows that it helped, if any does.
        undone: why the result was thrown away and the original's weights handed back, if so.
    """

    removed: list[str]
    swapped: list[str]
    trained: str
    examples: int
    runtime: str
    gap: float
    lines: list[Line]
    helped: bool
    gain: Line | None
    undone: str | None = None


class Summary(Tabled, frozen=True, kw_only=True):
    """How a model was made, and how well it does.

    Attributes:
        data, request: fingerprints of the data, and of that with all that was asked for.
        unseen: the accuracy on domains that training never saw.
        unseen_by: how those were chosen: `targets`, or `leaving each out`.
        sources: the accuracy on the held-out part of each source.
        leaks: those of the `concerns` that may inflate an accuracy.
        left_out: how many examples some figure leaves out as its model had seen them, by reason:
            `training`, `identical`, `copy`, `group` or `validation`.
        notes: what was skipped or interpreted in reading the data.
        verdict: `shortcut`, `unclear` or `clear`, about the saved or audited model. From format 3.
        shortcuts: the causes that were found, or that the model was trained to ignore.
        open, cleared: the other suspects. A cleared one costs under 5 points, with 95% confidence.
        passed_over: the columns that were not examined, and why.
        gaps: what else keeps the verdict from being `clear`.
        weakest_found: the least gap, in standard deviations, at which a planted cue was noticed.
        judged: on whose answers: the `model`'s, or the `answers` of one that we did not train. In
            format 2 it may be a `linear head`.
        swaps: what such a model made of composite images.
        described: the model that chose any names, if one did.
        temperature: what the saved model divides its logits by.
        test, test_before: on the sources' test split, the saved model, and the one that was
            fitted before any shortcut was removed.
        swapped: the segments whose swaps the table of examples holds, in order.
        command: the words of a command that repeats the run, but for its `--out`.
        model: the flags that name an audited model, if `repair` can mend it.
        diagnoses: on all held-out examples, and then at each site.
        positive, negative: the data's own classes that were joined into the class of that name.
        skipped: the labels that could not be examined, and why.
        label, labels: which of many labels this is about, or all of them if it sums them up.
    """

    dataset: str
    method: str
    backbone: str
    precision: str
    seed: int
    setup: dict[str, Any]
    provenance: dict[str, Any]
    data: str | None = None
    request: str | None = None
    settings: dict[str, Any]
    unseen: dict[str, Accuracy]
    unseen_by: str | None = None
    concerns: list[str]
    classes: list[str]
    sources: dict[str, Accuracy]
    segments: KeptSegments | None = msgspec.field(default=None, name="selection")
    leaks: list[str] | None = None
    left_out: dict[str, int] | None = None
    notes: list[str] | None = None
    verdict: str | None = None
    shortcuts: list[Shortcut] | None = None
    open: list[Shortcut] | None = None
    passed_over: dict[str, str] | None = None
    gaps: list[str] | None = None
    weakest_found: float | None = None
    traits: list[TraitRecord] | None = None
    cleared: list[Shortcut] | None = None
    judged: str | None = None
    parts: list[Part] | None = None
    test: Evaluation | None = None
    test_before: Evaluation | None = None
    command: list[str] | None = None
    swaps: Swaps | None = None
    described: str | None = None
    temperature: float | None = None
    swapped: list[str] | None = None
    model: list[str] | None = None
    repair: Repair | None = None
    diagnoses: list[Diagnosis] | None = None
    positive: list[str] | None = None
    negative: list[str] | None = None
    skipped: dict[str, str] | None = None
    threshold: Threshold | None = None
    adaptation: Adaptation | None = None
    label: str | None = None
    labels: list[Label] | None = None

    def _repr_html_(self) -> str:
        rows = [
            [s.name, "removed" if s.removed else state, str(s.remains or s.cost or "not measured")]
            for state, some in (
                ("shortcut", self.shortcuts),
                ("open", self.open),
                ("cleared", self.cleared),
            )
            for s in some or ()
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
        made: tuple[str, ...] = (
            "method",
            "backbone",
            "precision",
            "seed",
            "setup",
            "settings",
            "classes",
        )
        made += ("positive", "negative", "threshold", "label")
        empty: dict[str, Any] = {"unseen": {}, "sources": {}, "provenance": provenance()}
        return type(self)(**{name: self[name] for name in made}, **empty, **known)

    @property
    def leading(self) -> list[tuple[int, Shortcut]]:
        """The shortcuts with their numbers, less those that are only another's twin."""
        return [(i, s) for i, s in enumerate(self.shortcuts or ()) if s.removed or not s.twin_of]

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
