"""The operators that onnxruntime's optimiser for transformers writes."""

import numpy as np

from ..sketch import FLOATS, Sketch, Value
from .book import OPERATORS
from .products import second_matrix
from .quantised import scale, zero


def tokens(s: Sketch, width: int = 0, dtype: str = "") -> Value:
    shape = [s.dice.pick("batch", 1, 2), s.dice.pick("length", 5, 1, 3, 8)]
    width = width or s.dice.pick("width", 8, 6, 16, 32)
    return s.input([*shape, width], dtype or s.dice.pick("type", *FLOATS))


def _heads(s: Sketch) -> tuple[int, int]:
    return s.dice.pick("heads", 2, 1, 4), s.dice.pick("head size", 8, 4, 16)


def _mask(s: Sketch, batch: int, length: int) -> Value | None:
    kind = s.dice.pick("mask", "none", "none", "lengths", "keys", "keys")
    lengths = s.dice.numbers("lengths").integers(1, length + 1, batch)
    mask = lengths if kind == "lengths" else np.arange(length) < lengths[:, None]
    return None if kind == "none" else s.given(mask, "int32")


@OPERATORS.add("BiasGelu FastGelu QuickGelu com.microsoft.Gelu")
def gelu(s: Sketch, name: str) -> None:
    x = s.data("Relu", 1, 5, FLOATS)
    biased = name == "BiasGelu" or (name == "FastGelu" and s.dice.chance("bias"))
    alpha = s.dice.pick("alpha", 1.702, 1.0) if name == "QuickGelu" else None
    bias = s.weight(x.shape[-1:], x.dtype) if biased else None
    s.contrib(name.split(".")[-1], x, bias, alpha=alpha)


@OPERATORS.add("FusedMatMul", 3)
def fused_product(s: Sketch, op: str) -> None:
    x = s.data(op, 2, 5, FLOATS)
    flips = {name: s.dice.pick(name, 0, 1) for name in ("transA", "transB")}
    a = Value("", "", (*x.shape[:-2], *x.shape[-2:][:: -1 if flips["transA"] else 1]))
    b = second_matrix(s, a)
    shape = (np.zeros(a.shape) @ np.zeros(b)).shape
    w = s.operand([*b[:-2], *b[-2:][:: -1 if flips["transB"] else 1]], x.dtype)
    alpha = s.dice.pick("alpha", None, 0.25)
    s.contrib(op, x, w, gives=[Value("", x.dtype, shape)], alpha=alpha, **flips)  # type: ignore[arg-type]


@OPERATORS.add("SimplifiedLayerNormalization", 2)
def rms_norm(s: Sketch, op: str) -> None:
    x = s.data(op, 1, 5, FLOATS)
    s.contrib(op, x, s.weight(x.shape[-1:], x.dtype), domain="", axis=-1, epsilon=1e-6)


@OPERATORS.add("SkipLayerNormalization SkipSimplifiedLayerNormalization", 3)
def skip_norm(s: Sketch, op: str) -> None:
    x = tokens(s)
    shape = s.dice.pick("skip", x.shape, x.shape, x.shape, (1, *x.shape[1:]), x.shape[1:])
    labels = ["bias"] if "Simplified" in op else ["beta", "bias"]
    more = [s.weight(x.shape[-1:], x.dtype) if s.dice.chance(name) else None for name in labels]
    gives = [x, None, None, x] if s.dice.chance("gives the sum") else [x]
    gamma = s.weight(x.shape[-1:], x.dtype)
    s.contrib(op, x, s.input(shape, x.dtype), gamma, *more, gives=gives, epsilon=1e-5)


@OPERATORS.add("EmbedLayerNormalization", 2)
def embedding(s: Sketch, op: str) -> None:
    batch, length, dtype = s.dice.pick("batch", 1, 2), 5, s.dice.pick("type", *FLOATS)

    def ids(most: int) -> Value:
        drawn = s.op("Abs", s.input([batch, length], "int32"))
        return s.op("Mod", drawn, s.constant(most, "int32"))

    segments, lengths = s.dice.chance("segments"), s.dice.numbers("mask").integers(1, 6, [batch, 1])
    tables = [s.weight([rows, 8], dtype) for rows in (9, 7, 2)]
    mask = s.given(np.arange(length) < lengths, "int32") if s.dice.chance("mask") else None
    y, index = Value("", dtype, (batch, length, 8)), Value("", "int32", (batch,))
    s.contrib(
        op,
        *(ids(9), ids(2) if segments else None, *tables[:2], tables[2] if segments else None),
        *(s.weight([8], dtype), s.weight([8], dtype), mask),
        ids(7) if s.dice.chance("positions", 4) else None,
        gives=[y, index, *[y] * s.dice.chance("gives the sum", 4)],
    )


@OPERATORS.add("Attention", 4)
@OPERATORS.add("QAttention", 2)
def attention(s: Sketch, op: str) -> None:
    heads, size = _heads(s)
    x = tokens(s, width := heads * size, "uint8" if op[0] == "Q" else "")
    mask, causal = _mask(s, *x.shape[:2]), s.dice.pick("unidirectional", None, None, 1)
    if op[0] == "Q":
        w, bias = s.weight([width, 3 * width], "int8"), s.weight([3 * width], "float32")
        inputs = x, w, bias, scale(s), scale(s), mask, s.constant(3, "uint8"), zero(s, "int8")
        gives = [Value("", "float32", x.shape)]
        s.contrib(op, *inputs, gives=gives, num_heads=heads, unidirectional=causal)
        return
    w = s.constant(s.random([width, 3 * width], x.dtype, "normal") / width**0.5, x.dtype)
    scores = [s.dice.pick("bias batch", x.shape[0], 1), heads, x.shape[1], x.shape[1]]
    added = s.weight(scores, x.dtype) if s.dice.chance("attention_bias", 4) else None
    given = x, w, s.weight([3 * width], x.dtype), mask, None, added
    factor = s.dice.pick("scale", None, None, 0.2)
    s.contrib(op, *given, num_heads=heads, unidirectional=causal, scale=factor)


@OPERATORS.add("MultiHeadAttention", 4)
def multi_head(s: Sketch, op: str) -> None:
    heads, size = _heads(s)
    x = tokens(s, width := heads * size)
    (batch, length, _), keys = x.shape, s.dice.pick("keys", x.shape[1], x.shape[1], 6)
    past = s.dice.pick("past", 0, 0, 3)
    pair = [s.input([batch, keys, width], x.dtype, "normal") for _ in range(2)]
    bias = s.weight([3 * width], x.dtype) if s.dice.chance("bias") else None
    scores = [batch, heads, length, keys + past]
    added = s.weight(scores, x.dtype) if s.dice.chance("attention_bias", 4) else None
    cache = [s.input([batch, heads, past, size], x.dtype, "normal") for _ in range(2 * bool(past))]
    s.contrib(
        op,
        *(x, *pair, bias, _mask(s, batch, keys + past), added, *cache),
        gives=[x, *cache],
        num_heads=heads,
        unidirectional=1 if keys == length and s.dice.chance("unidirectional", 4) else None,
        scale=s.dice.pick("scale", None, None, 0.2),
    )


@OPERATORS.add("GroupQueryAttention", 2)
def grouped(s: Sketch, op: str) -> None:
    """The cache is as long as the whole sequence, as in a model that was made for DirectML."""
    shared, size = s.dice.pick("kv_num_heads", 1, 2), 16
    heads = shared * s.dice.pick("heads in a group", 1, 2)
    x = tokens(s, heads * size)
    batch, length, _ = x.shape
    pair = [s.input([batch, length, shared * size], x.dtype, "normal") for _ in range(2)]
    cache = [s.constant(np.zeros([batch, shared, length, size]), x.dtype) for _ in range(2)]
    lengths = s.given([length - 1] * batch, "int32"), s.given(length, "int32")
    named = {"num_heads": heads, "kv_num_heads": shared, "scale": s.dice.pick("scale", None, 0.2)}
    s.contrib(op, x, *pair, *cache, *lengths, gives=[x, *cache], **named)  # type: ignore[arg-type]


@OPERATORS.add("RotaryEmbedding", 3)
def rotary(s: Sketch, op: str) -> None:
    heads, size = _heads(s)
    x = tokens(s, heads * size)
    batch, length, _ = x.shape
    if s.dice.chance("four axes"):
        x = s.input([batch, heads, length, size], x.dtype)
    turned = size // 2 if s.dice.chance("partial", 4) else size
    at = [2] if s.dice.chance("offset", 3) else np.tile(np.arange(length) + 1, [batch, 1])
    tables = (s.weight([16, turned // 2], x.dtype, "unit") for _ in range(2))
    s.contrib(
        op,
        *(x, s.given(at, "int64"), *tables),
        interleaved=s.dice.pick("interleaved", 0, 1),
        rotary_embedding_dim=turned if turned < size else None,
        num_heads=heads if turned < size else None,
    )
