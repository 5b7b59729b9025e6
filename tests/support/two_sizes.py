"""Models whose rewrite at the first inputs was once unequal at the second."""

import numpy as np

from . import models

_CAUSAL = "com.microsoft.MultiHeadAttention <num_heads = 2, unidirectional = 1> (q, k, k)"
_ONE, _MANY = {"q": (1, 1, 8), "k": (1, 1, 8)}, {"q": (1, 3, 8), "k": (1, 9, 8)}

# For each model: its fault, its text, its opset, and two sets of inputs. A tuple is a shape.
TWO_SIZES = {
    "pool": (
        "pool-counts-overhang",
        """(float[1, 2, T] x) => (float[1, 2, U] y) { y = AveragePool <kernel_shape = [3],
        strides = [3], pads = [1, 1], ceil_mode = 1, count_include_pad = 1> (x) }""",
        20,
        {"x": (1, 2, 96)},
        {"x": (1, 2, 95)},
    ),
    "norm": (
        "norm-of-one-element",
        """(float16[1, 2, T] x, float16[2] w, float16[2] wb) => (float16[1, 2, U] y) {
        p = MaxPool <kernel_shape = [1], strides = [32]> (x)
        y = InstanceNormalization(p, w, wb) }""",
        17,
        {"x": (1, 2, 16)},
        {"x": (1, 2, 128)},
    ),
    "causal": (
        "attention-unidirectional",
        f"(float[1, Q, 8] q, float[1, K, 8] k) => (float[1, Q, 8] y) {{ y = {_CAUSAL} }}",
        17,
        _ONE,
        _MANY,
    ),
    "branch": (
        "attention-unidirectional",
        f"""(float[1, Q, 8] q, float[1, K, 8] k, bool go) => (float[1, Q, 8] y) {{ y = If(go) <
        then_branch = t () => (float[1, Q, 8] a) {{ a = Tanh(q) }},
        else_branch = e () => (float[1, Q, 8] b) {{ b = {_CAUSAL} }}> }}""",
        17,
        {**_ONE, "go": True},
        {**_MANY, "go": False},
    ),
    "shape": (
        "reshape-allowzero",
        "(float[A, B] x, int64[2] s) => (float[C, D] y) { y = Reshape <allowzero = 1> (x, s) }",
        17,
        {"x": (4, 6), "s": [-1, 3]},
        {"x": (3, 0), "s": [0, 5]},
    ),
}


def build(name):
    """Return the fault, the model, and its two sets of inputs."""
    fault, text, opset, *sets = TWO_SIZES[name]
    (model, like), random = models.build(text, ir=9, opset=opset), np.random.default_rng(0)

    def array(key, value):
        values = random.normal(size=value) if isinstance(value, tuple) else value
        return np.asarray(values, like[key].dtype)

    return fault, model, *({key: array(key, v) for key, v in each.items()} for each in sets)
