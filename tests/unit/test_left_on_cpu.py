"""The nodes for which DirectML has no kernel, and the lower opset that has one."""

import pytest

from dmlbisect._faults.left_on_cpu import left_on_cpu
from dmlbisect._model.convert import NotConvertible, converted
from dmlbisect._util.version import Version

from ..support import models, shipped
from ..support.cpu import assert_same_on_cpu

GELU = "d = Div(x, root)  e = Erf(d)  a = Add(e, root)  y = Mul(x, a)"


def left(nodes, opset, kind="float", runtime="1.24.4"):
    constants = "float root = {1.4142135}, float[4] scales = {1, 1, 2, 2}"
    text = f"({kind}[N, 2, 4, 4] x) => ({kind}[] y) <{constants}> {{ {nodes} }}"
    found = left_on_cpu(models.parsed(text, 10, opset), Version.parse(runtime))
    return [(gap.operator, gap.opset, gap.is_fixable) for gap in found]


@pytest.mark.parametrize(
    ("nodes", "opset", "found"),
    [
        ("y = GlobalMaxPool(x)", 21, []),
        ("y = GlobalMaxPool(x)", 22, [("GlobalMaxPool", 21, True)]),
        ("y = Gelu(x)", 20, [("Gelu", 0, True)]),
        (GELU, 19, []),
        (GELU, 20, [("Gelu", 19, True)]),
        ("y = HardSwish(x)", 21, []),
        ("y = HardSwish(x)", 22, [("HardSigmoid", 21, True)]),
        ("y = Det(x)", 17, [("Det", 0, False)]),
        ("s = Shape(x)  t = Transpose(s)  y = Expand(x, t)", 23, []),
    ],
)
def test_real_work_is_told_from_arithmetic_on_shapes(nodes, opset, found):
    assert left(nodes, opset) == found


def test_the_type_and_the_runtime_count():
    assert left("y = Tanh(x)", 17, "double") == [("Tanh", 0, False)]
    assert left("y = Gelu(x)", 20, "float16") == []
    assert left("y = DFT(x)", 17, "float16") == [("DFT", 0, True)]
    assert left("y = Resize(x, , scales)", 19) == []
    assert left("y = Resize(x, , scales)", 19, runtime="1.18.1") == [("Resize", 17, True)]


@pytest.mark.parametrize("opset", [19, 21])
def test_a_lower_opset_is_equal(opset):
    model, feed = shipped.convs()
    assert_same_on_cpu(model, converted(model, 10, opset), feed)


def test_a_lower_opset_keeps_the_usual_axis_of_a_dft():
    text = "(float[2, 3, 4, 1] x) => (float[] y) { y = DFT(x) }"
    model, feed = models.build(text, ir=9, opset=20)
    assert_same_on_cpu(model, converted(model, 9, 17), feed)


@pytest.mark.parametrize(
    "node", ['Pad <mode = "wrap"> (x, pads)', 'ScatterElements <reduction = "max"> (x, pads, x)']
)
def test_a_value_that_an_older_opset_lacks_is_refused(node):
    text = f"(float[2] x) => (float[] y) <int64[2] pads = {{1, 1}}> {{ y = {node} }}"
    with pytest.raises(NotConvertible, match=r"has no (mode wrap|reduction max)"):
        converted(models.parsed(text, 9, 19), 9, 17)
