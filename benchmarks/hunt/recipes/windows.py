"""Convolutions and pools."""

from typing import Any

import numpy as np

from ..sketch import FLOATS, Sketch, Value, need
from .book import OPERATORS


def image(s: Sketch, op: str, dtype: str = "", like: str = "") -> Value:
    if not dtype and any(3 <= v.rank <= 5 and v.dtype in FLOATS for v in s.offered):
        return s.data(op, 3, 5, FLOATS)
    count = s.dice.pick("spatial axes", 2, 2, 2, 2, 1, 1, 3)
    sizes = s.dice.each("side", count, 8, 1, 4, 5, 6, 7, 9, 12)
    shape = [s.dice.pick("batch", 1, 1, 2), s.dice.pick("channels", 4, 1, 2, 3, 6, 8), *sizes]
    return s.input(shape, dtype or s.dtype(op, FLOATS), like)


def window(s: Sketch, x: Value, *, dilated: bool = True, grows: bool = False) -> dict[str, Any]:
    count, dice = x.rank - 2, s.dice
    kernel = dice.each("kernel", count, 3, 1, 2, 2, 3, 4, 5)
    strides = dice.each("stride", count, 1, 1, 2, 2, 3)
    dilations = dice.each("dilation", count, 1, 1, 1, 2, 3) if dilated else [1] * count
    padding = dice.pick(
        "padding", *["no", "even"] * 3, "uneven", "SAME_UPPER", "SAME_LOWER", "VALID"
    )
    pads = [k // 2 * (padding == "even") for k in kernel * 2]
    if padding == "uneven":
        pads = [dice.number("pad", 0, k - 1) for k in kernel * 2]
    for n, size in enumerate(x.shape[2:]):
        fits = (kernel[n] - 1) * dilations[n] < size + pads[n] + pads[count + n]
        need(size and (fits or grows or "SAME" in padding))
    spelled = dice.chance("defaults written")
    return {
        "kernel_shape": kernel,
        "strides": strides if spelled or max(strides) > 1 else None,
        "dilations": dilations if (spelled and dilated) or max(dilations) > 1 else None,
        "pads": pads if padding.islower() and (spelled or any(pads)) else None,
        "auto_pad": padding if padding.isupper() else None,
    }


def filters(s: Sketch, x: Value, *, grows: bool = False) -> tuple[list[int], dict[str, Any]]:
    """Return the shape of a convolution's weights, and its attributes."""
    attributes, channels = window(s, x, grows=grows), x.shape[1]
    need(channels)
    group = s.dice.pick("group", 1, 1, 1, channels, 2 - channels % 2)
    made = s.dice.pick("filters", 2, 1, 1, 3, 4)
    outer = [channels, made] if grows else [made * group, channels // group]
    return [*outer, *attributes["kernel_shape"]], {**attributes, "group": group}


def convolved(s: Sketch, x: Value) -> Value:
    shape, attributes = filters(s, x)
    bias = s.weight(shape[:1], x.dtype) if s.dice.chance("bias") else None
    if s.dice.chance("kernel_shape left out", 6):
        del attributes["kernel_shape"]
    return s.op("Conv", x, s.weight(shape, x.dtype), bias, **attributes)


@OPERATORS.add("Conv", 14)
def conv(s: Sketch, op: str) -> None:
    convolved(s, image(s, op))


@OPERATORS.add("ConvTranspose", 10)
def conv_transpose(s: Sketch, op: str) -> Value:
    shape, attributes = filters(s, x := image(s, op), grows=True)
    strides = attributes["strides"] or [1] * (x.rank - 2)
    if s.dice.chance("output_padding", 3):
        attributes["output_padding"] = [s.dice.number("extra", 0, n - 1) for n in strides]
    if not attributes["pads"] and s.dice.chance("output_shape", 8):
        attributes["output_shape"] = [n * k for n, k in zip(x.shape[2:], strides, strict=True)]
    bias = s.weight([shape[1] * attributes["group"]], x.dtype) if s.dice.chance("bias") else None
    y = s.op(op, x, s.weight(shape, x.dtype), bias, **attributes)
    need(all(y.shape))
    return y


def pooled(s: Sketch, op: str, x: Value, count: int = 1) -> Value:
    since = {"MaxPool": 10, "LpPool": 18, "AveragePool": 19}[op]
    attributes = window(s, x, dilated=s.opset >= since)
    for name in ("ceil_mode", "count_include_pad"):
        attributes[name] = s.dice.pick(name, None, 0, 1)
    attributes["storage_order"] = s.dice.pick("storage_order", None, None, 1) if count > 1 else None
    return s.ops(op, x, count=count, p=s.dice.pick("p", None, 1, 3), **attributes)[0]


@OPERATORS.add("AveragePool MaxPool", 10)
@OPERATORS.add("LpPool", 3)
def pool(s: Sketch, op: str) -> None:
    narrow = s.dice.pick("type", *[""] * 10, "uint8", "int8") if op == "MaxPool" else ""
    pooled(s, op, image(s, op, narrow), 1 + (op == "MaxPool" and s.dice.chance("indices", 5)))


@OPERATORS.add("GlobalAveragePool GlobalLpPool GlobalMaxPool", 2)
def global_pool(s: Sketch, op: str) -> None:
    s.op(op, image(s, op), p=s.dice.pick("p", None, 1, 3))


@OPERATORS.add("MaxUnpool", 2)
def unpool(s: Sketch, op: str) -> None:
    x = image(s, op)
    kernel = s.dice.each("kernel", x.rank - 2, 2, 3)
    need(all(size >= k for size, k in zip(x.shape[2:], kernel, strict=True)))
    y, at = s.ops("MaxPool", x, count=2, kernel_shape=kernel, strides=kernel)
    whole = all(size % k == 0 for size, k in zip(x.shape[2:], kernel, strict=True))
    shape = None if whole and s.dice.chance("no output_shape") else s.given(x.shape, "int64")
    s.contrib(op, y, at, shape, gives=[x], domain="", kernel_shape=kernel, strides=kernel)


@OPERATORS.add("Col2Im", 2)
def fold(s: Sketch, op: str) -> None:
    sides = s.dice.each("side", s.dice.pick("spatial axes", 2, 2, 1, 3), 5, 4, 6)
    attributes = window(s, Value("", "", (1, 1, *sides)))
    need(not attributes.pop("auto_pad"))
    block, count = np.array(attributes.pop("kernel_shape")), len(sides)
    pads = np.reshape(attributes["pads"] or [0] * 2 * count, (2, -1)).sum(0)
    reach = (block - 1) * (attributes["dilations"] or 1) + 1
    places = (sides + pads - reach) // (attributes["strides"] or 1) + 1
    shape = [s.dice.pick("batch", 1, 2), 2 * int(block.prod()), int(places.prod())]
    s.op(op, s.input(shape, s.dtype(op, FLOATS)), s.given(sides), s.given(block), **attributes)


@OPERATORS.add("ConvTransposeWithDynamicPads")
def fed_pads(s: Sketch, op: str) -> None:
    shape, attributes = filters(s, x := s.input([1, 4, 6, 7], "float32"), grows=True)
    need(not attributes.pop("auto_pad"))
    pads = s.given(attributes.pop("pads") or [0] * 4, "int64")
    s.contrib(op, x, s.weight(shape, x.dtype), pads, **attributes)
