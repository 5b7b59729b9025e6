"""Healthy models that amplify rounding, or add a large offset, and the same with the real gate.

In each text, `g` is the result of a gated unit. The healthy model has two negations in that unit,
with which DirectML gets it right.
"""

import numpy as np
from onnx import helper, numpy_helper

from . import models

_UNIT = "a, b = Split <axis = 1, num_outputs = 2> (x)  {}  g = Mul(a, s)"
_HEALTHY, _GATE = "m = Neg(b)  p = Neg(m)  s = Sigmoid(p)", "s = Sigmoid(b)"
_IMAGE, _BOXES, _ROWS = "1, 16, 32, 32", "1, 2000, 32", "1, 8, 512"

# For each model: the shape of its input, its results, its nodes, and its constants. A shape in
# place of a constant stands for random weights.
AMPLIFIERS = {
    "threshold_mask": (
        _IMAGE,
        "T[] y",
        """c = Conv <pads = [1, 1, 1, 1]> (g, w)  t = Sigmoid(c)  on = Greater(t, half)
        y = Where(on, g, zero)""",
        {"w": (1, 8, 3, 3), "half": 0.5, "zero": 0.0},
    ),
    "fraction": (
        _ROWS,
        "T[] y",
        "u = Mul(g, k)  v = Add(u, c)  f = Floor(v)  y = Sub(v, f)",
        {"k": 17.3, "c": 0.37},
    ),
    "best_boxes": (
        _BOXES,
        "T[] scores, T[] y",
        """l = MatMul(g, w)  t = Sigmoid(l)  top = ReduceMax <keepdims = 0> (t, last)
        scores, i = TopK(top, count)  row = Squeeze(i, first)  y = Gather <axis = 1> (g, row)""",
        {"w": (32, 8), "last": [2], "count": [100], "first": [0]},
    ),
    "codebook": (
        "1, 400, 32",
        "T[] y",
        "l = MatMul(g, w)  i = ArgMax <axis = 2, keepdims = 0> (l)  y = Gather(book, i)",
        {"w": (32, 256), "book": (256, 16)},
    ),
    "rounded_latents": (
        _IMAGE,
        "T[] y",
        "c = Conv(g, w)  u = Mul(c, k)  r = Round(u)  y = Conv(r, v)",
        {"w": (8, 8, 3, 3), "k": 12.0, "v": (3, 8, 3, 3)},
    ),
    "binary_code": (
        "1, 64, 256",
        "T[] y",
        "l = MatMul(g, w)  bits = Sign(l)  y = MatMul(bits, v)",
        {"w": (256, 64), "v": (64, 8)},
    ),
    "durations": (
        "1, 128, 16",
        "T[] y",
        """l = MatMul(g, w)  e = Sigmoid(l)  u = Mul(e, k)  r = Ceil(u)  n = Cast <to = 7> (r)
        ends = CumSum(n, one)  y = Gather(table, ends)""",
        {"w": (16, 1), "k": 50.0, "one": 1, "table": (3300, 4)},
    ),
    "kept_points": (
        "1, 4000, 16",
        "T[] y",
        """l = MatMul(g, w)  on = Greater(l, limit)  flat = Reshape(on, all)
        y = Compress <axis = 1> (g, flat)""",
        {"w": (16, 1), "limit": 0.1, "all": [-1]},
    ),
    "phase": (
        "1, 8, 4096",
        "T[] y",
        """c = Conv(g, w)  t = Sigmoid(c)  f = Cast <to = 1> (t)  turns = CumSum(f, two)
        rate = Constant <value_float = 40.0> ()  angle = Mul(turns, rate)  wave = Sin(angle)
        y = CastLike(wave, g)""",
        {"w": (2, 4, 1), "two": 2},
    ),
    "quantised": (
        _IMAGE,
        "T[] y",
        """c = Conv(g, w)  f = Cast <to = 1> (c)  step = Constant <value_float = 0.2> ()
        q = QuantizeLinear(f, step, middle)  d = DequantizeLinear(q, step, middle)
        h = CastLike(d, g)  y = Conv(h, v)""",
        {"w": (8, 8, 3, 3), "middle": np.uint8(128), "v": (3, 8, 1, 1)},
    ),
}
# fp16 has too few digits to hold anything on such an offset.
OFFSETS = {
    "offset": ("1, 8, 64", "T[] y", "y = Add(g, k)", {"k": 30000.0}),
    "scaled_offset": ("1, 8, 64", "T[] y", "u = Sub(k, g)  y = Mul(u, c)", {"k": 2e4, "c": 0.3}),
    "grid_offset": (
        "1, 8, 64",
        "T[] y",
        "u = Mul(grid, k)  v = Add(g, u)  y = Abs(v)",
        {"grid": (1, 4, 64), "k": 2e4},
    ),
    "biased_conv": (
        _IMAGE,
        "T[] y",
        "bias = Expand(k, four)  y = Conv(g, w, bias)",
        {"w": (4, 8, 3, 3), "k": 10000.0, "four": [4]},
    ),
}
KINDS = [(name, kind) for name in AMPLIFIERS for kind in ("float16", "float")]
KINDS += [(name, "float") for name in OFFSETS]


def build(name, kind="float16", seed=0, *, gate=False):
    shape, results, nodes, constants = {**AMPLIFIERS, **OFFSETS}[name]
    unit = _UNIT.format(_GATE if gate else _HEALTHY)
    text = f"(T[{shape}] x) => ({results}) {{ {unit}  {nodes} }}".replace("T[", f"{kind}[")
    model, feed = models.build(text, seed, ir=9, opset=19)
    dtype = helper.tensor_dtype_to_np_dtype(model.graph.input[0].type.tensor_type.elem_type)
    random = np.random.default_rng([seed, 1])
    for key, value in constants.items():
        if isinstance(value, tuple):
            terms = value[0] if len(value) == 2 else np.prod(value[1:])
            value = random.normal(size=value) / np.sqrt(terms if key in "wv" else 1)
        array = np.asarray(value)
        array = array.astype(dtype) if array.dtype.kind == "f" else array
        model.graph.initializer.append(numpy_helper.from_array(array, key))
    for node in model.graph.node:
        node.name = node.output[0]
    return model, feed
