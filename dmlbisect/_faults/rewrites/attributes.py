"""Drops an attribute that has no effect on a node."""

from functools import partial

from onnx import defs

from ..._model.edit import drop_attribute
from ..conditions import NOT_EMPTY
from ..nodes import Builder, NodeProto, Scope, graph, helper, require
from ..rule import Rewrite

# For each list: the number that stands for each axis where the list is left out.
_FILLERS = {"dilations": 1, "output_padding": 0, "pads": 0, "strides": 1}


def without(name: str) -> Rewrite:
    """Return the rewrite that drops an attribute. allowzero matters only for an empty result."""
    conditions = (NOT_EMPTY,) if name == "allowzero" else ()
    return Rewrite(f"dropped the attribute {name}", partial(_build, name), conditions)


def _build(name: str, node: NodeProto, scope: Scope, new: Builder) -> None:
    require(graph.is_standard(node) and defs.has(node.op_type, scope.opset))
    require(_is_idle(name, node, scope), f"the graph does not show that {name} has no effect")
    drop_attribute(node, name)
    new.add(node)


def _is_idle(name: str, node: NodeProto, scope: Scope) -> bool:
    """Tell whether the node means the same without the attribute."""
    op, value = node.op_type, graph.attribute(node, name)
    formal = defs.get_schema(op, scope.opset).attributes.get(name)
    if value is None or formal is None or formal.required:
        return False
    if formal.default_value.type:
        usual = helper.get_attribute_value(formal.default_value)
        if name == "axis" and value != usual and op != "Flatten":
            rank = scope.rank(node.input[0])
            return op != "OneHot" and bool(-rank <= usual < rank and (value - usual) % rank == 0)
        return bool(value == usual) or name == "allowzero"
    if name in _FILLERS and any(part in op for part in ("Conv", "Pool", "Col2Im")):
        return all(each == _FILLERS[name] for each in value)
    if name == "kernel_shape" and op.startswith("Conv"):
        return bool((*value,) == scope.sizes(node.input[1])[2:])
    return name == "perm" and bool(value == sorted(value, reverse=True))
