"""Where a command that ends in an `Audit` writes: what is in its way, and what it may replace."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from causal_jax._internal import devices, progress, run_folder, storage
from causal_jax._internal.run_folder import AUDIT, CHECKPOINTS, MODEL, PAGE, REPORT, SUMMARY, SWEEP
from causal_jax.audit.result import read_summary
from causal_jax.audit.summary import Summary
from causal_jax.training import checkpoints

Then = Callable[[Path], object]
"""The last step of a run, which is given its folder. The commands draw the report in it."""


class Output:
    """Refuses at once, before any long work, a folder that the run could not finish in.

    Args:
        out: the folder, or None to write nothing.
        overwrite: whether finished work may be replaced.
        then: the run's last step.
        also: the files that the run writes beside those of an audit.
    """

    def __init__(
        self,
        out: str | os.PathLike | None,
        overwrite: bool,
        then: Then | None,
        also: Sequence[str] = (),
    ) -> None:
        self.folder = folder = None if out is None else storage.as_path(out)
        self.overwrite, self.then, self.results = overwrite, then, (*also, *AUDIT)
        self.cut_off: Summary | None = None
        self.lacks: list[str] = []
        if folder is None:
            return
        run_folder.refuse_strangers(folder, [*self.results, *(REPORT if then else ())])
        run_folder.refuse_other_kind(folder, SWEEP, "a sweep")
        if (folder / SUMMARY).exists():
            with contextlib.suppress(ValueError):
                summary, files = read_summary(folder)
                needed = [*files, *also, *([PAGE] if then else [])]
                self.lacks = [name for name in needed if not (folder / name).exists()]
                self.cut_off = summary if self.lacks else None
        if not self.cut_off:
            self._refuse_finished()

    def lacks_only_its_report(self, asked: Summary) -> bool:
        """Whether the folder holds this very run, stopped in its last step.

        A run that was stopped while saving is simply run again; any other is in the way.
        """
        old = self.cut_off
        if old and old.request == asked.request:
            return self.lacks == [PAGE]
        if old and old.request is None and _alike(old, asked) and not self.overwrite:
            if self.lacks == [PAGE]:  # Release 0.1.0 recorded nothing more of the request.
                progress.note(f"{self.folder} holds such a run; to run it again, add --overwrite")
                return True
            if self.lacks[0] == MODEL:
                return False
        self._refuse_finished()
        return False

    def refuse_a_model(self) -> None:
        """For a run whose summary would otherwise replace that of a fitted model."""
        if self.folder:
            run_folder.refuse_other_kind(self.folder, MODEL, "a fitted model")

    def _refuse_finished(self) -> None:
        if self.folder:
            run_folder.refuse_finished(self.folder, self.results, self.overwrite)

    @property
    def writable(self) -> Path | None:
        """The folder, on the one host that writes."""
        return self.folder if devices.is_lead() else None

    @contextlib.contextmanager
    def running(self) -> Iterator[checkpoints.Store | None]:
        """Holds the folder. Once the block has saved its results, the last step runs."""
        with run_folder.locked(self.writable):
            store = checkpoints.Store(self.folder / CHECKPOINTS) if self.folder else None
            yield store
            if store and MODEL in self.results:
                checkpoints.discard(store.folder)
            if self.writable and self.then:
                self.then(self.writable)


def _alike(old: Summary, asked: Summary) -> bool:
    """A default method is `pns` in release 0.1.0, and has a longer name since."""
    names = ("dataset", "classes", "backbone", "seed", "setup", "unseen_by")
    same_method = asked.method.startswith(old.method)
    return same_method and all(getattr(old, name) == getattr(asked, name) for name in names)
