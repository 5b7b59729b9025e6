"""Attention, QAttention and MultiHeadAttention in plain operators."""

from ..conditions import FINITE, NO_OVERFLOW, NOT_EMPTY
from ..nodes import Builder, NodeProto, Scope, graph, require
from ..rewrites.attention import PAST, bias_of
from ..rewrites.parts import END, cast_like, in_fp32, input_at, int64, output_at, sizes_of, sliced
from ..rule import Rewrite
from .heads import by_heads, scores_of, without_heads

_UNWRITTEN = ("do_rotary", "past_present_share_buffer")


def multi_head_attention(node: NodeProto, scope: Scope, new: Builder) -> None:
    q, k, v, bias = (input_at(node, slot) for slot in range(4))
    require(scope.opset >= 11 and not any(node.input[8:]) and not any(node.output[3:]))
    require(v and scope.rank(q) == 3 and scope.rank(k) in (3, 4), "its inputs are packed")
    heads, is_split = graph.attribute(node, "num_heads"), scope.rank(k) == 4
    require(not (is_split and (input_at(node, PAST) or any(node.output[1:]))))
    start, given = int64(new, [0]), []
    for x in (q, *(() if is_split else (k, v))):
        end = new.op("Add", start, sizes_of(new, x, [2]))
        biased = new.op("Add", x, new.op("Slice", bias, start, end)) if bias else x
        start = end
        given.append(by_heads(new, biased, heads))
    queries, *pair = (*given, k, v)[:3]
    for number, past in enumerate(input_at(node, PAST + n) for n in range(2)):
        pair[number] = new.op("Concat", past, pair[number], axis=2) if past else pair[number]
        if present := output_at(node, 1 + number):
            new.op("Identity", pair[number], out=present)
    earlier = sizes_of(new, past, [2]) if past else int64(new, [0])
    _attend(node, scope, new, (queries, *pair), earlier, q)


def attention(node: NodeProto, scope: Scope, new: Builder) -> None:
    x, w, bias = (input_at(node, slot) for slot in range(3))
    product = new.op("MatMul", x, w)
    _from_product(node, scope, new, new.op("Add", product, bias) if bias else product, x)


def quantised_attention(node: NodeProto, scope: Scope, new: Builder) -> None:
    x, w, bias, x_scale, w_scale, mask, x_zero, w_zero, past = (input_at(node, n) for n in range(9))

    def real(value: str, scale: str, zero: str) -> str:
        steps = new.op("Sub", in_fp32(new, value), in_fp32(new, zero or new.constant(0)))
        return new.op("Mul", steps, in_fp32(new, scale))

    product = new.op("MatMul", real(x, x_scale, x_zero), real(w, w_scale, w_zero))
    node.op_type, node.input[:] = "Attention", [x, w, bias, mask, past]
    _from_product(node, scope, new, new.op("Add", cast_like(new, scope, product, bias), bias), bias)


def _from_product(node: NodeProto, scope: Scope, new: Builder, product: str, like: str) -> None:
    require(scope.opset >= 11 and not any(graph.attribute(node, name) for name in _UNWRITTEN))
    heads, past = graph.attribute(node, "num_heads"), input_at(node, 4)
    if sizes := graph.attribute(node, "qkv_hidden_sizes"):
        bounds = ([0], sizes[:1]), (sizes[:1], [2 * sizes[0]]), ([2 * sizes[0]], [END])
        parts = [by_heads(new, sliced(new, scope, product, each, [2]), heads) for each in bounds]
    else:
        every = by_heads(new, product, 3 * heads)
        parts = [sliced(new, scope, every, ([n * heads], [(n + 1) * heads]), [1]) for n in range(3)]
    for number in (1, 2) if past else ():
        before = new.op("Gather", past, int64(new, number - 1))
        parts[number] = new.op("Concat", before, parts[number], axis=2)
    if present := output_at(node, 1):
        pair = (scope.with_axes(new, "Unsqueeze", each, [0]) for each in parts[1:])
        new.op("Concat", *pair, axis=0, out=present)
    _attend(
        node, scope, new, (*parts,), sizes_of(new, past, [3]) if past else int64(new, [0]), like
    )


def _attend(
    node: NodeProto, scope: Scope, new: Builder, given: tuple[str, ...], earlier: str, like: str
) -> None:
    """Add the attention over the `given` queries, keys and values, with the type of `like`."""
    queries, keys, values = given
    bias = bias_of(node, scope, new, like, earlier, sizes_of(new, keys, [2]))
    scores = new.op("Add", scores_of(node, new, queries, keys), in_fp32(new, bias))
    y = new.op("MatMul", new.op("Softmax", scores, axis=3), in_fp32(new, values))
    heads = graph.attribute(node, "num_heads")
    without_heads(new, cast_like(new, scope, y, like), heads, node.output[0])


MULTI_HEAD_IN_PLAIN = Rewrite(
    "wrote the attention in plain operators", multi_head_attention, (FINITE, NO_OVERFLOW, NOT_EMPTY)
)
