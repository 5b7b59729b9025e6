"""Nothing of the user's is replaced, or left where they did not ask for it."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from ..support import models


def holds_the_inputs(folder, case):
    (given,) = np.load(case.inputs).values()
    return any(given.tobytes() in file.read_bytes() for file in folder.rglob("*.np[yz]"))


@pytest.mark.parametrize("command", ["check", "fix"])
def test_no_inputs_stay_in_the_cache(machine, call, case, tmp_path, command):
    machine.picture("W W W W W W")
    assert call(command, *case.words, "--source", machine.feed).exit_code == 1
    assert (
        any((tmp_path / "cache").rglob("*.npy")),
        holds_the_inputs(tmp_path / "cache", case),
    ) == (True, False)


@pytest.mark.parametrize("out", [(), ("--out", "mine")])
def test_git_sees_no_run_folder(run, case, out):
    folder = Path(run(*out)["run_dir"])
    subprocess.run(["git", "init", "-q"], check=True)
    untracked = subprocess.check_output(["git", "status", "--porcelain"], text=True)
    assert holds_the_inputs(folder, case)
    assert ("dmlbisect-runs" in untracked, "mine" in untracked) == (False, False)


def test_a_run_does_not_take_a_folder_that_has_a_report_of_the_users(call, case):
    Path("report.md").write_text("mine")
    done = call("run", *case.words, "--out", ".")
    assert (done.exit_code, Path("report.md").read_text()) == (2, "mine")


def test_fix_leaves_weights_that_another_model_may_read(machine, call):
    text = """(float[1, 8, 2048] x) => (float[1, 4, 2048] y) {
        m = Mul(x, w)  a, b = Split <axis = 1> (m)  s = Sigmoid(b)  y = Mul(a, s) }"""
    model = models.parsed(text)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(2048, "f"), "w"))
    onnx.save(model, "gate.onnx", save_as_external_data=True, location="gate.data")
    Path("new.onnx.data").write_bytes(b"another model's")
    assert call("fix", "gate.onnx", "--output", "new.onnx", "--no-proof").exit_code == 0
    assert Path("new.onnx.data").read_bytes() == b"another model's"
    weights = {
        each.name: onnx.numpy_helper.to_array(each)
        for each in onnx.load("new.onnx").graph.initializer
    }
    assert weights["w"].sum() == 2048


def test_a_pin_is_found_again_with_no_flag(machine, call, own):
    assert call("pin", "1.15.4", *own("1.20.1"), "--source", machine.feed).exit_code == 0
    assert "The pin holds" in call("pin", "--check").stdout
    assert "Unpinned" in call("unpin").stdout
