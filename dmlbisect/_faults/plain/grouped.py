"""GroupQueryAttention in plain operators, for a cache that grows and for one of a fixed size."""

from ..conditions import FINITE, NO_OVERFLOW, NO_PADDING
from ..nodes import Builder, NodeProto, Scope, TensorProto, graph, require
from ..rewrites import parts
from ..rewrites.parts import counting, in_fp32, input_at, int64, joined, sizes_of, sliced, up_to
from ..rule import Rewrite
from .heads import by_heads, rotated, scores_of, with_rest, without_heads

PAST, LENGTHS, TOTAL, TABLES, POSITIONS, BIAS, SINKS = 3, 5, 6, 7, 9, 10, 11
HIDDEN = -1e30


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(scope.opset >= 11, "that takes opset 11")
    require(not (any(node.output[3:]) or any(node.input[12:])), "it has a quantised cache")
    require(graph.attribute(node, "local_window_size") != 0)
    heads, shared = (graph.attribute(node, name) for name in ("num_heads", "kv_num_heads"))
    length, total = sizes_of(new, node.input[0], [1]), _whole(new, node.input[TOTAL], [1])
    is_first = new.op("Equal", length, total)
    ends = new.op("Add", _whole(new, node.input[LENGTHS], [-1, 1, 1]), int64(new, 1))
    starts = new.op("Where", is_first, int64(new, 0), new.op("Sub", ends, length))
    positions = new.op("Add", starts, counting(new, scope, length))
    q, k, v = _split(node, scope, new, heads, shared)
    if graph.attribute(node, "do_rotary") == 1:
        q, k = _rotated(node, scope, new, (q, k), positions, is_first)
    rows = _rows(node, scope, new, starts, length, total)
    keys, values = (_cached(node, new, n, fresh, rows) for n, fresh in enumerate((k, v)))
    keys, values = (up_to(new, each, total, 2) for each in (keys, values))
    # The heads that share their keys count as one longer query, since DirectML has no fifth axis.
    longer = joined(
        new, int64(new, [0, shared]), new.op("Mul", length, int64(new, heads // shared))
    )
    each = joined(new, int64(new, [0, heads]), length)

    def shaped(x: str, front: str) -> str:
        return new.op("Reshape", x, joined(new, front, int64(new, [0])))

    scores = shaped(scores_of(node, new, shaped(q, longer), keys), each)
    weights = _weights(node, scope, new, scores, positions, total)
    y = shaped(new.op("MatMul", shaped(weights, longer), in_fp32(new, values)), each)
    without_heads(new, parts.cast_like(new, scope, y, node.input[0]), heads, node.output[0])


def _whole(new: Builder, name: str, shape: list[int]) -> str:
    return new.op("Reshape", new.op("Cast", name, to=TensorProto.INT64), int64(new, shape))


def _split(node: NodeProto, scope: Scope, new: Builder, heads: int, shared: int) -> list[str]:
    counts = heads, shared, shared
    if node.input[1]:
        return [by_heads(new, x, count) for x, count in zip(node.input, counts, strict=False)]
    packed, ends = by_heads(new, node.input[0], sum(counts)), (heads, heads + shared, sum(counts))
    return [
        sliced(new, scope, packed, ([end - count], [end]), [1])
        for end, count in zip(ends, counts, strict=True)
    ]


def _rotated(
    node: NodeProto, scope: Scope, new: Builder, pair: tuple[str, str], at: str, is_first: str
) -> list[str]:
    if given := input_at(node, POSITIONS):  # A first prompt counts on from the first of these.
        first = up_to(new, new.op("Reshape", given, int64(new, [-1])), int64(new, [1]), 0)
        own = up_to(new, scope.with_axes(new, "Unsqueeze", given, [1]), sizes_of(new, at, [2]), 2)
        at = new.op("Where", is_first, new.op("Add", at, first), own)
    tables, past = [*node.input[TABLES : TABLES + 2]], node.input[PAST]
    size = scope.sizes(past, 4)[3] if past else None
    interleaved = graph.attribute(node, "rotary_interleaved") == 1
    return [
        with_rest(new, scope, rotated(new, scope, x, at, tables, interleaved), x, tables[0], size)
        for x in pair
    ]


def _rows(node: NodeProto, scope: Scope, new: Builder, starts: str, length: str, total: str) -> str:
    """Return where each row of the cache lies among the past rows, the new ones and zeros."""
    shared = graph.attribute(node, "kv_num_heads")
    room = sizes_of(new, node.input[PAST], [2]) if node.input[PAST] else int64(new, [0])
    at = counting(new, scope, new.op("Where", new.op("Less", room, total), total, room))
    later = new.op("Sub", at, starts)
    later = new.op("Add", room, new.op("Where", new.op("Less", later, length), later, length))
    count = new.op("Mul", sizes_of(new, node.input[0], [0]), int64(new, shared))
    each = new.op("Add", new.op("Add", room, length), int64(new, 1))
    firsts = new.op("Reshape", counting(new, scope, count), int64(new, [-1, shared, 1]))
    inside = new.op("Where", new.op("Less", at, starts), at, later)
    return new.op("Add", new.op("Mul", firsts, each), inside)


def _cached(node: NodeProto, new: Builder, number: int, fresh: str, rows: str) -> str:
    every = new.op("Pad", fresh, int64(new, [0, 0, 0, 0, 0, 0, 1, 0]))
    if past := node.input[PAST + number]:
        every = new.op("Concat", past, every, axis=2)
    flat = new.op("Flatten", every, axis=3)
    return new.op("Gather", flat, rows, out=parts.output_at(node, 1 + number))


def _weights(
    node: NodeProto, scope: Scope, new: Builder, scores: str, positions: str, total: str
) -> str:
    if (cap := graph.attribute(node, "softcap", 0)) > 0:
        capped = new.op("Tanh", new.op("Div", scores, new.constant(cap)))
        scores = new.op("Mul", capped, new.constant(cap))
    if bias := input_at(node, BIAS):
        scores = new.op("Add", scores, in_fp32(new, up_to(new, bias, total, 3)))
    own = scope.with_axes(new, "Unsqueeze", positions, [3])
    back = new.op("Sub", own, counting(new, scope, total))
    hidden = new.op("Less", back, int64(new, 0))
    if (window := graph.attribute(node, "local_window_size", -1)) > 0:
        hidden = new.op("Or", hidden, new.op("Less", int64(new, window - 1), back))
    scores, sinks = new.op("Where", hidden, new.constant(HIDDEN), scores), input_at(node, SINKS)
    if not (sinks or graph.attribute(node, "smooth_softmax") == 1):
        return new.op("Softmax", scores, axis=3)
    sink = new.op("Reshape", in_fp32(new, sinks or new.constant(0)), int64(new, [-1, 1, 1]))
    column = new.op("Expand", sink, joined(new, sizes_of(new, scores, [0, 1, 2]), int64(new, [1])))
    every = new.op("Softmax", new.op("Concat", scores, column, axis=3), axis=3)
    return up_to(new, every, total, 3)


GROUPED_IN_PLAIN = Rewrite(
    "wrote the attention in plain operators", _build, (FINITE, NO_OVERFLOW, NO_PADDING)
)
