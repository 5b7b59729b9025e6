"""Turns the masks of onnxruntime's attention operators into the bias that is added to scores."""

from ..._model.edit import drop_attribute
from ..conditions import FINITE, NO_OVERFLOW
from ..nodes import Builder, NodeProto, Scope, TensorProto, graph, require
from ..rule import Rewrite
from .parts import counting, input_at, int64, joined, set_input, sizes_of, typed

MASK = {"Attention": 3, "MultiHeadAttention": 4}  # the position of that input
BIAS, PAST = 5, 6
# A later key gets a bias far below that of a masked one, with room for its score.
_LOWEST, _LOWEST_HALF = -1e30, -4e4


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    x, own = node.input[0], node.op_type == "Attention"
    require(scope.rank(x) == 3 and not (own and input_at(node, 4)) and not any(node.input[8:]))
    keys, past = x if own else node.input[1], "" if own else input_at(node, PAST)
    require(keys and scope.rank(keys) in (3, 4))
    earlier = sizes_of(new, past, [2]) if past else int64(new, [0])
    count = new.op("Add", sizes_of(new, keys, [scope.rank(keys) - 2]), earlier)
    heads = int64(new, [graph.attribute(node, "num_heads")])
    shape = joined(new, sizes_of(new, x, [0]), heads, sizes_of(new, x, [1]), count)
    set_input(node, BIAS, new.op("Expand", bias_of(node, scope, new, x, earlier, count), shape))
    set_input(node, MASK[node.op_type], "")
    drop_attribute(node, "unidirectional")
    new.add(node)


def bias_of(node: NodeProto, scope: Scope, new: Builder, x: str, earlier: str, count: str) -> str:
    """Return all that is added to the scores of `count` keys, in the type of `x`."""
    length, at = sizes_of(new, node.input[0], [1]), counting(new, scope, count)
    zero = typed(new, scope, 0, x)
    bias, low = input_at(node, BIAS) or zero, graph.attribute(node, "mask_filter_value", -10000)
    if mask := input_at(node, MASK[node.op_type]):
        seen = _unmasked(new, scope, mask, at, sizes_of(new, node.input[0], [0]))
        bias = new.op("Add", bias, new.op("Where", seen, zero, typed(new, scope, low, x)))
    if graph.attribute(node, "unidirectional"):
        lowest = min(low, _LOWEST_HALF if scope.element_type(x) == TensorProto.FLOAT16 else _LOWEST)
        later = _later_keys(new, scope, at, earlier, length)
        bias = new.op("Where", later, typed(new, scope, lowest, x), bias)
    return bias


def _unmasked(new: Builder, scope: Scope, mask: str, at: str, batch: str) -> str:
    """Add the nodes that tell which keys a mask lets through, for each row of the batch."""
    rank, mask = scope.rank(mask), new.op("Cast", mask, to=TensorProto.INT64)
    require(rank <= 3)
    if rank > 1:
        seen = new.op("Less", int64(new, 0), mask)
        return scope.with_axes(new, "Unsqueeze", seen, [1, 2] if rank == 2 else [1])
    # A vector holds the end of each row, and then the start of each if it is twice as long.
    rows, twice = counting(new, scope, batch), new.op("Add", batch, batch)
    ends, starts = (
        scope.with_axes(new, "Unsqueeze", new.op("Gather", mask, places), [1, 2, 3])
        for places in (rows, new.op("Add", rows, new.op("Sub", new.op("Shape", mask), batch)))
    )
    starts = new.op("Where", new.op("Equal", new.op("Shape", mask), twice), starts, int64(new, 0))
    return new.op("And", new.op("Less", at, ends), new.op("Not", new.op("Less", at, starts)))


def _later_keys(new: Builder, scope: Scope, at: str, earlier: str, length: str) -> str:
    """Add the nodes that tell which keys each query must not see. The last one sees them all."""
    queries = scope.with_axes(new, "Unsqueeze", counting(new, scope, length), [1])
    before_last = new.op("Less", new.op("Add", queries, int64(new, 1)), length)
    return new.op("And", new.op("Less", new.op("Add", queries, earlier), at), before_last)


MASKS_AS_BIAS = Rewrite(
    "put the masks into one attention bias of full size", _build, (FINITE, NO_OVERFLOW)
)
