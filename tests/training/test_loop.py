import dataclasses
import errno
import os
import signal

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import synthetic

from causal_jax.algorithms import GradientMethod, Task
from causal_jax.algorithms.erm import ERM, LinearERM
from causal_jax.algorithms.group_dro import GroupDRO
from causal_jax.data.batches import Batches
from causal_jax.errors import DataWarning, DivergedError, StorageError
from causal_jax.training import checkpoints, loop
from causal_jax.training.cohort import Search
from causal_jax.training.loop import train, train_together
from causal_jax.training.selection import valley

DATA = synthetic.features("ab", noise=2.5)
SOURCES = synthetic.sources(DATA)
SETUP = dataclasses.replace(synthetic.ON_FEATURES, steps=100, evaluate_every=10)


class Bomb(GradientMethod):
    at: float = 34.0
    to: float = np.nan

    def loss(self, model, batch, key):
        fuse = jnp.where(batch.step >= self.at, self.to, 0.0)
        return super().loss(model, batch, key) | {"fuse": fuse}


def stop_at(check, number=signal.SIGINT):
    checks = iter(range(1, 1000))

    def observe(network):
        if next(checks) == check:
            os.kill(os.getpid(), number)

    return observe


def test_it_is_adam_with_l2_on_the_batches_in_order():
    algorithm = LinearERM(learning_rate=0.01, weight_decay=0.1, cosine=True)
    task, data = Task.of(SOURCES.train, SETUP), SOURCES.train
    weights = np.vstack(algorithm.init(jax.random.key(0), task).model.network.head.weights()[0])
    first = second = 0
    for step, rows in enumerate(Batches(data, SETUP.batch_size, 0).rows(0, 100)):
        x = np.c_[(data.inputs[rows] - task.mean) / task.scale, np.ones(len(rows))]
        chances = np.exp(x @ weights) / np.exp(x @ weights).sum(axis=1, keepdims=True)
        gradient = x.T @ (chances - np.eye(3)[data.labels[rows]]) / len(rows) + 0.1 * weights
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        direction = (
            first / (1 - 0.9 ** (step + 1)) / (np.sqrt(second / (1 - 0.999 ** (step + 1))) + 1e-8)
        )
        weights = weights - 0.01 * (1 + np.cos(np.pi * step / 100)) / 2 * direction
    found = train(algorithm, SOURCES, SETUP).last.network.head.weights()[0]
    np.testing.assert_allclose(np.vstack(found), weights, atol=1e-4)


def test_runs_trained_together_equal_runs_trained_alone():
    settings = [ERM(learning_rate=rate) for rate in (1e-3, 1e-2)]
    searches = [Search(settings, synthetic.sources(DATA, seed), seed) for seed in (0, 1)]
    for search, runs in zip(searches, train_together(searches, SETUP), strict=True):
        for algorithm, run in zip(settings, runs, strict=True):
            alone = train(algorithm, search.sources, SETUP, seed=search.seed)
            losses = [[check["loss"] for check in r.history] for r in (run, alone)]
            np.testing.assert_allclose(*losses, rtol=1e-3)


def test_it_keeps_the_weights_with_the_best_validation():
    run = train(ERM(learning_rate=0.3), SOURCES, SETUP)
    accuracies = [check["accuracy"] for check in run.history]
    assert run.validation.mean() == pytest.approx(max(accuracies))
    assert max(accuracies) > accuracies[-1]


def test_an_observer_cannot_change_the_run():
    def vandal(network):
        network.head.layers[0].kernel.get_value()[:] = 0
        return {"seen": 1}

    watched, plain = train(ERM(), SOURCES, SETUP, observer=vandal), train(ERM(), SOURCES, SETUP)
    assert watched.history[0]["observed"] == {"seen": 1}
    assert synthetic.same_weights(watched.network, plain.network)


def test_swad_averages_every_step_in_the_valley():
    kernels = []
    every_step = dataclasses.replace(SETUP, evaluate_every=1)
    train(
        ERM(learning_rate=0.03),
        SOURCES,
        every_step,
        observer=lambda n: kernels.append(n.head.weights()[0][0]),
    )
    run = train(ERM(learning_rate=0.03, swad=True), SOURCES, SETUP)
    inside = valley([check["loss"] for check in run.history])
    assert 1 < len(inside) < 10
    expected = np.mean(kernels[10 * inside.start : 10 * inside.stop], axis=0)
    np.testing.assert_allclose(run.network.head.weights()[0][0], expected, atol=1e-4)


@pytest.mark.parametrize("value", [np.nan, 1e9])
def test_divergence_names_the_step_and_the_term_and_keeps_a_good_checkpoint(tmp_path, value):
    with pytest.raises(DivergedError, match=r"step 35: the fuse term .* last good checkpoint"):
        train(Bomb(to=value), SOURCES, SETUP, checkpoints=tmp_path)
    kept = checkpoints.restore(next(tmp_path.iterdir()))
    assert kept.step == 30
    assert all(np.isfinite(array).all() for array in kept.arrays.values())


def test_a_run_that_diverges_stops_no_other():
    [[bad, good]] = train_together([Search([Bomb(), Bomb(at=1e6)], SOURCES, 0)], SETUP)
    assert isinstance(bad, DivergedError)
    assert good.history[-1]["step"] == 100


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first_and_the_run_resumes_exactly(tmp_path, number):
    algorithm, seen = GroupDRO(swad=True, learning_rate=0.03), []
    before = signal.signal(number, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            train(algorithm, SOURCES, SETUP, observer=stop_at(8, number), checkpoints=tmp_path)
    finally:
        signal.signal(number, before)
    resumed = train(algorithm, SOURCES, SETUP, observer=seen.append, checkpoints=tmp_path)
    alone = train(algorithm, SOURCES, SETUP, observer=lambda network: None)
    assert len(seen) == 2
    assert resumed.history == alone.history
    assert synthetic.same_weights((resumed.network, resumed.last), (alone.network, alone.last))


def test_a_half_written_checkpoint_falls_back_to_the_one_before(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    setup, seen = dataclasses.replace(SETUP, steps=30), []
    whole = train(ERM(), SOURCES, setup, checkpoints=tmp_path)
    for file in tmp_path.glob("*/30/arrays/**/*"):
        if file.is_file():
            file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.warns(DataWarning, match="damaged"):
        resumed = train(ERM(), SOURCES, setup, observer=seen.append, checkpoints=tmp_path)
    assert len(seen) == 1
    assert synthetic.same_weights(resumed.last, whole.last)


def test_other_settings_never_resume_a_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    setup = dataclasses.replace(SETUP, steps=10)
    train(ERM(), SOURCES, setup, checkpoints=tmp_path)
    other = train(ERM(learning_rate=0.1), SOURCES, setup, checkpoints=tmp_path)
    assert synthetic.same_weights(other.last, train(ERM(learning_rate=0.1), SOURCES, setup).last)


def test_a_full_disk_is_named_and_keeps_the_earlier_checkpoint(tmp_path, monkeypatch):
    checkpoints.save(tmp_path, checkpoints.SavedStep(1, {"w": np.ones(2)}, {}))

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StorageError, match="disk is full"):
        checkpoints.save(tmp_path, checkpoints.SavedStep(2, {"w": np.zeros(2)}, {}))
    assert checkpoints.restore(tmp_path).arrays["w"].tolist() == [1, 1]


def test_bfloat16_computes_the_body_and_keeps_float32_weights():
    sources = synthetic.sources(synthetic.images())
    low, full = (
        train(
            ERM(learning_rate=5e-3), sources, dataclasses.replace(synthetic.ON_IMAGES, precision=p)
        )
        for p in ("bfloat16", "float32")
    )
    assert low.network.head.weights()[0][0].dtype == np.float32
    assert low.validation.mean() > 0.9
    assert not synthetic.same_weights(low.last, full.last)
