"""Auditing models whose rule is known, on data in which the ground no longer tells the class."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import synthetic
from PIL import Image
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax.backbones.hub import load_backbone
from causal_jax.data.record import Dataset, Subset
from causal_jax.errors import InputError
from causal_jax.foreign.formats import open_model
from causal_jax.foreign.pixels import Overrides
from causal_jax.suspects.pasting import paste

pytestmark = pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")
FAIR = synthetic.scenes((0.5,), each=150, seed=1, signal=8)
CONFLICTING = (FAIR.columns["ground"] == "water") != FAIR.labels


def honest(images):
    tints = [image[image[..., 0] > 195][:, 1] for image in images]
    tints = [each.mean() - 120 if len(each) else 0 for each in tints]
    return np.outer(tints, [-1, 1])


def cheat(images):
    return honest(images) + np.outer(np.where(images[:, 0, 0, 2] > 100, 9, -9), [-1, 1])


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Parts come from a backbone at 224 pixels, where this one has 7 × 7 patches."""
    folder = tmp_path_factory.mktemp("tiny")
    return str(write_tiny_backbone(folder, "dinov2", patch_size=32, image_size=224))


def test_a_cheat_is_caught_within_its_calls_and_an_honest_model_is_cleared(tiny, tmp_path):
    calls, data = [], dataclasses.replace(FAIR, columns={})
    found = causal_jax.audit(
        data,
        model=lambda x: calls.append(len(x)) or cheat(x),
        size=48,
        backbone=tiny,
        draws=600,
        out=tmp_path,
    )
    assert (background := found.shortcuts[0]).name == "background"
    truth = (cheat(FAIR.inputs).argmax(axis=1) == FAIR.labels)[CONFLICTING].mean()
    assert background.conflicting.value == pytest.approx(truth, abs=0.1)
    assert background.effect.control.value > background.effect.swapped.value + 0.2
    assert sum(calls) <= 600
    assert "[background]" in causal_jax.write_report(tmp_path)
    assert causal_jax.audit(data, model=honest, size=48, backbone=tiny, draws=600).shortcuts == []


def answers(right, paths):
    said = np.array(FAIR.classes)[np.where(right, FAIR.labels, 1 - FAIR.labels)]
    rows = (f"{path},{label}" for path, label in zip(paths, said, strict=True))
    Path("answers.csv").write_text("\n".join(["path,label", *rows]))
    return "answers.csv"


def test_answers_alone_show_the_column_that_explains_the_errors_and_random_ones_show_none(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    data, rng = FAIR.with_inputs(np.eye(300)), np.random.default_rng(0)

    def found(chance):
        table = answers(rng.random(300) < chance, [f"z.npz#{row}" for row in range(300)])
        return causal_jax.audit(data, predictions=table)

    assert [s.name for s in found(np.where(CONFLICTING, 0.5, 0.95)).shortcuts] == ["column:ground"]
    assert sum(bool(found(0.8).shortcuts) for _ in range(8)) <= 1
    assert "as on training images" in found(1).concerns[0]
    data = dataclasses.replace(data, parts=np.full(300, Subset.TRAIN))
    with pytest.raises(InputError, match="nothing honest is left"):
        found(0.8)


def test_the_command_matches_paths_by_their_endings(command, tiny):
    files = sorted(synthetic.write_folder(Path("d"), FAIR).rglob("*.png"), key=lambda f: f.name)
    right = cheat(FAIR.inputs).argmax(axis=1) == FAIR.labels
    table = answers(right, [f"C:\\elsewhere\\{file.parent.name}\\{file.name}" for file in files])
    code, shown = command(f"audit d --predictions {table} --backbone {tiny} --out run")
    assert code == 0
    assert "--ignore background" in shown
    assert json.loads(Path("run/summary.json").read_text())["shortcuts"][0]["removed"] is False


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": lambda x: -honest(x)}, "try --classes dog,cat"),
        ({"model": lambda x: np.ones((len(x), 2))}, "check --size, --mean and --std"),
        ({"model": lambda x: np.ones((len(x), 5))}, "gives 5 scores"),
        ({"model": lambda x: x.cuda()}, "failed on uint8 images"),
        ({"model": honest, "mean": [0.5]}, "leave out --mean"),
        ({}, "--model"),
    ],
)
def test_a_model_that_is_wrongly_described_is_stopped_with_the_likely_cause(options, message):
    with pytest.raises(InputError, match=message):
        causal_jax.audit(FAIR, size=48, **options)


@pytest.mark.parametrize(
    ("kind", "layer", "reads"), [("resnet", "classifier.1", 32), ("vit", "classifier", 16)]
)
@pytest.mark.usefixtures("full_precision")
def test_a_hub_classifier_is_read_with_its_own_size_and_order_of_classes(
    tmp_path, kind, layer, reads
):
    write_tiny_backbone(tmp_path, kind, id2label={"1": "tabby, Cat", "0": "dog"}, image_size=32)
    weight, file = np.random.default_rng(0).normal(size=(2, reads)), tmp_path / "model.safetensors"
    head = {f"{layer}.weight": weight, f"{layer}.bias": np.ones(2)}
    safetensors.numpy.save_file(safetensors.numpy.load_file(file) | head, file)
    images = FAIR.inputs[:2, :32, :32]
    expected = np.asarray(load_backbone(tmp_path, size=32)(images))[:, :reads] @ weight.T + 1
    found = open_model(tmp_path, Overrides()).logits(Dataset.from_arrays(images, ["cat", "dog"]))
    np.testing.assert_allclose(found[:, :2], expected[:, ::-1], atol=1e-3)


def test_an_onnx_file_gets_its_pixels_as_pytorch_would_give_them(tmp_path):
    from onnx import TensorProto, helper

    x, y = (
        helper.make_tensor_value_info(n, TensorProto.FLOAT, s)
        for n, s in (("x", [1, 3, 8, 8]), ("y", None))
    )
    graph = helper.make_graph([helper.make_node("GlobalAveragePool", ["x"], ["y"])], "g", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    found = open_model(tmp_path / "m.onnx", Overrides(mean=[0.5], std=[1, 2, 4])).scores(
        list(map(Image.fromarray, FAIR.inputs[:3]))
    )
    expected = (FAIR.inputs[:3].mean(axis=(1, 2)) / 255 - 0.5) / [1, 2, 4]
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_a_composite_has_one_object_and_the_donors_is_painted_out():
    image, donor = np.full((32, 32, 3), 200, np.uint8), np.full((32, 32, 3), 50, np.uint8)
    mask, its_own = np.zeros((2, 8, 8), bool)
    mask[:3, :3] = its_own[5:7, 5:7] = True
    donor[20:28, 20:28] = 255
    found = paste(image, mask, donor, its_own)
    assert (found[:8, :8] == 200).all()
    assert (found[16:] == 50).all()


@pytest.mark.parametrize("head", [None, causal_jax.Head(np.eye(16, 3), np.zeros(3))])
def test_score_shows_the_images_that_its_paths_name(tmp_path, head):
    data = synthetic.features("a", each=8)
    for row in range(24):
        Image.new("RGB", (8, 8), (row, 0, 0)).save(tmp_path / f"{row}.png")
    paths = [f"{row}.png" for row in range(24)]
    np.savez(tmp_path / "z.npz", features=data.inputs, labels=data.labels, paths=paths)
    causal_jax.score(
        tmp_path / "z.npz", head=head, segments=2, out=tmp_path, then=causal_jax.write_report
    )
    assert "data:image/jpeg" in (tmp_path / "report.html").read_text(encoding="utf-8")
