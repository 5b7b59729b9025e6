"""Models that look good at first sight, or wrong, on Microsoft's DLLs and with no flag."""

import numpy as np
import onnx
import pytest

from ..support import models, stateful

_GATE = "a, b = Split <axis = 1> ({0})  s = Sigmoid(b)  g = Mul(a, s)"
_POOL = "MaxPool <kernel_shape = [{0}], strides = [4], ceil_mode = 1>"
# The window is larger than the length that is generated first.
SHORT = f"(float[1, 2, L] x) => (float[1, 2, M] y) {{ t = Tanh(x)  y = {_POOL.format(18)} (t) }}"
# Each output reads a logarithm of every input, so normal inputs give only NaN.
LOGARITHMS = f"""(float[1, 8, 16] x) => (float[1, 4, 16] y) {{ l = Log(x)
    m = ReduceMean <axes = [1, 2]> (l)  c = Sub(l, m)  {_GATE.format("c")}  y = Neg(g) }}"""
# The gate adds less to the output than one step of fp16.
FAINT = """(float16[1, 8, 64] x, float16[1, 4, 64] base, float16[4, 4, 1] w)
    => (float16[1, 4, 64] y) <float small = {{0.0005}}> {{ {0}
    c = Conv(g, w)  k = Cast <to = 10> (small)  part = Mul(c, k)  y = Add(base, part) }}"""
LONG_MEAN = "(float[1, 2000000, 2] x) => (float[1, 1, 2] y) { y = ReduceMean <axes = [1]> (x) }"
# The Gemm raises at every size, and the pool only at half of the given length.
TWO_FAULTS = f"""(float[1, 2, L] x, float[3, 4] a, float[4, 5] w)
    => (float[1, 2, M] y, float[3, 5] z) {{
    y = {_POOL.format(10)} (x)  g = Gemm(a, w)  z = Relu(g) }}"""


def alone(folder, text):
    onnx.save(models.build(text)[0], file := folder / "model.onnx")
    return file


def test_a_failure_at_the_first_size_is_reported_with_it_and_with_its_known_fault(tool, tmp_path):
    result = tool("check", alone(tmp_path, SHORT), code=1)
    assert (result["verdict"], "16" in result["reason"]) == ("error", True)
    assert any("pool-larger-than-its-input" in note for note in result["notes"])


def test_a_gate_behind_a_logarithm_is_found_on_generated_inputs(tool, tmp_path):
    assert tool("check", alone(tmp_path, LOGARITHMS), code=1)["verdict"] == "wrong"


def test_a_gate_that_is_fainter_than_rounding_is_wrong_and_its_cure_is_good(tool, tmp_path):
    case = models.save(tmp_path, "faint", *models.build(FAINT.format(_GATE.format("x"))))
    result = tool("fix", case.model)
    assert (result["verdict_before"], result["verdict"]) == ("wrong", "good")


def test_the_wider_run_decides_where_the_cpu_is_the_inexact_side(tool, tmp_path):
    model, feed = models.build(LONG_MEAN)
    case = models.save(tmp_path, "mean", model, {"x": np.abs(feed["x"]) / 100 + np.float32(0.7)})
    result = tool("check", case.model)
    assert result["verdict"] == "good"
    assert any("The CPU is the inexact side" in note for note in result["notes"])


def test_a_cure_goes_on_to_the_fault_at_its_second_size(tool, tmp_path):
    model, feed = models.build(TWO_FAULTS)
    feed["x"] = np.random.default_rng(0).normal(size=(1, 2, 16)).astype("f")
    result = tool("fix", models.save(tmp_path, "two", model, feed).model)
    faults = {change["fault"] for change in result["changes"]}
    assert (result["cured"], faults) == (True, {"gemm-without-bias", "pool-larger-than-its-input"})
    assert tool("check", result["model"], "--shape", "L=8")["verdict"] == "good"


@pytest.mark.full
def test_generated_inputs_reach_past_a_window_of_keys(tool, tmp_path):
    folder = stateful.genai_folder(tmp_path / "windowed")
    model = onnx.load(folder / "model.onnx")
    (attention,) = (node for node in model.graph.node if node.name == "attend")
    attention.attribute.append(onnx.helper.make_attribute("local_window_size", 24))
    onnx.save(model, folder / "model.onnx")
    (result,) = tool("fix", folder)["models"]
    assert (result["verdict_before"], result["verdict"]) == ("wrong", "good")
    assert [change["fault"] for change in result["changes"]] == ["grouped-attention-window"]
