"""The changed copies of a model compute what the model does."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto

from dmlbisect._model import graph
from dmlbisect._model.convert import NotConvertible, converted
from dmlbisect._model.edit import editable, pruned
from dmlbisect._model.precision import widen
from dmlbisect._model.randomness import with_fixed_randomness
from dmlbisect._model.ranges import Regions
from dmlbisect._model.suspects import OverflowProbe
from dmlbisect._model.types import HALVES, element_types
from dmlbisect._model.unsigned import with_exact_products

from ..support import hard, models
from ..support.evaluator import outputs_of

NEW = {
    "gelu": "y = Gelu(x)",
    "tanh_gelu": 'y = Gelu <approximate = "tanh"> (x)',
    "split": "y, z = Split <axis = 1, num_outputs = 2> (x)",
    "mean": "y = ReduceMean <keepdims = 0, noop_with_empty_axes = 0> (x, last)",
    "rms_norm": "y = RMSNormalization(x, w)",
    "cast": "h = Cast <to = 10, saturate = 1> (x)  y = Cast <to = 1> (h)",
}


def newest(nodes):
    text = f"(float[3, 4] x, float[4] w) => (y) <int64[1] last = {{-1}}> {{ {nodes} }}"
    return models.build(text.replace("=> (y)", "=> (float[] y)"), ir=11, opset=23)


@pytest.mark.parametrize("name", NEW)
def test_a_converted_model_is_valid_in_the_old_opset_and_equal(name):
    (model, feed), opset = newest(NEW[name]), 19 if name == "rms_norm" else 17
    old = converted(model, 8, opset)
    assert (old.ir_version, graph.opset_of(old), graph.opset_of(model)) == (8, opset, 23)
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = 8, {"": opset}
    for node in old.graph.node:
        onnx.checker.check_node(node, context)
    assert np.allclose(outputs_of(old, feed)[0], outputs_of(model, feed)[0], atol=1e-6)


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("n = Neg(last)  y = ReduceMean(x, n)", "ReduceMean has no input axes"),
        ("y = Resize <antialias = 1> (x, , w)", "Resize has no attribute antialias"),
        ("y = BitwiseNot(last)", "has no BitwiseNot"),
    ],
)
def test_what_the_old_opset_lacks_is_named(nodes, words):
    with pytest.raises(NotConvertible, match=words):
        converted(newest(nodes)[0], 8, 17)


@pytest.mark.parametrize(
    ("node", "mean", "spread"),
    [
        ("RandomNormalLike <mean = 3.0, scale = 2.0> (p)", 3, 2),
        ("RandomNormal <shape = [50, 100]> ()", 0, 1),
        ("RandomUniformLike <low = -3.0, high = 3.0> (p)", 0, 3**0.5),
        ("RandomUniform <shape = [5000]> ()", 0.5, 12**-0.5),
        ("Bernoulli(p)", 0.25, 0.433),
        ("Multinomial <sample_size = 2> (p)", 0.5, 0.5),
    ],
)
def test_a_random_node_gives_the_same_values_each_time_and_keeps_its_distribution(
    node, mean, spread
):
    text = f"(float[N, 2] p) => (float[] y) {{ r = {node}  y = Cast <to = 1> (r) }}"
    fixed = with_fixed_randomness(models.build(text, opset=15)[0])
    first, again = (outputs_of(fixed, {"p": np.full((2500, 2), 0.25, "f")})[0] for _ in range(2))
    assert (np.array_equal(first, again), first.size) == (True, 5000)
    assert np.allclose([first.mean(), first.std()], [mean, spread], atol=0.06 * spread)
    assert with_fixed_randomness(fixed) is fixed


@settings(max_examples=20)
@given(st.integers(0, 255), st.none() | st.integers(-128, 127))
def test_signed_products_become_unsigned_and_stay_equal(first, second):
    def change(text):
        points = f"<uint8 za = {{{first}}}, int8 zb = {{{second or 0}}}> {{"
        given = "signed, za)" if second is None else "signed, za, zb)"
        return text.replace("y) {", f"y) {points}").replace("image, signed)", f"image, {given}")

    model, feed = hard.build("integer_products", change)
    exact = with_exact_products(model)
    assert element_types(exact)[exact.graph.node[-1].input[1]] == TensorProto.UINT8
    assert np.array_equal(outputs_of(exact, feed)[0], outputs_of(model, feed)[0])


SQUARES = """(float16[2, 8] loud) => (float16[2, 8] y, float16[2, 8] calm) {
    [squaring] square = Mul(loud, loud)  y = Sqrt(square)  calm = Neg(loud) }"""


def test_a_widened_model_keeps_its_interface_and_does_not_overflow():
    model, feed = models.build(SQUARES)
    feed, wide = {"loud": np.full((2, 8), 300, "e")}, editable(model)
    widen(wide, HALVES, TensorProto.FLOAT)
    onnx.checker.check_model(wide, full_check=True)
    assert (wide.graph.input, wide.graph.output) == (model.graph.input, model.graph.output)
    assert (outputs_of(model, feed)[0].max(), outputs_of(wide, feed)[0].max()) == (np.inf, 300)


def test_the_tensor_that_overflows_is_named_only_for_the_outputs_that_it_reaches():
    probe = OverflowProbe.of(model := models.build(SQUARES)[0])
    values = outputs_of(probe.model, {"loud": np.full((2, 8), 300, "e")})[2:]
    ends = probe.ends(dict(zip(probe.extremes, map(float, values), strict=True)))
    loud, calm = (Regions(pruned(model, [name]), ends).first_overflow for name in ("y", "calm"))
    assert "'square', from the Mul node 'squaring', reaches 9e+04" in loud
    assert not calm


def test_types_are_found_past_an_operator_that_onnx_does_not_know():
    text = """(float16[2] x) => (int64[] y) {
        g = com.microsoft.Gelu(x)  s = Add(g, g)  b = Less(s, g)  y = NonZero(b) }"""
    types = element_types(models.build(text)[0])
    assert [types[name] for name in "gsb"] == [TensorProto.FLOAT16] * 2 + [TensorProto.BOOL]
