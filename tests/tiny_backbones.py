"""Tiny random checkpoints, laid out as Transformers writes them, for tests without a network."""

import json
from pathlib import Path

import numpy as np
import safetensors.numpy
from tokenizers import Tokenizer, models, pre_tokenizers

_TRANSFORMER = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 32,
    "patch_size": 8,
    "layer_norm_eps": 1e-6,
}
_TOWERS = ("vision_config", "text_config")
WORDS = ["<pad>", "<unk>", "a", "photo", "of", "grass", "water"]
CONFIGS = {
    "resnet": {
        "embedding_size": 8,
        "hidden_sizes": [16, 32],
        "depths": [2, 1],
        "layer_type": "bottleneck",
    },
    "vit": {**_TRANSFORMER, "intermediate_size": 24},
    "dinov2": {**_TRANSFORMER, "mlp_ratio": 2},
    "siglip": {name: {**_TRANSFORMER, "intermediate_size": 24} for name in _TOWERS},
}
MEAN, STD = [0.5, 0.4, 0.3], [0.2, 0.25, 0.3]


def write_tiny_backbone(folder, kind, *, seed=0, **changes):
    """Writes a checkpoint of one of `CONFIGS`, with 32 features, and returns its folder.

    `changes` replace entries of `config.json`. Open it with `load_backbone(folder, size=32)`.
    """
    config = {"model_type": kind, **CONFIGS[kind], **changes}
    shapes = {"resnet": _resnet_shapes, "siglip": _siglip_shapes}.get(kind, _vit_shapes)(config)
    rng = np.random.default_rng(seed)
    prefix = (
        "" if kind in ("dinov2", "siglip") else f"{kind}."
    )  # As the published checkpoints have it.
    tensors = {prefix + name: _draw(rng, name, shape) for name, shape in shapes}
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    pixels = {"image_mean": MEAN, "image_std": STD}
    (folder / "preprocessor_config.json").write_text(json.dumps(pixels))
    if kind == "siglip":
        tokenizer = Tokenizer(models.WordLevel({w: i for i, w in enumerate(WORDS)}, "<unk>"))
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        tokenizer.save(str(folder / "tokenizer.json"))
        (folder / "tokenizer_config.json").write_text('{"pad_token": "<pad>"}')
    return folder


def _draw(rng, name, shape):
    """No value is 0 or 1, so that a weight that is skipped or swapped changes the features."""
    if name.endswith(("running_var", "lambda1")) or (name.endswith("weight") and len(shape) == 1):
        return rng.uniform(0.5, 1.5, shape).astype(np.float32)
    scale = float(np.prod(shape[1:])) ** -0.5 if name.endswith("weight") else 0.3
    return scale * rng.standard_normal(shape, np.float32)


def _affine(name, *shape):
    yield f"{name}.weight", shape
    yield f"{name}.bias", shape[:1]


def _conv_norm(name, inputs, outputs, size):
    yield f"{name}.convolution.weight", (outputs, inputs, size, size)
    for part in ("weight", "bias", "running_mean", "running_var"):
        yield f"{name}.normalization.{part}", (outputs,)


def _resnet_shapes(config):
    inputs = config["embedding_size"]
    yield from _conv_norm("embedder.embedder", 3, inputs, 7)
    for stage, width in enumerate(config["hidden_sizes"]):
        for index in range(config["depths"][stage]):
            block, neck = f"encoder.stages.{stage}.layers.{index}", width // 4
            if config["layer_type"] == "bottleneck":
                layers = [(inputs, neck, 1), (neck, neck, 3), (neck, width, 1)]
            else:
                layers = [(inputs, width, 3), (width, width, 3)]
            for position, layer in enumerate(layers):
                yield from _conv_norm(f"{block}.layer.{position}", *layer)
            if inputs != width or (stage > 0 and index == 0):
                yield from _conv_norm(f"{block}.shortcut", inputs, width, 1)
            inputs = width


def _vit_shapes(config):
    width, patch = config["hidden_size"], config["patch_size"]
    yield "embeddings.cls_token", (1, 1, width)
    yield "embeddings.position_embeddings", (1, 1 + (config["image_size"] // patch) ** 2, width)
    yield from _affine("embeddings.patch_embeddings.projection", width, 3, patch, patch)
    yield from _affine("layernorm", width)
    for index in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{index}"
        for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
            yield from _affine(f"{layer}.attention.{part}", width, width)
        if config["model_type"] == "dinov2":
            hidden = width * config["mlp_ratio"]
            names = "norm1", "norm2", "mlp.fc1", "mlp.fc2"
            yield from ((f"{layer}.layer_scale{branch}.lambda1", (width,)) for branch in (1, 2))
        else:
            hidden = config["intermediate_size"]
            names = "layernorm_before", "layernorm_after", "intermediate.dense", "output.dense"
        shapes = (width,), (width,), (hidden, width), (width, hidden)
        for name, shape in zip(names, shapes, strict=True):
            yield from _affine(f"{layer}.{name}", *shape)


def _siglip_shapes(config):
    def block(name, *norms):
        for part, shape in (
            ("mlp.fc1", (24, 16)),
            ("mlp.fc2", (16, 24)),
            *((n, (16,)) for n in norms),
        ):
            yield from _affine(f"{name}.{part}", *shape)

    for tower, places, norm in (("vision", 16, "post_layernorm"), ("text", 6, "final_layer_norm")):
        yield f"{tower}_model.embeddings.position_embedding.weight", (places, 16)
        yield from _affine(f"{tower}_model.{norm}", 16)
        for layer in (f"{tower}_model.encoder.layers.{index}" for index in range(2)):
            yield from block(layer, "layer_norm1", "layer_norm2")
            for part in ("q", "k", "v", "out"):
                yield from _affine(f"{layer}.self_attn.{part}_proj", 16, 16)
    yield from _affine("vision_model.embeddings.patch_embedding", 16, 3, 8, 8)
    yield from block("vision_model.head", "layernorm")
    yield from _affine("vision_model.head.attention.out_proj", 16, 16)
    yield "vision_model.head.attention.in_proj_weight", (48, 16)
    yield "vision_model.head.attention.in_proj_bias", (48,)
    yield "vision_model.head.probe", (1, 1, 16)
    yield "text_model.embeddings.token_embedding.weight", (len(WORDS), 16)
    yield from _affine("text_model.head", 16, 16)
