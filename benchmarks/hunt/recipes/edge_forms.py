"""The forms of ONNX's own operators that the provider's source ignores or refuses."""

import numpy as np

from ..sketch import FLOATS, Sketch
from .book import FORMS
from .quantised import narrow, scale, zero

_FAR = (2**31 - 1, 2**32, 2**63 - 1)


def _floats(s: Sketch) -> str:
    return s.dice.pick("type", *FLOATS)


@FORMS.add("MaxPool AveragePool LpPool")
def small_image(s: Sketch, op: str) -> None:
    sizes = s.dice.each("sizes", axes := s.dice.pick("spatial axes", 2, 1, 3), 2, 3, 7)
    x = s.input([1, 2, *sizes], _floats(s), "normal")
    s.op(op, x, kernel_shape=[3] * axes, strides=[2] * axes, ceil_mode=1)


@FORMS.add("Conv ConvTranspose")
def convolution(s: Sketch, op: str) -> None:
    axes = s.dice.pick("spatial axes", 2, 1, 4 if op == "Conv" else 2)
    x, w = s.input([1, 2, *[4] * axes], "float32"), s.weight([2, 2, *[3] * axes], "float32")
    s.op(op, x, w, output_shape=[s.dice.pick("output_shape", 6, 4, 2)] * axes)


@FORMS.add("Einsum")
def einsum(s: Sketch, op: str) -> None:
    equation = s.dice.pick("equation", "bij,bjk->bik", "bij,bij->bij", "bij,bj->bi", "ii,ij->j")
    sizes, dtype = dict(zip("bijk", (2, 3, 4, 5), strict=True)), _floats(s)
    a, b = ([sizes[c] for c in term] for term in equation.partition("->")[0].split(","))
    b[s.axis(len(b))] = s.dice.pick("size of an axis", b[0], 1)
    s.op(op, s.input(a, dtype, "normal"), s.input(b, dtype, "normal"), equation=equation)


@FORMS.add("Slice")
def far_slice(s: Sketch, op: str) -> None:
    start, end = -s.dice.pick("start", 4, *_FAR), s.dice.pick("end", 4, -1, *_FAR)
    s.op(op, s.input([6, 3], _floats(s)), starts=np.array([start]), ends=np.array([end]))


@FORMS.add("Trilu")
def far_diagonal(s: Sketch, op: str) -> None:
    k = s.constant(s.dice.pick("sign", 1, -1) * s.dice.pick("k", 9, *_FAR), "int64")
    s.op(op, s.input([3, 4], _floats(s)), k, upper=s.dice.pick("upper", None, 0))


@FORMS.add("Resize")
def unused_roi(s: Sketch, op: str) -> None:
    s.use_opset(max(s.opset, 11))
    roi = s.constant(np.zeros(s.dice.pick("roi", 8, 0, 1, 4)), "float32")
    scales = s.constant([1, 1, 2, 2], "float32")
    s.op(op, s.input([1, 1, 3, 3], "float32"), roi, scales, mode="linear")


@FORMS.add("QLinearSigmoid")
def quantised_sigmoid(s: Sketch, op: str) -> None:
    x, each = s.input([3, 4], narrow(s), "loud"), s.dice.pick("scales", (), (1,))
    point = None if s.dice.chance("no zero point", 3) else zero(s, x.dtype, each)
    s.contrib(op, x, scale(s, each), point, scale(s, each, size=0.004), zero(s, x.dtype, each))


@FORMS.add("Transpose", 2)
def patches(s: Sketch, op: str) -> None:
    sizes = s.dice.each("parts", s.dice.pick("rank", 8, 9, 10, 0), 2, 1, 3)
    x = s.input([int(np.prod(sizes))], _floats(s))
    parts = s.op("Reshape", x, s.constant(sizes, "int64"))
    order = s.dice.numbers("perm").permutation(len(sizes)).tolist()
    s.op("Reshape", s.op(op, parts, perm=order or None), s.constant([-1], "int64"))
