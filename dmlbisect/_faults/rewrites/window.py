"""Weighs the keys in a window beside a GroupQueryAttention, which then only fills the cache.

No node of this needs a shape, so all of them run on the GPU, as onnxruntime-genai demands.
"""

from onnx import NodeProto

from ..._model import graph
from ..._model.edit import Builder, drop_attribute
from ..conditions import FINITE, NO_OVERFLOW
from ..plain.grouped import GROUPED_IN_PLAIN, HIDDEN, LENGTHS, PAST, POSITIONS
from ..rule import Rewrite
from ..scope import Scope
from . import parts
from .grouped import token_positions
from .parts import in_fp32, int64, sliced

_MORE = ("do_rotary", "smooth_softmax", "softcap")


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    window = graph.attribute(node, "local_window_size", -1)
    size = scope.sizes(node.input[PAST], 4)[-1] if node.input[PAST] else None
    has_more = any(node.input[POSITIONS:]) or any(
        graph.attribute(node, name, 0) > 0 for name in _MORE
    )
    is_plain = node.input[1] and len(node.output) == 3 and all(node.output) and not has_more
    if not (is_plain and size and window > 0 and scope.opset >= 13):
        GROUPED_IN_PLAIN.build(node, scope, new)
        new.words = GROUPED_IN_PLAIN.words
        return
    heads, shared = (graph.attribute(node, name) for name in ("num_heads", "kv_num_heads"))
    x, result = node.input[0], node.output[0]
    node.output[0] = unwindowed = new.name()
    drop_attribute(node, "local_window_size")
    new.add(node)

    # The present is not read, since inside a fused graph it then lacks the earlier rows.
    positions = in_fp32(new, token_positions(new, scope, x, node.input[LENGTHS]))
    own = new.op("Reshape", positions, int64(new, [0, 1, -1, 1]))
    rows = _row_numbers(new, scope, node.input[PAST])
    is_earlier = new.op("Less", rows, sliced(new, scope, own, ([0], [1]), [2]))

    def by_heads(value: str, count: int) -> str:
        split = new.op("Reshape", in_fp32(new, value), int64(new, [0, 0, count, size]))
        return new.op("Transpose", split, perm=[0, 2, 1, 3])

    def for_each_head(past: str, fresh: str) -> str:
        used = new.op("Where", _turned(new, is_earlier), in_fp32(new, past), new.constant(0))
        every = new.op("Concat", used, by_heads(fresh, shared), axis=2)
        owners = [head // (heads // shared) for head in range(heads)]
        return new.op("Gather", every, int64(new, owners), axis=1)

    keys, values = (for_each_head(node.input[PAST + n], node.input[1 + n]) for n in range(2))
    in_past = new.op("Where", is_earlier, new.op("Sub", own, rows), new.constant(-1))
    back = new.op("Concat", in_past, new.op("Sub", own, _turned(new, own)), axis=3)
    is_ahead = new.op("Less", back, new.constant(0))
    is_hidden = new.op("Or", is_ahead, new.op("Less", new.constant(window - 1), back))
    scale = new.constant(graph.attribute(node, "scale", 0) or size**-0.5)
    scores = new.op("Mul", new.op("MatMul", by_heads(x, heads), _turned(new, keys)), scale)
    weights = new.op("Softmax", new.op("Where", is_hidden, new.constant(HIDDEN), scores), axis=3)
    y = new.op("Transpose", new.op("MatMul", weights, values), perm=[0, 2, 1, 3])
    y = parts.cast_like(new, scope, y, x)
    y = new.op("Reshape", y, int64(new, [0, 0, heads * size]))
    # DirectML fills the cache of keys in place only if the attention's own result is read.
    new.op("Add", y, new.op("Sub", unwindowed, unwindowed), out=result)


def _turned(new: Builder, value: str) -> str:
    return new.op("Transpose", value, perm=[0, 1, 3, 2])


def _row_numbers(new: Builder, scope: Scope, cache: str) -> str:
    """Count the rows of a cache along a last axis. The unused ones may hold anything."""
    column = in_fp32(new, sliced(new, scope, cache, ([0, 0, 0], [1, 1, 1]), [0, 1, 3]))
    ones = new.op("Where", new.op("IsNaN", column), new.constant(1), new.constant(1))
    numbers = new.op("CumSum", ones, int64(new, 2), exclusive=1)
    return _turned(new, numbers)


BESIDE_THE_CACHE = Rewrite(
    "weighed the keys of the window in plain operators", _build, (FINITE, NO_OVERFLOW)
)
