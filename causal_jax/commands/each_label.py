"""Running a command once for each of an image's many labels, and summing the runs up."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from causal_jax._internal import progress, storage
from causal_jax._internal.wording import listed, warn
from causal_jax.classifier.many import folders_of
from causal_jax.commands.output import Output
from causal_jax.data.readers import tasks
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError
from causal_jax.evidence.clinical import Label
from causal_jax.evidence.result import Result
from causal_jax.evidence.summary import Summary

Found = TypeVar("Found")
Writer = Callable[[Path], object]


class EachLabel:
    """Refuses at once a folder that any label's results could not be written to."""

    def __init__(self, data: Dataset, output: Output, labels: Sequence[str] = ()) -> None:
        self.data, self.output, self.skipped = data, output, list[str]()
        self.folders = folders_of(labels or data.tasks)
        self.outputs = {label: output.inside(name) for label, name in self.folders.items()}

    def run(self, work: Callable[[str, Dataset], Found]) -> dict[str, Found]:
        """A label that can't be done is skipped, with the reason."""
        if not (found := dict(self._each(work))):
            raise InputError(f"no label can be used: {listed(self.skipped[:3])}")
        for why in self.skipped:
            warn(why)
        return found

    def _each(self, work: Callable[[str, Dataset], Found]) -> Iterator[tuple[str, Found]]:
        for at, label in enumerate(self.folders, 1):
            progress.note(f"Label {at} of {len(self.folders)}: {label}")
            own = tasks.of_label(self.data, label)
            try:
                if why := tasks.too_few(own):
                    raise InputError(why)
                yield label, work(label, own)
            except InputError as error:
                self.skipped.append(f"the label {label} was skipped, as {error}")

    def summed_up(self, summaries: Mapping[str, Summary]) -> Summary:
        """Its verdict is the worst of any label's. One that was skipped is not clear."""
        verdicts = {s.verdict for s in summaries.values()}
        verdicts |= {"unclear"} if self.skipped and None not in verdicts else set()
        first = next(iter(summaries.values()))
        return first.of_model_alone(
            dataset=first.dataset,
            request=storage.fingerprint([each.request for each in summaries.values()]),
            concerns=self.skipped,
            notes=list(self.data.notes),
        ).replace(
            label=None,
            threshold=None,
            verdict=next((v for v in ("shortcut", "unclear", "clear") if v in verdicts), None),
            labels=[_record(name, self.folders[name], each) for name, each in summaries.items()],
        )

    def save(
        self, summary: Summary, writers: Mapping[str, Sequence[Writer]], *more: Writer
    ) -> None:
        for label, own in writers.items():
            self.outputs[label].save(summary.request, *own)
        self.output.save(summary.request, Result(summary).write, *more)


def ignored_by(label: str, ignore: str | Sequence[str], labels: Sequence[str]) -> list[str]:
    """`LABEL=WHAT` is for one label, and anything else for all.

    >>> ignored_by("a", ["blur", "a=mark", "b=domain", "column:a"], ["a", "b"])
    ['blur', 'mark']
    """
    found = []
    for text in [ignore] if isinstance(ignore, str) else ignore:
        whose = next((name for name in labels if text.startswith(f"{name}=")), label)
        if re.match(r"(part|trait):", text.strip().lower()) and labels[1:]:
            raise InputError(
                f"each label has its own parts and traits; say whose, as in --ignore {label}={text}"
            )
        if whose == label and text != f"column:{label}":
            found.append(text.removeprefix(f"{label}="))
    return found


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
