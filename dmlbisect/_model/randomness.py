"""Gives random nodes fixed values, so that the CPU and the provider can be compared.

A seed is not enough, since each run draws new values and providers differ in their generators.
So each random node draws zeros, and fixed values are added to those. The node stays because it
runs on the CPU, and so decides where the graph is cut into fused parts.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import ModelProto, NodeProto, TensorProto, helper

from . import graph
from .edit import Builder, editable, replace_nodes
from .types import element_types

_TABLE = 4099  # The length is prime, so that rows do not repeat each other.
_FIRST_OPSET = 10  # From this opset on, Slice takes its bounds as inputs.


def is_random(node: NodeProto) -> bool:
    if node.op_type.startswith("RandomUniform"):
        return bool(graph.attribute(node, "low", 0.0) != graph.attribute(node, "high", 1.0))
    # Dropout is random only in training mode, its third input.
    drops = node.op_type == "Dropout" and any(node.input[2:])
    return drops or node.op_type.startswith(("RandomNormal", "Bernoulli", "Multinomial"))


def with_fixed_randomness(model: ModelProto) -> ModelProto:
    """Return a copy with fixed draws, or `model` itself if it draws nothing or is too old."""
    if graph.opset_of(model) < _FIRST_OPSET or not any(map(is_random, graph.all_nodes(model))):
        return model
    copy = editable(model)
    replace_nodes(copy.graph, _Fixer(element_types(copy)).rewrite)
    return copy


class _Fixer:
    def __init__(self, types: dict[str, int]) -> None:
        self._types, self._new = types, Builder("dmlbisect/random")
        self._random = np.random.default_rng(0)

    def rewrite(self, node: NodeProto) -> Sequence[NodeProto] | None:
        if not is_random(node):
            return None
        if node.op_type == "Dropout":
            del node.input[2:]
            return [node]
        new, op, source = self._new, node.op_type, "".join(node.input[:1])
        usual = TensorProto.INT32 if op == "Multinomial" else self._types.get(source)
        kind = graph.attribute(node, "dtype", usual or TensorProto.FLOAT)
        if op == "Bernoulli":
            chance = new.op("Cast", source, to=TensorProto.FLOAT)
            value = new.op("Less", self._drawn(node, self._random.random(_TABLE)), chance)
        elif op == "Multinomial":
            # The largest sum of a log-probability and Gumbel noise is a fair sample.
            logits = new.op("Cast", source, to=TensorProto.FLOAT)
            tables = self._random.gumbel(size=(graph.attribute(node, "sample_size", 1), _TABLE))
            sums = [new.op("Add", logits, self._drawn(node, table)) for table in tables]
            value = new.op("Concat", *(new.op("ArgMax", each, axis=1) for each in sums), axis=1)
        elif op.startswith("RandomNormal"):
            mean, scale = graph.attribute(node, "mean", 0), graph.attribute(node, "scale", 1)
            value = self._drawn(node, mean + scale * self._random.normal(size=_TABLE))
        else:
            low, high = graph.attribute(node, "low", 0), graph.attribute(node, "high", 1)
            value = self._drawn(node, low + (high - low) * self._random.random(_TABLE))
        new.op("Cast", value, out=node.output[0], to=kind)
        return new.take()

    def _drawn(self, node: NodeProto, table: ArrayLike) -> str:
        """Repeat `table` to fill the shape of the node's input or of its shape attribute."""
        new = self._new
        zero: dict[str, Any] = {"low": 0.0, "high": 0.0, "dtype": TensorProto.FLOAT}
        if node.input:
            zeros = new.op("RandomUniformLike", node.input[0], **zero)
        else:
            zeros = new.name()
            placeholder = helper.make_node("RandomUniform", [], [zeros], zeros, **zero)
            placeholder.attribute.extend(a for a in node.attribute if a.name == "shape")
            new.add(placeholder)
        shape, one = new.op("Shape", zeros), new.constant([1], np.int64)
        count = new.op("ReduceProd", new.op("Concat", shape, one, axis=0))
        copies = new.op("Add", new.op("Div", count, new.constant([_TABLE], np.int64)), one)
        long = new.op("Tile", new.constant(table), copies)
        values = new.op("Slice", long, new.constant([0], np.int64), count)
        return new.op("Add", zeros, new.op("Reshape", values, shape))
