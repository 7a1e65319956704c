"""A sweep's folder: `sweep.json`, a file in `runs/` for each finished job, and `results.jsonl`.

The files in `runs/` are the record. Each is written whole or not at all, and `results.jsonl` is
rebuilt from them, so neither a crash nor merging the folders of several machines can harm it.
"""

import dataclasses
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from causal_jax._internal import devices, run_folder, storage
from causal_jax._internal.layout import ROWS, SWEEP, TRAINING
from causal_jax._internal.wording import warn
from causal_jax.data.splits import Split
from causal_jax.errors import InputError

FORMAT_VERSION = 4
ROW_VERSION = 1
"""Of a line of `results.jsonl`."""
RUNS, OUTDATED = "runs", "outdated"
NOT_RUN = "not run yet"
RunKey = tuple[str, Split, int]
"""A method, a split and a seed."""


def split_of(record: dict[str, Any]) -> Split:
    """The split that a job or a row belongs to."""
    return Split(tuple(record["sources"]), tuple(record["targets"]))


@dataclasses.dataclass
class Results:
    """What a sweep was asked for, in `about`, and the `jobs` that have ended, by file name."""

    folder: Path
    about: dict[str, Any]
    jobs: dict[str, dict[str, Any]]

    @classmethod
    def load(cls, folder: str | os.PathLike) -> Self:
        """Reads a sweep's folder, finished or not."""
        folder = storage.as_path(folder)
        if not (folder / SWEEP).is_file():
            raise InputError(f"{folder} has no {SWEEP}; give the folder that a sweep wrote")
        about = storage.read_json(folder / SWEEP, newest=FORMAT_VERSION)
        about |= {key: about.get(key, {}) for key in ("revisions", "steps")}
        about.setdefault("concerns", [])
        jobs = dict(_read_jobs(folder / RUNS))
        for name, job in jobs.items():
            contents = {about.get("contents"), job.get("contents")} - {None}
            if job["sweep"] != storage.fingerprint(about["fixed"]) or len(contents) > 1:
                raise InputError(
                    f"{folder / RUNS / name} comes from a sweep with other data or settings; "
                    "move it out of this folder"
                )
        results = cls(folder, about, jobs)
        for name in results._outdated():
            warn(
                f"{folder / RUNS / name} comes from another version of its method, and is left out"
            )
            del jobs[name]
        return results

    @classmethod
    def start(cls, folder: Path, about: dict[str, Any]) -> Self:
        """Opens `folder` for a sweep. More methods, splits or seeds may be added, and no more."""
        about = json.loads(json.dumps({"format_version": FORMAT_VERSION} | about))
        if not (folder / SWEEP).exists():
            if (folder / ROWS).exists() or (folder / RUNS).exists():
                raise InputError(f"{folder} holds results with no {SWEEP}; choose another folder")
            return cls(folder, about, {})
        results = cls.load(folder)
        old = results.about
        revised = [name for name in about["methods"] if results._is_revised(name, about)]
        shared = (about["methods"].keys() & old["methods"].keys()) - set(revised)
        before, now = ({**a["fixed"], **{m: a["methods"][m] for m in shared}} for a in (old, about))
        if any(old.get(key, about[key]) != about[key] for key in ("contents", "columns")):
            before["data"] = None
        if about["left_out"] and "left_out" not in old:
            raise InputError(
                f"{folder} holds results that were scored on examples which their models had "
                "seen; choose another folder, so that they are not mixed with honest ones"
            )
        if changes := list(_differences(before, now)):
            raise InputError(
                f"{folder} holds a sweep with other settings ({'; '.join(changes[:4])}); repeat "
                "those settings, or choose another folder"
            )
        old |= {key: about[key] for key in ("format_version", "contents", "columns", "concerns")}
        old["methods"] |= about["methods"]
        old["revisions"] |= about["revisions"]
        old["steps"] |= about["steps"]
        results._set_aside(revised)
        old["splits"] += [split for split in about["splits"] if split not in old["splits"]]
        old["seeds"] = max(old["seeds"], about["seeds"])
        return results

    def _is_revised(self, name: str, about: dict[str, Any]) -> bool:
        """Whether a method has changed. Format 1 recorded no code, and every version was 1."""
        if name not in self.about["methods"]:
            return False
        if name in self.about["revisions"]:
            return self.about["revisions"][name] != about["revisions"][name]
        version, _, code = about["revisions"][name].partition("+")
        if code and version == "1":
            warn(
                f"{self.folder} has no record of the code of {name}, and its runs are kept; if "
                "you have changed that code since, choose another folder"
            )
        return version != "1"

    def _outdated(self) -> list[str]:
        """The jobs that another revision of their method ran."""
        revisions = self.about["revisions"]

        def is_current(job: dict[str, Any]) -> bool:
            wanted = revisions.get(job["method"], "1")
            return job["revision"] == wanted if "revision" in job else wanted.split("+")[0] == "1"

        return [name for name, job in self.jobs.items() if not is_current(job)]

    def _set_aside(self, methods: list[str]) -> None:
        """Moves the jobs of these methods out of the record, so that they run again."""
        place = self.folder / RUNS / OUTDATED
        for method in methods:
            warn(f"{method} has changed, so its runs are repeated; the old ones move to {place}")
        for name in [name for name, job in self.jobs.items() if job["method"] in methods]:
            job = self.jobs.pop(name)
            if devices.is_lead():
                storage.write_json(place / f"{storage.fingerprint(job)}.{name}", job)
                storage.delete(self.folder / RUNS / name)

    @property
    def splits(self) -> list[Split]:
        return [Split(tuple(sources), tuple(targets)) for sources, targets in self.about["splits"]]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """A row for each method, split, target, seed and selection rule."""
        found = {
            (row["method"], split_of(row), row["target"], row["seed"], row["selection"]): row
            for _, job in sorted(self.jobs.items())
            for row in job["rows"]
        }
        order = {name: place for place, name in enumerate(self.about["methods"])}
        return sorted(
            found.values(),
            key=lambda row: order.get(row.get("control_of", row["method"]), len(order)),
        )

    def finished(self) -> set[RunKey]:
        """The runs that have rows."""
        return {
            (job["method"], split_of(job), row["seed"])
            for job in self.jobs.values()
            for row in job["rows"]
        }

    def missing(self) -> dict[RunKey, str]:
        """The runs that have none, and why."""
        errors = {key: failure["error"] for key, failure in self._failures()}
        seeds, done = range(self.about["seeds"]), self.finished()
        planned = (
            (m, split, seed)
            for m in self.about["methods"]
            for split in self.splits
            for seed in seeds
        )
        return {key: errors.get(key, NOT_RUN) for key in planned if key not in done}

    def diverged(self) -> list[tuple[RunKey, int]]:
        """The trials that failed in runs that finished with their other trials."""
        done = self.finished()
        return [
            (key, f["trial"])
            for key, f in self._failures()
            if key in done and f["trial"] is not None
        ]

    def _failures(self) -> Iterator[tuple[RunKey, dict[str, Any]]]:
        for job in self.jobs.values():
            for failure in job["failures"]:
                yield (job["method"], split_of(job), failure["seed"]), failure

    def add(self, job: dict[str, Any], *, write: bool = True) -> None:
        """Records a job that has ended."""
        label = re.sub(r"[^\w-]+", "-", job["method"])[-40:]
        name = f"{label}.{storage.fingerprint([job['method'], *split_of(job), job['seeds']])}.json"
        stamp = {
            "format_version": FORMAT_VERSION,
            "sweep": storage.fingerprint(self.about["fixed"]),
            "contents": self.about["contents"],
            "revision": self.about["revisions"][job["method"]],
        }
        self.jobs[name] = stamp | job
        if write:
            storage.write_json(self.folder / RUNS / name, self.jobs[name])
            self.write_rows()

    def log_file(self, *which: Any) -> Path:
        """Where the runs that train together keep their lines of `training.jsonl`."""
        return self.folder / RUNS / f"training.{storage.fingerprint(which)}.jsonl"

    def write_log(self) -> None:
        """Rebuilds `training.jsonl`."""
        if files := sorted((self.folder / RUNS).glob("training.*.jsonl")):
            run_folder.write(self.folder, {TRAINING: b"".join(map(Path.read_bytes, files))})

    def write_about(self) -> None:
        storage.write_json(self.folder / SWEEP, self.about)

    def write_rows(self) -> None:
        """Rebuilds `results.jsonl`."""
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in self.rows)
        run_folder.write(self.folder, {ROWS: "".join(lines)})


def _read_jobs(folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    for path in sorted(folder.glob("[!.]*.json")):
        try:
            job = json.loads(path.read_text(encoding="utf-8-sig"))
        except ValueError:
            warn(f"{path} is damaged, so its runs count as not run")
            continue
        storage.check_version(
            (isinstance(job, dict) and job.get("format_version")) or None, FORMAT_VERSION, path
        )
        yield path.name, job


def _differences(before: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    for key in before | now:
        old, new = before.get(key), now.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(old, new)
        elif old != new:
            yield "the data differs" if key == "data" else f"{key} was {old}, and is now {new}"
