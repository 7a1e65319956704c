"""Doing a command's work for the data's one label, or for each of its many."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from causal_jax._internal import devices, progress, storage
from causal_jax._internal.wording import listed, warn
from causal_jax.classifier.many import folders_of
from causal_jax.classifier.model import Classifier
from causal_jax.data.images import Images
from causal_jax.data.readers import tasks
from causal_jax.data.record import Dataset
from causal_jax.errors import CannotExamine, InputError
from causal_jax.results.clinical import Label
from causal_jax.results.result import Result
from causal_jax.results.summary import Summary


class Run(NamedTuple):
    """A `result`, any `model` that was fitted, and with many `labels` the run of each."""

    result: Result
    model: Classifier | None = None
    labels: Mapping[str, "Run"] = {}

    def write(self, draft: Path) -> None:
        """Writes all but the model's own file, which holds every label."""
        self.result.write(draft)
        if self.model:
            self.model.write_record(draft)
        for label in self.result.summary.labels or ():
            self.labels[label.name].write(draft / label.folder)


@devices.given_the_cores()
def for_each_label(
    data: Dataset, work: Callable[[str | None, Dataset], Run], labels: Sequence[str] = ()
) -> Run:
    """`work(None, data)`, or with many labels the work for each, and a summary of them all.

    A label that can't be examined is skipped, with the reason. Any other error stops the command.
    """
    if not data.tasks:
        return work(None, data)
    if isinstance(images := data.images, Images):  # Every label's report shows some of the same.
        kept: Any = {"inputs" if data.originals is None else "originals": images.decoded_once()}
        data = dataclasses.replace(data, **kept)
    folders, runs, skipped = folders_of(labels or data.tasks), dict[str, Run](), dict[str, str]()
    for at, label in enumerate(folders, 1):
        progress.note(f"Label {at} of {len(folders)}: {label}")
        try:
            if why := tasks.too_few(own := tasks.of_label(data, label)):
                raise CannotExamine(why)
            runs[label] = work(label, own)
        except CannotExamine as error:
            skipped[label] = str(error)
    told = [f"the label {label} was skipped, as {why}" for label, why in skipped.items()]
    if not runs:
        raise InputError(f"no label can be used: {listed(told[:3])}")
    for why in told:
        warn(why)
    summaries = {label: run.result.summary for label, run in runs.items()}
    first = next(iter(summaries.values()))
    summary = first.of_model_alone(
        dataset=first.dataset,
        request=storage.fingerprint([each.request for each in summaries.values()]),
        concerns=told,
        skipped=skipped or None,
        notes=list(data.notes),
        verdict=_worst({each.verdict for each in summaries.values()}, bool(skipped)),
        labels=[_record(name, folders[name], each) for name, each in summaries.items()],
    )
    cues = [
        cue.replace(label=label) for label, run in runs.items() for cue in run.result.review or ()
    ]
    summary = summary.replace(label=None, threshold=None)
    return Run(Result(summary, review=cues if summary.verdict else None), labels=runs)


def usable_labels(data: Dataset) -> Iterator[tuple[str | None, Dataset]]:
    """What `for_each_label` would work on, so that its flags can be checked first."""
    if not data.tasks:
        yield None, data
    for label in data.tasks:
        if not tasks.too_few(own := tasks.of_label(data, label)):
            yield label, own


def _worst(verdicts: set[str | None], has_skipped: bool) -> str | None:
    """A label that was not examined is not clear."""
    verdicts = verdicts | {"unclear"} if has_skipped and None not in verdicts else verdicts
    return next((each for each in ("shortcut", "unclear", "clear") if each in verdicts), None)


def _record(name: str, folder: str, summary: Summary) -> Label:
    """With its figures on the test, or else on held-out examples."""
    figures = (summary.test.diagnoses if summary.test else summary.diagnoses) or ()
    return Label(
        name=name,
        folder=folder,
        verdict=summary.verdict,
        shortcuts=[s.name for _, s in summary.leading if s.found and not s.removed],
        on=summary.test.on if summary.test else "held-out examples",
        diagnosis=next(iter(figures), None),
    )
