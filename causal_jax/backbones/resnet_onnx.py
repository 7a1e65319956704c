"""Our ResNet in ONNX Runtime, whose convolutions on a CPU are a third faster than XLA's."""

import importlib.util
from typing import Any

import numpy as np

from causal_jax._internal import devices
from causal_jax.backbones.backbone import Backbone
from causal_jax.backbones.external import External
from causal_jax.backbones.resnet import ConvNorm, ResNet
from causal_jax.backbones.runtimes import ONNX_IR, ONNX_OPSET, OnnxRunner

_last: dict[str, Backbone] = {}
"""The one that was made last, by its original's fingerprint."""


def fastest_form(backbone: Backbone, dtype: str) -> Backbone:
    """The same backbone in ONNX Runtime, if it is a ResNet on a CPU and that is installed."""
    net, config = getattr(backbone, "net", None), backbone.config
    is_installed = all(map(importlib.util.find_spec, ("onnx", "onnxruntime")))
    if not (isinstance(net, ResNet) and dtype == "float32" and devices.lone_cpu() and is_installed):
        return backbone
    if (found := _last.get(key := backbone.fingerprint())) is None:
        trial = config.normalised(np.zeros((1, config.size, config.size, 3), np.uint8))
        runner = OnnxRunner("ResNet", _graph(net), in_pairs=True)
        found = Backbone(config, External("ResNet", runner, {}, trial))
        _last.clear()
        _last[key] = found
    return found


def _graph(net: ResNet) -> bytes:
    """From normalised images to the last stage, with each batch norm folded into its kernel."""
    from onnx import TensorProto, helper, numpy_helper

    nodes, weights = list[Any](), list[Any]()

    def node(kind: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else f"w{len(nodes)}.{at}" for at, x in enumerate(inputs)]
        given = zip(inputs, names, strict=True)
        weights.extend(numpy_helper.from_array(x, n) for x, n in given if not isinstance(x, str))
        nodes.append(helper.make_node(kind, names, [name := f"v{len(nodes)}"], **attributes))
        return name

    def conv(layer: ConvNorm, x: str) -> str:
        parts = layer.conv.kernel, layer.scale, layer.bias, layer.mean, layer.variance
        kernel, scale, bias, mean, variance = (np.asarray(each[...]) for each in parts)
        gain, pads = scale / np.sqrt(variance + 1e-5), [len(kernel) // 2] * 4
        folded = (kernel * gain).transpose(3, 2, 0, 1), bias - gain * mean
        return node("Conv", x, *folded, strides=[layer.conv.stride] * 2, pads=pads)

    x = node("Relu", conv(net.stem, "x"))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in net.blocks:
        y = conv(block.layers[0], x)
        for layer in block.layers[1:]:
            y = conv(layer, node("Relu", y))
        x = node("Relu", node("Add", y, conv(block.shortcut, x) if block.shortcut else x))
    given, found = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
        for name, shape in (("x", ["n", 3, "height", "width"]), (x, None))
    )
    graph = helper.make_graph(nodes, "ResNet", given, found, weights)
    opsets = [helper.make_opsetid("", ONNX_OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=ONNX_IR).SerializeToString()
