"""ResNet v1.5, from "Deep Residual Learning for Image Recognition", with frozen batch norm."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from causal_jax.backbones.family import Config, Family, Named, Tensors, insist
from causal_jax.backbones.pooling import max_pool
from causal_jax.models.conv import Conv

_TIMM_DEPTHS = {
    "resnet18": (2, 2, 2, 2),
    "resnet34": (3, 4, 6, 3),
    "resnet50": (3, 4, 6, 3),
    "resnet101": (3, 4, 23, 3),
}


class ConvNorm(nnx.Module):
    """A convolution, then batch norm whose statistics never change, so any batch size works."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int, rngs: nnx.Rngs) -> None:
        self.conv = Conv(inputs, outputs, size, stride, rngs=rngs)
        self.scale = nnx.Param(jnp.ones(outputs))
        self.bias = nnx.Param(jnp.zeros(outputs))
        self.mean = nnx.BatchStat(jnp.zeros(outputs))
        self.variance = nnx.BatchStat(jnp.ones(outputs))

    def __call__(self, x: jax.Array) -> jax.Array:
        gain = self.scale[...] * jax.lax.rsqrt(self.variance[...] + 1e-5)
        shift = self.bias[...] - gain * self.mean[...]
        return self.conv(x) * gain[None, None, None] + shift[None, None, None]


class Block(nnx.Module):
    """A residual block: two 3×3 layers, or a 1×1, 3×3, 1×1 bottleneck."""

    def __init__(
        self, inputs: int, outputs: int, stride: int, bottleneck: bool, rngs: nnx.Rngs
    ) -> None:
        neck = outputs // 4
        plan = (
            [(inputs, neck, 1, 1), (neck, neck, 3, stride), (neck, outputs, 1, 1)]
            if bottleneck
            else [(inputs, outputs, 3, stride), (outputs, outputs, 3, 1)]
        )
        self.layers = nnx.List([ConvNorm(*layer, rngs) for layer in plan])
        reshapes = stride != 1 or inputs != outputs
        self.shortcut = ConvNorm(inputs, outputs, 1, stride, rngs) if reshapes else None

    def __call__(self, x: jax.Array) -> jax.Array:
        y = self.layers[0](x)
        for layer in self.layers[1:]:
            y = layer(jax.nn.relu(y))
        return jax.nn.relu(y + (x if self.shortcut is None else self.shortcut(x)))


class ResNet(Family):
    """Maps normalised images to the spatial mean of the last stage."""

    kinds = ("resnet", *_TIMM_DEPTHS)

    def __init__(
        self,
        size: int,
        stem: int,
        widths: Sequence[int],
        depths: Sequence[int],
        bottleneck: bool,
        *,
        rngs: nnx.Rngs,
    ) -> None:
        self.stem = ConvNorm(3, stem, 7, 2, rngs)
        blocks, inputs = [], stem
        for stage, (width, depth) in enumerate(zip(widths, depths, strict=True)):
            for index in range(depth):
                stride = 2 if stage > 0 and index == 0 else 1
                blocks.append(Block(inputs, width, stride, bottleneck, rngs))
                inputs = width
        self.blocks = nnx.List(blocks)
        side = -(-size // 2 ** (len(widths) + 1))
        self.width, self.tokens_shape = inputs, (side, side, inputs)

    def features_and_map(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        x = jax.nn.relu(max_pool(self.stem(x)))  # They commute; this order rectifies less.
        for block in self.blocks:
            x = block(x)
        return x.mean(axis=(1, 2)), x

    @staticmethod
    def read_layout(theirs: Config) -> dict[str, Any]:
        if (kind := theirs.get("architecture")) in _TIMM_DEPTHS:
            given = {"global_pool": theirs.get("global_pool", "avg")} | theirs.get("model_args", {})
            harmless = ("num_classes", "drop_rate", "drop_path_rate")
            usual = {name: None for name in given if name not in harmless}
            insist(given, **usual | {"global_pool": "avg", "in_chans": 3})
            bottleneck = kind in ("resnet50", "resnet101")
            widths = tuple((256 if bottleneck else 64) << stage for stage in range(4))
            depths = _TIMM_DEPTHS[kind]
            return {"stem": 64, "widths": widths, "depths": depths, "bottleneck": bottleneck}
        insist(theirs, num_channels=3, hidden_act="relu")
        insist(theirs, downsample_in_bottleneck=False, downsample_in_first_stage=False)
        return {
            "stem": theirs["embedding_size"],
            "widths": tuple(theirs["hidden_sizes"]),
            "depths": tuple(theirs["depths"]),
            "bottleneck": theirs["layer_type"] == "bottleneck",
        }

    @staticmethod
    def read_weights(tensors: Tensors, layout: Config, size: int) -> Named:
        tensors = {key.removeprefix("resnet."): value for key, value in tensors.items()}
        timm = "conv1.weight" in tensors

        def conv_norm(ours: str, timm_names: tuple[str, str], transformers_name: str) -> Named:
            conv, norm = f"{transformers_name}.convolution", f"{transformers_name}.normalization"
            conv, norm = timm_names if timm else (conv, norm)
            if f"{conv}.weight" in tensors:  # Most blocks have no weights on their shortcut.
                yield f"{ours}.conv.kernel", tensors[f"{conv}.weight"].transpose(2, 3, 1, 0)
                yield f"{ours}.scale", tensors[f"{norm}.weight"]
                yield f"{ours}.bias", tensors[f"{norm}.bias"]
                yield f"{ours}.mean", tensors[f"{norm}.running_mean"]
                yield f"{ours}.variance", tensors[f"{norm}.running_var"]

        yield from conv_norm("stem", ("conv1", "bn1"), "embedder.embedder")
        blocks = [(stage, i) for stage, depth in enumerate(layout["depths"]) for i in range(depth)]
        for block, (stage, index) in enumerate(blocks):
            short, long = f"layer{stage + 1}.{index}", f"encoder.stages.{stage}.layers.{index}"
            for i in range(3 if layout["bottleneck"] else 2):
                names = f"{short}.conv{i + 1}", f"{short}.bn{i + 1}"
                yield from conv_norm(f"blocks.{block}.layers.{i}", names, f"{long}.layer.{i}")
            names = f"{short}.downsample.0", f"{short}.downsample.1"
            yield from conv_norm(f"blocks.{block}.shortcut", names, f"{long}.shortcut")
