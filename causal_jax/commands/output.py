"""Where a command that ends in a `Result` writes: what is in its way, and what it may replace."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from causal_jax._internal import devices, meshes, run_folder, storage
from causal_jax._internal.layout import (
    ANY_REPORT,
    AUDIT,
    BEFORE,
    CHECKPOINTS,
    COMPARISON,
    LABELS,
    MENDED,
    MODEL,
    PAGE,
    REPORT,
    SEEN,
    SUMMARY,
    SWEEP,
    TENSORBOARD,
    TRAINING,
)
from causal_jax._internal.manifest import HOME, Manifest
from causal_jax.errors import InputError
from causal_jax.training import checkpoints
from causal_jax.training.log import Callback, Log

LastStep = Callable[[Path], object]
"""The last step of a run, which is given its folder. The commands draw the report in it."""


class Output:
    """Refuses at once, before any long work, a folder that the run could not finish in.

    Args:
        out: the folder, or None to write nothing.
        overwrite: whether finished work may be replaced.
        last_step: the run's last step.
        with_model, with_repair: whether the run saves a model of ours too, or a mended one.
    """

    def __init__(
        self,
        out: str | os.PathLike | None,
        overwrite: bool,
        last_step: LastStep | None,
        *,
        with_model: bool = False,
        with_repair: bool = False,
    ) -> None:
        self.folder = folder = None if out is None else storage.as_path(out)
        self.overwrite, self.last_step = overwrite, last_step
        self.results: tuple[str, ...] = (MODEL, SEEN, *AUDIT, TRAINING) if with_model else AUDIT
        self.last = PAGE if last_step else SUMMARY
        if folder is None:
            return
        above = folder.resolve().parent
        if above.name == LABELS and (above.parent / SUMMARY).is_file():
            raise InputError(
                f"{storage.shown(folder)} is part of another run; choose another folder"
            )
        self.results += tuple(n for n in Manifest.of(folder).files if n.startswith(f"{LABELS}/"))
        if with_repair:
            self.results += _of_a_repair(folder)
        elif f"{BEFORE}/{SUMMARY}" in Manifest.of(folder).files and (folder / BEFORE).is_dir():
            raise InputError(f"{storage.shown(folder)} holds a repair; choose another folder")
        run_folder.refuse_strangers(folder, [*self.results, *(REPORT if last_step else ())])
        run_folder.refuse_other_kind(folder, SWEEP, "a sweep")
        if (folder / COMPARISON).is_file():
            raise InputError(f"{storage.shown(folder)} holds a comparison; choose another folder")
        if not with_model:
            run_folder.refuse_other_kind(folder, MODEL, "a fitted model")
        if (folder / self.last).exists():
            run_folder.refuse_finished(folder, self.results, overwrite)

    def is_finished_but_for_report(self, request: str | None) -> bool:
        """Whether the folder holds this very run, stopped in its last step.

        A run that was stopped while saving is simply run again; any other is in the way.
        """
        if (folder := self.folder) is None or (folder / self.last).exists():
            return False
        there = [n for n in self.results if (folder / n).exists() and not n.endswith(ANY_REPORT)]
        others = [name for name in there if not run_folder.answers(folder, name, request)]
        run_folder.refuse_finished(folder, others, self.overwrite)
        return not others and {self.results[0], SUMMARY} <= set(there)

    @contextlib.contextmanager
    def running(self) -> Iterator[checkpoints.Store | None]:
        """Holds the folder. Once the block has saved its results, the last step runs."""
        writable = self.folder if devices.is_lead() else None
        with run_folder.locked(writable), meshes.only(None):
            if writable:
                run_folder.sweep_up(writable)
            store = checkpoints.Store(self.folder / CHECKPOINTS) if self.folder else None
            yield store
            if store and TRAINING in self.results:
                checkpoints.discard(store.folder)
            if writable and self.last_step:
                self.last_step(writable)

    def log(self, request: str, callback: Callback | None) -> Log:
        """Until the run is saved, its lines are kept with its checkpoints."""
        if self.folder is None:
            return Log(callback=callback)
        unfinished = self.folder / CHECKPOINTS / request / TRAINING
        return Log(unfinished, callback, self.folder / TENSORBOARD / request[:8])

    def save(self, request: str | None, *writers: Callable[[Path], object]) -> None:
        """Puts what the `writers` write in place of the last run. One host does so."""
        if self.folder and devices.is_lead():
            with run_folder.writing(self.folder, (*self.results, *ANY_REPORT), request) as draft:
                for write in writers:
                    write(draft)
            for home in self.folder.glob(f"{LABELS}/*/{HOME}"):  # Of labels that are gone.
                files = (p for p in home.parent.rglob("*") if p.is_file() and home not in p.parents)
                if not any(files):
                    storage.delete(home.parent)


def _of_a_repair(folder: Path) -> tuple[str, ...]:
    """All that is in the model's folder counts, as a loader could take it for part of the model."""
    found = [folder / MENDED, *(folder / MENDED).rglob("*")]
    mended = (path.relative_to(folder).as_posix() for path in found if path.is_file())
    return *(f"{BEFORE}/{name}" for name in AUDIT), TRAINING, *mended
