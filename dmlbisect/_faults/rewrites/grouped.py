"""Unpacks and turns the queries and keys before a GroupQueryAttention, which then stays.

No node of this needs a shape, so all of them run on the GPU, as onnxruntime-genai demands.
"""

from ..._model.edit import drop_attribute
from ..conditions import FINITE, NO_OVERFLOW, NO_PADDING
from ..nodes import Builder, NodeProto, Scope, TensorProto, graph
from ..plain.grouped import GROUPED_IN_PLAIN, LENGTHS, PAST, POSITIONS, TABLES
from ..rule import Rewrite
from .parts import in_fp32, input_at, int64, reduced, set_input, sliced


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    heads, shared = (graph.attribute(node, name) for name in ("num_heads", "kv_num_heads"))
    x, is_packed, turns = node.input[0], not node.input[1], graph.attribute(node, "do_rotary") == 1
    size = (scope.sizes(x, 3)[-1] or 0) // (heads + (2 * shared if is_packed else 0))
    size = size or (node.input[PAST] and scope.sizes(node.input[PAST], 4)[-1]) or 0
    half = turns and scope.sizes(node.input[TABLES], 2)[-1]
    if scope.opset < 13 or not size or input_at(node, POSITIONS) or (turns and not half):
        GROUPED_IN_PLAIN.build(node, scope, new)
        new.words = GROUPED_IN_PLAIN.words
        return
    if is_packed:
        ends = [count * size for count in (0, heads, heads + shared, heads + 2 * shared)]
        node.input[:3] = [sliced(new, scope, x, ([ends[n]], [ends[n + 1]]), [2]) for n in range(3)]
    if half:
        given = (
            token_positions(new, scope, x, node.input[LENGTHS]),
            *node.input[TABLES : TABLES + 2],
        )
        for slot, count in enumerate((heads, shared)):
            node.input[slot] = new.op(
                "RotaryEmbedding",
                *(node.input[slot], *given),
                domain=node.domain,
                interleaved=graph.attribute(node, "rotary_interleaved", 0),
                **(
                    {"num_heads": count, "rotary_embedding_dim": 2 * half}
                    if 2 * half < size
                    else {}
                ),
            )
        for slot in (TABLES + 1, TABLES):
            set_input(node, slot, "")
        drop_attribute(node, "do_rotary")
    new.add(node)


def token_positions(new: Builder, scope: Scope, x: str, lengths: str) -> str:
    """Count the new tokens on from the earlier ones. A padded first prompt starts at 0 too."""
    first = in_fp32(new, sliced(new, scope, x, ([0], [1]), [2]))
    ones = new.op("Flatten", new.op("Add", new.op("Sub", first, first), new.constant(1)), axis=1)
    ends = new.op(
        "Add", new.op("Reshape", in_fp32(new, lengths), int64(new, [-1, 1])), new.constant(1)
    )
    earlier = new.op("Relu", new.op("Sub", ends, reduced(new, scope, "ReduceSum", ones, [1])))
    counts = new.op("CumSum", ones, int64(new, 1), exclusive=1)
    return new.op("Cast", new.op("Add", earlier, counts), to=TensorProto.INT64)


TAKEN_APART = Rewrite(
    "unpacked and turned its inputs in nodes of their own",
    _build,
    (FINITE, NO_OVERFLOW, NO_PADDING),
)
