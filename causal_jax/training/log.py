"""The log of a command's training: `training.jsonl`, a callback, and files for TensorBoard."""

import contextlib
import copy
import importlib.util
import json
import re
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

from causal_jax._internal import devices, storage
from causal_jax._internal.layout import TRAINING
from causal_jax.errors import InputError

FORMAT_VERSION = 1
FIGURES = ("terms", "logged", "validation")
"""The fields of a line that hold numbers by name. The others say which run and step it is."""

LogLine = dict[str, Any]
Callback = Callable[[LogLine], object]


class Log:
    """The lines of every run of training in one command. With no arguments it only holds them.

    Args:
        file: where `save` keeps the lines, so that a command that is resumed goes on from them.
        callback: is given each new line.
        boards: a folder for TensorBoard's files, which are written if tensorboardX is installed.
    """

    def __init__(
        self, file: Path | None = None, callback: Callback | None = None, boards: Path | None = None
    ) -> None:
        if not (callback is None or callable(callback)):
            raise InputError(f"callback={callback!r} must be a function that takes one dict")
        self.file, self.callback, self.labels = file, callback, dict[str, Any]()
        self.boards = boards if importlib.util.find_spec("tensorboardX") else None
        self.runs: dict[str, dict[int, LogLine]] = {}
        self._writers: dict[str, Any] = {}
        for line in read(file) if file else ():
            self.runs.setdefault(name_of(line), {})[line["step"]] = line

    def of(self, **labels: Any) -> Self:
        """The same log, with more labels on whatever is added through the result."""
        part = copy.copy(self)
        part.labels = self.labels | labels
        return part

    def add(self, step: int, **figures: dict[str, float]) -> None:
        """Notes some of the `FIGURES` at a step of the run that the labels name."""
        if not devices.is_lead():
            return
        line = {"format_version": FORMAT_VERSION, **self.labels, "step": step}
        line |= {kind: values for kind, values in figures.items() if values}
        self.runs.setdefault(name_of(line), {})[step] = line
        if self.boards:
            self._draw(line, self.boards)
        if self.callback:
            self.callback(copy.deepcopy(line))

    def save(self) -> None:
        """Replaces its `file`, if it has one."""
        if self.file:
            self._write(self.file)

    def write(self, folder: Path) -> None:
        """Writes `training.jsonl` into a run's folder, if any step was taken."""
        self._write(folder / TRAINING)

    @contextlib.contextmanager
    def opened(self) -> Iterator[Self]:
        """Saves the log if the block fails, and finishes TensorBoard's files in any case."""
        try:
            yield self
        except BaseException:
            with contextlib.suppress(OSError):
                self.save()
            raise
        finally:
            for writer in self._writers.values():
                writer.close()
                storage.mirror().push(Path(writer.logdir))
            self._writers.clear()

    def _write(self, file: Path) -> None:
        lines = [run[step] for run in self.runs.values() for step in sorted(run)]
        if lines and devices.is_lead():
            storage.write_text(file, text_of(lines))

    def _draw(self, line: LogLine, folder: Path) -> None:
        import tensorboardX

        # A writer holds a thread and a file, so those of the many runs of a search are shared.
        first, _, rest = name_of(line).partition("/")
        if first not in self._writers:
            self._writers[first] = tensorboardX.SummaryWriter(
                str(folder / first), flush_secs=10, filename_suffix=f".{uuid.uuid4().hex[:8]}"
            )
        for kind in FIGURES:
            for name, value in line.get(kind, {}).items():
                self._writers[first].add_scalar(f"{rest}/{kind}/{name}", value, line["step"])


def name_of(line: LogLine) -> str:
    """Names the run that a line belongs to, as a path.

    >>> name_of({"method": "erm", "sources": ["a", "b"], "seed": 0, "step": 5, "terms": {}})
    'erm/sources=a+b,seed=0'
    """
    labels = {k: v for k, v in line.items() if k not in (*FIGURES, "format_version", "step")}
    method = re.sub(r"[^\w-]+", "-", labels.pop("method", "training"))
    texts = {k: "+".join(map(str, v)) if isinstance(v, list) else v for k, v in labels.items()}
    return f"{method}/" + ",".join(f"{key}={value}" for key, value in texts.items())


def text_of(lines: list[LogLine]) -> str:
    """JSON has no NaN, so a figure that is not finite is written as null."""
    import msgspec

    return msgspec.json.Encoder().encode_lines(lines).decode()


def read(file: Path) -> list[LogLine]:
    """The lines of a log. One that is absent or damaged has none, as no result rests on it."""
    try:
        lines = [json.loads(text) for text in file.read_bytes().splitlines()]
        newest = max((line["format_version"] for line in lines), default=FORMAT_VERSION)
    except (OSError, ValueError, KeyError, TypeError):
        return []
    storage.check_version(newest, FORMAT_VERSION, file)
    return lines
