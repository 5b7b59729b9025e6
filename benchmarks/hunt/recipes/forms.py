"""The forms that an operator allows, and that the provider's source ignores or refuses.

docs/hunt.md lists what the source shows for each. Exporters seldom write most of them, so only a
seed that starts with "source" draws them.
"""

import numpy as np

from ..sketch import FLOATS, Sketch, Value, need
from .book import FORMS
from .quantised import narrow, scale, zero
from .transformers import tokens


def _at_least(s: Sketch, opset: int) -> None:
    s.use_opset(max(s.opset, opset))


@FORMS.add("GroupQueryAttention", 8)
def grouped(s: Sketch, op: str) -> None:
    _at_least(s, 11)
    shared, size = s.dice.pick("kv_num_heads", 1, 2), s.dice.pick("head size", 16, 32)
    heads, packed = shared * s.dice.pick("heads in a group", 1, 2), s.dice.chance("packed", 6)
    x = tokens(s, (heads + 2 * shared * packed) * size)
    batch, length, _ = x.shape
    earlier = s.dice.pick("earlier keys", 0, 0, 0, 4)
    need(batch == 1 or length == 1 or not earlier)
    total = earlier + length
    room = s.dice.pick("room in the cache", earlier, earlier, total, total + 3)
    width = [batch, length, shared * size]
    pair = [None if packed else s.input(width, x.dtype, "normal") for _ in range(2)]
    cache = [s.input([batch, shared, room, size], x.dtype, "normal") for _ in range(2)]
    lengths = s.given([total - 1] * batch, "int32"), s.given(total, "int32")
    turns = s.dice.chance("do_rotary", 6)
    tables = [s.weight([16, 8], x.dtype, "unit") if turns else None for _ in range(2)]
    scores = [s.dice.pick("bias batch", batch, 1), heads, length, total]
    bias = s.weight(scores, x.dtype) if s.dice.chance("attention_bias", 8) else None
    sinks = s.weight([heads], x.dtype) if s.dice.chance("head_sink", 8) else None
    present = Value("", x.dtype, (batch, shared, max(room, total), size))
    s.contrib(
        op,
        *(x, *pair, *cache, *lengths, *tables, None, bias, sinks),
        gives=[Value("", x.dtype, (batch, length, heads * size)), present, present],
        num_heads=heads,
        kv_num_heads=shared,
        do_rotary=int(turns) or None,
        rotary_interleaved=s.dice.pick("rotary_interleaved", None, 1) if turns else None,
        scale=s.dice.pick("scale", None, None, None, 0.2, 0.2, 0.0),
        softcap=s.dice.pick("softcap", *[None] * 6, 0.0, 1.5),
        local_window_size=s.dice.pick("local_window_size", *[None] * 6, -1, 2),
        smooth_softmax=s.dice.pick("smooth_softmax", *[None] * 9, 1),
    )


@FORMS.add("MatMulNBits", 5)
def few_bits(s: Sketch, op: str) -> None:
    inner, columns = s.dice.pick("K", 64, 32, 96), s.dice.pick("N", 8, 1, 5)
    block, bits = s.dice.pick("block_size", 32, 16), s.dice.pick("bits", 4, 4, 8)
    x = s.input([*s.shape(s.dice.pick("rank", 1, 2, 0, 3, 4)), inner], s.dice.pick("type", *FLOATS))
    blocks, numbers = inner // block, s.dice.numbers("weights")
    w = s.constant(numbers.integers(0, 256, [columns, blocks, block * bits // 8]), "uint8")
    table = s.dice.pick("scales", [columns * blocks], [columns, blocks])
    kind, packed = s.dice.pick("zero points", "", "packed", "floats"), -(-blocks * bits // 8)
    points = s.constant(numbers.integers(0, 256, columns * packed), "uint8") if kind else None
    if kind == "floats":
        points = s.constant(numbers.uniform(0, 2**bits, table), x.dtype)
    order = numbers.permutation(inner) // block
    groups = s.constant(order, "int32") if s.dice.chance("g_idx", 5) else None
    s.contrib(
        op,
        *(x, w, scale(s, table, dtype=x.dtype), points, groups),
        gives=[Value("", x.dtype, (*x.shape[:-1], columns))],
        **{"K": inner, "N": columns, "bits": bits, "block_size": block},  # type: ignore[arg-type]
    )


def _any_mask(s: Sketch, batch: int, length: int, keys: int) -> Value | None:
    numbers = s.dice.numbers("mask")
    ends, seen = numbers.integers(2, keys + 1, batch), numbers.random([batch, length, keys]) < 0.7
    seen[..., 0] = True
    masks = {"none": None, "ends and starts": [*ends, *[1] * batch], "pairs": seen}
    mask = masks[s.dice.pick("mask", *masks)]
    return None if mask is None else s.given(mask, "int32")


@FORMS.add("MultiHeadAttention", 5)
def multi_head(s: Sketch, op: str) -> None:
    x, heads, size = tokens(s, 16), 2, 8
    (batch, length, _), keys = x.shape, s.dice.pick("keys", 6, 2)
    narrower, by_heads = s.dice.pick("size of a value", size, 4), s.dice.chance("four axes", 3)
    past = None if by_heads else s.dice.pick("past", None, None, 0, 3)
    total, sizes = keys + (past or 0), (size, narrower)
    shapes = [[batch, heads, keys, n] if by_heads else [batch, keys, heads * n] for n in sizes]
    pair = [s.input(shape, x.dtype, "normal") for shape in shapes]
    cache = [s.input([batch, heads, past, n], x.dtype, "normal") for n in sizes if past is not None]
    bias = s.weight([heads * (2 * size + narrower)], x.dtype) if s.dice.chance("bias") else None
    present = [Value("", x.dtype, (batch, heads, total, n)) for n in sizes]
    gives_present = bool(cache) or (not by_heads and s.dice.chance("present", 3))
    s.contrib(
        op,
        *(x, *pair, bias, _any_mask(s, batch, length, total), None, *cache),
        gives=[Value("", x.dtype, (batch, length, heads * narrower)), *present * gives_present],
        num_heads=heads,
        scale=s.dice.pick("scale", None, None, None, 0.0),
    )


@FORMS.add("Attention", 3)
def attention(s: Sketch, op: str) -> None:
    x, sizes = tokens(s, s.dice.pick("width", 16, 12)), s.dice.pick("sizes", None, [16, 16, 8])
    need(x.shape[1] > 1)
    width = sum(sizes or [48])
    w = s.constant(s.random([x.shape[2], width], x.dtype, "normal") / 4, x.dtype)
    s.contrib(
        op,
        *(x, w, s.weight([width], x.dtype), _any_mask(s, x.shape[0], x.shape[1], x.shape[1])),
        gives=[Value("", x.dtype, (*x.shape[:2], (sizes or [16])[-1]))],
        num_heads=2,
        qkv_hidden_sizes=sizes,
        scale=s.dice.pick("scale", None, None, None, 0.0),
    )


@FORMS.add("QAttention", 2)
def quantised_attention(s: Sketch, op: str) -> None:
    x, past = tokens(s, 16, "uint8"), s.dice.pick("past", 0, 3)
    each, (batch, length, _) = [48] * s.dice.chance("by column"), x.shape
    cache = s.input([2, batch, 2, past, 8], "float32", "normal") if past else None
    present = Value("", "float32", (2, batch, 2, past + length, 8))
    w, bias = s.weight([16, 48], "int8"), s.weight([48], "float32")
    points = s.constant(3, "uint8"), zero(s, "int8", each)
    s.contrib(
        op,
        *(x, w, bias, scale(s), scale(s, each), None, *points, cache),
        gives=[Value("", "float32", x.shape), *[present] * bool(past)],
        num_heads=2,
        unidirectional=s.dice.pick("unidirectional", 0, 1),
    )


@FORMS.add("RotaryEmbedding", 2)
def rotary(s: Sketch, op: str) -> None:
    x = tokens(s, 16)
    at = s.dice.pick("positions", "each", "scalar", "one in two axes")
    each = np.tile(np.arange(x.shape[1]) + 1, [x.shape[0], 1])
    positions = s.given({"each": each, "scalar": 2}.get(at, [[2]]), "int64")
    tables = (s.weight([16, 4], x.dtype, "unit") for _ in range(2))
    s.contrib(op, x, positions, *tables, num_heads=s.dice.pick("num_heads", None, 2))


@FORMS.add("SkipLayerNormalization SkipSimplifiedLayerNormalization")
def skip_norm(s: Sketch, op: str) -> None:
    x = s.input([*s.shape(s.dice.pick("rank", 2, 1)), 8], s.dice.pick("type", *FLOATS), "normal")
    gives = [x, None, None, x] if s.dice.chance("gives the sum") else [x]
    s.contrib(op, x, s.input(x.shape, x.dtype, "normal"), s.weight([8], x.dtype), gives=gives)


@FORMS.add("MatMulInteger QLinearMatMul", 2)
def product(s: Sketch, op: str) -> None:
    """The zero points are of each column in each matrix of a batch."""
    x, dtype = s.input([2, s.dice.pick("rows", 3, 1), 4], "uint8", "loud"), narrow(s)
    w, each = s.weight([2, 4, 5], dtype, "loud"), s.dice.pick("points", (), (2, 1, 5))
    points = s.constant(s.dice.numbers("points").integers(0, 9, each), dtype)
    if op == "MatMulInteger":
        s.op(op, x, w, zero(s, "uint8"), points)
    else:
        result = scale(s, size=0.9), zero(s, "uint8")
        s.op(op, x, scale(s), zero(s, "uint8"), w, scale(s, each), points, *result)


@FORMS.add("QLinearConv", 2)
def grouped_convolution(s: Sketch, op: str) -> None:
    group, each = s.dice.pick("group", 1, 2, 4), s.dice.pick("scales", (), (4,))
    x, w = s.input([1, 4, 5, 5], narrow(s), "loud"), s.weight([4, 4 // group, 3, 3], "int8", "loud")
    points = zero(s, "int8", s.dice.pick("zero points", (), each))
    factors = x, scale(s), zero(s, x.dtype), w, scale(s, each), points
    bias = s.weight([4], "int32") if s.dice.chance("bias") else None
    s.op(op, *factors, scale(s, size=2), zero(s, x.dtype), bias, group=group)


@FORMS.add("LSTM", 2)
def lstm(s: Sketch, op: str) -> None:
    x = s.input([4, 2, 3], "float32", "normal")
    s.ops(
        op,
        *(x, s.weight([1, 8, 3], x.dtype), s.weight([1, 8, 2], x.dtype)),
        count=3,
        hidden_size=2,
        sequence_lens=s.given([4, s.dice.pick("length", 4, 2, 0)], "int32"),
        P=s.weight([1, 6], x.dtype) if s.dice.chance("peepholes", 3) else None,
        input_forget=s.dice.pick("input_forget", None, None, 1),
        direction=s.dice.pick("direction", None, "reverse"),
    )


@FORMS.add("ConvTransposeWithDynamicPads")
def dynamic_pads(s: Sketch, op: str) -> None:
    axes = s.dice.pick("spatial axes", 2, 1)
    x, w = s.input([1, 2, *[4] * axes], "float32"), s.weight([2, 3, *[3] * axes], "float32")
    pads = s.given(s.dice.each("pads", 2 * axes, 0, 1), "int64")
    s.contrib(op, x, w, pads, strides=[s.dice.pick("strides", 1, 2)] * axes)


@FORMS.add("ScatterND")
def empty_scatter(s: Sketch, op: str) -> None:
    x, count = s.input([4, 3], "float32"), s.dice.pick("updates", 1, 0)
    s.op(op, x, s.given(np.zeros([count, 1]), "int64"), s.input([count, 3], "float32"))


@FORMS.add("Squeeze", 2)
def squeeze(s: Sketch, op: str) -> None:
    x = s.op("Tanh", s.input(s.dice.pick("shape", [1, 4, 3], [1, 1, 5], [2, 3]), "float32"))
    s.op(op, x, axes=np.zeros(0, "int64") if s.opset > 12 and s.dice.chance("no axes") else None)
