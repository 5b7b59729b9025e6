"""fix, on Microsoft's DLLs."""

import textwrap
from pathlib import Path

import numpy as np
import pytest

from dmlbisect._faults.catalogue import FAULTS

from ..support import hard, models
from ..support.evaluator import outputs_of
from .conftest import in_full
from .environment import Environment

# Three faults, as PyTorch's default exporter writes a source separator.
SEPARATOR = """(float[2, 8, 16] x, float[4, 8, 4] w) => (float[8, 34] y)
    <int64[2] rows = {-1, 34}> {
    a, b = Split <axis = 1, num_outputs = 2> (x)  s = Sigmoid(b)  g = Mul(a, s)
    up = ConvTranspose <strides = [2], output_padding = [0]> (g, w)
    c, d = Split <axis = 1, num_outputs = 2> (up)  t = Sigmoid(d)  h = Mul(c, t)
    y = Reshape <allowzero = 1> (h, rows) }"""
# DirectML ignores antialias, and no rewrite can round as the CPU's 8-bit kernel does.
PIXELS = """(uint8[1, 3, 24, 24] x) => (float[1, 3, 8, 8] y) <int64[4] size = {1, 3, 8, 8}> {
    [shrink] r = Resize <mode = "linear", antialias = 1> (x, , , size)
    f = Cast <to = 1> (r)  y = Sqrt(f) }"""
AFTER_THE_LINES = """
import numpy, sys
numpy.save(sys.argv[2], session.run(None, dict(numpy.load(sys.argv[1])))[0])
print(session.get_providers())
"""


def separator(folder):
    return models.save(folder, "separator", *models.build(SEPARATOR, ir=10, opset=20))


def test_three_faults_are_cured_by_the_file_alone(tool, tmp_path):
    result = tool("fix", *(case := separator(tmp_path)).words)
    assert {change["fault"]: change["nodes"] for change in result["changes"]} == {
        "split-sigmoid-mul": ["s", "t"],
        "conv-transpose-1d-output-padding": ["up"],
        "reshape-allowzero": ["y"],
    }
    assert (result["verdict_before"], result["session"]) == ("error", {})
    assert tool("check", result["model"], "--inputs", case.inputs)["verdict"] == "good"


@pytest.mark.parametrize(
    "name", ["by_a_vector", *in_full("loud_norm", "rank_five", "upsampling", "stale_shape")]
)
def test_the_loop_alone_cures_a_fault(tool, tmp_path, name):
    result = tool("fix", *hard.write(tmp_path, name).words, "--no-catalogue")
    fault = "fp16-range" if name == "loud_norm" else "uncatalogued"  # An overflow is measured.
    assert [(change["fault"], change["nodes"]) for change in result["changes"]] == [(fault, ["y"])]
    assert (result["verdict"], result["session"]) == ("good", {})


@pytest.mark.full
def test_the_loop_alone_cures_three_faults(tool, tmp_path):
    result = tool("fix", *separator(tmp_path).words, "--no-catalogue")
    assert (len(result["changes"]), result["verdict"], result["session"]) == (3, "good", {})


@pytest.mark.full
@pytest.mark.parametrize("runtime", ["1.30.0", None])
def test_a_node_goes_to_the_cpu_from_the_printed_lines_alone(tool, space, tmp_path, runtime):
    model, _ = models.build(PIXELS, ir=9, opset=19)
    feed = {"x": np.random.default_rng(0).integers(0, 256, (1, 3, 24, 24), "B")}
    case = models.save(tmp_path, "pixels", model, feed)
    said = tool.text("fix", *case.words, *(["--ort", runtime] if runtime else []))
    assert "Nodes on the CPU: 0 before, 1 now." in said
    assert ('pip install "onnxruntime-windowsml==1.' in said) == (not runtime)
    lines = textwrap.dedent(said.partition("Python:\n")[2].partition("\n\n")[0])
    Path("paste.py").write_text(lines + AFTER_THE_LINES)
    mine = Environment(space, tmp_path / "mine", "1.30.0")
    assert "Dml" in mine.run(tmp_path / "paste.py", case.inputs, tmp_path / "out.npy")[1]
    assert np.abs(np.load("out.npy") ** 2 - outputs_of(model, feed)[0] ** 2).max() < 1.5


def test_onnxruntime_windowsml_is_tried_like_any_runtime(tool, tmp_path):
    trial = tool("check", *models.write(tmp_path, "glu").words, "--ort", "1.30.0", code=1)
    assert (trial["verdict"], trial["onnxruntime"]) == ("wrong", "1.30.0")


def test_no_proof_needs_no_wine(tool, tmp_path, monkeypatch):
    monkeypatch.setenv("DMLBISECT_WINE", str(tmp_path / "none"))
    result = tool("fix", *separator(tmp_path).words, "--no-proof")
    assert (len(result["changes"]), result["verdict"]) == (3, None)
    assert not (tmp_path / "none").exists()


@pytest.mark.full
@pytest.mark.parametrize("name", [*hard.QUIET, "hiss", "two_faults", "two_gates"])
def test_a_quiet_fault_is_cured(tool, tmp_path, name):
    result = tool("fix", *hard.write(tmp_path, name).words)
    assert (result["verdict_before"], result["verdict"], result["session"]) == ("wrong", "good", {})


@pytest.mark.full
def test_a_runtime_that_mends_a_fault_is_found_past_the_last_directml_wheel(tool, tmp_path):
    words = "--axis", "ort", "--range", "1.24.4:1.30.0"
    result = tool("run", *hard.write(tmp_path, "upsampling").words, *words)
    (fault,) = (each for each in FAULTS if each.id == "conv-transpose-1d-output-padding")
    assert (result["first_bad"], result["fixed_in"]) == ("1.24.4", fault.fixed_in_runtime)
