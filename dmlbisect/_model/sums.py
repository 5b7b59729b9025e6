"""Counts the terms that an operator adds up, which a GPU may add in fp16."""

import math
from dataclasses import dataclass

import numpy as np
from onnx import NodeProto, TensorProto

from . import graph
from .edit import Builder, renamed

_CONVOLUTIONS = {"Conv", "ConvTranspose", "DeformConv", "FusedConv", "NhwcConv"}
PRODUCTS = {
    *_CONVOLUTIONS,
    *("Attention", "Einsum", "FusedGemm", "FusedMatMul", "Gemm", "MatMul", "MatMulNBits"),
    *("GRU", "LSTM", "RNN"),
}
_ATTENTION = {"Attention", "GroupQueryAttention", "MultiHeadAttention"}
_PASTS = {"GroupQueryAttention": 3, "MultiHeadAttention": 6}  # the input that has earlier keys
_REDUCTIONS = {
    *("GlobalAveragePool", "GlobalLpPool", "ReduceL1", "ReduceL2", "ReduceLogSum"),
    *("ReduceLogSumExp", "ReduceMean", "ReduceSum", "ReduceSumSquare"),
}
_POOLS = {"AveragePool", "LpPool"}
_ALONG_AN_AXIS = {
    *("BiasSoftmax", "LogSoftmax", "LpNormalization", "Softmax"),
    *("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"),
}
_FROM_AN_AXIS_ON = {"LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"}
_OVER_AN_ITEM = {"GroupNorm", "GroupNormalization"}
_OVER_ALL = {"CumSum", "EmbedLayerNormalization", "MeanVarianceNormalization"}
_EINSUM_TERMS = 256
_LONGEST_RUN = 4096  # A GPU adds a longer reduction in parts.


def count_of_terms(node: NodeProto, new: Builder) -> str | None:
    """Build the length of the node's sums, as a float. Return None if it has no long sum."""
    op, sizes = node.op_type, _Sizes(new)
    if op in _ATTENTION:
        return _of_attention(node, sizes)
    if op in PRODUCTS:
        return _of_product(node, sizes)
    terms = _of_reduction(node, sizes)
    return terms and new.op("Min", terms, new.constant(_LONGEST_RUN))


@dataclass(frozen=True)
class _Sizes:
    new: Builder

    def total(self, value: str) -> str:
        return self._as_float(self.new.op("Size", value))

    def along(self, value: str, axis: int) -> str:
        shape = self._as_float(self.new.op("Shape", value))
        return self.new.op("Gather", shape, self.new.constant(axis, np.int64))

    def ratio(self, more: str, fewer: str) -> str:
        return self.new.op("Div", more, self.new.op("Max", fewer, self.new.constant(1)))

    def _as_float(self, value: str) -> str:
        return self.new.op("Cast", value, to=TensorProto.FLOAT)


def _of_product(node: NodeProto, sizes: _Sizes) -> str:
    if node.op_type in _CONVOLUTIONS:
        filters = sizes.along(node.input[1], int(node.op_type == "ConvTranspose"))
        return sizes.ratio(sizes.total(node.input[1]), filters)
    if node.op_type == "Einsum":
        return sizes.new.constant(_EINSUM_TERMS)
    return sizes.along(node.input[0], -2 if graph.attribute(node, "transA") else -1)


def _of_attention(node: NodeProto, sizes: _Sizes) -> str:
    """Count the features of a query, and the keys that it weighs."""
    query, at = node.input[0], _PASTS.get(node.op_type, len(node.input))
    counts = [sizes.along(query, -1), sizes.along(query, 1)]
    counts += [sizes.along(past, 2) for past in node.input[at : at + 1] if past]
    return sizes.new.op("Sum", *counts)


def _of_reduction(node: NodeProto, sizes: _Sizes) -> str | None:
    op, new, x = node.op_type, sizes.new, node.input[0]
    if op in _REDUCTIONS:
        twin = renamed(node, {})  # Its result has the size of the node's, which comes too late.
        twin.name, twin.output[0] = new.name(), new.name()
        new.add(twin)
        return sizes.ratio(sizes.total(x), sizes.total(twin.output[0]))
    if op in _POOLS:
        return new.constant(math.prod(graph.attribute(node, "kernel_shape", ())))
    if op in _ALONG_AN_AXIS:
        return sizes.along(x, graph.attribute(node, "axis", -1))
    if op in _FROM_AN_AXIS_ON:
        return sizes.total(node.input[1])
    if op == "InstanceNormalization":
        return sizes.ratio(sizes.total(x), new.op("Mul", sizes.along(x, 0), sizes.along(x, 1)))
    if op in _OVER_AN_ITEM:
        return sizes.ratio(sizes.total(x), sizes.along(x, 0))
    return sizes.total(x) if op in _OVER_ALL else None
