"""Whatever takes steps leaves its curves, and a method may hold state of any kind."""

import json
import sys

import jax
import numpy as np
import pytest
import synthetic
from flax import nnx
from tensorboardX.proto.event_pb2 import Event

import causal_jax
from causal_jax.algorithms import GradientMethod, Logged, Model, cross_entropy, registry
from causal_jax.errors import DivergedError, InputError
from causal_jax.training import loop, presets
from causal_jax.training.log import Log

DATA = synthetic.features("abc")
SOURCES = synthetic.sources(DATA)


def lines(folder):
    return [json.loads(line) for line in (folder / "training.jsonl").read_text().splitlines()]


def fit(out, **options):
    return causal_jax.fit(DATA, out=out, **{"method": "erm", "trials": 1, "targets": "c"} | options)


class Counting(GradientMethod):
    """Its figures are known beforehand. `size` would move the weights if it were minimised."""

    def loss(self, model, batch, key):
        size = Logged(1e9 + 1e6 * (model.network(batch.inputs) ** 2).sum())
        more = {"step": 1.0 + batch.step, "twice": Logged(2.0 + 2 * batch.step), "size": size}
        return super().loss(model, batch, key) | more


def test_a_line_has_the_mean_since_the_last_and_logged_figures_are_not_minimised():
    seen = []
    run = loop.train(Counting(), SOURCES, synthetic.ON_FEATURES, log=Log(callback=seen.append))
    found = [(line["step"], line["terms"]["step"], line["logged"]["twice"]) for line in seen]
    assert found == [(1, 1, 2), (50, 25.5, 51), (100, 75.5, 151)]
    assert [line["validation"]["loss"] for line in seen[1:]] == [c["loss"] for c in run.history]
    plain = loop.train(GradientMethod(), SOURCES, synthetic.ON_FEATURES)
    np.testing.assert_allclose(run.network(DATA.inputs), plain.network(DATA.inputs), atol=1e-4)


def test_the_file_the_callback_tensorboard_and_the_report_agree(tmp_path):
    seen = []
    fit(tmp_path, method="cace-nd", trials=2, steps=200, callback=seen.append)
    assert sorted(map(str, lines(tmp_path))) == sorted(map(str, seen))
    assert {(line["trial"], line["step"]) for line in seen} == {
        (t, s) for t in (0, 1) for s in (1, 100, 200)
    }
    [events], values = list((tmp_path / "tensorboard").rglob("events.*")), []
    content = events.read_bytes()
    while content:  # A record is its length, a checksum, the event and another checksum.
        end = 12 + int.from_bytes(content[:8], "little")
        values += Event.FromString(content[12:end]).summary.value
        content = content[end + 4 :]
    drawn = [value.simple_value for value in values if value.tag.endswith("terms/contrast")]
    np.testing.assert_allclose(drawn, [line["terms"]["contrast"] for line in seen], rtol=1e-5)
    causal_jax.write_report(tmp_path)
    page = (tmp_path / "report.html").read_text()
    for name in ("cross-entropy", "contrast", "active triplets", "validation accuracy"):
        assert f'aria-label="{name} against the step"' in page


def test_folds_and_stages_are_named_and_a_solved_model_leaves_no_old_log(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    fit(tmp_path, method="pns", targets=(), settings={"segments": 2, "head_steps": 2})
    assert {line["stage"] for line in lines(tmp_path)} == {"head"}
    assert {"".join(line.get("left_out", "")) for line in lines(tmp_path)} == {"", "a", "b", "c"}
    fit(tmp_path, method="lda", overwrite=True)
    assert not [*tmp_path.rglob("training*"), *tmp_path.glob("tensorboard")]


def test_a_run_that_was_stopped_ends_with_the_whole_log(tmp_path, monkeypatch):
    def stop(line):
        if line["step"] == 300:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "stopped", callback=stop)
    fit(tmp_path / "stopped", callback=(later := []).append)
    fit(tmp_path / "whole")
    assert [line["step"] for line in later] == [300, 400]
    assert lines(tmp_path / "stopped") == lines(tmp_path / "whole")
    assert not (tmp_path / "stopped/checkpoints").exists()


def test_a_run_that_diverges_keeps_its_curve_and_is_not_in_the_way(tmp_path):
    with pytest.raises(DivergedError):
        fit(tmp_path, settings={"learning_rate": 1e9})
    [kept] = (tmp_path / "checkpoints").rglob("training.jsonl")
    assert lines(kept.parent)[0]["terms"]["cross-entropy"] < 2
    assert fit(tmp_path).summary["method"] == "erm"


class Stateful(GradientMethod):
    def build(self, task, rngs):
        network = task.network(rngs)
        norm, drop = nnx.BatchNorm(network.encoder.width, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)
        return Model(network, norm=norm, drop=drop, noise=rngs.fork())

    def loss(self, model, batch, key):
        z = model.drop(model.norm(model.network.encoder(batch.inputs)))
        drawn = Logged(jax.random.uniform(model.noise()))
        return {"risk": cross_entropy(model.network.head(z), batch.labels).mean(), "drawn": drawn}


def test_dropout_batch_norm_and_random_state_move_on_and_survive_a_stop(tmp_path, monkeypatch):
    def train(**more):
        return loop.train(Stateful(swad=True), SOURCES, synthetic.ON_FEATURES, **more)

    whole, checks = train(log=Log(callback=(seen := []).append)), iter([{}])
    assert len({line["logged"]["drawn"] for line in seen}) == 3
    assert abs(whole.last.norm.mean[...]).max() > 0.01
    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    with pytest.raises(StopIteration):
        train(checkpoints=tmp_path, observer=lambda network: next(checks))
    assert synthetic.same_weights(train(checkpoints=tmp_path).last, whole.last)


def test_dropout_inside_the_saved_network_is_refused():
    class Inside(GradientMethod):
        def build(self, task, rngs):
            network = task.network(rngs)
            network.encoder.body = nnx.Sequential(network.encoder.body, nnx.Dropout(0.5, rngs=rngs))
            return Model(network)

    with pytest.raises(InputError, match=r"encoder\.body.*Model\(network, name="):
        loop.train(Inside(), SOURCES, synthetic.ON_FEATURES)


@pytest.mark.parametrize("name", sorted(registry.METHODS))
def test_swad_keeps_the_rate_up_or_is_refused_where_no_step_is_taken(name):
    setup = presets.choose(DATA)
    if name in ("lda", "erm-balanced", "pns-balanced", "pns-parts"):
        with pytest.raises(InputError, match="leave it off"):
            registry.find(f"{name}-swad")
    else:
        plain, averaged = (registry.trials(n, setup, 0)[0] for n in (name, f"{name}-swad"))
        assert (plain.cosine, averaged.cosine, averaged.swad) == (True, False, True)
