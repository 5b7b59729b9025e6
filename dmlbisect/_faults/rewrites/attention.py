"""Turns the masks of onnxruntime's attention operators into the bias that is added to scores."""

from onnx import NodeProto, TensorProto

from ..._model import graph
from ..._model.edit import Builder, drop_attribute
from ..rule import Rewrite
from ..scope import Scope, require
from .parts import counting, input_at, joined, set_input, sizes_of, typed, whole

MASK = {"Attention": 3, "MultiHeadAttention": 4}  # the position of that input
BIAS, PAST = 5, 6


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    x, own = node.input[0], node.op_type == "Attention"
    require(scope.rank(x) == 3 and not (own and input_at(node, 4)))
    keys, past = x if own else node.input[1], "" if own else input_at(node, PAST)
    count, length = sizes_of(new, keys, [scope.rank(keys) - 2]), sizes_of(new, x, [1])
    count = new.op("Add", count, sizes_of(new, past, [2])) if past else count
    at, hidden = counting(new, scope, count), []
    if mask := input_at(node, MASK[node.op_type]):
        mask, by_key = new.op("Cast", mask, to=TensorProto.INT64), scope.rank(mask) == 2
        column = mask if by_key else scope.with_axes(new, "Unsqueeze", mask, [1])
        seen = new.op("Less", whole(new, 0) if by_key else at, column)
        hidden.append(scope.with_axes(new, "Unsqueeze", new.op("Not", seen), [1, 2]))
    if graph.attribute(node, "unidirectional"):
        own_place = new.op("Add", counting(new, scope, length), new.op("Sub", count, length))
        hidden.append(new.op("Less", scope.with_axes(new, "Unsqueeze", own_place, [1]), at))
    bias = input_at(node, BIAS) or typed(new, scope, 0, x)
    low = typed(new, scope, graph.attribute(node, "mask_filter_value", -10000), x)
    for each in hidden:
        bias = new.op("Add", bias, new.op("Where", each, low, typed(new, scope, 0, x)))
    heads = whole(new, [graph.attribute(node, "num_heads")])
    shape = joined(new, sizes_of(new, x, [0]), heads, length, count)
    set_input(node, BIAS, new.op("Expand", bias, shape))
    set_input(node, MASK[node.op_type], "")
    drop_attribute(node, "unidirectional")
    new.add(node)


MASKS_AS_BIAS = Rewrite("put the masks into one attention bias of full size", _build)
