"""Computes one node in a wider type."""

from collections.abc import Iterable

from onnx import defs

from ..._model.precision import retype
from ..conditions import BY_EXTREME, within_bits
from ..nodes import Builder, NodeProto, Scope, TensorProto, graph, require
from ..rule import Rewrite
from ..wide_casts import is_own_cast

HALF, SINGLE, DOUBLE = TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE
_WHOLE = (TensorProto.INT8, TensorProto.INT32, TensorProto.INT64, TensorProto.UINT8)
# These operators give a whole number in floats, or one that a Cast cuts off as integers do.
_EXACT_IN_FLOATS = {
    *("Abs", "Add", "Clip", "CumSum", "Div", "Max", "Min", "Mul", "Neg", "Relu", "Shrink", "Sub"),
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Sign", "MatMul", "MaxPool"),
    *("ArgMax", "ArgMin", "ReduceL1", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "TopK"),
    *("Concat", "Expand", "Gather", "GatherElements", "GatherND", "Pad", "ReduceSum", "Slice"),
    *("ReduceSumSquare", "ScatterElements", "ScatterND", "Split", "Tile", "Transpose", "Trilu"),
}


def _from_halves(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(not is_own_cast(node))
    is_narrowing = node.op_type == "Cast" and graph.attribute(node, "to") == HALF
    if is_narrowing and scope.element_type(node.input[0]) == SINGLE:
        new.op("Cast", node.input[0], out=node.output[0], to=HALF)  # As ours, it can be left out.
    else:
        _widen(node, scope, new, HALF, range(len(node.input)))


def _from_integers(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(node.input and (kind := scope.element_type(node.input[0])) in _WHOLE)
    require(node.op_type in _EXACT_IN_FLOATS)
    _widen(node, scope, new, kind, _data_slots(node, scope))


def _in_fp64(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(node.input and (kind := scope.element_type(node.input[0])) not in (0, DOUBLE))
    _widen(node, scope, new, kind, _data_slots(node, scope), DOUBLE)


def _data_slots(node: NodeProto, scope: Scope) -> list[int]:
    """Return the inputs that the operator types like its first. The others are axes or sizes."""
    require(graph.is_standard(node) and defs.has(node.op_type, scope.opset))
    types = [formal.type_str for formal in defs.get_schema(node.op_type, scope.opset).inputs]
    types += types[-1:] * len(node.input)
    return [slot for slot in range(len(node.input)) if types[slot] == types[0]]


def _widen(
    node: NodeProto, scope: Scope, new: Builder, old: int, slots: Iterable[int], wide: int = SINGLE
) -> None:
    slots = [slot for slot in slots if scope.element_type(node.input[slot]) == old]
    require(slots and not any(graph.subgraphs(node)))
    for slot in slots:
        node.input[slot] = new.op("Cast", node.input[slot], to=wide)
    narrow = {name: new.name() for name in node.output if scope.element_type(name) == old}
    node.output[:] = [narrow.get(name, name) for name in node.output]
    retype(node, [old], wide)
    new.add(node)
    for result, source in narrow.items():
        new.op("Cast", source, out=result, to=old)


IN_FP32 = Rewrite("computed the node in fp32", _from_halves)
INTEGERS_IN_FP32 = Rewrite(
    "computed the node's integers in fp32",
    _from_integers,
    (within_bits(24),),
)
IN_FP64 = Rewrite(
    "computed the node in fp64, which onnxruntime leaves to the CPU",
    _in_fp64,
    (*BY_EXTREME.values(),),
)
INTEGERS_IN_FP64 = Rewrite(IN_FP64.words, _in_fp64, (within_bits(53),))
