"""Replaces an operator with the simpler ones by which ONNX defines it."""

from contextlib import suppress

import onnx.inliner
from onnx import ModelProto, defs

from ..._model.edit import renamed
from ..._model.types import FLOATS
from ..conditions import BY_EXTREME
from ..nodes import Builder, NodeProto, Scope, graph, helper, require
from ..rule import Rewrite
from ..scope import NotApplicable


def has_definition(op: str, opset: int) -> bool:
    schema = defs.get_schema(op, opset)
    return bool(schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(graph.is_standard(node) and defs.has(node.op_type, scope.opset))
    require(scope.element_type("".join(node.input[:1])) in FLOATS)  # Integers round otherwise.
    if node.op_type.endswith("LayerNormalization"):  # Its body does not broadcast the weights.
        sizes = scope.sizes(node.input[0])[graph.attribute(node, "axis", -1) :]
        require(None not in sizes and all(scope.sizes(n) == sizes for n in node.input[1:] if n))
    require(has_definition(node.op_type, scope.opset))
    try:
        body = onnx.inliner.inline_selected_functions(
            onnx.shape_inference.infer_shapes(_alone(node, scope)),
            [("", node.op_type)],
            inline_schema_functions=True,
        ).graph.node
    except (RuntimeError, ValueError, onnx.shape_inference.InferenceError):
        raise NotApplicable from None
    require(all(each.op_type != node.op_type for each in body))
    inner = (name for each in body for name in each.output if name not in node.output)
    names = {name: new.name() for name in inner}
    for each in body:
        each.name = new.name()
        new.add(renamed(each, names))


def _alone(node: NodeProto, scope: Scope) -> ModelProto:
    model = ModelProto(ir_version=10, opset_import=[helper.make_opsetid("", scope.opset)])
    model.graph.node.append(node)
    for name in filter(None, dict.fromkeys(node.input)):
        require(kind := scope.element_type(name))
        shape = None
        with suppress(NotApplicable):
            shape = scope.shape(name)
        model.graph.input.append(helper.make_tensor_value_info(name, kind, shape))
    for name in filter(None, node.output):
        model.graph.output.add(name=name)
    return model


BY_DEFINITION = Rewrite(
    "replaced the operator with its ONNX function body",
    _build,
    (*BY_EXTREME.values(),),
)
