"""A model is read as it states, and what it doesn't state is asked for."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import synthetic
from flax import nnx
from onnx import helper, numpy_helper
from PIL import Image

import causal_jax
from causal_jax import Dataset
from causal_jax.backbones.hub import stated_normalisation
from causal_jax.backbones.pixels import Pixels
from causal_jax.errors import DataWarning, InputError
from causal_jax.foreign.formats import open_model
from causal_jax.foreign.outputs import columns_of
from causal_jax.foreign.pixels import Overrides

IMAGES = (
    np.random.default_rng(0).integers(0, 256, (40, 1, 1, 3), np.uint8).repeat(8, 1).repeat(8, 2)
)
MEANS, PLAIN = IMAGES.mean(axis=(1, 2)), Overrides(mean=[0], std=[1])
NAMES = np.array(["red", "green", "blue"])


def graph(folder, weight=None, shape=("n", 3, 4, 6), last="Identity", **about):
    """Its scores are the mean of each channel, times `weight`. An embedding comes out first."""
    nodes = [
        helper.make_node("ReduceMean", ["x"], ["embedding"], axes=[2, 3], keepdims=0),
        helper.make_node("MatMul", ["embedding", "weight"], ["sums"]),
        helper.make_node(last, ["sums"], ["logits"]),
    ]
    x, *outputs = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, sides)
        for name, sides in (("x", shape), ("embedding", None), ("logits", None))
    )
    weights = [
        numpy_helper.from_array(np.float32(np.eye(3) if weight is None else weight), "weight")
    ]
    made = helper.make_graph(nodes, "means", [x], outputs, weights)
    model = helper.make_model(made, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, about)
    onnx.save(model, folder / "m.onnx")
    return folder / "m.onnx"


def scores(model, overrides=Overrides()):  # noqa: B008
    return open_model(model, overrides).scores(list(map(Image.fromarray, IMAGES)))


def test_an_onnx_files_metadata_and_neighbours_are_followed(tmp_path):
    stated = {"Image.BitmapPixelFormat": "Bgr8", "Image.NominalPixelRange": "Normalized_1_1"}
    np.testing.assert_allclose(
        scores(graph(tmp_path, **stated)), MEANS[:, ::-1] / 127.5 - 1, atol=1e-5
    )
    stated = {"size": 5, "image_mean": 100, "image_std": 50, "do_rescale": False}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(stated))
    (tmp_path / "labels.txt").write_text("\ufeffred\r\ngreen\r\nblue\r\n\r\n", encoding="utf-8")
    free = graph(tmp_path, shape=("n", "c", "h", "w"))
    np.testing.assert_allclose(scores(free), (MEANS - 100) / 50, atol=1e-4)
    assert open_model(free, Overrides()).outputs == list(NAMES)


@pytest.mark.parametrize("last", ["Sigmoid", "Identity"])
def test_one_score_is_the_second_classes(tmp_path, last):
    found = scores(graph(tmp_path, [[1], [-1], [0]], last=last), PLAIN)
    assert (found.argmax(axis=1) == (MEANS[:, 0] > MEANS[:, 1])).all()


@pytest.mark.parametrize(
    ("overrides", "message"), [(Overrides(size=8), "pass --mean and --std"), (PLAIN, "pass --size")]
)
def test_what_a_model_does_not_state_is_asked_for(tmp_path, overrides, message):
    for model in (graph(tmp_path, shape=("n", 3, "h", "w")), nnx.Linear(3, 3, rngs=nnx.Rngs(0))):
        with pytest.raises(InputError, match=message):
            open_model(model, overrides)


@pytest.mark.parametrize(
    ("pixels", "box"),
    [
        (Pixels.of_timm({"input_size": [3, 20, 20], "crop_pct": 0.5}), (22, 10, 42, 30)),
        (
            Pixels.of_transformers(
                {"image_processor_type": "ConvNextImageProcessor", "size": 20, "crop_pct": 0.5}
            ),
            (21, 10, 41, 30),
        ),
        (
            Pixels.of_transformers(
                {
                    "image_processor_type": "BitImageProcessor",
                    "size": {"shortest_edge": 40},
                    "crop_size": 30,
                }
            ),
            (16, 5, 46, 35),
        ),
    ],
)
def test_the_middle_is_cut_out_as_each_library_does(pixels, box):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 63, 3), np.uint8))
    assert np.array_equal(pixels.sized(image), image.crop(box))


def test_what_is_stated_and_not_supported_is_refused_by_name():
    with pytest.raises(InputError, match="crop_mode='border'"):
        Pixels.of_timm({"crop_mode": "border"})
    with pytest.raises(InputError, match="EfficientNetImageProcessor"):
        Pixels.of_transformers({"image_processor_type": "EfficientNetImageProcessor"})
    assert stated_normalisation({"do_normalize": False, "rescale_factor": 2 / 255})[1] == (0.5,) * 3


def test_a_whole_name_beats_an_alias_and_one_on_two_outputs_is_refused():
    assert columns_of(["jay", "wren"], ["wren, jay", "Jay"], 2, "it") == [1, 0]
    with pytest.raises(InputError, match="several outputs called jay"):
        columns_of(["jay"], ["jay", "jay"], 2, "it")


def test_an_answer_outside_the_datas_classes_is_wrong(tmp_path):
    labels = NAMES[MEANS[:, :2].argmax(axis=1)]
    found = causal_jax.audit(
        (IMAGES, labels),
        model=graph(tmp_path, names=str(dict(enumerate(NAMES.tolist())))),
        mean=[0.5],
        std=[1],
        backbone="none",
        out=tmp_path / "run",
        then=causal_jax.write_report,
    )
    assert found.test.accuracy == (MEANS.argmax(axis=1) < 2).mean() < 0.9


@pytest.mark.parametrize("header", ["path,red,green,blue", "Path;P_Red;p green;p(blue)"])
def test_a_table_of_probabilities_gives_the_same_answers_as_one_of_classes(tmp_path, header):
    chances, comma = np.random.default_rng(1).dirichlet([1, 1, 1], 40), header[4]
    rows = (comma.join([str(n), *(f"{p:.5f}" for p in row)]) for n, row in enumerate(chances))
    text = "\n".join([header, *rows])
    (table := tmp_path / "answers.csv").write_text(text.replace(".", ",") if comma == ";" else text)
    truth = np.where(np.arange(40) % 4, chances.argmax(axis=1), chances.argmin(axis=1))
    assert (
        causal_jax.audit(Dataset.from_arrays(MEANS, NAMES[truth]), predictions=table).test.accuracy
        == 0.75
    )


def test_the_truth_in_a_table_is_never_taken_for_the_answers(tmp_path):
    data, table = Dataset.from_arrays(MEANS, NAMES[np.arange(40) % 2]), tmp_path / "answers.csv"
    rows = [f"{n},{NAMES[n % 2]},{NAMES[n % 2 if n % 5 else 2]}" for n in range(40)]
    table.write_text("\n".join(["path,label,Predicted Class", *rows]))
    with pytest.warns(DataWarning, match="count as wrong"):
        assert causal_jax.audit(data, predictions=table).test.accuracy == 0.8
    table.write_text("\n".join(["path,label,resnet", *rows]).replace("blue", "red"))
    with pytest.raises(InputError, match="both label and resnet"):
        causal_jax.audit(data, predictions=table)


def test_a_pipeline_tells_a_failed_audit_from_an_error(command):
    data = synthetic.cued((0.5,), each=40, seed=1)
    synthetic.write_features(Path("few.npz"), data)
    said = np.array(data.classes)[(data.inputs[:, 0] > 0).astype(int)]
    Path("a.csv").write_text("path,label\n" + "".join(f"{n},{s}\n" for n, s in enumerate(said)))
    line = "audit few.npz --predictions a.csv --out run --overwrite --json --fail-on"
    code, shown = command(f"{line} shortcut")
    assert (code, json.loads(shown)["verdict"]) == (0, "unclear")
    assert command(f"{line} unclear")[0] == 3


def test_pytorchs_files_answer_as_the_module_does_and_a_pickle_is_not_run(tmp_path):
    torch, timm = pytest.importorskip("torch"), pytest.importorskip("timm")
    module, x = timm.create_model("test_resnet", num_classes=3).eval(), torch.zeros(2, 3, 8, 8)
    torch.jit.trace(module, x).save(tmp_path / "traced.pt")
    torch.export.save(torch.export.export(module, (x,)), tmp_path / "program.pt2")
    torch.save(module.state_dict(), tmp_path / "weights.pth")
    torch.save(module, tmp_path / "whole.pt")
    expected = module(torch.from_numpy(IMAGES / np.float32(255)).permute(0, 3, 1, 2)).detach()
    told = PLAIN._replace(size=8, architecture="test_resnet")
    for name in ("traced.pt", "program.pt2", "weights.pth"):
        np.testing.assert_allclose(scores(tmp_path / name, told), expected, atol=1e-4)
    with pytest.raises(InputError, match="don't unpickle"):
        open_model(tmp_path / "whole.pt", told)
