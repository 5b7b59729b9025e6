"""Models in ONNX's text form. An input whose name starts with w becomes a random weight."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

CHECKOUT = Path(__file__).parents[2]


def _tower(stem, start, blocks):
    """Residual blocks from the value `start` to the value `stem`: their weights and their nodes."""
    weights, nodes, last = "", "", start
    for n in range(blocks):
        name = f"{stem}{n}"
        out = stem if n == blocks - 1 else name
        weights += f", float[8, 8, 1] w{name}a, float[8, 8, 1] w{name}b"
        nodes += f"""
            {name}p = Conv({last}, w{name}a)  {name}q = Tanh({name}p)
            {name}r = Conv({name}q, w{name}b)  {out} = Add({last}, {name}r)"""
        last = out
    return weights, nodes


_BEFORE, _AFTER = _tower("early", "x", 28), _tower("y", "gated", 22)
_GATE = "a, b = Split <axis = 1> ({0})  s = Sigmoid(b)  {1} = Mul(a, s)"

TEXTS = {
    "glu": f"(float[1, 8, 16] x) => (float[1, 4, 16] y) {{ {_GATE.format('x', 'y')} }}",
    "scaled_glu": f"""(float[1, 8, 16] x) => (float[1, 4, 16] y) <float half = {{0.5}}> {{
        {_GATE.format("x", "g")}  y = Mul(g, half) }}""",
    "buried": f"""(float[1, 8, 16] x, float[16, 8, 1] wide {_BEFORE[0]} {_AFTER[0]})
        => (float[1, 8, 16] y) {{
        {_BEFORE[1]}  both = Conv(early, wide)  {_GATE.format("both", "gated")}  {_AFTER[1]} }}""",
    "conv_transpose": """(float[2, 6, 2] x, float[4, 6, 1] w, float[4] wb) => (float[4, 2, 2] y) {
        c = Conv(x, w, wb)  t = Transpose <perm = [1, 0, 2]> (c)
        h = Cast <to = 10> (t)  y = Cast <to = 1> (h) }""",
    "lstm_transpose": """(float[3, 2, 6] x, float[1, 16, 6] w, float[1, 16, 4] wr)
        => (float[2, 3, 4] y) <int64[1] one = {1}> {
        h = LSTM <hidden_size = 4> (x, w, wr)  s = Squeeze(h, one)
        y = Transpose <perm = [1, 0, 2]> (s) }""",
    "trailing_identity": """(float[2, 3, 4] x) => (float[2, 3, 4] y) <int64[1] one = {1}> {
        m = Mul(x, x)  u = Unsqueeze(m, one)  y = Squeeze(u, one) }""",
    "healthy": """(float[1, 3, 16, 16] x, float[4, 3, 3, 3] w, float[4] wb)
        => (float[1, 4, 14, 14] y) { c = Conv(x, w, wb)  y = Relu(c) }""",
    "long_sum": "(float[8, 4096] x, float[4096, 32] w) => (float[8, 32] y) { y = MatMul(x, w) }",
    "half": """(float16[8, 256] x, float16[256, 256] w1, float16[256, 256] w2, float16[256, 256] w3)
        => (float16[8, 256] y) { a = MatMul(x, w1)  b = MatMul(a, w2)  y = MatMul(b, w3) }""",
    "cpu_only": "(float[4, 3, 3] x) => (float[4] y) { y = Det(x) }",
    "partly_cpu": "(float[4, 3, 3] x) => (float[4] y) { t = Tanh(x)  y = Det(t) }",
    "every_type": """(float[4, 8] x) => (int64[4, 1] top, bool[4, 8] up, float[4, 8] root,
        float[4, 8] pole) {
        top = ArgMax <axis = 1> (x)  r = Relu(x)  up = Greater(r, x)  root = Sqrt(x)
        pole = Reciprocal(r) }""",
    "empty": """(float[4, 8] x) => (float[0, 8] y) <int64[1] zero = {0}> {
        t = Tanh(x)  y = Slice(t, zero, zero) }""",
    "random": """(float[4, 8] x) => (float[4, 8] y, float[4, 8] noisy) {
        y = Tanh(x)  [dice] n = RandomNormalLike(x)  noisy = Add(y, n) }""",
    "beside_empty": """(float[1, 8, 16] x, float[8, 8, 1] w)
        => (float[1, 8, 16] y, float[0, 8, 16] z)
        <int64 twice = {2}, float limit = {-1e6}, int64[1] zero = {0}> {
        total = ReduceSum <keepdims = 0> (x)  go = Greater(total, limit)
        picked = If(go) <then_branch = yes () => (float[1, 8, 16] t) { t = Conv(x, w) },
                         else_branch = no () => (float[1, 8, 16] e) { e = Neg(x) }>
        looped = Loop(twice, go, picked) <body = again (int64 i, bool on, float[1, 8, 16] v)
            => (bool still, float[1, 8, 16] next) { still = Identity(on)  next = Add(v, x) }>
        s = Sin(looped)  y = Tanh(s)  z = Slice(s, zero, zero) }""",
    # The gate's first output is element 22 of y.
    "late_gate": f"""(float[N] x, float[1, 8, 16] g) => (float[N] y)
        <int64[1] zero = {{0}}, int64[1] flat = {{-1}}, int64[2] pads = {{21, 0}}> {{
        {_GATE.format("g", "gated")}  row = Reshape(gated, flat)  late = Pad(row, pads)
        n = Shape(x)  part = Slice(late, zero, n)  y = Add(x, part) }}""",
    # From 1.21 on, onnxruntime's CPU drops a window that starts in the padding.
    "last_window": """(float[1, 2, 5, 5] x) => (float[1, 2, H, W] y) { t = Tanh(x)
        y = AveragePool <kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1],
            ceil_mode = 1, count_include_pad = 1> (t) }""",
    "batch_norm": """(float[4, 3, 5] x, float[3] ws, float[3] wb, float[3] wm) => (float[4, 3, 5] y)
        <float[3] v = {1, 2, 3}> { y = BatchNormalization(x, ws, wb, wm, v) }""",
    "quantised": """(float[1, 3, 8, 8] x) => (float[1, 1, 8, 8] y, uint8[1, 1, 8, 8] c)
        <float s = {0.03}, uint8 z = {128}, uint8[1, 3, 1, 1] k = {90, 140, 170}> {
        q = QuantizeLinear(x, s, z)  c = QLinearConv(q, s, z, k, s, z, s, z)
        y = DequantizeLinear(c, s, z) }""",
    "odd_outputs": """(float[4, 8] x, string[2] texts, float k)
        => (seq(float) parts, string[2] same, float[4, 8] y) {
        g = com.microsoft.Gelu(x)  y = Mul(g, k)
        parts = SplitToSequence(y)  same = Identity(texts) }""",
    # Its gate is fused, and so is wrong, only where a session fixes N.
    "free_gate": f"(float[1, 8, N] x) => (float[1, 4, N] y) {{ {_GATE.format('x', 'y')} }}",
    "batched": "(float[N, 4] x) => (float[N, 4] y) { y = Tanh(x) }",
    "tanh": "(float[4, 8] x) => (float[4, 8] y) { y = Tanh(x) }",
}


# What users' names may hold that a page, a table or a terminal would act on.
HOSTILE = "<script>alert(1)</script> `a``b` | @name #12 ![x](y) \\ {{7*7}} &amp; выход 出力"


def renamed(model, feed, name):
    """Gives the graph, its input x and its output y names that start with `name`."""
    names = {"x": f"{name} in", "y": name}
    model.graph.name = name
    for value in (*model.graph.input, *model.graph.output):
        value.name = names.get(value.name, value.name)
    for node in model.graph.node:
        node.name = f"{name} {node.output[0]}"
        for values in (node.input, node.output):
            values[:] = [names.get(value, value) for value in values]
    return model, {names.get(key, key): array for key, array in feed.items()}


class Case(NamedTuple):
    model: object
    inputs: object

    @property
    def words(self):
        return [str(self.model), "--inputs", str(self.inputs)]


def parsed(text, ir=7, opset=13):
    model = onnx.parser.parse_model(f'<ir_version: {ir}, opset_import: ["" : {opset}]> g {text}')
    if "com.microsoft" in text:
        model.opset_import.add(domain="com.microsoft", version=1)
    return model


def build(text, seed=0, ir=7, opset=13):
    """The model, and random inputs for it."""
    model = parsed(text, ir, opset)
    random, feed = np.random.default_rng(seed), {}
    for value in list(model.graph.input):
        tensor = value.type.tensor_type
        shape = [dim.dim_value or 3 for dim in tensor.shape.dim]
        array, dtype = random.normal(size=shape), helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        if value.name.startswith("w"):
            weight = (array / np.sqrt(max(shape[1:] or [4]))).astype(dtype)
            model.graph.initializer.append(numpy_helper.from_array(weight, value.name))
            model.graph.input.remove(value)
        else:
            feed[value.name] = np.asarray(array).astype(dtype)
    return model, feed


def save(folder, name, model, feed):
    case = Case(folder / f"{name}.onnx", folder / f"{name}.npz")
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, case.model)
    if feed:
        np.savez(case.inputs, **feed)
    return case


def write(folder, name, **options):
    return save(folder, name, *build(TEXTS[name], **options))
