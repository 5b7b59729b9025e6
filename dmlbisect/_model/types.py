"""Finds each value's element type, even past unknown operators, where onnx's inference stops."""

from collections.abc import Iterator, Sequence

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, defs

from . import graph

HALVES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
FLOATS = (*HALVES, TensorProto.FLOAT, TensorProto.DOUBLE)
TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype")
_UNKNOWN = TensorProto.UNDEFINED
# The results that have the float type of the inputs, where that is more than the first.
_OF_ONE_TYPE: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("Attention", "GroupQueryAttention", "MultiHeadAttention"), (0, 1, 2)),
    **dict.fromkeys(("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"), (0, 3)),
}


def element_types(model: ModelProto) -> dict[str, int]:
    """Return each element type that can be inferred, for a topologically sorted model."""
    types: dict[str, int] = {}
    _add_graph(model.graph, graph.opset_of(model), types)
    return types


def is_quantised_op(node: NodeProto) -> bool:
    """Return whether the node reads and writes quantised integers."""
    return node.op_type.startswith("QLinear") or (node.op_type == "QGemm" and len(node.input) > 7)


def _add_graph(body: GraphProto, opset: int, types: dict[str, int]) -> None:
    declared = (*body.input, *body.value_info, *body.output)
    types |= {value.name: kind for value in declared if (kind := _declared(value))}
    types |= {tensor.name: tensor.data_type for tensor in body.initializer}
    for node in body.node:
        for inner in graph.subgraphs(node):
            _add_graph(inner, opset, types)
        for name, kind in zip(node.output, _results(node, opset, types), strict=False):
            if name and kind:
                types.setdefault(name, kind)


def _declared(value: ValueInfoProto) -> int:
    inner = value.type.sequence_type.elem_type
    return value.type.tensor_type.elem_type or inner.tensor_type.elem_type


def _results(node: NodeProto, opset: int, types: dict[str, int]) -> Iterator[int]:
    given = [types.get(name, _UNKNOWN) for name in node.input]
    named = next((a.i for a in node.attribute if a.name in TYPE_ATTRIBUTES), _UNKNOWN)
    if body := next(graph.subgraphs(node), None):
        outputs = body.output[1:] if node.op_type == "Loop" else body.output
        yield from (types.get(value.name, _UNKNOWN) for value in outputs)
    elif named:
        yield named
    elif (tensor := graph.constant_of(node)) is not None:
        yield tensor.data_type
    elif node.op_type == "ConstantOfShape":
        yield graph.attribute(node, "value", TensorProto(data_type=TensorProto.FLOAT)).data_type
    elif node.op_type == "QuantizeLinear":
        yield given[2] if node.input[2:] and node.input[2] else TensorProto.UINT8
    elif node.op_type == "DequantizeLinear":
        yield given[1]
    elif "Sequence" in node.op_type and node.op_type != "SequenceLength":
        yield from given[:1]
    elif graph.is_standard(node) and defs.has(node.op_type, opset):
        yield from _by_schema(node, defs.get_schema(node.op_type, opset), given)
    elif is_quantised_op(node):
        yield next((k for k in given if k in (TensorProto.INT8, TensorProto.UINT8)), _UNKNOWN)
    elif node.op_type == "SimplifiedLayerNormalization":
        yield from given[1:2]
    elif node.domain.startswith("com.microsoft"):
        kind = next((kind for kind in given if kind in FLOATS), _UNKNOWN)
        slots = _OF_ONE_TYPE.get(node.op_type, (0,))
        yield from (kind if slot in slots else _UNKNOWN for slot in range(len(node.output)))


def _by_schema(node: NodeProto, schema: defs.OpSchema, given: list[int]) -> Iterator[int]:
    def formal(parameters: Sequence[defs.OpSchema.FormalParameter], index: int) -> str:
        return parameters[min(index, len(parameters) - 1)].type_str if parameters else ""

    bound = {formal(schema.inputs, index): kind for index, kind in enumerate(given) if kind}
    allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    for index in range(len(node.output)):
        name = formal(schema.outputs, index)
        only, *others = allowed.get(name, [name])
        fixed = only.removeprefix("tensor(").removesuffix(")").upper()
        yield bound.get(name) or (_UNKNOWN if others else getattr(TensorProto, fixed, _UNKNOWN))
