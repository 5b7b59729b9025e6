"""Operators that work on one element at a time."""

from typing import Any

import numpy as np
from onnx import defs, helper

from ..sketch import FLOATS, TYPES, Sketch, Value, need
from .book import OPERATORS

_DOMAINS = dict.fromkeys(("Log", "Sqrt", "Reciprocal"), "positive")
_DOMAINS |= dict.fromkeys(("Acos", "Asin", "Atanh", "Tan"), "unit")


@OPERATORS.add("Acos Asin Asinh Atan Atanh BitwiseNot Ceil Cos Cosh Floor Identity Not Sinh Tan")
@OPERATORS.add("Celu Elu HardSwish Mish Selu Shrink Sign Softplus Softsign ThresholdedRelu Round")
@OPERATORS.add("Abs Erf Exp HardSigmoid LeakyRelu Log Neg Reciprocal Relu Sigmoid Sin Sqrt Tanh")
def unary(s: Sketch, op: str) -> Value:
    return activated(s, op, s.data(op, like=_DOMAINS.get(op, "")))


def activated(s: Sketch, op: str, x: Value) -> Value:
    need(defs.has(op, s.opset))
    attributes = defs.get_schema(op, s.opset).attributes
    return s.op(op, x, **{name: s.dice.pick(name, None, 0.3, 1.5) for name in sorted(attributes)})


@OPERATORS.add("Acosh")
def acosh(s: Sketch, op: str) -> None:
    x = s.data(op, like="positive")
    s.op(op, s.op("Add", x, s.constant(1, x.dtype)))


@OPERATORS.add("Gelu", 2)
def gelu(s: Sketch, op: str) -> None:
    s.op(op, s.data(op), approximate=s.dice.pick("approximate", None, "tanh"))


@OPERATORS.add("Add Mul Sub", 4)
@OPERATORS.add("Equal Greater Less PRelu", 2)
@OPERATORS.add("And BitwiseAnd BitwiseOr BitwiseXor GreaterOrEqual LessOrEqual Or Xor")
def binary(s: Sketch, op: str) -> None:
    x = s.data(op)
    pair = [x, s.operand(s.broadcast(x.shape), x.dtype)]
    s.op(op, *(pair[::-1] if op != "PRelu" and s.dice.chance("swapped", 4) else pair))


@OPERATORS.add("Div Mod", 3)
def division(s: Sketch, op: str) -> None:
    x = s.data(op)
    divisor = s.random(s.broadcast(x.shape), x.dtype, "positive")
    if x.dtype[0] != "u" and s.dice.chance("negative divisor", 3):
        divisor = np.asarray(-divisor)
    fmod = 1 if x.is_float else s.dice.pick("fmod", None, 1)
    s.op(op, x, s.given(divisor), fmod=fmod)


@OPERATORS.add("Pow", 4)
def power(s: Sketch, op: str) -> None:
    exponent = s.dice.pick("exponent", 2, 2, 3, 0.5, -1, -0.5, 1, 0, 4, None)
    like = "halves" if exponent in (0, 2, 3) and s.dice.chance("zeros", 3) else "normal"
    x = s.data(op, like=like if isinstance(exponent, int) else "positive")
    dtype = s.dice.pick("exponent's type", x.dtype, x.dtype, x.dtype, "float32", "int64")
    need(x.is_float or exponent in (0, 1, 2, 3, 4))
    if exponent is None:
        s.op(op, x, s.operand(s.broadcast(x.shape), dtype, "unit"))
    else:
        s.op(op, x, s.given(np.full([1] * s.dice.number("exponent's rank", 0, 1), exponent), dtype))


@OPERATORS.add("BitShift")
def shift(s: Sketch, op: str) -> None:
    x = s.input(s.shape(2), s.dice.pick("type", "uint8", "uint32", "uint64"))
    by = s.given(s.dice.numbers("by").integers(0, 8, s.broadcast(x.shape)), x.dtype)
    s.op(op, x, by, direction=s.dice.pick("direction", "LEFT", "RIGHT"))


@OPERATORS.add("Max Mean Min Sum", 2)
def variadic(s: Sketch, op: str) -> None:
    x, count = s.data(op), s.dice.pick("more inputs", 1, 1, 2, 3, 0)
    s.op(op, x, *(s.operand(s.broadcast(x.shape), x.dtype) for _ in range(count)))


@OPERATORS.add("Where", 5)
def where(s: Sketch, op: str) -> None:
    x = s.data(op)
    other = s.operand(s.broadcast(x.shape), x.dtype)
    if x.is_float and s.dice.chance("masks", 4):
        other = s.constant(s.dice.pick("mask", -np.inf, np.finfo(x.dtype).min), x.dtype)
    pair = [other, x] if s.dice.chance("swapped") else [x, other]
    s.op(op, s.operand(s.broadcast(x.shape), "bool"), *pair)


@OPERATORS.add("Clip", 5)
def clip(s: Sketch, op: str) -> None:
    x = s.data(op)
    bounds = s.dice.pick("min", 0, None, -1, 1, 2), s.dice.pick("max", 6, None, 1, 6, 3)
    need(x.dtype[0] != "u" or bounds[0] != -1)
    low, high = (None if n is None else np.asarray(n, x.dtype) for n in bounds)
    s.op(op, x, min=low, max=high)


@OPERATORS.add("Cast", 8)
@OPERATORS.add("CastLike")
def cast(s: Sketch, op: str) -> None:
    """A float that an integer type can't hold has no defined result."""
    to = s.dice.pick("to", *TYPES[6:], "float64", "int16", "uint32")
    x = s.data(op, like="positive" if to[0] == "u" else "halves" if to == "int8" else "")
    if x.is_float and x in s.offered and "int" in to:
        x = s.op("Abs", s.op("Mul", s.op("Softsign", x), s.constant(9, x.dtype)))
    like = s.constant(0, to) if op == "CastLike" else None
    s.op(op, x, like, to=helper.np_dtype_to_tensor_dtype(np.dtype(to)))


@OPERATORS.add("IsInf IsNaN")
def special(s: Sketch, op: str) -> None:
    x = s.data(op, among=FLOATS)
    odd = s.dice.numbers("odd").choice([0, np.inf, -np.inf, np.nan], x.shape)
    signs = {name: s.dice.pick(name, None, 0) for name in ("detect_negative", "detect_positive")}
    s.op(op, s.op("Add", x, s.constant(odd, x.dtype)), **signs)


@OPERATORS.add("Dropout")
def dropout(s: Sketch, op: str) -> None:
    ratio = s.dice.pick("ratio", None, 0.3)
    s.ops(op, s.data(op), count=1, ratio=ratio and np.asarray(ratio, "float32"))


@OPERATORS.add("Affine Crop ImageScaler ParametricSoftplus ScaledTanh")
def withdrawn(s: Sketch, op: str) -> None:
    """ONNX has dropped these, and old converters still write them."""
    s.use_opset(9)
    x, number = s.input([1, 3, 6, 7], s.dice.pick("type", *FLOATS)), s.dice.pick("alpha", 1.0, 0.4)
    named: dict[str, Any] = {"alpha": number, "beta": 1.5}
    if op == "Crop":
        named = {"border": s.dice.each("border", 4, 1, 0, 2)}
    elif op == "ImageScaler":
        named = {"scale": number, "bias": [0.5, 1.0, -2.0]}
    s.contrib(op, x, domain="", **named)
