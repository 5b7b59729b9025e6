"""Small graphs that onnxruntime or DirectML fuse, as exporters write them."""

import numpy as np
from onnx import TensorProto

from ..sketch import FLOATS, Sketch, Value, need
from .book import PATTERNS
from .elementwise import activated
from .products import gemm, recurrent, second_matrix
from .quantised import narrow, scale, zero
from .reductions import normalised
from .transformers import tokens
from .windows import conv_transpose, convolved, filters, image, pooled

_ACTIVATIONS = "Relu Relu Sigmoid Tanh LeakyRelu Clip HardSigmoid Elu Softplus Selu Softsign PRelu"
_ACTIVATIONS += " HardSwish Softmax ThresholdedRelu swish erf"


def _number(s: Sketch, value: float, like: Value) -> Value:
    return s.constant(value, like.dtype)


def _activation(s: Sketch, x: Value) -> Value:
    kind = s.dice.pick("activation", *_ACTIVATIONS.split())
    if kind == "Clip":
        return s.op(kind, x, min=np.asarray(0, x.dtype), max=np.asarray(6, x.dtype))
    if kind == "PRelu":
        return s.op(kind, x, s.weight(s.broadcast(x.shape), x.dtype))
    if kind == "Softmax":
        return s.op(kind, x, axis=s.axis(x.rank))
    if kind == "swish":
        return s.op("Mul", x, s.op("Sigmoid", x))
    if kind == "erf":
        curve = s.op("Add", s.op("Erf", s.op("Div", x, _number(s, 2**0.5, x))), _number(s, 1, x))
        return s.op("Mul", s.op("Mul", x, curve), _number(s, 0.5, x))
    return activated(s, kind, x)


def _linear(s: Sketch, x: Value, width: int) -> Value:
    w = s.constant(s.random([x.shape[-1], width], x.dtype, "normal") / 3, x.dtype)
    return s.op("Add", s.op("MatMul", x, w), s.constant(s.random([width], x.dtype, "normal")))


@PATTERNS.add("convolution-block", 6)
def convolution_block(s: Sketch, _: str) -> None:
    x = image(s, "Conv")
    y = conv_transpose(s, "ConvTranspose") if s.dice.chance("transposed", 5) else convolved(s, x)
    if norm := s.dice.pick("norm", "", "BatchNormalization", "InstanceNormalization"):
        y = normalised(s, norm, y)
    if op := s.dice.pick("then", "", "", "Add", "Mul"):
        y = s.op(op, y, s.operand(s.broadcast(y.shape), y.dtype))
    _activation(s, y)


@PATTERNS.add("activated", 6)
def then_activated(s: Sketch, _: str) -> None:
    op = s.dice.pick("first", "Add", "Sum", "MatMul", "Gemm", "BatchNormalization", "Mul")
    if op == "Gemm":
        _activation(s, gemm(s, op))
    elif op == "BatchNormalization":
        _activation(s, normalised(s, op, s.data(op, 2, 5, FLOATS)))
    else:
        x = s.data(op, 1, 5, FLOATS)
        shape = second_matrix(s, x) if op == "MatMul" else s.broadcast(x.shape)
        _activation(s, s.op(op, x, s.operand(shape, x.dtype)))


@PATTERNS.add("padded-window", 3)
def padded_window(s: Sketch, _: str) -> None:
    x = image(s, "Conv")
    before, after = (s.dice.each("pad", x.rank - 2, 1, 0, 2) for _ in range(2))
    mode = s.dice.pick("mode", "constant", "constant", "edge")
    x = s.op("Pad", x, pads=[0, 0, *before, 0, 0, *after], mode=mode)
    op = s.dice.pick("window", "Conv", "AveragePool", "MaxPool")
    if op == "Conv":
        convolved(s, x)
    else:
        pooled(s, op, x)


@PATTERNS.add("scaled-product", 4)
def scaled_product(s: Sketch, _: str) -> None:
    def changed(x: Value) -> Value:
        if x.rank > 1 and s.dice.chance("transposed"):
            order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
            order = s.dice.pick("perm", order, [*range(1, x.rank), 0], [1, 0, *range(2, x.rank)])
            x = s.op("Transpose", x, perm=order)
        op = s.dice.pick("scaled", "", "", "Mul", "Div")
        return s.op(op, x, _number(s, 0.4, x)) if op else x

    a = changed(s.data("MatMul", 1, 5, FLOATS))
    shape = second_matrix(s, a)
    if len(shape) > 1 and s.dice.chance("second transposed"):
        order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        b = s.op("Transpose", s.input([shape[n] for n in order], a.dtype), perm=order)
    else:
        b = s.operand(shape, a.dtype)
    y = changed(s.op("MatMul", a, b))
    if s.dice.chance("bias"):
        s.op("Add", y, s.weight(s.broadcast(y.shape), y.dtype))


@PATTERNS.add("written-gelu", 2)
def written_gelu(s: Sketch, _: str) -> None:
    x = s.data("Tanh", 1, 5, FLOATS)
    if s.dice.chance("bias"):
        x = s.op("Add", x, s.weight(x.shape[-1:], x.dtype))
    if s.dice.chance("quick", 3):
        s.op("Mul", x, s.op("Sigmoid", s.op("Mul", x, _number(s, 1.702, x))))
        return
    cube = s.op("Mul", s.op("Pow", x, _number(s, 3, x)), _number(s, 0.044715, x))
    curve = s.op("Tanh", s.op("Mul", s.op("Add", x, cube), _number(s, (2 / np.pi) ** 0.5, x)))
    s.op("Mul", s.op("Mul", x, _number(s, 0.5, x)), s.op("Add", curve, _number(s, 1, x)))


@PATTERNS.add("written-norm", 4)
def written_norm(s: Sketch, _: str) -> None:
    x = s.data("Sqrt", 2, 5, FLOATS)
    if s.dice.chance("skip"):
        x = s.op("Add", x, s.operand(s.broadcast(x.shape), x.dtype))
    axis = s.axis(x.rank) if s.dice.chance("other axis", 4) else -1
    shape = [x.shape[axis], *[1] * (x.rank - 1 - axis % x.rank)]
    kind = s.dice.pick("kind", "layer", "rms", "operator")
    gamma, beta = (s.weight(x.shape[-1:] if kind == "operator" else shape, x.dtype) for _ in "gb")
    if kind == "operator":
        s.op("LayerNormalization", x, gamma, beta)
        return
    if kind == "layer":
        x = s.op("Sub", x, s.op("ReduceMean", x, axes=[axis]))
    variance = s.op("ReduceMean", s.op("Pow", x, _number(s, 2, x)), axes=[axis])
    y = s.op("Div", x, s.op("Sqrt", s.op("Add", variance, _number(s, 1e-5, x))))
    y = s.op("Mul", y, gamma)
    if kind == "layer":
        s.op("Add", y, beta)


@PATTERNS.add("written-attention", 3)
def written_attention(s: Sketch, _: str) -> None:
    heads = s.dice.pick("heads", 2, 1, 4)
    x = tokens(s, width := heads * 4)
    batch, length, _width = x.shape
    if s.dice.chance("one projection"):
        parts = s.ops("Split", _linear(s, x, 3 * width), count=3, axis=2, split=[width] * 3)
    else:
        parts = [_linear(s, x, width) for _ in range(3)]
    q, k, v = (
        s.op("Transpose", s.op("Reshape", part, s.constant([0, 0, heads, 4])), perm=order)
        for part, order in zip(parts, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True)
    )
    scores = s.op("Div", s.op("MatMul", q, k), _number(s, 2, x))
    if mask := s.dice.pick("mask", "", "added", "causal"):
        least = s.dice.pick("masked", -1e4, -np.inf, float(np.finfo(x.dtype).min))
        seen = np.tri(length, dtype=bool)
        if mask == "added":
            scores = s.op("Add", scores, s.given(np.where(seen, 0, least), x.dtype))
        else:
            scores = s.op("Where", s.given(seen), scores, _number(s, least, x))
    y = s.op("Transpose", s.op("MatMul", s.op("Softmax", scores, axis=3), v), perm=[0, 2, 1, 3])
    s.op("Reshape", y, s.constant([batch, length, width]))


@PATTERNS.add("gate", 6)
def gate(s: Sketch, _: str) -> None:
    x = s.data("Tanh", 1, 5, FLOATS)
    need(half := x.shape[axis := s.axis(x.rank)] // 2)
    if s.dice.chance("sliced", 3) or x.shape[axis] % 2:
        cuts = ({"starts": [n * half], "ends": [(n + 1) * half]} for n in range(2))
        a, b = (s.op("Slice", x, axes=[axis], **cut) for cut in cuts)
    else:
        a, b = s.ops("Split", x, count=2, axis=axis, split=[half, half])
    a, b = (b, a) if s.dice.chance("swapped") else (a, b)
    b = s.op("Sigmoid", b) if not s.dice.chance("other activation") else _activation(s, b)
    a = _activation(s, a) if s.dice.chance("both activated", 4) else a
    op = s.dice.pick("joined by", "Mul", "Mul", "Mul", "Add", "Concat", "Sub")
    s.op(op, *((b, a) if s.dice.chance("gate first") else (a, b)), axis=axis)


@PATTERNS.add("excitation", 2)
def excitation(s: Sketch, _: str) -> None:
    x = image(s, "Conv")
    ones = [1] * (x.rank - 2)
    y = s.op("GlobalAveragePool", x)
    y = s.op("Conv", y, s.weight([x.shape[1], x.shape[1], *ones], x.dtype))
    s.op("Mul", x, _activation(s, y))


@PATTERNS.add("shuffle", 2)
def shuffle(s: Sketch, _: str) -> None:
    n, c, h, w = s.shape(4)
    x = s.input([n, c * 4, h, w], s.dice.pick("type", *FLOATS))
    x = s.op("Relu", x)
    if s.dice.chance("of pixels"):
        y = s.op("Transpose", s.op("Reshape", x, shape=[n, c, 2, 2, h, w]), perm=[0, 1, 4, 2, 5, 3])
        s.op("Reshape", y, shape=[n, c, 2 * h, 2 * w])
    else:
        y = s.op("Transpose", s.op("Reshape", x, shape=[n, 2, 2 * c, h, w]), perm=[0, 2, 1, 3, 4])
        s.op("Reshape", y, shape=[n, -1, h, w])


@PATTERNS.add("rotation", 2)
def rotation(s: Sketch, _: str) -> None:
    x = s.data("Neg", 3, 4, FLOATS)
    need(half := x.shape[-1] // 2)
    cuts = {"starts": [0], "ends": [half]}, {"starts": [half], "ends": [2**31]}
    a, b = (s.op("Slice", x, axes=[x.rank - 1], **cut) for cut in cuts)
    turned = s.op("Concat", s.op("Neg", b), a, axis=x.rank - 1)
    s.op("Add", *(s.op("Mul", v, s.weight(x.shape[-2:], x.dtype)) for v in (x, turned)))


@PATTERNS.add("recurrent-layer", 2)
def recurrent_layer(s: Sketch, _: str) -> None:
    y = recurrent(s, s.dice.pick("cell", "LSTM", "GRU"))
    if y.shape[1] == 1:
        s.op("Transpose", s.op("Squeeze", y, axes=[1]), perm=[1, 0, 2])
    else:
        s.op("Reshape", s.op("Transpose", y, perm=[0, 2, 1, 3]), shape=[0, 0, -1])


@PATTERNS.add("quantise-dequantise", 6)
def quantise_dequantise(s: Sketch, _: str) -> None:
    dtype = narrow(s)

    def rounded(x: Value, size: float) -> Value:
        factors = scale(s, size=size), zero(s, dtype)
        return s.op("DequantizeLinear", s.op("QuantizeLinear", x, *factors), *factors)

    def weights(shape: list[int], axis: int) -> Value:
        each = [shape[axis]] * (s.opset >= 13 and s.dice.chance("by channel"))
        w = s.constant(s.random(shape, "int8", "loud"))
        factors = scale(s, each, 0.01), s.constant(np.zeros(each), "int8")
        return s.op("DequantizeLinear", w, *factors, axis=axis if each else None)

    x = rounded(image(s, "Conv", "float32"), 0.05)
    op = s.dice.pick("op", "Conv", "Conv", "MatMul", "Add", "AveragePool", "MaxPool", "activation")
    if op == "Conv":
        shape, attributes = filters(s, x)
        y = s.op(op, x, weights(shape, 0), **attributes)
    elif op == "MatMul":
        y = s.op(op, x, weights([x.shape[-1], 4], 1))
    elif op == "Add":
        y = s.op(op, x, rounded(s.input(s.broadcast(x.shape), x.dtype), 0.05))
    else:
        y = _activation(s, x) if op == "activation" else pooled(s, op, x)
    rounded(y, 0.1)


@PATTERNS.add("dynamic-quantisation", 2)
def dynamic_quantisation(s: Sketch, _: str) -> None:
    x = s.data("Relu", 2, 4, ["float32"])
    q, factor, point = s.ops("DynamicQuantizeLinear", x, count=3)
    w = s.constant(s.random([x.shape[-1], 6], narrow(s), "loud"))
    each = [6] * s.dice.chance("by column")
    y = s.op(
        "Cast", s.op("MatMulInteger", q, w, point, zero(s, w.dtype, each)), to=TensorProto.FLOAT
    )
    y = s.op("Mul", y, s.op("Mul", factor, scale(s, each)))
    if s.dice.chance("bias"):
        s.op("Add", y, s.weight([6], "float32"))
