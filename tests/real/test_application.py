"""An application as it really runs: captured, with its options and its several models."""

import json
import re
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

from ..support import models
from .conftest import CHECKOUT
from .environment import Environment
from .test_cases import GATE, brief

APPLICATION = Path(models.__file__).with_name("application.py")
ODD_INPUTS = """(bfloat16[N, 8, 16] low, seq(float[1, 8, 16]) items)
    => (float[N, 4, 16] y) <int64 first = {0}> {
    wide = Cast <to = 1> (low)  item = SequenceAt(items, first)  x = Add(wide, item)
    a, b = Split <axis = 1> (x)  s = Sigmoid(b)  y = Mul(a, s) }"""
LOW_OUTPUT = "(float[2, 3] x) => (bfloat16[2, 3] y) { r = Relu(x)  y = Cast <to = 16> (r) }"
BOTH = """(seq(float[3]) items) => (bfloat16[3] y) <int64 first = {0}> {
    item = SequenceAt(items, first)  y = Cast <to = 16> (item) }"""


def two_dlls(dlls):
    return [word for release in ("1.12.1", "1.13.1") for word in ("--dll", dlls[release])]


def capture(tool, folder, *flags):
    given = [models.write(folder, name).model.name for name in ("batched", "free_gate", "glu")]
    for inputs in folder.glob("*.npz"):
        inputs.unlink()
    words = "capture", "--out", "app", *flags, "--", APPLICATION, *given
    assert tool.text(*words, code=2).strip() == "2 wrong"


def test_captured_sessions_are_checked_with_their_own_options(tool, tmp_path):
    capture(tool, tmp_path)
    verdicts = {each["name"]: each["verdict"] for each in tool("check", "app", code=1)["models"]}
    assert verdicts == {"batched": "good", "from-bytes": "wrong", "glu": "wrong"}


@pytest.mark.full
def test_a_script_is_captured_bisected_and_cured(tool, space, dlls, tmp_path):
    theirs = Environment(space, tmp_path / "theirs")
    capture(tool, tmp_path, "--python", theirs.python)
    result = tool("run", "app", *two_dlls(dlls))
    assert {each["name"]: brief(each)[:3] for each in result["models"]} == {
        "batched": ("no-fault", None, None),
        "from-bytes": GATE[:3],
        "glu": GATE[:3],
    }
    options = {each["name"]: each["session_options"] for each in result["models"]}
    assert (options["glu"], options["from-bytes"][-1]) == (["--io-binding"], "N=16")
    assert (result["recommended"], len(result["issues"])) == ("1.12.1", 1)
    cured = tool(*result["next_command"].split()[1:])["models"]
    paths = [Path(each["model"] or each["original"]).absolute() for each in cured]
    code, said = theirs.run(APPLICATION, *paths)
    assert (code, "0 wrong" in said) == (0, True)
    pinned = tool("pin", result["run_dir"], "--python", theirs.python, "--offline")
    assert (pinned["version"], len(pinned["proof"]["other_models_sha256"])) == ("1.12.1", 2)


@pytest.mark.full
def test_a_script_runs_in_a_sandbox_with_its_own_streams(tool, tmp_path):
    Path("echo.py").write_text(
        "import sys, onnxruntime as o\nprint(input(), sys.argv[1:])\nexit(7)"
    )
    process = tool.start("capture", "--", "echo.py", "a b", "*", stdin=subprocess.PIPE)
    out, said = process.communicate("typed\n", timeout=600)
    assert (process.returncode, out.strip()) == (7, "typed ['a b', '*']")
    assert "made no onnxruntime session" in said


@pytest.mark.full
def test_a_fault_behind_a_free_dimension_is_named_and_repeated(tool, space, dlls, tmp_path):
    case = models.write(tmp_path, "free_gate")
    free = tool("run", *case.words, *two_dlls(dlls))
    assert (free["conclusion"], free["fixed_dims_verdict"]) == ("no-fault", "wrong")
    result = tool(*free["next_command"].split()[1:])
    assert (brief(result), result["session_options"]) == (GATE, ["--free-dim", "N=3"])
    found = tool("explain", result["run_dir"])
    assert [node["op_type"] for node in found["guilty_nodes"]] == ["Split", "Sigmoid", "Mul"]
    assert found["newest_runtime"] > "1.24.4"
    zipfile.ZipFile(tool("report", result["run_dir"], "--include-model")["zip"]).extractall("zip")
    theirs, script = Environment(space, tmp_path / "theirs"), tmp_path / "zip" / "repro.py"
    assert theirs.run(script, "--model", case.model)[0] == 1


def test_bfloat16_and_sequences_are_fed(tool, tmp_path):
    case = models.save(tmp_path, "odd", models.parsed(ODD_INPUTS), {})
    assert tool("check", case.model)["verdict"] == "good"


@pytest.mark.full
def test_what_python_cannot_pass_is_named(tool, tmp_path):
    odd, low, both = (
        models.save(tmp_path, name, models.parsed(text), {}).model
        for name, text in (("odd", ODD_INPUTS), ("low", LOW_OUTPUT), ("both", BOTH))
    )
    assert tool("check", low)["verdict"] == "good"
    assert "needs onnxruntime 1.20" in _refusal(tool, odd, "--ort", "1.16.3")
    assert "Cast that output to float" in _refusal(tool, both)
    assert "IO binding can't take" in _refusal(tool, odd, "--io-binding")


@pytest.mark.full
def test_a_model_with_such_inputs_is_explained_and_cured(tool, dlls, tmp_path):
    case = models.save(tmp_path, "odd", models.parsed(ODD_INPUTS.replace("N,", "1,")), {})
    result = tool("run", case.model, "--dll", dlls["1.15.4"])
    found = tool("explain", result["run_dir"])
    assert [node["op_type"] for node in found["guilty_nodes"]] == ["Split", "Sigmoid", "Mul"]
    assert tool("fix", case.model, "--no-catalogue")["verdict"] == "good"


def test_an_option_that_onnxruntime_refuses_is_not_blamed_on_the_model(tool, tmp_path):
    case = models.write(tmp_path, "glu")
    trial = tool("check", *case.words, "--provider-option", "disable_metacommands=1", code=125)
    assert "made no device" in trial["reason"]


@pytest.mark.full
def test_the_manuals_cpp_lines_write_a_dump_that_is_read(tool, tmp_path):
    (lines,) = re.findall(r"```cpp\n(.*?)```", (CHECKOUT / "docs/inputs.md").read_text(), re.DOTALL)
    includes, body = lines.split("\n\n")
    fill = "std::vector<float> x(8 * 16); for (size_t n = 0; n < x.size(); ++n) x[n] = n / 32.0f;"
    Path("dump.cpp").write_text(f"{includes}\n#include <vector>\nint main() {{ {fill}\n{body} }}")
    subprocess.run(["g++", "-Wall", "-Werror", "-o", "dump", "dump.cpp"], check=True)
    subprocess.run([tmp_path / "dump"], check=True)
    np.testing.assert_array_equal(np.fromfile("input_0.bin", "f"), np.arange(128) / 32)
    model = models.write(tmp_path, "free_gate").model
    trial = json.loads(tool.text("check", model, "--inputs", "input_0.bin", "--json"))
    assert "float32[1, 8, 16]" in trial["notes"][0]


def _refusal(tool, *words):
    tool.text("check", *words, code=2)
    return tool.said
