"""Has a model add up its long sums in fp64, where onnxruntime's CPU loses digits in fp32."""

from dataclasses import dataclass

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto

from . import graph
from .edit import Builder, editable, renamed, replace_nodes
from .types import element_types
from .value_sizes import inferred_shapes
from .wide_resize import add_wide_blend, is_plain_blend

# The CPU has these in fp64 as they are.
_SUMS = {
    *("CumSum", "Einsum", "Gemm", "LogSoftmax", "MatMul", "Softmax"),
    *("ReduceLogSumExp", "ReduceMean", "ReduceSum", "ReduceSumSquare"),
}
_LEAST_OPSET = 11


def with_wide_sums(model: ModelProto) -> ModelProto | None:
    """Return a changed copy, or None if the model has no such sum."""
    copy, new = editable(model), Builder("dmlbisect/sums")
    types, opset = element_types(copy), graph.opset_of(copy)

    has_blends = any(map(is_plain_blend, copy.graph.node))
    shapes, constants = (
        (inferred_shapes(copy), graph.small_constants(copy)) if has_blends else ({}, {})
    )

    def widened(node: NodeProto) -> list[NodeProto] | None:
        if (
            is_plain_blend(node)
            and types.get(x := node.input[0]) == TensorProto.FLOAT
            and x in shapes
        ):
            add_wide_blend(node, len(shapes[x]), constants, new)
            return new.take()
        build = _as_it_is if node.op_type in _SUMS else _BY_FORMULA.get(node.op_type)
        if not (build and graph.is_standard(node)):
            return None
        if types.get(node.input[0]) != TensorProto.FLOAT:
            return None
        operands = node.input[:1] if node.op_type.startswith(("Reduce", "Cum")) else node.input
        wide = [name and new.op("Cast", name, to=TensorProto.DOUBLE) for name in operands]
        result = build(node, wide, _Sums(new, opset))
        new.op("Cast", result, out=node.output[0], to=TensorProto.FLOAT)
        return new.take()

    return copy if opset >= _LEAST_OPSET and replace_nodes(copy.graph, widened) else None


@dataclass(frozen=True)
class _Sums:
    new: Builder
    opset: int

    def integers(self, *values: int) -> str:
        return self.new.constant(values, np.int64)

    def rows(self, value: str) -> str:
        """Give a tensor one row for each item and channel."""
        return self.new.op("Reshape", value, self.integers(0, 0, -1))

    def row_means(self, rows: str) -> str:
        if self.opset < 18:
            return self.new.op("ReduceMean", rows, axes=[2])
        return self.new.op("ReduceMean", rows, self.integers(2))


def _as_it_is(node: NodeProto, wide: list[str], sums: _Sums) -> str:
    copy = renamed(node, {})
    copy.input[: len(wide)] = wide
    copy.output[0] = sums.new.name()
    sums.new.add(copy)
    return copy.output[0]


def _global_average(node: NodeProto, wide: list[str], sums: _Sums) -> str:
    new = sums.new
    shape = new.op("Shape", wide[0])
    kept = new.op("Slice", shape, sums.integers(0), sums.integers(2))
    pooled = new.op("Slice", shape, sums.integers(2), sums.integers(2**31))
    ones = new.op("Div", pooled, pooled)
    means = sums.row_means(sums.rows(wide[0]))
    return new.op("Reshape", means, new.op("Concat", kept, ones, axis=0))


def _instance_norm(node: NodeProto, wide: list[str], sums: _Sums) -> str:
    new, rows = sums.new, sums.rows(wide[0])
    scale, bias = (new.op("Reshape", name, sums.integers(-1, 1)) for name in wide[1:])
    centred = new.op("Sub", rows, sums.row_means(rows))
    variance = sums.row_means(new.op("Mul", centred, centred))
    epsilon = new.constant(graph.attribute(node, "epsilon", 1e-5), np.float64)
    normalised = new.op("Div", centred, new.op("Sqrt", new.op("Add", variance, epsilon)))
    result = new.op("Add", new.op("Mul", normalised, scale), bias)
    return new.op("Reshape", result, new.op("Shape", wide[0]))


def _length(node: NodeProto, wide: list[str], sums: _Sums) -> str:
    """Write ReduceL1 or ReduceL2 with ReduceSumSquare, which takes its axes in the same way."""
    new, squares = sums.new, renamed(node, {})
    squares.op_type = "ReduceSumSquare"
    if node.op_type == "ReduceL1":
        return _as_it_is(squares, [new.op("Sqrt", new.op("Abs", wide[0]))], sums)
    return new.op("Sqrt", _as_it_is(squares, wide, sums))


_BY_FORMULA = {
    "GlobalAveragePool": _global_average,
    "InstanceNormalization": _instance_norm,
    "ReduceL1": _length,
    "ReduceL2": _length,
}
