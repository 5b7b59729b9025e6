"""Models at the edge of a known fault, each with the fault that it meets, if any."""

import numpy as np

from dmlbisect._faults.fault import Sample

_EMPTY = dict.fromkeys("abc", np.zeros((0, 4)))
_SCALE = "float s = {0.1}, int8 z = {1}, int64[1] first = {0}"
_VECTOR = """(int8[4] x) => (float[4] y) <float[1] s = {0.1}, int8[1] z = {3}> {
    y = DequantizeLinear(x, s, z) }"""
_CONSTANT = """(float[2, 2] x) => (float[2, 2] y, float[2] c) <float[2] k = {{1, 2}}> {{
    c = Neg(k)  i = Identity({})  y = Add(x, i) }}"""

_BIAS = """(float[1, 2, 2, 2] x) => (float[1, 2, 2, 2] a, float[1, 2, 2, 2] y)
    <float[2, 2, 1, 1] w = {{1, 2, 3, 4}}, float[{}] b = {{1, 2}}> {{
    c = Conv(x, w)  a = Add(c, b)  y = Sigmoid(a) }}"""
_PART = """(float[{}, 8, 2] x) => (float[{}, 2, 2] y)
    <int64[1] start = {{{}}}, int64[1] end = {{{}}}, int64[1] axis = {{1}}> {{
    t = {}(x)  part = Slice(t, start, end, axis)  y = Tanh(part) }}"""
_CROP = """(float[2, 8] x) => (float[2, 9] y) <int64[4] pads = {{0, -1, 0, 2}}> {{
    y = Pad <mode = "{}"> (x, pads) }}"""
_ROTARY = """(float[2, 8] x) => (float[2, 8] y) <int64[1] turned = {{{}}}> {{
    width = Shape <start = 1> (x)  rest = Sub(width, turned)
    both = Concat <axis = 0> (turned, rest)
    a, b = Split <axis = 1> (x, both)  t = Softmax(a)  y = {} }}"""

_BY_VECTOR = """(float[{0}, 8] x, float[8] v) => (float[{0}] y) {{
    t = Tanh(v)  y = MatMul(x, t) }}"""
_WINDOW = """(float[1, 2, 2, 2] x, float[3, 2, 2, 2] w) => (float[1, 3, 1, 1] y) {{
    y = Conv <pads = [{}, 1, 0, 0], strides = [4, 4]> (x, w) }}"""
CONSTANTS = """({0}[3, 2] x) => ({0}[3] y) <float[2] k = {{1, 2}}> {{
    c = Cast <to = {1}> (k)  w = Sqrt(c)  s = MatMul(w, w)
    t = ReduceMax <axes = [1], keepdims = 0> (x)  y = Add(t, s) }}"""

EDGES = {
    "fp16 constants are not folded": ("matmul-vector", Sample(CONSTANTS.format("float16", 10))),
    "a computed vector raises in a fused graph": ("matmul-vector", Sample(_BY_VECTOR.format(3))),
    "a computed vector is wrong on its own": ("matmul-vector", Sample(_BY_VECTOR.format("N"))),
    "a window is partly padding": ("conv-as-large-as-its-input", Sample(_WINDOW.format(1))),
    "a window is all padding": ("", Sample(_WINDOW.format(2))),
    "a part goes into an inverse sine": (
        "slice-before-elementwise",
        Sample(_PART.format(1, 1, 2, 4, "Sigmoid").replace("Tanh", "Asin")),
    ),
    "a Pad crops and repeats the edge": ("negative-pads", Sample(_CROP.format("edge"))),
    "a Pad crops all but the edge": (
        "",
        Sample("""(float[2, 8] x) => (float[2, 3] y) <int64[4] pads = {0, -7, 0, 2}> {
            y = Pad <mode = "edge"> (x, pads) }"""),
    ),
    "integers are a shared part": (
        "concat-shared-part",
        Sample("""(int32[2, 4] x, int32[1, 4] k) => (int32[3, 4] y, int32[2, 4] z) {
            t = Sub(x, k)  c = Concat <axis = 0> (t, k)  y = Abs(c)  z = Add(t, k) }"""),
    ),
    "a Pad crops and reflects": ("", Sample(_CROP.format("reflect"))),
    "a fixed width leaves an empty part": (
        "split-empty-part",
        Sample(_ROTARY.format(8, "Neg(t)"), 15),
    ),
    "a fixed width leaves a part": ("", Sample(_ROTARY.format(6, "Concat <axis = 1> (t, b)"), 15)),
    "a part has bounds from other nodes": (
        "slice-before-elementwise",
        Sample("""(float[8] x) => (float[4] y) <int64 four = {4}, int64[1] zero = {0}> {
            end = Unsqueeze(four, zero)  t = Exp(x)
            part = Slice(t, zero, end)  y = Tanh(part) }"""),
    ),
    "an output that is read is a copy of a constant": (
        "constant-output",
        Sample("""(float[2, 2] x) => (float[2, 2] y, float[2] c) <float[2] k = {1, 2}> {
            c = Identity(k)  y = Add(x, c) }"""),
    ),
    "a power of a sum has an epsilon": (
        "",
        Sample(
            """(float[2] x) => (float[2] y) <float epsilon = {0.00001}, float e = {-0.5}> {
            s = Add(x, epsilon)  y = Pow(s, e) }""",
            values={"x": [0, 2]},
        ),
    ),
    "a part is in one piece": ("slice-before-elementwise", Sample(_PART.format(1, 1, 2, 4, "Exp"))),
    "a part is in two pieces": ("", Sample(_PART.format(2, 2, 2, 4, "Exp"))),
    "a part is not aligned": ("", Sample(_PART.format(1, 1, 1, 3, "Exp"))),
    "a part is of an input": ("", Sample(_PART.format(1, 1, 2, 4, "Identity"))),
    "one part of a Split is read": (
        "slice-before-elementwise",
        Sample("""(float[1, 8, 2] x) => (float[1, 4, 2] y) {
            t = Exp(x)  a, b = Split <axis = 1> (t)  y = Tanh(b) }"""),
    ),
    "a folded output is read": ("constant-output", Sample(_CONSTANT.format("c"))),
    "a folded output is not read": ("", Sample(_CONSTANT.format("k"))),
    "a fixed shape is an output": (
        "constant-output",
        Sample("""(float[2, 2] x) => (float[2, 2] y, int64[2] s) {
            s = Shape(x)  t = Tanh(x)  y = Expand(t, s) }"""),
    ),
    "five axes come after a DequantizeLinear": (
        "quantise-in-opset-21",
        Sample(
            f"""(int8[2, 3, 2, 2] x) => (float[1, 2, 2, 3, 2] y) <{_SCALE}> {{
            d = DequantizeLinear(x, s, z)  t = Transpose(d)  y = Unsqueeze(t, first) }}""",
            opset=21,
        ),
    ),
    "five axes come before a QuantizeLinear": (
        "quantise-in-opset-21",
        Sample(
            f"""(float[1, 2, 3, 2, 2] x) => (int8[2, 3, 2, 2] y) <{_SCALE}> {{
            t = Squeeze(x, first)  y = QuantizeLinear(t, s, z) }}""",
            opset=21,
        ),
    ),
    "only the weights are known to be empty": (
        "empty-product",
        Sample(
            """(float[2, N] x, float[0, 3] w, float[3] b) => (float[2, 3] y) {
            y = Gemm(x, w, b) }""",
            values={"x": np.zeros((2, 0)), "w": np.zeros((0, 3))},
        ),
    ),
    "only the weight shows a norm of one element": (
        "norm-of-one-element",
        Sample(
            """(float[4, N] x) => (float[4, N] y)
            <float two = {2}, float tiny = {0.00001}, float[1] w = {2}, float[1] b = {1}> {
            m = ReduceMean <axes = [-1]> (x)  c = Sub(x, m)  p = Pow(c, two)
            v = ReduceMean <axes = [-1]> (p)  e = Add(v, tiny)  r = Sqrt(e)  d = Div(c, r)
            t = Mul(d, w)  y = Add(t, b) }""",
            values={"x": [[1], [-1], [2], [-2]]},
        ),
    ),
    "an 8-bit pool has a surplus window": (
        "pool-last-window",
        Sample(f"""(int8[1, H, W, 2] x) => (int8[1, R, C, 2] y) <{_SCALE}> {{
            y = com.microsoft.QLinearAveragePool <ceil_mode = 1, channels_last = 1,
                kernel_shape = [2, 2], pads = [1, 1, 1, 1], strides = [2, 2]>
                (x, s, z, s, z) }}"""),
    ),
    "an output is a product with a bias": (
        "output-before-activation",
        Sample("""(float[N, 2] x, float[2, 3] w, float[3] b) => (float[N, 3] a, float[N, 3] y) {
            p = MatMul(x, w)  a = Add(p, b)  y = Sigmoid(a) }"""),
    ),
    "an output is a Conv with a bias": (
        "output-before-activation",
        Sample(_BIAS.format("2, 1, 1")),
    ),
    "an output is a Conv plus a column": ("", Sample(_BIAS.format("2, 1"))),
    "a quantised pool has a surplus window": (
        "pool-last-window",
        Sample(f"""(int8[1, 1, 7] x) => (int8[1, 1, W] y) <{_SCALE}> {{
            d = DequantizeLinear(x, s, z)
            p = AveragePool <ceil_mode = 1, kernel_shape = [2], pads = [1, 1], strides = [4]> (d)
            y = QuantizeLinear(p, s, z) }}"""),
    ),
    "a scale is a vector in opset 13": ("quantise-scale-vector", Sample(_VECTOR)),
    "a scale is a vector in opset 12": ("", Sample(_VECTOR, opset=12)),
    "a Pad crops in opset 10": (
        "",
        Sample("(float[5, 8] x) => (float[7, 8] y) { y = Pad <pads = [2, -1, 0, 1]> (x) }", 10),
    ),
    "all terms of a Sum are empty": (
        "",
        Sample(
            """(float[0, 4] a, float[0, 4] b, float[0, 4] c) => (float[0, 4] y) {
            y = Sum(a, b, c) }""",
            values=_EMPTY,
        ),
    ),
    "the empty output is a shape": (
        "",
        Sample("(float x) => (float y, int64[0] s) { y = Tanh(x)  s = Shape(y) }"),
    ),
    "a short DFT is in fp16": (
        "",
        Sample(
            """(float16[1, 16, 2] x) => (float16[1, 12, 2] y) <int64 length = {12}> {
            y = DFT(x, length) }""",
            opset=17,
        ),
    ),
}


def flat_norm(epsilon):
    """An fp16 normalisation of rows whose variance is about 1e-8."""
    text = f"""(float16[4, 64] x, float16[64] w) => (float16[4, 64] y) {{
        y = LayerNormalization <epsilon = {epsilon:.12f}> (x, w) }}"""
    return Sample(text, 17, {"x": 1e-4 * np.sin(np.arange(256).reshape(4, 64))}).build()


def zero_power(kind, base=0):
    text = f"({kind}[4] x, {kind}[4] e) => ({kind}[4] y) {{ y = Pow(x, e) }}"
    return Sample(text, values={"x": [base] * 4, "e": [-2, -0.5, 0, 2]}).build()


def linear_layer(batch):
    text = f"""(float[{batch}, 3, 2, 4, 4] x, float[4, 2] w, float[2] b) => (float[] y) {{
        m = MatMul(x, w)  y = Add(b, m) }}"""
    return Sample(text).build()
