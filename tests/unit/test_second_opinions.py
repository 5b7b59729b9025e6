"""A fault is DirectML's only if something other than onnxruntime gives the CPU's result too."""

import numpy as np
import pytest
from onnx import version_converter
from onnx.reference import ReferenceEvaluator

from dmlbisect._faults.catalogue import FAULTS, fault_named
from dmlbisect._faults.fault import REFERENCE
from dmlbisect._model import graph
from dmlbisect._model.suspects import known_cpu_faults
from dmlbisect._model.unsigned import with_exact_products
from dmlbisect._model.wide_sums import with_wide_sums

from ..support import models
from ..support.cpu import assert_close, on_cpu


def attended(q, k, v, bias=0, scale=0.5):
    """Two heads, of four numbers each."""
    q, k, v = (each.reshape(*each.shape[:2], 2, 4).swapaxes(1, 2) for each in (q, k, v))
    scores = q @ k.swapaxes(2, 3) * scale + bias
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return ((weights / weights.sum(-1, keepdims=True)) @ v).swapaxes(1, 2).reshape(len(q), -1, 8)


def with_past(x, mask, past):
    keys = np.concatenate([past.swapaxes(1, 2).reshape(1, 3, 8), x], 1)
    return attended(x, keys, keys, (mask - 1) * 1e4)


def normalised(x, w, centred):
    x = x - centred * x.mean(-1, keepdims=True)
    return x / np.sqrt((x**2).mean(-1, keepdims=True)) * w


def clipped_rnn(x, w, r):
    states = [np.zeros((2, 3))]
    for step in x:
        states.append(np.tanh(np.clip(step @ w[0].T + states[-1] @ r[0].T, -0.5, 0.5)))
    return np.stack(states[1:])[:, None]


def dynamic_product(x, w):
    step = (x.max() - x.min()) / 255
    return np.rint(x / step) * step @ (w * 0.1)


def pooled_region(x):
    rows, columns = [(0, 4), (4, 8)], [(1, 3), (3, 5), (5, 7), (7, 9)]
    bins = [[x[..., slice(*r), slice(*c)].max((2, 3)) for c in columns] for r in rows]
    return np.transpose(bins, (2, 3, 0, 1))


def four_bit_product(x, w, s, b):
    return x @ ((nibbles_of(w) - 8) * s[:, None]).T + b


def spread_out(x, w):
    """The whole result has 11 rows and columns, of which the middle 9 are asked for."""
    y = np.zeros((1, 3, 11, 11))
    for i, j in np.ndindex(3, 3):
        part = np.einsum("nchw,cm->nmhw", x, w[..., i, j])
        y[..., 2 * i : 2 * i + 7 : 2, 2 * j : 2 * j + 7 : 2] += part
    return y[..., 1:-1, 1:-1]


def doubled(x):
    weights = np.array([np.interp(np.arange(8) / 2, range(4), row) for row in np.eye(4)])
    return weights.T @ x @ weights


def grouped(q, k, v=None, *, cap=0, window=99):
    """Two heads of 16 numbers, which share their keys. The queries are the last of the keys."""
    scores = q.reshape(-1, 2, 16).swapaxes(0, 1) @ k[0].T / 4
    scores = cap * np.tanh(scores / cap) if cap else scores
    back = np.arange(k.shape[1])[-q.shape[1] :, None] - np.arange(k.shape[1])
    weights = np.exp(scores) * (back >= 0) * (back < window)
    y = weights / weights.sum(-1, keepdims=True) @ (k if v is None else v)[0]
    return y.swapaxes(0, 1).reshape(q.shape)


def turned(x, cos, sin, first=0):
    at = slice(first, first + x.shape[1])
    a, b = np.split(x.reshape(x.shape[1], -1, 2 * cos.shape[1]), 2, -1)
    c, s = cos[at, None], sin[at, None]
    return np.concatenate([a * c - b * s, b * c + a * s], -1).reshape(x.shape)


def nibbles_of(w):
    return np.stack([w & 15, w >> 4], -1).reshape(2, 32).astype("f")


def with_narrow_values(q, v):
    wide = np.pad(v.reshape(5, 3, 2, 2), [(0, 0), (0, 0), (0, 0), (0, 2)]).reshape(5, 3, 8)
    return attended(q, q, wide).reshape(5, 3, 2, 4)[..., :2].reshape(5, 3, 4)


def softmax_of(scores):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


IN_NUMPY = {
    "attention-keys-by-heads": lambda q, k: attended(q, *[k.swapaxes(1, 2).reshape(1, 3, 8)] * 2),
    "attention-narrow-values": with_narrow_values,
    "attention-scale-of-zero": lambda q, k: attended(q, k, k),
    "conv-transpose-fed-pads-1d": lambda x, w: np.convolve(x[0, 0], w[0, 0])[None, None, 1:-1],
    "fp16-score-overflow": lambda q, k: softmax_of(q.astype(float) @ k),
    "fp16-square-overflow": lambda x: x / np.sqrt(np.square(x, dtype=float).mean(-1))[:, None],
    "grouped-attention-packed": lambda q: grouped(*np.split(q, [32, 48], -1)),
    "grouped-attention-past": lambda q, k, past: grouped(q, np.concatenate([past[0], k], 1)),
    "grouped-attention-rotary": lambda q, k, cos, sin: grouped(
        turned(q, cos, sin), turned(k, cos, sin), k
    ),
    "grouped-attention-scores": lambda q, k: grouped(q, k, cap=0.5),
    "grouped-attention-window": lambda q, k: grouped(q, k, window=2),
    "matmul-nbits-groups": lambda x, w, s, groups: (
        x @ ((nibbles_of(w) - 8) * s.reshape(2, 2)[:, groups]).T
    ),
    "matmul-nbits-rank": lambda x, w, s: four_bit_product(x, w, s, 0),
    "matmul-nbits-real-zero-points": lambda x, w, s, z: x @ ((nibbles_of(w).T - z) * s),
    "qlinear-conv-one-zero-point": lambda x: np.rint(
        (x - 1.0) * np.array([0.2, 1.2])[:, None, None] + 1
    ).clip(0, 255),
    "rotary-scalar-position": lambda x, cos, sin: turned(x, cos, sin, 2),
    "squeeze-empty-axes": lambda x: np.tanh(x).squeeze(),
    "attention-bias-broadcast": lambda x, w, b, bias: attended(*np.split(x @ w + b, 3, -1), bias),
    "attention-mask-with-bias": lambda x, w, b, mask, bias: attended(
        *np.split(x @ w + b, 3, -1), bias + (mask - 1) * 1e4, 0.05
    ),
    "attention-mask-with-past": with_past,
    "attention-unidirectional": lambda q, k, v: attended(q, k, v, (np.tri(4) - 1) * 1e4),
    "batch-norm-training": lambda x, w: (
        ((x - x.mean((0, 2), keepdims=True)) / np.sqrt(x.var((0, 2), keepdims=True) + 1e-5) + 1)
        * w[:, None]
    ),
    "conv-transpose-output-shape": spread_out,
    "conv-transpose-shrinks": lambda x, w: np.convolve(x[0, 0], w[0, 0])[None, None, 2:-2],
    "expand-scalar-shape": lambda x: x.repeat(3),
    "pool-larger-than-its-input": lambda x: x.max((2, 3), keepdims=True),
    "prelu-larger-slope": lambda x, slope: np.where(x < 0, x * slope, x),
    "qlinear-sigmoid-scales": lambda x: np.rint(1 / (1 + np.exp(x * -0.05)) / 0.004 + 3),
    "resize-unused-roi": lambda x: x.repeat(2, 2).repeat(2, 3),
    "recurrent-affine": lambda x, w, r: (0.5 * x @ w[0].T + 0.25)[None],
    "dynamic-quantise-matmul-rank": dynamic_product,
    "false-declared-rank": lambda x: np.tanh(x),
    "fp16-pad-value": lambda x: np.pad(x, [(0, 0), (1, 1)], constant_values=3),
    "matmul-nbits-bias": four_bit_product,
    "matmul-nbits-odd-blocks": lambda x, w, s, z: x @ ((w[:, 0].T - z.astype("f")) * s),
    "recurrent-clip": clipped_rnn,
    "resize-before-opset-11": doubled,
    "roi-pool-not-square": pooled_region,
    "skip-norm-broadcast": lambda x, skip, w: normalised(x + skip, w, centred=True),
    "skip-rms-norm-bias": lambda x, skip, w, b: normalised(x + skip + b, w, centred=False),
}


@pytest.mark.parametrize("name", [f.id for f in FAULTS if f.second_opinion == REFERENCE])
def test_onnx_reference_sides_with_the_cpu(name):
    model, feed = fault_named(name).sample.build()
    expected = on_cpu(with_exact_products(model), feed, optimised=False)
    if graph.opset_of(model) < 19:  # It lacks some older operators, and misreads others.
        model = version_converter.convert_version(model, 19)
    for given, wanted in zip(ReferenceEvaluator(model).run(None, feed), expected, strict=True):
        assert_close(np.asarray(given).astype(wanted.dtype), wanted)


@pytest.mark.parametrize("name", [f.id for f in FAULTS if f.second_opinion == "NumPy"])
def test_numpy_sides_with_the_cpu(name):
    model, feed = fault_named(name).sample.build()
    expected = on_cpu(model, feed)[0]
    assert_close(IN_NUMPY[name](**feed).astype(expected.dtype), expected)


@pytest.mark.parametrize(
    ("attributes", "is_known"),
    [
        ('auto_pad = "SAME_UPPER", dilations = [2]', True),
        ('auto_pad = "SAME_LOWER", strides = [4]', True),
        ('auto_pad = "SAME_UPPER", strides = [2]', False),
        ("pads = [1, 1], dilations = [2]", False),
    ],
)
def test_the_judge_knows_where_the_cpu_pads_a_pool_wrongly(attributes, is_known):
    pool = f"MaxPool <kernel_shape = [2], {attributes}> (x)"
    model, _ = models.build(f"(float[1, 2, 8] x) => (float[] y) {{ y = {pool} }}")
    assert list(known_cpu_faults(model)) == ["y"] * is_known


@pytest.mark.parametrize(("second", "is_known"), [("3", True), ("3, 1", False)])
def test_the_judge_knows_that_the_cpu_does_not_transpose_beside_a_vector(second, is_known):
    product = "com.microsoft.FusedMatMul <transA = 1> (a, b)"
    model, _ = models.build(
        f"(float[3, 3] a, float[{second}] b) => (float[] y) {{ y = {product} }}"
    )
    assert list(known_cpu_faults(model)) == ["y"] * is_known


@pytest.mark.parametrize(
    "mode", ["align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel"]
)
@pytest.mark.parametrize("given", ["by", ", sizes"])
def test_a_wide_resize_is_the_cpus_but_for_the_digits_of_its_places(mode, given):
    text = f"""(float[1, 2, 3, 700] x) => (float[] y)
        <float[4] by = {{1, 1, 0.5, 2.3}}, int64[4] sizes = {{1, 2, 1, 1000}}> {{
        y = Resize <mode = "linear", coordinate_transformation_mode = "{mode}"> (x, , {given}) }}"""
    model, feed = models.build(text, opset=18)
    (plain,), (wide,) = (
        on_cpu(each, feed, optimised=False) for each in (model, with_wide_sums(model))
    )
    assert 0 < np.abs(wide - plain).max() < 1e-3
