"""ResNet, ViT and DINOv2, against NumPy models that read the checkpoint's own tensors."""

import dataclasses
import json

import chex
import jax
import jax.numpy as jnp
import numpy as np
import numpy_layers
import pytest
import safetensors.numpy
from scipy.special import erf, softmax
from tiny_backbones import CONFIGS, MEAN, STD, write_tiny_backbone

from causal_jax._internal import devices
from causal_jax.backbones.backbone import Backbone, BackboneConfig
from causal_jax.backbones.extraction import extract_features
from causal_jax.backbones.hub import load_backbone
from causal_jax.backbones.resnet_onnx import fastest_form
from causal_jax.backbones.transformer import resize_positions
from causal_jax.data.images import Images
from causal_jax.errors import DownloadError, InputError
from causal_jax.models.precision import run_in

features_and_map = jax.jit(Backbone.features_and_map)
PIXELS = np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype=np.uint8)


def numpy_resnet(tensors, config, x):
    def conv_norm(name, x, stride):
        x = numpy_layers.convolve(
            x, tensors[f"{name}.convolution.weight"].transpose(2, 3, 1, 0), stride
        )
        parts = "running_mean", "running_var", "weight", "bias"
        mean, variance, scale, bias = (tensors[f"{name}.normalization.{part}"] for part in parts)
        return (x - mean) / np.sqrt(variance + 1e-5) * scale + bias

    x = numpy_layers.max_pool(conv_norm("embedder.embedder", x, 2).clip(0))
    for stage, depth in enumerate(config["depths"]):
        for index in range(depth):
            block = f"encoder.stages.{stage}.layers.{index}"
            stride = 2 if stage and not index else 1
            strides = (1, stride, 1) if config["layer_type"] == "bottleneck" else (stride, 1)
            y = x
            for position, step in enumerate(strides):
                y = conv_norm(f"{block}.layer.{position}", y.clip(0) if position else y, step)
            if y.shape != x.shape:
                x = conv_norm(f"{block}.shortcut", x, stride)
            x = (x + y).clip(0)
    return x.mean(axis=(1, 2)), x


def numpy_vit(tensors, config, x):
    def linear(name, x):
        return x @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]

    def norm(name, x):
        x = numpy_layers.standardise(x, -1, config["layer_norm_eps"])
        return x * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    def attend(name, x):
        heads = [
            np.split(linear(f"{name}.attention.{part}", x), config["num_attention_heads"], -1)
            for part in ("query", "key", "value")
        ]
        mixed = [
            softmax(q @ k.mT / q.shape[-1] ** 0.5, -1) @ v for q, k, v in zip(*heads, strict=True)
        ]
        return linear(f"{name}.output.dense", np.concatenate(mixed, -1))

    side, projection = config["patch_size"], "embeddings.patch_embeddings.projection"
    grid = x.shape[1] // side
    tokens = [tensors["embeddings.cls_token"][0].repeat(len(x), 0)]
    for row, column in side * np.array(list(np.ndindex(grid, grid))):
        patch = x[:, row : row + side, column : column + side]
        token = np.einsum("nijc,wcij->nw", patch, tensors[f"{projection}.weight"])
        tokens.append(token + tensors[f"{projection}.bias"])
    x = np.stack(tokens, 1) + numpy_resize(tensors["embeddings.position_embeddings"], grid)
    names = "layernorm_before", "layernorm_after", "intermediate.dense", "output.dense"
    if config["model_type"] == "dinov2":
        names = "norm1", "norm2", "mlp.fc1", "mlp.fc2"
    for index in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{index}"
        norm1, norm2, expand, contract = (f"{layer}.{name}" for name in names)
        gain1, gain2 = (tensors.get(f"{layer}.layer_scale{i}.lambda1", 1) for i in (1, 2))
        x = x + gain1 * attend(f"{layer}.attention", norm(norm1, x))
        hidden = linear(expand, norm(norm2, x))
        x = x + gain2 * linear(contract, hidden * (1 + erf(hidden / 2**0.5)) / 2)
    x = norm("layernorm", x)
    return np.hstack([x[:, 0], x[:, 1:].mean(1)]), x[:, 1:].reshape(len(x), grid, grid, -1)


def numpy_resize(positions, grid):
    """Keys' cubic convolution with a = −0.75, a pixel at a time, repeating the edges."""
    old = int(np.sqrt(positions.shape[1] - 1))

    def taps(new):
        centre = (new + 0.5) * old / grid - 0.5
        for pixel in range(-3, old + 3):
            if (gap := abs(pixel - centre)) < 2:
                cubic = [1.25, -2.25, 0, 1] if gap < 1 else [-0.75, 3.75, -6, 3]
                yield min(max(pixel, 0), old - 1), np.polyval(cubic, gap)

    patches = [
        sum(u * v * positions[0, 1 + i * old + j] for i, u in taps(row) for j, v in taps(column))
        for row, column in np.ndindex(grid, grid)
    ]
    return np.array([[positions[0, 0], *patches]])


@pytest.mark.parametrize(
    ("kind", "side", "changes"),
    [
        ("resnet", 32, {}),
        ("resnet", 29, {"layer_type": "basic", "embedding_size": 16}),
        ("vit", 32, {}),
        ("dinov2", 27, {}),  # Fewer patches than it was trained with, and pixels left over.
    ],
)
@pytest.mark.usefixtures("full_precision")
def test_features_and_map_equal_numpy(tmp_path, kind, side, changes):
    folder, pixels = write_tiny_backbone(tmp_path, kind, **changes), PIXELS[:, :side, :side]
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    tensors = {name.removeprefix(f"{kind}."): value for name, value in tensors.items()}
    config = json.loads((folder / "config.json").read_text())
    oracle = numpy_resnet if kind == "resnet" else numpy_vit
    expected = oracle(tensors, config, (pixels / 255 - MEAN) / STD)
    backbone = load_backbone(folder, size=side)
    assert backbone.width == expected[0].shape[1]
    for found, wanted in zip(features_and_map(backbone, pixels), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.parametrize(("old", "new"), [(4, 4), (3, 7), (9, 4), (1, 2), (5, 1)])
def test_positions_are_resized_bicubically(old, new):
    positions = np.random.default_rng(old).standard_normal((1, 1 + old**2, 3))
    np.testing.assert_allclose(resize_positions(positions, new), numpy_resize(positions, new))


def test_positions_overshoot_at_an_edge_as_pytorch_does():
    positions = np.array([9.0, 0, 1, 0, 1]).reshape(1, 5, 1)
    row = [-0.10546875, 0.2265625, 0.7734375, 1.10546875]
    np.testing.assert_allclose(resize_positions(positions, 4).ravel(), [9, *4 * row])


@pytest.fixture
def vit(tmp_path):
    return load_backbone(write_tiny_backbone(tmp_path, "vit"), size=32)


@pytest.mark.usefixtures("full_precision")
def test_the_attention_of_accelerators_has_the_same_values_and_gradients(vit, monkeypatch):
    def run():
        return jax.jit(jax.value_and_grad(lambda net: jnp.sin(net(PIXELS)).sum()))(vit)

    on_cpu = run()
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *parts, tpu, **_: tpu(*parts))
    chex.assert_trees_all_close(run(), on_cpu, atol=1e-4)


def test_small_grey_images_are_enlarged_and_given_three_channels(vit):
    small, large = np.full((2, 9, 5, 1), 77, np.uint8), np.full((2, 32, 32, 3), 77, np.uint8)
    found, expected = (features_and_map(vit, pixels)[0] for pixels in (small, large))
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(2, 3, 32, 32), (32, 32, 3), (2, 32, 32, 4)], ids=str)
def test_images_in_another_layout_are_refused(vit, shape):
    with pytest.raises(InputError, match="channels last"):
        vit(np.zeros(shape, np.uint8))


@pytest.mark.parametrize("kind", ["resnet", "dinov2"])
def test_bfloat16_is_close_to_float32(tmp_path, kind):
    backbone = load_backbone(write_tiny_backbone(tmp_path, kind), size=32)
    rough = jax.jit(run_in, static_argnums=0)("bfloat16", backbone, PIXELS)
    exact = features_and_map(backbone, PIXELS)[0]
    assert 1e-4 < np.linalg.norm(rough - exact) / np.linalg.norm(exact) < 0.03


@pytest.mark.parametrize("kind", CONFIGS)
def test_a_configuration_survives_json(tmp_path, kind):
    config = load_backbone(write_tiny_backbone(tmp_path, kind), size=32).config
    assert BackboneConfig.from_json(json.loads(json.dumps(dataclasses.asdict(config)))) == config


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("facebook/dinov2-small", "pacs_dinov2_small.npz"),
        ("microsoft/resnet-50", "pacs_resnet50_sample.npz"),
    ],
)
def test_real_features_match_those_of_pytorch(real, name, file):
    pacs, reference = real("data/PACS"), np.load(real(f"reference/{file}"))
    try:
        backbone = load_backbone(name)
    except DownloadError:
        pytest.skip(f"needs {name} from the hub")
    rows = np.linspace(0, len(reference["paths"]) - 1, 4).astype(int)
    ours = extract_features(backbone, Images([pacs / path for path in reference["paths"][rows]]))
    theirs = reference["features"][rows].astype(np.float32)
    lengths = np.linalg.norm(ours, axis=1), np.linalg.norm(theirs, axis=1)
    assert (np.vecdot(ours, theirs) / lengths[0] / lengths[1]).min() >= 0.999
    np.testing.assert_allclose(*lengths, rtol=0.01)


@pytest.mark.skipif(not devices.lone_cpu(), reason="another runtime serves only a lone CPU")
@pytest.mark.parametrize("layers", ["basic", "bottleneck"])
def test_a_resnet_is_the_same_in_onnx_runtime_and_follows_its_weights(tmp_path, layers):
    backbone = load_backbone(write_tiny_backbone(tmp_path, "resnet", layer_type=layers), size=37)
    images = np.random.default_rng(0).integers(0, 256, (3, 37, 37, 3), np.uint8)
    for _ in range(2):
        fast = fastest_form(backbone, "float32")
        assert fast is not backbone
        found, expected = (each.features_and_map(images) for each in (fast, backbone))
        chex.assert_trees_all_close(found, expected, atol=1e-4, rtol=1e-4)
        backbone.net.stem.bias[...] += 1
