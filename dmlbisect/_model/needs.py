"""Reads from a graph what its inputs have to be like. These are hints for generated inputs."""

from dataclasses import dataclass, field
from typing import Literal

from onnx import GraphProto, NodeProto

from . import graph
from .caches import counts_of_keys

_WINDOWS = ("AveragePool", "Conv", "ConvInteger", "FusedConv", "LpPool", "MaxPool", "QLinearConv")
_ENLARGING = ("ConvTranspose", "DepthToSpace", "Resize", "Shape", "Size", "Upsample")
_KEEP_SHAPE = ("Add", "Cast", "Div", "DynamicQuantizeLinear", "Identity", "Mul", "Sub")
_LONGEST_STRIDE = 512
Strides = tuple[int, int]  # along the last two axes


@dataclass
class Needs:
    sizes: dict[int, int] = field(default_factory=dict)  # by axis: what the first weights take
    strides: Strides = (1, 1)  # the most by which the windows on one path shrink it
    count: Literal["each", "total"] | None = None  # which count of keys it is, if any


def needs_of(body: GraphProto) -> dict[str, Needs]:
    found = {value.name: Needs() for value in body.input}
    weights = {tensor.name: tuple(tensor.dims) for tensor in body.initializer}
    same_shape, same_values = ({name: name for name in found} for _ in range(2))
    paths = {name: (name, (1, 1)) for name in found if name not in weights}
    for node in body.node:
        (first, second), op = (*node.input, "", "")[:2], node.op_type
        result = "".join(node.output[:1])
        if op == "Constant" and (tensor := graph.constant_of(node)) is not None:
            weights[result] = tuple(tensor.dims)
        if first in same_shape and op in _KEEP_SHAPE:
            same_shape[result] = same_shape[first]
        elif first in same_shape and len(weights.get(second, ())) > 1:
            found[same_shape[first]].sizes |= _taken_by(node, weights[second])
        if first in same_values and op in graph.SAME_VALUES:
            same_values[result] = same_values[first]
        for name, kind in zip(counts_of_keys(node), ("each", "total"), strict=False):
            found.get(same_values.get(name, ""), Needs()).count = kind  # type: ignore[assignment]
        before = [paths[name] for name in node.input if name in paths]
        if before and op not in _ENLARGING:
            source, strides = max(before, key=lambda path: path[1])
            strides = _shrunk(strides, node) if op in _WINDOWS else strides
            paths |= dict.fromkeys(node.output, (source, strides))
            most = map(max, strides, found[source].strides)
            found[source].strides = next(most), next(most)
    return found


def _taken_by(node: NodeProto, weights: tuple[int, ...]) -> dict[int, int]:
    if node.op_type in ("Conv", "ConvInteger"):
        return {1: weights[1] * graph.attribute(node, "group", 1)}
    return {-1: weights[-2]} if node.op_type in ("MatMul", "MatMulInteger") else {}


def _shrunk(strides: Strides, node: NodeProto) -> Strides:
    steps = [1, 1, *graph.attribute(node, "strides", ())][-2:]
    rows, columns = (
        min(a * max(b, 1), _LONGEST_STRIDE) for a, b in zip(strides, steps, strict=True)
    )
    return rows, columns
