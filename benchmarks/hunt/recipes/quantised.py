"""Operators on 8-bit and 4-bit numbers."""

from collections.abc import Sequence

import numpy as np

from ..sketch import CONTRIB, FLOATS, Sketch, Value, need
from .book import OPERATORS
from .products import second_matrix
from .windows import filters, image, window


def narrow(s: Sketch) -> str:
    return s.dice.pick("8-bit type", "uint8", "int8")


def scale(s: Sketch, shape: Sequence[int] = (), size: float = 0.05, dtype: str = "f") -> Value:
    return s.constant(s.dice.numbers("scale").uniform(size / 2, size, shape), dtype)


def zero(s: Sketch, dtype: str, shape: Sequence[int] = ()) -> Value:
    middle = 128 * (dtype == "uint8") + s.dice.pick("zero point", 0, 0, 3, -5)
    return s.constant(np.full(shape, middle * (dtype != "int32")), dtype)


def _bytes(s: Sketch, least: int = 1, most: int = 5) -> Value:
    rank = s.dice.pick("rank", *(n for n in (2, 3, 4, 4, 3, 2, 1, 5) if least <= n <= most))
    return s.input(s.shape(rank), narrow(s), "loud")


@OPERATORS.add("DequantizeLinear QuantizeLinear", 6)
def linear(s: Sketch, op: str) -> None:
    if op == "QuantizeLinear":
        x, dtype = s.data(op, 0, 5, FLOATS), narrow(s)
        real = x.dtype
    else:
        dtype = s.dice.pick("8-bit type", "uint8", "int8", "int8", "int32")
        x = s.input(s.shape(s.dice.pick("rank", 2, 3, 4, 1, 0, 5)), dtype, "loud")
        real = s.dice.pick("type", *FLOATS) if s.opset >= 19 else "float32"
    blocks = ["block"] * 2 * (s.opset >= 21)
    by = s.dice.pick("scale by", "tensor", "tensor", "one", "axis", "axis", *blocks)
    axis = s.axis(x.rank) if by in ("axis", "block") else None
    need(s.opset >= 13 or by != "axis")
    shape = [1] * (by == "one") if axis is None else [x.shape[axis]]
    if by == "block" and axis is not None:
        shape = list(x.shape)
        shape[axis] = -(-shape[axis] // 2)
    point = None if s.dice.chance("no zero point", 4) else zero(s, dtype, shape)
    scales, block = scale(s, shape, dtype=real), 2 if by == "block" else None
    if axis is None and real == "float32" and s.dice.chance("contrib", 8):
        like = Value("", real if op[0] == "D" else dtype if point else "uint8", x.shape)
        s.contrib(op, x, scales, point, gives=[like], domain=CONTRIB)
    else:
        s.op(op, x, scales, point, axis=axis, block_size=block)


@OPERATORS.add("DynamicQuantizeLinear", 2)
def dynamic(s: Sketch, op: str) -> None:
    s.ops(op, s.data(op, 1, like=s.dice.pick("sign", "", "positive")), count=3)


@OPERATORS.add("MatMulInteger QLinearMatMul", 4)
@OPERATORS.add("DynamicQuantizeMatMul MatMulIntegerToFloat", 2)
def product(s: Sketch, op: str) -> None:
    x = s.data(op, 2, 4, ["float32"]) if op[0] == "D" else _bytes(s)
    w = s.weight(second_matrix(s, x), narrow(s), "loud")
    each = w.shape[-1:] if w.rank == 2 and s.dice.chance("by column", 3) else ()
    points = zero(s, "uint8" if op[0] == "D" else x.dtype), zero(s, w.dtype, each)
    if op == "QLinearMatMul":
        factors = x, scale(s), points[0], w, scale(s, each), points[1]
        s.op(op, *factors, scale(s, size=0.9), zero(s, x.dtype))
        return
    a, b = (None if s.dice.chance("no zero point", 3) else point for point in points)
    if op == "MatMulInteger":
        s.op(op, x, w, a, b)
        return
    need(min(x.rank, w.rank) > 1)
    batch = np.broadcast_shapes(x.shape[:-2], w.shape[:-2])
    gives = [Value("", "float32", (*batch, x.shape[-2], w.shape[-1]))]
    bias = s.weight(w.shape[-1:], "float32") if s.dice.chance("bias") else None
    rest = (scale(s, each), b) if op[0] == "D" else (scale(s), scale(s, each), a, b)
    s.contrib(op, x, w, *rest, bias, gives=gives)


@OPERATORS.add("ConvInteger QLinearConv", 4)
def convolution(s: Sketch, op: str) -> None:
    shape, attributes = filters(s, x := image(s, op, narrow(s), "loud"))
    w = s.weight(shape, narrow(s), "loud")
    if op == "ConvInteger":
        points = (zero(s, v.dtype) if s.dice.chance("zero point given") else None for v in (x, w))
        s.op(op, x, w, *points, **attributes)
        return
    each = shape[:1] * s.dice.chance("by channel")
    factors = x, scale(s), zero(s, x.dtype), w, scale(s, each), zero(s, w.dtype, each)
    bias = s.weight(shape[:1], "int32") if s.dice.chance("bias") else None
    s.op(op, *factors, scale(s, size=2), zero(s, x.dtype), bias, **attributes)


@OPERATORS.add("QLinearAdd QLinearConcat QLinearSigmoid", 2)
def elementwise(s: Sketch, op: str) -> None:
    x = _bytes(s)
    first, result = ((scale(s), zero(s, x.dtype)) for _ in range(2))
    if op == "QLinearSigmoid":
        s.contrib(op, x, *first, *result)
        return
    other = s.weight(s.broadcast(x.shape) if op == "QLinearAdd" else x.shape, x.dtype, "loud")
    both = x, *first, other, scale(s), zero(s, x.dtype)
    if op == "QLinearAdd":
        s.contrib(op, *both, *result)
    else:
        s.contrib(op, *result, *both, gives=[x], axis=s.axis(x.rank))


@OPERATORS.add("QLinearAveragePool QLinearGlobalAveragePool", 2)
def pool(s: Sketch, op: str) -> None:
    x, last = image(s, op, narrow(s), "loud"), s.dice.pick("channels_last", 0, 0, 0, 1)
    attributes = {}
    if "Global" not in op:
        seen = Value("", "", (0, 0, *x.shape[1:-1])) if last else x
        attributes = window(s, seen, dilated=False)
        attributes |= {n: s.dice.pick(n, None, 1) for n in ("ceil_mode", "count_include_pad")}
    factors = [each for _ in range(2) for each in (scale(s), zero(s, x.dtype))]
    s.contrib(op, x, *factors, channels_last=last, **attributes)


@OPERATORS.add("MatMulNBits", 3)
def few_bits(s: Sketch, op: str) -> None:
    inner, columns = s.dice.pick("K", 64, 32, 128, 48), s.dice.pick("N", 8, 1, 5, 32)
    block, bits = s.dice.pick("block_size", 32, 16, 64), s.dice.pick("bits", 4, 4, 4, 8)
    x = s.input([*s.shape(s.dice.pick("rank", 1, 2, 2)), inner], s.dice.pick("type", *FLOATS))
    blocks, numbers = -(-inner // block), s.dice.numbers("weights")
    w = s.constant(numbers.integers(0, 256, [columns, blocks, block * bits // 8]), "uint8")
    points = numbers.integers(0, 256, columns * -(-blocks * bits // 8))
    point = s.constant(points, "uint8") if s.dice.chance("zero points") else None
    bias = s.weight([columns], x.dtype) if s.dice.chance("bias", 4) else None
    s.contrib(
        op,
        *(x, w, scale(s, [columns * blocks], dtype=x.dtype), point, None, bias),
        gives=[Value("", x.dtype, (*x.shape[:-1], columns))],
        K=inner,
        N=columns,
        bits=bits,
        block_size=block,
    )
