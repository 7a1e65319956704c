"""Backbones in their own runtimes, against what each library gives when it is called directly."""

import json

import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
import synthetic
from conftest import slow_but_for
from flax import nnx
from PIL import Image
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax.backbones.extraction import extract_features, extract_tokens
from causal_jax.backbones.hub import load_backbone
from causal_jax.bases.parts import unpacked
from causal_jax.errors import DataWarning, InputError
from causal_jax.foreign.formats import open_model
from causal_jax.foreign.pixels import Overrides
from causal_jax.training import presets

torch, timm, transformers = map(pytest.importorskip, ("torch", "timm", "transformers"))
pytestmark = pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")

SIDE = 64
SCENES = synthetic.scenes((0.5,), each=30, side=SIDE, signal=40)
IMAGES = SCENES.inputs[:5]
PICTURES = list(map(Image.fromarray, IMAGES))
SMALL_VIT = {"embed_dim": 32, "depth": 1, "num_heads": 2, "img_size": SIDE}
TIMM = {
    "test_convnext": ({}, 2),
    "test_efficientnet": ({}, 2),
    "densenet121": ({"growth_rate": 4, "block_config": [1, 1, 1]}, 4),
    "vit_small_patch16_dinov3": (SMALL_VIT, 4),
    "vit_small_patch14_reg4_dinov2": (SMALL_VIT, 4),
    "swin_tiny_patch4_window7_224": (
        {"embed_dim": 12, "depths": [1, 1], "num_heads": [1, 2], "img_size": SIDE},
        8,
    ),
}
"""Each architecture's arguments, and the side of its grid."""
TOWER = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 16}
TOWER |= {"intermediate_size": 32, "image_size": SIDE}
SQUARE = {"size": {"height": SIDE, "width": SIDE}}
CROPPED = {"size": {"shortest_edge": SIDE}, "crop_size": SQUARE["size"]}
TEXT = {k: v for k, v in TOWER.items() if k not in ("patch_size", "image_size")}
TRANSFORMERS = {
    "clip": ({"vision_config": TOWER, "text_config": TEXT}, "CLIP", CROPPED, 4),
    "dinov3_vit": (TOWER | {"num_register_tokens": 4}, "DINOv3ViT", SQUARE, 4),
    "convnext": (
        {"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1]},
        "ConvNext",
        {"size": {"shortest_edge": SIDE}, "crop_pct": 1.0},
        8,
    ),
    "mobilevit": ({"image_size": SIDE, "initializer_range": 0.1}, "MobileViT", CROPPED, 2),
    "beit": (TOWER, "Beit", SQUARE, 4),
}


def cosines(ours, theirs):
    ours, theirs = (np.asarray(each, float).reshape(len(each), -1) for each in (ours, theirs))
    return np.vecdot(ours, theirs) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)


def assert_agrees(ours, theirs):
    """Random networks give all images much the same features, so what differs must agree too."""
    theirs = np.asarray(theirs).reshape(len(ours), -1)
    ours = ours[:, : theirs.shape[1]]
    assert cosines(ours, theirs).min() > 0.999
    assert cosines(ours - ours.mean(axis=0), theirs - theirs.mean(axis=0)).min() > 0.999


def timm_folder(folder, name, classes=0):
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=classes, **TIMM[name][0]).eval()
    model.pretrained_cfg = model.pretrained_cfg | {"input_size": (3, SIDE, SIDE), "crop_pct": 1.0}
    timm.models._hub.save_for_hf(model, folder, model_args=TIMM[name][0], safe_serialization=True)
    return model, timm.data.create_transform(**timm.data.resolve_model_data_config(model))


def transformers_folder(folder, kind, auto="AutoModel", **more):
    torch.manual_seed(0)
    settings, processor, sizes, _ = TRANSFORMERS[kind]
    config = transformers.AutoConfig.for_model(kind, **settings, **more)
    model = getattr(transformers, auto).from_config(config).eval()
    processor = getattr(transformers, f"{processor}ImageProcessor")(**sizes)
    model.save_pretrained(folder), processor.save_pretrained(folder)
    return model, lambda images: processor(images, return_tensors="pt").pixel_values


@pytest.fixture(autouse=True)
def no_gradients_and_a_small_default(tmp_path, monkeypatch):
    folder = write_tiny_backbone(tmp_path / "default", "dinov2", patch_size=32, image_size=224)
    monkeypatch.setattr(presets, "DEFAULT_BACKBONE", str(folder))
    with torch.no_grad():
        yield


@pytest.mark.parametrize("name", TIMM)
def test_timm_gives_its_own_features(tmp_path, name):
    model, prepared = timm_folder(tmp_path, name)
    backbone = load_backbone(tmp_path)
    assert backbone.grid[:2] == (TIMM[name][1],) * 2
    assert_agrees(
        extract_features(backbone, IMAGES), model(torch.stack([*map(prepared, PICTURES)]))
    )


@pytest.mark.parametrize("kind", TRANSFORMERS)
def test_transformers_gives_its_own_features(tmp_path, kind):
    model, prepared = transformers_folder(tmp_path, kind)
    backbone = load_backbone(tmp_path)
    assert backbone.grid[:2] == (TRANSFORMERS[kind][3],) * 2
    theirs = getattr(model, "vision_model", model)(prepared(PICTURES)).pooler_output
    assert_agrees(extract_features(backbone, IMAGES), theirs)


def test_tokens_keep_their_places_and_end_the_features(tmp_path):
    model, prepared = transformers_folder(tmp_path, "dinov3_vit")
    features, tokens = load_backbone(tmp_path).features_and_map(IMAGES)
    assert cosines(tokens, model(prepared(PICTURES)).last_hidden_state[:, 5:]).min() > 0.9999
    np.testing.assert_allclose(features[:, -32:], tokens.mean(axis=(1, 2)), atol=1e-4)


def test_a_transformer_is_fitted_to_another_size(tmp_path):
    timm_folder(tmp_path / "timm", "vit_small_patch14_reg4_dinov2")
    transformers_folder(tmp_path / "clip", "clip")
    assert [load_backbone(tmp_path / n, size=112).grid[0] for n in ("timm", "clip")] == [8, 7]


class Patches(nnx.Module):
    def __init__(self):
        self.layer, self.dropout = nnx.Linear(3, 6, rngs=nnx.Rngs(0)), nnx.Dropout(0.5)

    def __call__(self, x):
        x = x.reshape(x.shape[0], 8, 8, 8, 8, 3).mean(axis=(2, 4))
        return jnp.tanh(self.dropout(self.layer(x)))


def convolutions(seed=0):
    """It is left in training mode, as modules are made."""
    torch.manual_seed(seed)
    return torch.nn.Sequential(torch.nn.Conv2d(3, 6, 8, 8), torch.nn.Dropout(), torch.nn.Tanh())


def colours(images):
    return np.hstack([images.mean(axis=(1, 2)), images.max(axis=(1, 2))]) / 255


def onnx_file(folder):
    x, axes = torch.zeros(2, 3, SIDE, SIDE), {"x": {0: "n"}}
    options = {"input_names": ["x"], "dynamic_axes": axes, "opset_version": 13, "dynamo": False}
    torch.onnx.export(convolutions().eval(), (x,), folder / "net.onnx", **options)
    return folder / "net.onnx"


def test_modules_and_onnx_get_the_normalisation_that_is_stated(tmp_path):
    module, x = convolutions(), (IMAGES / np.float32(255) - 0.4) / 0.3
    given = {"size": SIDE, "mean": 0.4, "std": 0.3}
    backbone = load_backbone(module, **given)
    assert module.training
    theirs = module.eval()(torch.from_numpy(x).permute(0, 3, 1, 2))
    features, tokens = extract_tokens(backbone, IMAGES)
    assert_agrees(features, theirs.mean(axis=(2, 3)))
    assert cosines(unpacked(tokens), theirs.permute(0, 2, 3, 1)).min() > 0.98

    with pytest.warns(DataWarning, match="states no normalisation"):
        load_backbone(file := onnx_file(tmp_path))
    stated = {"image_mean": 0.4, "image_std": 0.3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(stated))
    assert_agrees(extract_features(load_backbone(file), IMAGES), theirs.mean(axis=(2, 3)))

    features = extract_features(load_backbone(flax := Patches(), **given), IMAGES)
    flax.eval()
    assert_agrees(features, flax(x).mean(axis=(1, 2)))


def test_the_cache_serves_a_module_until_a_weight_changes():
    calls, module = [], convolutions().eval()
    module.register_forward_hook(lambda *_: calls.append(1))

    def batches():
        backbone = load_backbone(module, size=SIDE)
        calls.clear()
        extract_features(backbone, IMAGES)
        return len(calls)

    assert batches() and not batches()
    module[0].bias[0] += 1e-3
    assert batches()


KINDS = {
    "timm": lambda folder: timm_folder(folder, "vit_small_patch16_dinov3") and folder,
    "transformers": lambda folder: transformers_folder(folder, "mobilevit") and folder,
    "onnx": onnx_file,
    "torch": lambda _: convolutions(),
    "flax": lambda _: Patches(),
    "function": lambda _: colours,
}


@pytest.mark.parametrize("kind", slow_but_for(KINDS, "timm", "onnx", "function"))
def test_a_model_is_fitted_saved_and_exported(tmp_path, kind):
    (home := tmp_path / "private").mkdir()
    given, run = KINDS[kind](home), tmp_path / "run"
    ignore = ["background"] * (kind == "onnx")
    model = causal_jax.fit(SCENES, backbone=given, size=SIDE, out=run, trials=1, ignore=ignore)
    expected = model.predict(IMAGES).probabilities
    assert model.summary["verdict"] and np.ptp(expected[:, 0]) > 1e-3
    assert (model.parts is None) == (kind in ("function", "transformers"))
    assert "part:" in (run / "summary.json").read_text(), "with no grid, from the default backbone"
    assert b"/private" not in (run / "model.safetensors").read_bytes()
    for file in home.iterdir():
        file.unlink()
    if callable(given):
        with pytest.raises(InputError, match=r"load\(path, backbone="):
            causal_jax.load(run)
        with pytest.raises(InputError, match="other features"):
            causal_jax.load(run, backbone=convolutions(seed=1))
    model = causal_jax.load(run, backbone=given if callable(given) else None)
    np.testing.assert_allclose(model.predict(IMAGES).probabilities, expected, atol=1e-4)
    if kind == "function":
        with pytest.raises(InputError, match="a function can't be exported"):
            causal_jax.export(model, out=tmp_path / "model.onnx")
        return
    causal_jax.export(model, out=tmp_path / "model.onnx")
    [found] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"images": IMAGES})
    np.testing.assert_allclose(found, expected, atol=0.05 if ignore else 1e-3)
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (lambda x: colours(x) + np.random.default_rng().random(6), "other features each time"),
        (lambda x: colours(x) * np.nan, "NaN"),
        (lambda x: x.mean(), "must give features"),
        (lambda x: x.cuda(), "failed on images of shape"),
        (torch.nn.Linear(5, 2), "pass --size"),
        (3, "can't be the backbone"),
    ],
)
def test_what_can_be_no_backbone_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        load_backbone(given, size=SIDE)


def test_only_a_family_in_jax_is_fine_tuned():
    with pytest.raises(InputError, match=r"only frozen.*DINOv2"):
        causal_jax.fit(SCENES, backbone=colours, fine_tune=True)


def test_a_checkpoints_own_code_is_not_run(tmp_path):
    transformers_folder(tmp_path, "beit")
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(InputError, match=r"its own code.*pass the module"):
        load_backbone(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_missing_weights_are_never_filled_at_random(tmp_path):
    model, _ = transformers_folder(tmp_path, "beit")
    model.config.num_hidden_layers = 2
    model.config.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="no weights for"):
        load_backbone(tmp_path)


@pytest.mark.parametrize("kind", ["test_convnext", "mobilevit"])
def test_a_classifier_is_audited_with_its_own_preprocessing_and_mended_in_its_format(
    tmp_path, kind
):
    old, new, wide = tmp_path / "old", tmp_path / "new", [p.resize((90, 70)) for p in PICTURES]
    if kind in TIMM:
        model, prepared = timm_folder(old, kind, classes=2)
        theirs = model(torch.stack([*map(prepared, wide)]))
    else:
        model, prepared = transformers_folder(old, kind, "AutoModelForImageClassification")
        theirs = model(prepared(wide)).logits
    assert_agrees((opened := open_model(old, Overrides())).scores(wide), theirs)
    new.mkdir()
    weight, bias = (layer := opened.to_mend(SCENES)).weights
    layer.save(new, layer.weights._replace(weight=-weight, bias=-bias), {})
    assert_agrees(open_model(new, Overrides()).scores(wide), -theirs)


def test_a_backbone_is_not_audited_with_a_classifier_made_at_random(tmp_path):
    transformers_folder(tmp_path, "beit")
    with pytest.raises(InputError, match="no classifier"):
        open_model(tmp_path, Overrides())


@pytest.mark.parametrize("beside", [False, True])
def test_an_adapter_is_applied(tmp_path, beside):
    peft, base = pytest.importorskip("peft"), tmp_path / "base"
    _, prepared = transformers_folder(base, "convnext", "AutoModelForImageClassification")
    options = {} if beside else {"num_labels": 3, "ignore_mismatched_sizes": True}
    model = transformers.AutoModelForImageClassification.from_pretrained(base, **options)
    settings = {"target_modules": ["pwconv1", "patch_embeddings"]}
    config = peft.LoraConfig(**settings, modules_to_save=["classifier"], init_lora_weights=False)
    (tuned := peft.get_peft_model(model, config).eval()).save_pretrained(
        folder := base if beside else tmp_path / "tuned"
    )
    assert_agrees(
        open_model(folder, Overrides()).scores(PICTURES), tuned(prepared(PICTURES)).logits
    )


def test_a_resnet_as_timm_saves_it_runs_in_jax(tmp_path):
    model = timm.create_model("resnet18", num_classes=2)
    timm.models._hub.save_for_hf(model, tmp_path, safe_serialization=True)
    assert not load_backbone(str(tmp_path), size=32).config.is_external
