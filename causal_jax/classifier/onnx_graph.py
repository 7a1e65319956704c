"""Writing a JAX function of one batch as an ONNX graph, for the primitives that our models use."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core
from onnx import compose, helper, inliner, numpy_helper, version_converter

from causal_jax.backbones.runtimes import ONNX_IR, ONNX_OPSET, Runner
from causal_jax.errors import InputError

_ELEMENTWISE = {
    **{name: name.title() for name in "add sub mul div max min neg exp erf tanh sqrt".split()},  # noqa: SIM905
    **{"round": "Round", "lt": "Less", "eq": "Equal"},
    **dict.fromkeys(("stop_gradient", "copy"), "Identity"),
}
_REDUCTIONS = {"reduce_sum": "ReduceSum", "reduce_max": "ReduceMax", "reduce_min": "ReduceMin"}


def to_onnx(
    function: Callable[[Any], Any],
    each: Any,
    source: str,
    result: str,
    runner: Runner | None = None,
) -> Any:
    """A model with one input and one output. `each` gives the shape and type of one example.

    `runner` is that of any backbone in another runtime, which writes its own part of the graph.
    """
    [n] = jax.export.symbolic_shape("n")
    traced = jax.make_jaxpr(function)(jax.ShapeDtypeStruct((n, *each.shape), each.dtype))
    graph = _Graph(source, n, runner)
    [last] = graph.inline(traced, [source])
    graph.nodes.append(helper.make_node("Identity", [last], [result]))
    ends = (
        [helper.make_tensor_value_info(name, _type(value.dtype), ["n", *value.shape[1:]])]
        for name, value in ((source, traced.in_avals[0]), (result, traced.out_avals[0]))
    )
    read = {name for node in graph.nodes for name in node.input}
    weights = [w for w in graph.weights if w.name in read or not w.name.startswith("v")]
    whole = helper.make_graph(graph.nodes, "causal-jax", *ends, weights)
    opsets = [helper.make_opsetid(*each) for each in graph.opsets.items()]
    return helper.make_model(
        whole, opset_imports=opsets, ir_version=ONNX_IR, producer_name="causal-jax"
    )


def _type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class _Graph:
    """Values are known by their names."""

    def __init__(self, source: str, n: Any, runner: Runner | None) -> None:
        self.runner = runner
        self.nodes: list[Any] = []
        self.weights: list[Any] = []
        self.opsets = {"": ONNX_OPSET}
        self.names = (f"v{number}" for number in itertools.count())
        self.n, self.batch = n, self.node("Shape", source, end=1)

    def node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [name := next(self.names)], **attributes))
        return name

    def constant(self, value: Any, dtype: Any = np.int64) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), next(self.names)))
        return self.weights[-1].name

    def sizes(self, shape: Sequence[Any]) -> str:
        """A shape as a vector. A size that is not a number is a multiple of the batch's."""
        fixed = [isinstance(size, int | np.integer) for size in shape]
        plain = self.constant([s if f else s // self.n for s, f in zip(shape, fixed, strict=True)])
        if all(fixed):
            return plain
        factors = self.node("Where", self.constant(fixed, bool), self.constant([1]), self.batch)
        return self.node("Mul", plain, factors)

    def inline(self, closed: Any, inputs: Sequence[str]) -> list[str]:
        jaxpr = closed.jaxpr
        known = dict(zip(jaxpr.invars, inputs, strict=True))
        for variable, value in zip(jaxpr.constvars, closed.consts, strict=True):
            known[variable] = self.constant(value, variable.aval.dtype)

        def name(atom: Any) -> str:
            is_literal = isinstance(atom, core.Literal)
            return self.constant(atom.val, atom.aval.dtype) if is_literal else known[atom]

        for equation in jaxpr.eqns:
            found = self.translate(equation, *map(name, equation.invars))
            known.update(
                zip(equation.outvars, [found] if isinstance(found, str) else found, strict=True)
            )
        return list(map(name, jaxpr.outvars))

    def translate(self, equation: Any, *x: str) -> str | list[str]:
        kind, given = equation.primitive.name, equation.params
        shape, dtype = equation.outvars[0].aval.shape, equation.outvars[0].aval.dtype
        match kind:
            case _ if kind in _ELEMENTWISE:
                return self.node(_ELEMENTWISE[kind], *x)
            case _ if kind in _REDUCTIONS:
                return self.node(_REDUCTIONS[kind], *x, self.constant(given["axes"]), keepdims=0)
            case "jit" | "custom_jvp_call":
                return self.inline(given.get("jaxpr") or given["call_jaxpr"], x)
            case "pure_callback" if self.runner:
                return self.splice(self.runner.to_onnx(equation.invars[0].aval.shape[1:]), *x)
            case "scan" if len(equation.outvars) == given["num_carry"]:  # A loop of fixed length.
                fixed, state = x[: given["num_consts"]], list(x[given["num_consts"] :])
                for _ in range(given["length"]):
                    state = self.inline(given["jaxpr"], [*fixed, *state])
                return state
            case "platform_index":
                return self.constant(0)
            case "cond" if given.get("branches_platforms"):  # The last is for any platform.
                return self.inline(given["branches"][-1], x[1:])
            case "rsqrt":
                return self.node("Reciprocal", self.node("Sqrt", *x))
            case "square" | "integer_pow":
                return self.node("Pow", *x, self.constant(given.get("y", 2), dtype))
            case "select_n":
                return self.node("Where", x[0], x[2], x[1])
            case "convert_element_type":
                return self.node("Cast", *x, to=_type(dtype))
            case "argmax":
                found = self.node("ArgMax", *x, axis=given["axes"][0], keepdims=0)
                return self.node("Cast", found, to=_type(dtype))
            case "reshape" | "squeeze":
                return self.node("Reshape", *x, self.sizes(shape))
            case "transpose":
                return self.node("Transpose", *x, perm=given["permutation"])
            case "concatenate":
                return self.node("Concat", *x, axis=given["dimension"])
            case "broadcast_in_dim":
                new = [at for at in range(len(shape)) if at not in given["broadcast_dimensions"]]
                wide = self.node("Unsqueeze", *x, self.constant(new)) if new else x[0]
                return self.node("Expand", wide, self.sizes(shape))
            case "slice":
                bounds = map(self.sizes, (given["start_indices"], given["limit_indices"]))
                steps = self.constant(given["strides"] or [1] * len(shape))
                return self.node("Slice", *x, *bounds, self.constant(range(len(shape))), steps)
            case "gather" if equation.invars[1].aval.ndim == 1:  # A slice, beside a symbolic size.
                axes = given["dimension_numbers"].start_index_map
                starts = self.node("Cast", x[1], to=_type(np.int64))
                ends = self.node("Add", starts, self.sizes([given["slice_sizes"][a] for a in axes]))
                found = self.node("Slice", x[0], starts, ends, self.constant(axes))
                return self.node("Reshape", found, self.sizes(shape))
            case "split":
                cuts, axis = np.cumsum([0, *given["sizes"]]), self.constant([given["axis"]])
                pairs = itertools.pairwise(self.constant([cut]) for cut in cuts)
                return [self.node("Slice", *x, *pair, axis) for pair in pairs]
            case "dot_general":
                return self.product(equation, *x)
            case "conv_general_dilated":
                kernel = self.node("Transpose", x[1], perm=(3, 2, 0, 1))
                return self.window(
                    "Conv", x[0], kernel, padding=given["padding"], strides=given["window_strides"]
                )
            case "reduce_window_max":
                names = ("padding", "window_strides", "window_dimensions")
                padding, strides, sides = (given[name][1:3] for name in names)
                return self.window(
                    "MaxPool", *x, padding=padding, strides=strides, kernel_shape=sides
                )
        raise InputError(f"the model uses {kind}, which can't be written as ONNX; predict in JAX")

    def splice(self, model: Any, x: str) -> list[str]:
        """Takes in another model of one input. Its notes, which may name files, are left out."""
        model = inliner.inline_local_functions(model)
        if any(not each.domain and each.version < ONNX_OPSET for each in model.opset_import):
            model = version_converter.convert_version(model, ONNX_OPSET)
        self.opsets |= {each.domain: each.version for each in model.opset_import}
        graph = compose.add_prefix_graph(model.graph, "backbone/", inplace=True)
        for each in (*graph.node, *graph.initializer):
            each.ClearField("metadata_props")
            each.ClearField("doc_string")
        given = graph.input[0]
        cast = helper.make_node("Cast", [x], [given.name], to=given.type.tensor_type.elem_type)
        if given.type.tensor_type.elem_type == _type(np.uint8):
            cast.input[0] = self.node("Round", x)
        self.nodes += [cast, *graph.node]
        self.weights += graph.initializer
        return [self.node("Cast", each.name, to=_type(np.float32)) for each in graph.output]

    def window(self, kind: str, x: str, *more: str, padding: Any, **attributes: Any) -> str:
        """ONNX has the channels first."""
        x = self.node("Transpose", x, perm=(0, 3, 1, 2))
        pads = np.transpose(padding).ravel().tolist()
        found = self.node(kind, x, *more, pads=pads, **attributes)
        return self.node("Transpose", found, perm=(0, 2, 3, 1))

    def product(self, equation: Any, left: str, right: str) -> str:
        """Each side has one summed axis, and the right one free axis."""
        summed, shared = equation.params["dimension_numbers"]
        free = [
            [at for at in range(side.aval.ndim) if at not in (*own, *batch)]
            for side, own, batch in zip(equation.invars, summed, shared, strict=True)
        ]
        left = self.node("Transpose", left, perm=[*shared[0], *free[0], *summed[0]])
        right = self.node("Transpose", right, perm=[*shared[1], *summed[1], *free[1]])
        return self.node("MatMul", left, right)
