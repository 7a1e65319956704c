"""The one training loop. It knows no method by name, and is handed the sources only."""

import hashlib
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from causal_jax._internal import devices, progress, storage
from causal_jax._internal.overlap import prefetch
from causal_jax.data.images import Images
from causal_jax.data.splits import Sources
from causal_jax.errors import DivergedError
from causal_jax.models.network import Network
from causal_jax.models.weights import named_weights, weights_digest, with_weights
from causal_jax.training import checkpoints as saved
from causal_jax.training import interrupts, selection
from causal_jax.training.cohort import Cohort, Search
from causal_jax.training.evaluation import stack, validate
from causal_jax.training.fitted import Fitted, Outcome
from causal_jax.training.log import Log
from causal_jax.training.protocol import GradientMethod
from causal_jax.training.record import RunRecord
from causal_jax.training.setup import Setup
from causal_jax.training.state import Logged, Observer, Terms

SAVE_SECONDS = 30.0
"""The time between checkpoints. A run that ends sooner is cheaper to repeat than to save."""
WATCH_EVERY = 10
"""Steps on images are queued this far ahead of the check on their losses."""


def train(
    method: GradientMethod,
    sources: Sources,
    setup: Setup,
    *,
    seed: int = 0,
    observer: Observer | None = None,
    checkpoints: Path | saved.Store | None = None,
    start: Network | None = None,
    log: Log | None = None,
) -> Fitted:
    """Trains one model on all devices.

    Args:
        method: the method and its settings.
        sources: the training and validation parts of the source domains.
        setup: the encoder and the budget.
        seed: decides the initial weights, the data order and every random draw.
        observer: sees a copy of the network at each check.
        checkpoints: a folder to save in and to resume from. Runs with other settings or data get
            other subfolders, so one folder can serve many.
        start: a network to go on from, in place of the one that the method builds.
        log: takes the loss terms and the validation figures.

    Raises:
        DivergedError: naming the step and the term.
    """
    store = saved.Store(checkpoints) if isinstance(checkpoints, Path) else checkpoints
    search = Search([method], sources, seed, observer, start, [log] if log else [])
    [[result]] = train_together([search], setup, store)
    if isinstance(result, DivergedError):
        raise result
    return result


def train_together(
    searches: Sequence[Search], setup: Setup, checkpoints: saved.Store | None = None
) -> list[list[Outcome]]:
    """Trains seeds × settings at once under `vmap`. A run that diverges stops no other."""
    return _Loop(searches, setup, checkpoints).run()


class _Loop:
    def __init__(
        self, searches: Sequence[Search], setup: Setup, checkpoints: saved.Store | None
    ) -> None:
        self.searches, self.setup = searches, setup
        self.method = searches[0].methods[0]
        self.cohort = Cohort(searches, setup)
        self.held_out = [s.sources.validation.at_most(setup.validate_on) for s in searches]
        self.records = {run: RunRecord() for run in np.ndindex(self.cohort.shape)}
        self.logs = {
            (seed, trial): log.of(sources=list(search.sources.train.domain_names), seed=search.seed)
            for seed, search in enumerate(searches)
            for trial, log in enumerate(search.logs)
        }
        self.folder = checkpoints and checkpoints.place(_identity(searches, setup))
        self.step = 0
        self.last_good: saved.SavedStep | None = None
        self.contents = _contents(searches) if self.folder else None
        if self.folder and (checkpoint := saved.restore(self.folder)):
            if checkpoint.progress.get("contents", self.contents) == self.contents:
                self._resume(checkpoint)
            else:
                saved.discard(self.folder)

    def run(self) -> list[list[Outcome]]:
        with (
            interrupts.deferred(self.folder is not None) as stop_requested,
            progress.bar(type(self.method).__name__, self.setup.steps, self.step) as advance,
        ):
            self._train(stop_requested, advance)
        state, _ = self.cohort.snapshot()
        return [self._results(seed, _pick(state.model, seed)) for seed in range(len(self.searches))]

    def _train(self, stop_requested: Callable[[], bool], advance: Callable[[int], None]) -> None:
        setup, data = self.setup, self.searches[0].sources.train
        stride = 1 if data.holds_images else math.gcd(setup.steps, setup.evaluate_every, 100)
        starts = range(self.step, setup.steps, stride)
        loaded = prefetch(lambda start: self.cohort.load(start, stride), starts)
        queued, saved_at, resumable = [], time.monotonic(), self.step > 0
        for start, batches in zip(starts, loaded, strict=True):
            queued.append(self.cohort.advance(start, batches))
            step = start + stride
            finished = step == setup.steps
            due = finished or step % setup.evaluate_every == 0
            if not due and step - self.step < WATCH_EVERY:
                continue
            advance(step - self.step)
            means = self._watch(step, queued)
            if due:
                self._check()
            self._note(means)
            if all(record.failure for record in self.records.values()):
                if self.folder and self.last_good:
                    saved.save(self.folder, self.last_good)
                return
            if self.folder:
                wishes = np.array([stop_requested(), time.monotonic() - saved_at > SAVE_SECONDS])
                stop, overdue = devices.from_all_hosts(wishes).max(axis=0)
                if stop or overdue or (finished and resumable):
                    saved.save(self.folder, self._checkpoint())
                    for log in list(self.logs.values())[:1]:  # They share one file.
                        log.save()
                    saved_at, resumable = time.monotonic(), True
                if stop:
                    raise KeyboardInterrupt

    def _watch(self, step: int, queued: list[Terms]) -> Terms:
        """Checks the terms of the queued steps, and gives their means, `[seeds, settings]`."""
        every = jax.tree.map(lambda *parts: np.concatenate(parts, 2), *devices.to_host(queued))
        for run, record in self.records.items():
            record.watch(self.step, _pick(_figures(every)["terms"], run), self.method.divergence)
        if self.step == 0 and step > 1:  # A curve starts where the untrained model was.
            self._note(jax.tree.map(lambda values: values[..., 0], every), step=1)
        self.step = step
        queued.clear()
        return jax.tree.map(lambda values: values.mean(axis=2), every)

    def _note(self, terms: Terms, step: int | None = None) -> None:
        """Adds a line to the log of each run, with the figures of a check at this step."""
        step = step or self.step
        for run, log in self.logs.items():
            found = jax.tree.map(float, _figures(_pick(terms, run)))
            checks = [check for check in self.records[run].history[-1:] if check["step"] == step]
            scores = {k: v for c in checks for k, v in c.items() if k in ("accuracy", "loss")}
            log.add(step, **found, validation=scores)

    def _check(self) -> None:
        """Validates every run, and lets its selection rule see the weights."""
        state, means = self.cohort.snapshot()
        swad = means is not None
        candidates = jax.tree.leaves(means if swad else state.model.network)
        for seed, search in enumerate(self.searches):
            networks = _pick(state.model.network, seed)
            if self.method.supervised:
                accuracy, loss = validate(networks, self.held_out[seed])
            for trial in range(self.cohort.shape[1]):
                record, weights = self.records[seed, trial], _pick(candidates, (seed, trial))
                if not all(np.isfinite(w).all() for w in weights):
                    record.fail(self.step, "the weights became NaN or infinite")
                if record.failure:
                    continue
                check: dict[str, Any] = {"step": self.step, "terms": record.terms}
                if self.method.supervised:
                    check["accuracy"] = float(accuracy[trial].mean())
                    check["loss"] = float(loss[trial].mean())
                if search.observer:
                    check["observed"] = search.observer(
                        jax.tree.map(np.copy, _pick(networks, trial))
                    )
                record.history.append(check)
                keep = selection.keep_valley if swad else selection.keep_best
                record.kept = keep(record.kept, record.history, weights)
        if self.folder and len(self.records) == 1 and not self.records[0, 0].failure:
            self.last_good = self._checkpoint((state, means))

    def _results(self, seed: int, models: Any) -> list[Outcome]:
        records = [self.records[seed, trial] for trial in range(self.cohort.shape[1])]
        last = [_pick(models, trial) for trial in range(len(records))]
        structure: Any = jax.tree.structure(models.network)
        chosen = [
            model.network if record.failure else structure.unflatten(record.kept["chosen"])
            for model, record in zip(last, records, strict=True)
        ]
        if self.method.swad:  # The average is what such a run ends with.
            for model, network in zip(last, chosen, strict=True):
                model.network = network
        accuracy = np.zeros((len(records), 0))
        if self.method.supervised:
            accuracy, _ = validate(stack(chosen), self.held_out[seed])
        return [
            record.error(self.folder if self.last_good else None)
            if record.failure
            else Fitted(chosen[i], last[i], accuracy[i], record.history)
            for i, record in enumerate(records)
        ]

    def _checkpoint(self, snapshot: Any = None) -> saved.SavedStep:
        state, means = snapshot or self.cohort.snapshot()
        records = list(self.records.values())
        arrays = named_weights({"state": state, "means": means, "kept": [r.kept for r in records]})
        runs = [
            record.progress() | {"history": list(record.history), "kept": list(record.kept)}
            for record in records
        ]
        return saved.SavedStep(self.step, arrays, {"runs": runs, "contents": self.contents})

    def _resume(self, checkpoint: saved.SavedStep) -> None:
        state, means = self.cohort.snapshot()
        weights = _pick(jax.tree.leaves(state.model.network), (0, 0))
        runs = checkpoint.progress["runs"]
        like = {
            "state": state,
            "means": means,
            "kept": [dict.fromkeys(r["kept"], weights) for r in runs],
        }
        found: Any = with_weights(like, checkpoint.arrays)
        self.cohort.set(jax.tree.leaves((found["state"], found["means"])))
        for index, run, kept in zip(list(self.records), runs, found["kept"], strict=True):
            self.records[index] = RunRecord(**run | {"kept": kept})
        self.step, self.last_good = checkpoint.step, checkpoint
        progress.note(f"Resuming {type(self.method).__name__} from step {self.step}")


def _figures(terms: Terms) -> dict[str, dict[str, Any]]:
    """The terms that are minimised, and those that are only logged."""
    logged = {name: term.value for name, term in terms.items() if isinstance(term, Logged)}
    return {"terms": {k: v for k, v in terms.items() if k not in logged}, "logged": logged}


def _pick(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf[index]), tree)


def _identity(searches: Sequence[Search], setup: Setup) -> str:
    """Names a cohort by all that decides its result, so that it resumes only itself."""
    digest = hashlib.sha256()
    for search in searches:
        for method in search.methods:
            digest.update(repr(jax.tree.map(lambda x: np.asarray(x).tolist(), method)).encode())
            digest.update(b"" if method.revision == "1" else method.revision.encode())
        for part in (search.sources.train, search.sources.validation):
            digest.update(part.sketch().encode())
        digest.update(weights_digest(search.start).encode() if search.start else b"")
    seeds = [search.seed for search in searches]
    return storage.fingerprint([digest.hexdigest(), seeds, setup.describe()])


def _contents(searches: Sequence[Search]) -> str:
    """Tells apart two cohorts of one name: a sketch does not read every image, or its window."""
    parts = [part for s in searches for part in (s.sources.train, s.sources.validation)]
    levels = [part.inputs.levels for part in parts if isinstance(part.inputs, Images)]
    return storage.fingerprint([[part.fingerprint() for part in parts], levels])
