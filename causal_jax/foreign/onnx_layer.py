"""Finding the last linear layer of an ONNX graph, and giving it other weights."""

from pathlib import Path
from typing import Any

import numpy as np

from causal_jax.errors import InputError
from causal_jax.foreign.last_layer import Weights

_RESHAPING = ("Identity", "Squeeze", "Unsqueeze", "Reshape", "Flatten", "Cast")
_SQUASHING = ("Softmax", "LogSoftmax", "Sigmoid")


def maker(graph: Any, name: str, past: tuple[str, ...] = _RESHAPING) -> Any:
    """The node that gives a tensor its values, looking `past` some operators."""
    makers = {output: node for node in graph.node for output in node.output}
    while name in makers and makers[name].op_type in past:
        name = makers[name].input[0]
    return makers.get(name)


class OnnxLayer:
    """A `Gemm`, a `MatMul` or a 1 × 1 `Conv`, and any `Add` after it, that ends in `output`."""

    def __init__(self, path: Path, output: str) -> None:
        import onnx

        self.model = onnx.load(path)
        graph = self.model.graph
        stored = {tensor.name: tensor for tensor in graph.initializer}
        node, self._bias = maker(graph, output, _RESHAPING + _SQUASHING), None
        if node and node.op_type == "Add" and len(own := set(node.input) - set(stored)) == 1:
            [bias] = set(node.input) - own
            node, self._bias = maker(graph, own.pop()), stored[bias]
        is_linear = node and node.op_type in ("Gemm", "MatMul", "Conv")
        if not (is_linear and set(filter(None, node.input[1:])) <= set(stored)):
            raise InputError(
                f"{path} ends in {node.op_type if node else 'no step'}, and not in a linear layer "
                "with weights of its own; give the model from before it was quantised or wrapped"
            )
        self.reads, self._weight = node.input[0], stored[node.input[1]]
        self._bias = stored.get(node.input[2] if node.input[2:] else "", self._bias)
        self._turned = node.op_type != "Conv" and not any(
            each.name == "transB" and each.i for each in node.attribute
        )

    @property
    def weights(self) -> Weights:
        from onnx.numpy_helper import to_array

        weight = to_array(self._weight).astype(np.float32)
        weight = weight.T if self._turned else weight.reshape(len(weight), -1)
        return Weights(weight, self._bias and to_array(self._bias).astype(np.float32).ravel())

    def tapped(self) -> bytes:
        """The model, with what the layer `reads` as one more output."""
        self.model.graph.output.add(name=self.reads)
        try:
            return self.model.SerializeToString()
        finally:
            self.model.graph.output.pop()

    def save(self, path: Path, weights: Weights) -> None:
        """Writes the same graph, with other weights in this layer."""
        import onnx
        from onnx.numpy_helper import from_array, to_array

        weight = weights.weight.T if self._turned else weights.weight
        for tensor, values in ((self._weight, weight), (self._bias, weights.bias)):
            if tensor and values is not None:
                old = to_array(tensor)
                tensor.CopyFrom(
                    from_array(values.reshape(old.shape).astype(old.dtype), tensor.name)
                )
        onnx.save(self.model, path)
