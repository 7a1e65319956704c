"""Orbax checkpoints of a run: its arrays by name, and its progress as JSON.

Training state is replicated, so it is saved and restored as host arrays, and opens on any number of
devices. The lead host writes; every host reads. Random keys and the data order are functions of the
seed and the step, so the step number restores both.
"""

import contextlib
import json
import re
import shutil
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from causal_jax._internal import devices, storage
from causal_jax.errors import DataWarning, StorageError

FORMAT_VERSION = 1
KEPT_CHECKPOINTS = 2


class SavedStep(NamedTuple):
    step: int
    arrays: dict[str, np.ndarray]
    progress: dict[str, Any]


class Store:
    """A folder that holds the checkpoints of many runs, each under the run's fingerprint."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.used = folder, set[Path]()

    def place(self, identity: str) -> Path:
        """The folder of one run."""
        self.used.add(place := self.folder / identity)
        return place

    def release(self, *, keep: bool = False) -> None:
        """Removes the checkpoints of the runs since the last call, unless asked to keep them."""
        while self.used:
            if (place := self.used.pop()) and not keep:
                discard(place)


def discard(folder: Path) -> None:
    """Removes our checkpoints at any depth, and the folders that this empties. Others stay."""
    if not devices.is_lead():
        return
    for place in [folder, *folder.rglob("*")]:
        if re.fullmatch("[0-9a-f]{16}", place.name) and place.is_dir():
            for entry in filter(_is_ours, place.iterdir()):
                storage.delete(entry)
            with contextlib.suppress(OSError):  # It stops at the first that holds something.
                for emptied in (place, *place.parents):
                    if emptied.is_relative_to(folder):
                        emptied.rmdir()


def _is_ours(entry: Path) -> bool:
    """Whether an entry of a run's folder is a step of ours, whole or not, a fold, or a log."""
    if not entry.is_dir():
        files = r"\.?(fold-\d+\.(json|npz)|training\.jsonl)(\..*\.partial)?"
        return re.fullmatch(files, entry.name) is not None
    ours = re.compile(r"arrays(\.orbax.*)?|\.?progress\.json(\..*\.partial)?")
    return entry.name.isdigit() and all(ours.fullmatch(part.name) for part in entry.iterdir())


def _checkpointer() -> Any:
    import jax
    import orbax.checkpoint as ocp

    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(me, {me}, barrier_sync_key_prefix=f"host{me}")
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _steps(folder: Path) -> list[int]:
    """Finished checkpoints, newest first. `progress.json` is written last, and marks one."""
    found = (path.parent.name for path in folder.glob("*/progress.json"))
    return sorted((int(name) for name in found if name.isdigit()), reverse=True)


def save(folder: Path, checkpoint: SavedStep) -> None:
    """Adds a checkpoint, and only then removes old ones."""
    if not devices.is_lead():
        return
    place = folder.absolute() / str(checkpoint.step)
    try:
        storage.delete(place)
        place.mkdir(parents=True)
        names = list(checkpoint.arrays)
        _checkpointer().save(place / "arrays", [checkpoint.arrays[name] for name in names])
    except (OSError, ValueError) as error:  # TensorStore reports a failed write as a ValueError.
        shutil.rmtree(place, ignore_errors=True)
        raise storage.cannot_write(place, error) from error
    storage.mirror().push(place)
    content = {"format_version": FORMAT_VERSION, "names": names, "progress": checkpoint.progress}
    storage.write_json(place / "progress.json", content)
    for step in _steps(folder)[KEPT_CHECKPOINTS:]:
        storage.delete(folder / str(step))


def restore(folder: Path) -> SavedStep | None:
    """The newest checkpoint that opens, if any does."""
    if not devices.is_lead():
        storage.refresh(folder)
    checkpoint = next(filter(None, (_open(folder, step) for step in _steps(folder))), None)
    steps = devices.from_all_hosts(np.array([-1 if checkpoint is None else checkpoint.step]))
    if len(np.unique(steps)) > 1:
        raise StorageError(
            f"the hosts see different checkpoints in {folder}; put the output folder on storage "
            "that all of them share"
        )
    return checkpoint


def _open(folder: Path, step: int) -> SavedStep | None:
    import orbax.checkpoint as ocp

    place = folder.absolute() / str(step)
    try:
        content = json.loads((place / "progress.json").read_text())
    except ValueError as error:
        _warn(place, error)
        return None
    storage.check_version(content.get("format_version"), FORMAT_VERSION, place)
    try:
        on_host = [ocp.RestoreArgs(restore_type=np.ndarray) for _ in content["names"]]
        arrays = _checkpointer().restore(place / "arrays", restore_args=on_host)
    except Exception as error:  # Orbax and TensorStore have no common error for a damaged file.
        _warn(place, error)
        return None
    return SavedStep(step, dict(zip(content["names"], arrays, strict=True)), content["progress"])


def _warn(place: Path, error: Exception) -> None:
    message = f"the checkpoint {place} is damaged ({type(error).__name__}); resuming from before it"
    warnings.warn(message, DataWarning, stacklevel=2)
