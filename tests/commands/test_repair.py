"""Repairing small models that lean on the ground, and reading the result with its own runtime."""

import dataclasses
import json
import shlex
from pathlib import Path
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
import safetensors.numpy
import synthetic
from flax import nnx
from onnx import helper, numpy_helper
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax.backbones.hub import load_backbone
from causal_jax.commands.repair_rows import divided
from causal_jax.data import checks
from causal_jax.data.images import Images
from causal_jax.data.record import Subset
from causal_jax.data.splits import Sources
from causal_jax.errors import InputError
from causal_jax.evidence.records import Estimate
from causal_jax.foreign.fine_tuning import fine_tuned, their_tensors
from causal_jax.foreign.formats import open_model
from causal_jax.foreign.last_layer import Weights
from causal_jax.foreign.mending import in_place_of
from causal_jax.foreign.pixels import Overrides
from causal_jax.report import repairs, verdicts
from causal_jax.results.comparison import BALANCED, gain_in
from causal_jax.results.repair_record import Line, Repair
from causal_jax.results.result import read_summary
from causal_jax.training.setup import Setup
from causal_jax.training.workspace import Workspace

pytestmark = pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")
PLAIN = {"mean": [0], "std": [1], "size": 48}


def with_splits(columns=False):
    """The ground gives the class nine times in ten in training, and says nothing in the test."""
    parts = synthetic.scenes((0.9,), 120, 0), synthetic.scenes((0.5,), 110, 1)
    inputs, labels = (np.concatenate([getattr(p, k) for p in parts]) for k in ("inputs", "labels"))
    ground = np.concatenate([part.columns["ground"] for part in parts])
    data = causal_jax.Dataset.from_arrays(inputs, np.array(synthetic.CLASSES)[labels])
    subsets = np.repeat([Subset.TRAIN, Subset.TEST], list(map(len, parts)))
    return dataclasses.replace(data, parts=subsets, columns={"ground": ground} if columns else {})


FRESH = synthetic.scenes((0.0,), 60, 2)
"""In all of these the ground misleads."""


def features(x):
    """The square's green, the ground's blue, and the ground's green, from pixels of 0 to 1."""
    square = jnp.maximum(x[..., :1] - 0.6, 0)
    tint = (square * x[..., 1:2]).sum(axis=(1, 2)) / (square.sum(axis=(1, 2)) + 1e-6)
    return jnp.concatenate([tint, x[..., 1:].mean(axis=(1, 2))], axis=1)


CHEAT, HONEST = (np.float32([[20, 0, 9]]), [-12.9]), (np.float32([[20, 0, 0]]), [-9.41])


def graph(path, weights, last="Identity"):
    """`features`, and one output."""
    steps = [
        ("Split", ["x"], ["r", "g", "b"], {"axis": 1}),
        ("Sub", ["r", "red"], ["above"], {}),
        ("Relu", ["above"], ["square"], {}),
        ("Mul", ["square", "g"], ["green"], {}),
        ("GlobalAveragePool", ["green"], ["sum"], {}),
        ("GlobalAveragePool", ["square"], ["area"], {}),
        ("Add", ["area", "little"], ["some"], {}),
        ("Div", ["sum", "some"], ["tint"], {}),
        ("GlobalAveragePool", ["g"], ["gs"], {}),
        ("GlobalAveragePool", ["b"], ["bs"], {}),
        ("Concat", ["tint", "gs", "bs"], ["all"], {"axis": 1}),
        ("Flatten", ["all"], ["z"], {}),
        ("Gemm", ["z", "weight", "bias"], ["sums"], {"transB": 1}),
        (last, ["sums"], ["logits"], {}),
    ]
    held = {"red": 0.6, "little": 1e-9, "weight": weights[0], "bias": weights[1]}
    made = helper.make_graph(
        [helper.make_node(*step[:3], **step[3]) for step in steps],
        "tint",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 3, 48, 48])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.float32(each), name) for name, each in held.items()],
    )
    opsets = [helper.make_opsetid("", 13)]
    onnx.save(helper.make_model(made, opset_imports=opsets, ir_version=8), path)
    return path


def onnx_accuracy(path, data=FRESH):
    x = data.inputs.transpose(0, 3, 1, 2) / np.float32(255)
    [chances] = onnxruntime.InferenceSession(path).run(None, {"x": x})
    return ((chances[:, 0] > 0.5) == data.labels).mean()


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    return str(write_tiny_backbone(folder, "dinov2", patch_size=32, image_size=224))


def test_an_onnx_cheat_comes_back_honest_in_the_same_graph(tiny, tmp_path):
    original, out = graph(tmp_path / "m.onnx", CHEAT, "Sigmoid"), tmp_path / "run"
    before = original.read_bytes()
    data = with_splits()
    files = sorted(
        synthetic.write_folder(tmp_path / "d", data).rglob("*.png"), key=lambda f: f.name
    )
    done = causal_jax.repair(
        data.with_inputs(Images(files)), model=original, out=out, backbone=tiny, **PLAIN
    )
    assert original.read_bytes() == before
    assert onnx_accuracy(original) < 0.3 < 0.9 < onnx_accuracy(done.model)
    old, new = (onnx.load(path).graph for path in (original, done.model))
    assert old.node == new.node and old.initializer[:2] == new.initializer[:2]
    record = done.summary.repair
    assert "background" in record.removed and record.helped
    assert [s.removed for s in done.summary.shortcuts if s.name == "background"] == [True]
    assert causal_jax.compare(out / "before", out).lines == record.lines[:-1]
    assert record.gain.name == record.lines[-1].name == "background, swapped"
    assert "The repair helped" in causal_jax.write_report(out)
    assert "The repair helped" in causal_jax.write_report(out, images=False)
    assert open_model(out / "model", Overrides(**PLAIN)).name == str(done.model)

    with pytest.raises(InputError, match="would replace"):
        causal_jax.repair(with_splits(), model=done.model, out=out, overwrite=True, **PLAIN)
    with pytest.raises(InputError, match="holds a repair"):
        causal_jax.audit(with_splits(), model=original, out=out, overwrite=True, **PLAIN)
    (out / "model" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt would be replaced"):
        causal_jax.repair(with_splits(), model=original, out=out, overwrite=True, **PLAIN)


def test_an_honest_model_is_left_as_it_is(tmp_path):
    original = graph(tmp_path / "m.onnx", HONEST)
    done = causal_jax.repair(
        with_splits(True), model=original, out=tmp_path / "run", backbone="none", **PLAIN
    )
    assert done.model.read_bytes() == original.read_bytes()
    assert "Nothing was repaired" in causal_jax.write_report(tmp_path / "run")


def test_an_audits_advice_is_a_repair_that_runs(command, tmp_path):
    data, original = with_splits(True), graph(tmp_path / "m.onnx", CHEAT, "Sigmoid")
    np.savez("d.npz", features=data.inputs, labels=data.labels, parts=data.parts, **data.columns)
    assert not command("audit d.npz --model m.onnx --mean 0 --std 1 --backbone none --out a")[0]
    summary = read_summary(tmp_path / "a")[0]
    words = shlex.split(verdicts.next_step(summary, "a").command)
    code, shown = command(" ".join([*words[1:], "--json"]))
    assert not code and json.loads(shown)["repair"]["removed"] == ["column:ground"]
    assert onnx_accuracy(tmp_path / "a-round-2" / "model" / original.name) > 0.9


def stamped(seed, *, reverse=False):
    """Every dog has a stamp, and no cat has, on a ground that tells nothing."""
    data, rng = synthetic.scenes((0.5,), 150, seed), np.random.default_rng(seed)
    images = np.array([np.roll(x, rng.integers(9, size=2), (0, 1)) for x in data.inputs])
    pattern = np.random.default_rng(9).random((7, 7)) < 0.5
    ground = images[..., 0] < 150
    ramp = np.linspace((60, 3, 60), (60, 240, 60), 48)[:, None] + rng.uniform(-3, 3, images.shape)
    images[ground] = ramp[ground]
    for row in np.flatnonzero(data.labels != reverse):
        images[row, :7, 10:38][np.tile(pattern, 4)] = 100, 100, 255
    return dataclasses.replace(data, inputs=images, columns={})


READS_THE_STAMP = np.float32([[20, 0, 400]]), [-9.41 - 400 * 0.273]


def test_a_model_that_reads_a_stamp_fails_the_check_until_it_is_mended_or_the_stamp_accepted(
    command,
):
    data, reverse = stamped(0), stamped(1, reverse=True)
    np.savez("d.npz", features=data.inputs, labels=data.labels)
    graph("m.onnx", READS_THE_STAMP, "Sigmoid"), graph("honest.onnx", HONEST, "Sigmoid")
    told = "d.npz --mean 0 --std 1 --backbone none --json"
    check = f"audit {told} --fail-on shortcut --overwrite --out"

    def run(line):
        code, shown = command(line)
        return code, json.loads(shown)

    code, summary = run(f"{check} a --model m.onnx")
    assert (code, summary["shortcuts"][0]["name"]) == (3, "mark")
    assert summary["test"]["accuracy"] > 0.95, "nothing but a swap could have shown it"
    assert command(f"{check} a --model honest.onnx")[0] == 0

    code, summary = run(f"repair {told} --model m.onnx --out r")
    record = summary["repair"]
    assert record["removed"] == record["swapped"] == ["mark"]
    assert record["helped"] and record["gain"]["name"] == "mark, swapped"
    assert onnx_accuracy("m.onnx", reverse) < 0.1 < 0.9 < onnx_accuracy("r/model/m.onnx", reverse)
    assert command(f"{check} a --model r/model")[0] == 0

    assert command(f"{check} accepted --model m.onnx --accept mark")[0] == 0
    assert command(f"{check} a --model m.onnx --review accepted/review.json")[0] == 0
    _, summary = run(f"repair {told} --model m.onnx --review accepted --out kept")
    assert summary["repair"]["removed"] == []
    assert Path("kept/model/m.onnx").read_bytes() == Path("m.onnx").read_bytes()

    assert command(f"{check} rejected --model m.onnx --ignore mark")[0] == 3
    _, summary = run(f"repair {told} --model m.onnx --review rejected --out gone")
    assert summary["repair"]["removed"] == ["mark"] and summary["repair"]["helped"]


def test_a_question_is_not_acted_on_unasked(tmp_path):
    """The doctor sees the true cause, and so goes with the model's answers."""
    data, original = synthetic.scenes((0.5,), 250, signal=6), graph(tmp_path / "m.onnx", HONEST)
    tint = np.asarray(features(data.inputs / 255))[:, 0]
    data = dataclasses.replace(data, columns={"doctor": (tint > np.median(tint)).astype(str)})
    done = causal_jax.repair(data, model=original, out=tmp_path / "run", backbone="none", **PLAIN)
    assert "column:doctor" in [each.name for each in done.summary.open]
    assert done.model.read_bytes() == original.read_bytes()


class Net(nnx.Module):
    def __init__(self):
        self.last = nnx.Linear(3, 2, rngs=nnx.Rngs(0))
        self.unused = nnx.Linear(2, 2, rngs=nnx.Rngs(0))
        self.last.kernel[...] = jnp.array([0 * CHEAT[0][0], CHEAT[0][0]]).T
        self.last.bias[...] = jnp.array([0, *CHEAT[1]])

    def __call__(self, x):
        return nnx.softmax(self.last(features(x)))


def test_a_flax_module_comes_back_as_a_mended_copy():
    net = Net()
    done = causal_jax.repair(
        with_splits(True), model=net, ignore="column:ground", backbone="none", **PLAIN
    )
    old, new = ((m(FRESH.inputs / 255).argmax(1) == FRESH.labels).mean() for m in (net, done.model))
    assert old < 0.3 < 0.9 < new


def test_what_cannot_be_mended_is_refused_by_name(tmp_path):
    data, told = with_splits(), {"backbone": "none", "out": tmp_path / "run"}
    with pytest.raises(InputError, match="no weights to mend"):
        causal_jax.repair(data, model=lambda x: x[:, 0, 0, :2], size=48, **told)
    with pytest.raises(InputError, match="ends in Tanh"):
        causal_jax.repair(data, model=graph(tmp_path / "m.onnx", CHEAT, "Tanh"), **told, **PLAIN)
    with pytest.raises(InputError, match="--fine-tune trains a"):
        causal_jax.repair(data, model=Net(), fine_tune=True, **told, **PLAIN)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "shares", [(1, 0, 0, 0), (0, 6, 0, 4), (0, 6, 3, 1), (0, 5, 5, 0), (0, 0, 0, 1)]
)
def test_no_patient_that_is_scored_was_trained_on_or_chose_anything(shares):
    rng, data = np.random.default_rng(0), synthetic.features("a", each=200)
    parts = rng.choice(4, len(data), p=np.divide(shares, sum(shares)))
    patients = np.where(rng.random(len(data)) < 0.9, 1000 * parts, 0) + rng.integers(200, size=600)
    data = checks.review(dataclasses.replace(data, parts=parts, groups=patients)).data
    train, choose, score, _ = divided(data, 0, choosing=True)
    scored = set(patients[score.rows])
    assert scored and not scored & set(patients[np.r_[train.numbers, choose.numbers]])
    taught = set(patients[parts == Subset.TRAIN])
    assert not taught & (scored | set(patients[choose.numbers]))


@pytest.mark.parametrize("bias", [True, False])
def test_new_rows_take_their_places_among_other_outputs(bias):
    rng = np.random.default_rng(0)
    z = np.column_stack([rng.normal(size=(200, 4)), np.full(200, 3.0)])
    old = Weights(rng.normal(size=(5, 5)), rng.normal(size=5) if bias else None)
    new = Weights(rng.normal(size=(2, 5)), rng.normal(size=2))
    found = in_place_of(old, new, [3, 1], z)(z)
    np.testing.assert_allclose(found[:, [0, 2, 4]], old(z)[:, [0, 2, 4]], atol=1e-9)
    np.testing.assert_allclose(found[:, [3, 1]].sum(1), old(z)[:, [3, 1]].sum(1), atol=1e-9)
    assert (found[:, [3, 1]].argmax(axis=1) == new(z).argmax(axis=1)).all()


def test_a_model_that_merely_turns_its_answers_round_has_not_helped():
    def lines(*pairs):
        names = "All", BALANCED, "cat", "dog", "background, where it misleads"
        return [
            Line(name, 99, [Estimate(x, x, x) for x in (a, b)], [Estimate(b - a, b - a - 0.1, 1)])
            for name, (a, b) in zip(names, pairs, strict=True)
        ]

    assert gain_in(lines(*[(0.8, 0.2)] * 4, (0.3, 0.7))) is None
    assert gain_in(lines(*[(0.8, 0.78)] * 4, (0.3, 0.7))).name.startswith("background")


def classifier(folder, kind):
    folder = write_tiny_backbone(folder, kind)
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    width = load_backbone(folder, size=32).grid[2] * (2 if kind == "dinov2" else 1)
    name = "classifier.1" if kind == "resnet" else "classifier"
    last = {f"{name}.weight": np.zeros((2, width), "f4"), f"{name}.bias": np.zeros(2, "f4")}
    safetensors.numpy.save_file(tensors | last, folder / "model.safetensors")
    return folder


@pytest.mark.parametrize(
    "kind", ["dinov2", *(pytest.param(k, marks=pytest.mark.slow) for k in ("resnet", "siglip"))]
)
@pytest.mark.usefixtures("full_precision")
def test_fine_tuned_weights_go_back_into_their_own_checkpoint(tmp_path, kind):
    told = Overrides(**PLAIN | {"size": 32})
    layer = open_model(classifier(tmp_path / "old", kind), told).last_layer()
    images = (data := synthetic.scenes(each=4, side=32)).inputs
    head = Weights(
        np.random.default_rng(0).normal(size=layer.weights.weight.shape).astype("f4"),
        np.zeros(2, "f4"),
    )
    body = fine_tuned(layer.body(), head, Workspace(Sources(data, data), Setup()), 30)
    (new := tmp_path / "new").mkdir()
    layer.save(new, head, tensors := their_tensors(body))
    intended = head(np.asarray(body.backbone(images))[:, body.reads])
    np.testing.assert_allclose(open_model(new, told).function(images), intended, atol=1e-3)
    assert np.abs(head(layer.features(images)) - intended).max() > 0.01
    assert not [name for name in tensors if "running" in name or "position" in name]


@pytest.mark.parametrize("name", ["module", "traced.pt", "program.pt2", "weights.pth"])
def test_pytorchs_formats_come_back_as_they_came(tmp_path, name):
    torch, timm = pytest.importorskip("torch"), pytest.importorskip("timm")
    module, x = timm.create_model("test_resnet", num_classes=1).eval(), torch.rand(2, 3, 48, 48)
    torch.jit.trace(module, x).save(tmp_path / "traced.pt")
    torch.export.save(torch.export.export(module, (x,)), tmp_path / "program.pt2")
    torch.save({"state_dict": module.state_dict(), "epoch": 3}, tmp_path / "weights.pth")
    told, before = Overrides(**PLAIN, architecture="test_resnet"), module(x).detach()
    layer = open_model(module if name == "module" else tmp_path / name, told).to_mend(FRESH)
    (out := tmp_path / "out").mkdir()
    given = layer.save(out, Weights(-2 * layer.weights.weight, -2 * layer.weights.bias), {}).model
    if name == "weights.pth":
        content, given = (
            torch.load(out / name),
            timm.create_model("test_resnet", num_classes=1).eval(),
        )
        given.load_state_dict(content["state_dict"])
        assert content["epoch"] == 3
    elif name != "module":
        given = (
            torch.jit.load(out / name)
            if name == "traced.pt"
            else torch.export.load(out / name).module()
        )
    np.testing.assert_allclose(given(x).detach(), -2 * before, atol=1e-4)
    assert torch.equal(module(x), before)


def test_a_repair_names_the_group_that_fell_most():
    def line(name, before, after):
        rates = [Estimate(x, x - 0.05, x + 0.05) for x in (before, after, after - before)]
        return Line(name, 100, rates[:2], rates[2:])

    lines = [line(BALANCED, 0.6, 0.7), line("a", 0.9, 0.8), line("b", 0.8, 0.5)]
    done = {
        "runtime": "",
        "gap": 0,
        "removed": ["mark"],
        "swapped": [],
        "trained": "",
        "examples": 1,
    }
    for some, says in ((lines, True), ([lines[0], line("c", 0.9, 0.88)], False)):
        repair = Repair(**done, lines=some, helped=True, gain=some[0])
        text = " ".join(repairs.sentences(SimpleNamespace(repair=repair), "run"))
        assert ("fell most on “b”, from 80% to 50%" in text) == ("fell" in text) == says


def test_a_result_that_is_worse_is_thrown_away(tmp_path):
    """Without the cue that was named, nothing tells the class."""
    data, original = with_splits(), graph(tmp_path / "m.onnx", HONEST)
    z = np.asarray(features(data.inputs / 255))
    data = dataclasses.replace(
        data,
        columns={"doctor": (z[:, 0] > np.median(z[:, 0])).astype(str)},
    )
    done = causal_jax.repair(
        data, model=original, ignore="column:doctor", out=tmp_path / "run", backbone="none", **PLAIN
    )
    worse = done.summary.repair.lines[1].change[0].high < 0 and not done.summary.repair.gain
    assert worse and done.model.read_bytes() == original.read_bytes()
    assert "was undone" in causal_jax.write_report(tmp_path / "run")
