"""Running a plan: resumable, divisible between machines, and tolerant of a failed run."""

import dataclasses
import os
import time
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from causal_jax._internal import devices, progress, run_folder, storage
from causal_jax._internal.layout import (
    ANY_REPORT,
    AUDIT,
    CHECKPOINTS,
    REPORT,
    ROWS,
    SUMMARY,
    SWEEP,
    TABLES,
    TENSORBOARD,
    TRAINING,
)
from causal_jax._internal.provenance import provenance
from causal_jax._internal.wording import warn
from causal_jax.algorithms import registry
from causal_jax.benchmark import jobs
from causal_jax.benchmark.plan import Plan
from causal_jax.benchmark.results import ROW_VERSION, Results
from causal_jax.commands import stages
from causal_jax.data.record import Dataset, Subset
from causal_jax.data.splits import Split, left_out
from causal_jax.errors import CausalJaxError, DivergedError, InputError, StorageError
from causal_jax.removal.loop import audited, cleaned, context_of
from causal_jax.results.account import Tests, of_our_classifier
from causal_jax.results.summary import Summary
from causal_jax.suspects.registry import contents
from causal_jax.training import checkpoints
from causal_jax.training.log import Callback, Log
from causal_jax.training.setup import Setup
from causal_jax.training.trials import best_trial, fit_trials, note_plan
from causal_jax.training.workspace import Workspace

Job = tuple[Split, tuple[int, ...], list[str]]
"""A split, the seeds that train together, and the methods still to run on them."""


@devices.given_the_cores()
def sweep(
    data: Dataset,
    plan: Plan,
    setup: Setup,
    out: str | os.PathLike,
    *,
    shard: tuple[int, int] = (0, 1),
    skip_unreadable: bool = False,
    callback: Callback | None = None,
) -> Results:
    """Runs whatever of `plan` is not yet in `out`. Runs that failed before are tried again.

    Args:
        data: all domains, before any frozen backbone has seen them.
        plan: the methods, splits, seeds and selection rules.
        setup: the encoder and budget, from `presets.choose`.
        out: the sweep's folder.
        shard: `(i, n)` runs every n-th job, starting with job i.
        skip_unreadable: whether to leave out images that can't be decoded, with a warning.
        callback: is given each line of `training.jsonl`, while training goes on.
    """
    plan.check(setup)
    index, count = shard
    if not 0 <= index < count:
        raise InputError(f"there is no shard {index} of {count}; shards are numbered from 0")
    if plan.test_sources and not data.listed(Subset.TEST).any():
        raise InputError("the data has no test part, so its sources can't be tested on one")
    for name in {name for split in plan.splits for name in split.sources if name in split.targets}:
        if not data.only([name]).listed(Subset.TEST).any():
            raise InputError(f"the domain {name} has no test split; choose another --protocol")
    data.column(plan.by or "domain")
    folder, name = storage.as_path(out), "run" if count == 1 else f"shard-{index}-of-{count}"
    _refuse_what_is_in_the_way(folder, plan)
    review = stages.check(data, skip_unreadable, size=setup.size, official=True)
    data, concerns = review.data, review.concerns
    for split in plan.splits:
        jobs.test_sets(data, split, plan)  # Refuses a test set that the gate empties.
    for concern in concerns:
        warn(concern)
    with run_folder.locked(folder if devices.is_lead() else None, name):
        results = Results.start(folder, _about(data, plan, setup, concerns))
        results.about |= _leaks(data, results.splits, plan)
        if len(np.unique(devices.from_all_hosts(np.array([len(results.finished())])))) > 1:
            raise StorageError(f"the hosts see different results in {folder}; use shared storage")
        if devices.is_lead():
            results.write_about()
        if groups := list(_to_do(plan, setup, results, shard)):
            tokens = any(stages.needs_parts(registry.find(m), data, setup) for m in plan.methods)
            data = stages.with_altered_copies(stages.features(data, setup, tokens=tokens))
            runner = _Runner(data, plan, setup, results, callback)
            fits = [(split, registry.find(name)) for split, _, names in groups for name in names]
            widths = [len(split.sources) for split, method in fits for _ in range(method.loops)]
            note_plan(setup, len(widths), float(np.mean(widths)))
            with progress.bar("Sweep", len(widths)) as advance:
                for group in groups:
                    for _ in runner.run(*group, folder / CHECKPOINTS / name):
                        advance(1)
        if devices.is_lead():
            results = Results.load(folder)  # Other shards may have added to it.
            results.write_rows()
            results.write_log()
            if not results.missing():
                checkpoints.discard(folder / CHECKPOINTS)
    return results


def _refuse_what_is_in_the_way(folder: Path, plan: Plan) -> None:
    # In a sweep's own folder the rows are always rebuilt, and a changed file of them is renamed.
    rows = [] if (folder / SWEEP).exists() else [ROWS, TRAINING]
    run_folder.refuse_strangers(folder, [SWEEP, *rows, *TABLES, *REPORT])
    run_folder.refuse_other_kind(folder, SUMMARY, "the results of another command")
    for name in plan.explain:
        run_folder.refuse_strangers(folder / name, [*AUDIT, *REPORT])


def _about(data: Dataset, plan: Plan, setup: Setup, concerns: list[str]) -> dict[str, Any]:
    rules: dict[str, Any] = {
        "selections": sorted(plan.selections),
        "test_sources": plan.test_sources,
    }
    rules |= {"by": plan.by} if plan.by else {}
    defaults = {name: registry.trials(name, setup, 0)[0] for name in plan.methods}
    return {
        "fixed": {"dataset": data.name, "data": data.sketch()} | setup.describe_all() | rules,
        "contents": data.fingerprint(),
        "columns": [
            data.table_fingerprint() if plan.by or setup.ignore else None,
            setup.describer_key,
            *contents(setup),
        ],
        **_leaks(data, plan.splits, plan),
        "examples": len(data),
        "concerns": concerns,
        "methods": {name: method.as_dict() for name, method in defaults.items()},
        "revisions": {name: method.revision for name, method in defaults.items()},
        "steps": {name: method.steps_taken(setup) for name, method in defaults.items()},
        "splits": plan.splits,
        "seeds": plan.seeds,
    }


def _leaks(data: Dataset, splits: Sequence[Split], plan: Plan) -> dict[str, Any]:
    """What the gate leaves out, and for a published benchmark what it would have."""
    assert data.copies is not None
    tested = [Split(s, (*s, *t) if plan.test_sources else t) for s, t in splits]
    found = left_out(dataclasses.replace(data, official=False), tested)
    if not data.official:
        return {"left_out": found, "official": None}
    copies = int((data.copies[:, 1] != np.arange(len(data))).sum())
    return {"left_out": {}, "official": {"copies": copies, "scored": found}}


def _to_do(plan: Plan, setup: Setup, results: Results, shard: tuple[int, int]) -> Iterator[Job]:
    seeds, done, job = tuple(range(plan.seeds)), results.finished(), 0
    for split in plan.splits:
        for together in [(seed,) for seed in seeds] if setup.trains_on_images else [seeds]:
            left: dict[tuple[int, ...], list[str]] = {}
            for name in dict.fromkeys(plan.methods):
                lacking = tuple(seed for seed in together if (name, split, seed) not in done)
                if lacking and job % shard[1] == shard[0]:
                    left.setdefault(lacking, []).append(name)
                job += 1
            yield from ((split, lacking, names) for lacking, names in left.items())


class _Runner:
    def __init__(
        self, data: Dataset, plan: Plan, setup: Setup, results: Results, callback: Callback | None
    ) -> None:
        self.data, self.plan, self.setup, self.results = data, plan, setup, results
        self.callback, self.provenance = callback, provenance()

    def run(
        self, split: Split, seeds: tuple[int, ...], names: Sequence[str], folder: Path
    ) -> Iterator[None]:
        """Runs and records each method in turn. They share the sources and any common stages."""
        store = checkpoints.Store(folder / storage.fingerprint([split, seeds]))
        places = [stages.split(self.data, split.sources, self.setup, s, store) for s in seeds]
        tests = jobs.test_sets(self.data, split, self.plan)
        if "oracle-checkpoint" in self.plan.selections:
            places = [
                dataclasses.replace(p, observer=jobs.target_observer(tests, p.seed, self.plan.by))
                for p in places
            ]
        # One log for all, as a stage that methods share goes on writing to the first one's.
        file = self.results.log_file(split, seeds, folder.name)
        log = Log(file, self.callback, self.results.folder / TENSORBOARD)
        for name in names:
            started = time.monotonic()
            with log.opened():
                own = [dataclasses.replace(place, log=log.of(method=name)) for place in places]
                rows, failures = self._job(name, split, own, tests)
            log.save()
            job = {
                "method": name,
                "sources": split.sources,
                "targets": split.targets,
                "seeds": seeds,
                "seconds": round(time.monotonic() - started, 2),
                "provenance": self.provenance,
                "failures": failures,
                "rows": rows,
            }
            self.results.add(job, write=devices.is_lead())
            store.release(keep=not rows)
            for failure in failures:
                run = f"{name} on {'+'.join(split.sources)}, seed {failure['seed']}"
                progress.note(f"{run}: {failure['error']}")
            yield

    def _job(
        self, name: str, split: Split, places: list[Workspace], tests: dict[str, Dataset]
    ) -> tuple[list[jobs.Row], list[dict[str, Any]]]:
        rows, failures = [], []
        shared = {
            "format_version": ROW_VERSION,
            "dataset": self.data.name,
            "backbone": self.setup.backbone_name,
            "preset": self.setup.preset,
            "sources": split.sources,
            "targets": split.targets,
        }
        trials = [registry.trials(name, self.setup, place.seed) for place in places]
        try:
            for run in map(jobs.TriedMethod, places, trials, fit_trials(trials, places)):
                failures += [
                    {"seed": run.workspace.seed, "trial": trial, "error": str(outcome)}
                    for trial, outcome in enumerate(run.outcomes)
                    if isinstance(outcome, DivergedError)
                ]
                if run.fitted:
                    rows += [shared | row for row in jobs.rows_of(name, run, tests, self.plan)]
                    best = run.fitted[best_trial(run.outcomes)]
                    for concern in stages.below_frozen(best, run.workspace):
                        warn(f"{name} on {'+'.join(split.sources)}: {concern}")
                        rows[-1]["concern"] = concern
                    first = split == self.plan.splits[0] and run.workspace.seed == 0
                    if first and name in self.plan.explain:
                        self._explain(name, run, {t: tests[t] for t in split.targets})
        except Exception as error:
            # A full disk would fail every run, and another host may not have met the same error.
            ours = isinstance(error, CausalJaxError)
            if isinstance(error, StorageError) or (jax.process_count() > 1 and not ours):
                raise
            message = str(error) if ours else f"{type(error).__name__}: {error}"
            failure = {"trial": None, "error": message, "traceback": traceback.format_exc()}
            return [], [{"seed": place.seed} | failure for place in places]
        return rows, failures

    def _explain(self, name: str, run: jobs.TriedMethod, targets: dict[str, Dataset]) -> None:
        best = best_trial(run.outcomes)
        context = context_of(place := run.workspace)
        model = cleaned(run.with_controls(best), run.trials[best], place, context)
        summary = Summary.begin(self.data, name, self.setup, 0).replace(
            settings=run.trials[best].as_dict(),
            unseen_by="targets",
            concerns=self.results.about["concerns"],
        )
        result = of_our_classifier(
            summary,
            model.fitted,
            audited(model, context, place),
            context,
            place,
            Tests(list(targets.values())),
        )
        if devices.is_lead():
            with run_folder.writing(self.results.folder / name, (*AUDIT, *ANY_REPORT)) as draft:
                result.write(draft)
