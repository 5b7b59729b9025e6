"""Perturbs the tanh form of GELU, from run to run, towards the exact form and away from it.

onnxruntime fuses the tanh form into FastGelu, for which DirectML computes the exact form. The two
differ by up to 0.0005, in the same direction in every layer, which random rounding does not cover.
"""

import math
from collections.abc import Sequence

from onnx import ModelProto, NodeProto, TensorProto

from . import graph
from .edit import Builder, replace_nodes
from .types import element_types

_CUBIC = 0.044715  # This factor on the cube of x identifies a GELU that is made of plain nodes.
_LARGEST_GAP = 2.0**-11  # This also limits the harm of mistaking another pattern for GELU.


def vary_gelu(model: ModelProto) -> None:
    """Perturb each fp32 GELU of a topologically sorted model. In fp16, rounding covers the gap."""
    replace_nodes(model.graph, _GeluPerturber(model).rewrite)


class _GeluPerturber:
    def __init__(self, model: ModelProto) -> None:
        self._types, self._new = element_types(model), Builder("dmlbisect/gelu")
        self._factors = {
            name
            for name, value in graph.small_constants(model).items()
            if value.size == 1 and value.dtype.kind == "f" and abs(value.item() - _CUBIC) < 1e-6
        }
        self._bases: dict[str, str] = {}  # This maps each result of Pow to its base.
        self._arguments: dict[str, str] = {}  # This maps values before the Tanh to GELU's x.

    def rewrite(self, node: NodeProto) -> Sequence[NodeProto] | None:
        op, new = node.op_type, self._new
        if not node.input or self._types.get(node.output[0]) != TensorProto.FLOAT:
            return None
        self._follow(node)
        if op == "Tanh" and node.input[0] in self._arguments:
            exact = self._erf(self._arguments[node.input[0]])
        elif op == "FastGelu" or (op, graph.attribute(node, "approximate")) == ("Gelu", b"tanh"):
            x = new.op("Add", *node.input) if any(node.input[1:]) else node.input[0]
            half = new.op("Mul", x, new.constant(0.5))
            exact = new.op("Mul", half, new.op("Add", self._erf(x), new.constant(1)))
        else:
            return None
        result = new.redirect(node)
        gap = new.op("Min", new.op("Sub", exact, node.output[0]), new.constant(_LARGEST_GAP))
        gap = new.op("Max", gap, new.constant(-_LARGEST_GAP))
        # With one seed, all layers draw the same share in each run.
        share = new.op("RandomUniformLike", new.constant(0), low=-1.0, high=1.0, seed=1.0)
        new.op("Add", node.output[0], new.op("Mul", gap, share), out=result)
        return new.take()

    def _follow(self, node: NodeProto) -> None:
        op, result = node.op_type, node.output[0]
        others = [name for name in node.input if name not in self._factors]
        if op == "Pow":
            self._bases[result] = node.input[0]
        elif op == "Mul" and len(others) == 1:
            self._arguments[result] = self._bases.get(others[0], others[0])
        elif op in ("Add", "Mul") and (known := [n for n in others if n in self._arguments]):
            self._arguments[result] = self._arguments[known[0]]

    def _erf(self, x: str) -> str:
        return self._new.op("Erf", self._new.op("Mul", x, self._new.constant(math.sqrt(0.5))))
