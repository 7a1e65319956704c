"""Both towers, against plain NumPy on the checkpoint's own tensors."""

import numpy as np
import pytest
import safetensors.numpy
from scipy.special import softmax
from tiny_backbones import MEAN, STD, write_tiny_backbone

from causal_jax.backbones.phrases import Describer
from causal_jax.errors import InputError


class Oracle:
    def __init__(self, folder):
        self.t = safetensors.numpy.load_file(folder / "model.safetensors")

    def linear(self, name, x):
        weight = self.t[f"{name}.weight"]
        return x @ weight.reshape(len(weight), -1).T + self.t[f"{name}.bias"]

    def norm(self, name, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * self.t[f"{name}.weight"] + self.t[f"{name}.bias"]

    def mlp(self, name, x):
        x = self.linear(f"{name}.mlp.fc1", x)
        x = x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
        return self.linear(f"{name}.mlp.fc2", x)

    def attend(self, *parts):
        heads = zip(*(np.split(part, 2, -1) for part in parts), strict=True)
        return np.hstack([softmax(q @ k.T / np.sqrt(8), -1) @ v for q, k, v in heads])

    def encode(self, tower, x):
        x = x + self.t[f"{tower}.embeddings.position_embedding.weight"]
        for layer in (f"{tower}.encoder.layers.{index}" for index in range(2)):
            h = self.norm(f"{layer}.layer_norm1", x)
            mixed = self.attend(*(self.linear(f"{layer}.self_attn.{p}_proj", h) for p in "qkv"))
            x = x + self.linear(f"{layer}.self_attn.out_proj", mixed)
            x = x + self.mlp(layer, self.norm(f"{layer}.layer_norm2", x))
        return x

    def image(self, pixels):
        x = ((pixels / 255 - MEAN) / STD).reshape(4, 8, 4, 8, 3).transpose(0, 2, 4, 1, 3)
        x = self.linear("vision_model.embeddings.patch_embedding", x.reshape(16, -1))
        x, head = (
            self.norm("vision_model.post_layernorm", self.encode("vision_model", x)),
            "vision_model.head",
        )
        weights, biases = (
            np.split(self.t[f"{head}.attention.in_proj_{p}"], 3) for p in ("weight", "bias")
        )
        given = self.t[f"{head}.probe"][0], x, x
        parts = (v @ w.T + b for v, w, b in zip(given, weights, biases, strict=True))
        x = self.linear(f"{head}.attention.out_proj", self.attend(*parts))
        return (x + self.mlp(head, self.norm(f"{head}.layernorm", x)))[0]

    def text(self, ids):
        x = self.encode("text_model", self.t["text_model.embeddings.token_embedding.weight"][ids])
        return self.linear("text_model.head", self.norm("text_model.final_layer_norm", x[-1]))


def test_images_and_padded_lower_case_phrases_are_embedded_as_the_checkpoint_says(tmp_path):
    folder = str(write_tiny_backbone(tmp_path, "siglip"))
    describer, oracle = Describer(folder, precision="float32"), Oracle(tmp_path)
    pixels = np.random.default_rng(0).integers(0, 256, (1, 32, 32, 3), np.uint8)
    found = describer.of_images(pixels)[0], describer.of_phrases(["A photo of GRASS"])[0]
    for ours, theirs in zip(
        found, (oracle.image(pixels[0]), oracle.text([2, 3, 4, 5, 0, 0])), strict=True
    ):
        np.testing.assert_allclose(ours, theirs / np.linalg.norm(theirs), atol=1e-4)


def test_a_model_with_no_text_tower_is_refused(tmp_path):
    write_tiny_backbone(tmp_path, "siglip")
    with pytest.raises(InputError, match="no text tower"):
        Describer(str(write_tiny_backbone(tmp_path, "vit"))).of_phrases(["grass"])
