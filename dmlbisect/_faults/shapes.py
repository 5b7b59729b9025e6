"""Infers the shapes of a model's values."""

from collections.abc import Callable
from contextlib import suppress

import onnx
from onnx import GraphProto, ModelProto, ValueInfoProto

from .._model import graph
from .._model.edit import copied
from .._model.growth import inferred
from .._model.inputs.arrays import Array

Shape = tuple[int | str | None, ...]  # for each axis: its size, its name, or None
_ROUNDS = 3
_MOST_AXES = 16
_SIZED_BY_OPERANDS = ("Expand", "Pad", "Reshape", "Resize", "Slice", "Tile")


def shape_of(value: ValueInfoProto) -> Shape | None:
    tensor = value.type.tensor_type
    sizes = (
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in tensor.shape.dim
    )
    return tuple(sizes) if tensor.HasField("shape") else None


def is_static(shape: Shape | None) -> bool:
    return shape is not None and all(isinstance(size, int) for size in shape)


def without_claims(model: ModelProto) -> ModelProto:
    """Return a copy without the shapes that onnxruntime does not hold a run to.

    It checks only the fixed sizes of inputs. Two dimensions of one name may differ, an inner value
    may have any shape, and a caller may override an initializer that is also an input.
    """
    body = (bare := copied(model)).graph
    inner = [each for node in graph.nested(body.node) for each in graph.subgraphs(node)]
    for each in (body, *inner):
        for value in (*each.value_info, *each.output):
            if value.type.HasField("tensor_type"):
                value.type.tensor_type.ClearField("shape")
        for value in each.input:
            for axis, dim in enumerate(value.type.tensor_type.shape.dim):
                if each is not body or not dim.HasField("dim_value") or dim.dim_value < 0:
                    dim.dim_param = f"{value.name}[{axis}]"
    inputs = {value.name for value in body.input if model.ir_version >= 4}
    for tensor in [tensor for tensor in body.initializer if tensor.name in inputs]:
        body.initializer.remove(tensor)
    return bare


def fold_sizes(body: GraphProto, constant: Callable[[str], Array | None]) -> None:
    """Make a Constant of pads or bounds that several nodes put together, so that onnx sees them."""
    sized = (node for node in body.node if node.op_type in _SIZED_BY_OPERANDS)
    operands = {name for node in sized for name in node.input[1:]}
    for node in body.node:
        wanted = node.op_type != "Constant" and not operands.isdisjoint(node.output)
        if wanted and (value := constant(node.output[0])) is not None:
            tensor = onnx.numpy_helper.from_array(value)
            node.CopyFrom(onnx.helper.make_node("Constant", [], node.output[:1], value=tensor))


def with_shapes(model: ModelProto) -> GraphProto:
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        for _ in range(_ROUNDS):
            model = inferred(model)
            if not _add_ranks(model.graph):
                break
    return model.graph


def _add_ranks(body: GraphProto) -> bool:
    """Give a Reshape's result the rank that its shape has, which onnx omits in older opsets."""
    values, added = {value.name: value for value in (*body.value_info, *body.output)}, False
    for node in body.node:
        if node.op_type == "Reshape" and node.input[1:] and node.output[0] in values:
            result, given = values[node.output[0]].type.tensor_type, values.get(node.input[1])
            if given and not result.HasField("shape"):
                count = next(iter(shape_of(given) or ()), None)
                for _ in range(count if isinstance(count, int) and count <= _MOST_AXES else 0):
                    result.shape.dim.add()
                    added = True
    return added
