"""The other axes, on Microsoft's DLLs and on real onnxruntime releases."""

import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from dmlbisect._util import files

from ..support import models
from .environment import Environment
from .test_cases import brief

gate_script_path = Path(models.__file__).with_name("gate_script.py")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="these wheels are for Linux")


@pytest.fixture
def run(tool, tmp_path):
    def run(name, flags, *words):
        return tool("run", *models.write(tmp_path, name).words, *flags.split(), *words)

    return run


def guilty(tool, result):
    found = tool("explain", result["run_dir"])
    assert found["confirmed"]
    return [node["op_type"] for node in found["guilty_nodes"]]


def test_crossing_two_wheels_blames_the_dll(run, feed):
    result = run("glu", "--axis wheel --good 1.16.3 --bad 1.17.3 --source", feed)
    assert (result["blamed"], result["first_bad"]) == ("directml", "1.13.1")
    assert {(t["onnxruntime"], t["dll_version"], t["verdict"]) for t in result["trials"]} == {
        (runtime, *pair)
        for runtime in ("1.16.3", "1.17.3")
        for pair in (("1.12.1", "good"), ("1.13.1", "wrong"))
    }


@pytest.mark.parametrize("explain", [False, pytest.param(True, marks=pytest.mark.full)])
def test_a_real_difference_between_runtimes(run, tool, feed, explain):
    flags = "--axis ort --dml 1.12.1 --fault error --good 1.16.3 --bad 1.17.3 --source"
    result = run("scaled_glu", flags, feed)
    assert brief(result) == ("regression", "1.16.3", "1.17.0", None)
    assert "80070057 (invalid argument)" in result["trials"][0]["reason"]
    if explain:
        assert "Mul" in guilty(tool, result)


@pytest.mark.full
def test_no_runtime_is_blamed_for_the_dll(run, feed):
    result = run("glu", "--axis ort --dml 1.13.1 --source", feed)
    assert (result["conclusion"], result["good_values"]) == ("never-worked", [])
    assert len(result["bad_values"]) >= 28


@pytest.mark.parametrize("sizes", ["20:23", pytest.param("1:85", marks=pytest.mark.full)])
def test_the_size_from_which_the_gate_is_reached(run, tool, sizes):
    result = run("late_gate", "--axis dim:N --range", sizes)
    assert brief(result) == ("regression", "21", "22", None)
    if sizes == "1:85":
        assert guilty(tool, result) == ["Split", "Sigmoid", "Mul"]


def test_the_setting_that_avoids_the_gate(run):
    result = run("glu", "--axis settings")
    assert (result["conclusion"], result["good_values"]) == ("differs", ["graph fusion off"])


@pytest.mark.full
def test_the_repro_script_takes_a_setting(run, space, tool, tmp_path):
    result = run("glu", "--axis settings")
    zipfile.ZipFile(tool("report", result["run_dir"], "--include-model")["zip"]).extractall("zip")
    theirs, script = Environment(space, tmp_path / "theirs"), tmp_path / "zip" / "repro.py"
    assert theirs.run(script, "--settings", "graph fusion off")[0] == 0


def test_every_adapter(run):
    result = run("healthy", "--axis adapter")
    assert (result["conclusion"], result["good_values"][0]) == ("no-fault", "0")
    assert result["trials"][0]["provider_nodes"] > 0


def test_one_dll_is_not_slower_than_itself(tool, dlls, tmp_path):
    words = [*models.write(tmp_path, "long_sum").words, "--dll", dlls["1.15.4"], "--fault", "slow"]
    process = tool.start("run", *words, "--json")
    result = json.loads(process.communicate(timeout=600)[0])
    assert result["conclusion"] in ("no-fault", "inconclusive")  # a busy machine gives the second
    assert result["trials"][0]["seconds"] > 0


def test_a_plain_script_bisects_the_gate(tool, feed, tmp_path):
    models.write(tmp_path, "glu")
    command = f'"{gate_script_path}" glu.onnx glu.npz'
    ends = ("--good", "1.12.1", "--bad", "1.13.1")
    result = tool("run", "--command", command, "--source", feed, *ends)
    assert brief(result) == ("regression", "1.12.1", "1.13.1", None)
    assert all(trial["dll_version"] == trial["value"] for trial in result["trials"])


@pytest.mark.full
def test_a_script_in_the_users_environment(tool, space, feed, tmp_path):
    theirs = Environment(space, tmp_path / "theirs", "1.17.3")
    before, _ = files.digest(theirs.dll), models.write(tmp_path, "glu")
    command = f'python "{gate_script_path}" glu.onnx glu.npz'
    result = tool("run", "--command", command, "--python", theirs.python, "--source", feed)
    assert brief(result) == ("regression", "1.12.1", "1.13.1", None)
    assert (result["onnxruntime"], files.digest(theirs.dll)) == ("1.17.3", before)


@pytest.mark.full
@on_linux
def test_an_exe_and_its_child_load_the_dll_beside_them(tool, space, dlls, tmp_path):
    """Python stands in for an application. Its child crashes on one release."""
    app = tmp_path / "app"
    shutil.copytree(space.host.own_python(range(11, 12))[1].parent, app, copy_function=os.link)
    (app / "python.exe").rename(app / "app.exe")
    Path("work.py").write_text(
        "import ctypes, os, subprocess, sys, time\n"
        "if sys.argv[1:]:\n"
        "    sys.exit(subprocess.call([sys.executable, 'work.py']) and -1073741819)\n"
        "ctypes.WinDLL('DirectML.dll'), time.sleep(0.5)\n"
        "sys.exit(os.path.getsize(os.path.join(sys.prefix, 'DirectML.dll')) > 13e6)\n"
    )
    loose = [word for v in ("1.12.1", "1.13.1") for word in ("--dll", dlls[v])]
    result = tool("run", "--command", "app/app.exe work.py parent", *loose)
    assert (result["fault"], result["first_bad"]) == ("crash", "1.13.1")
    assert "C0000005 (access violation)" in result["trials"][0]["reason"]
    assert not (app / "DirectML.dll").exists()


@on_linux
def test_openvino_runs_natively(run):
    result = run("batch_norm", "--provider openvino --range 1.22:1.23")
    assert (result["host"], result["good_values"]) == ("linux", ["1.22.0", "1.23.0"])
    assert all(trial["provider_nodes"] == 1 for trial in result["trials"])


@pytest.mark.full
def test_a_real_change_on_the_cpu(run, tool, tmp_path):
    """The change mends the CPU, so it is wrong only by the tolerance of the printed command."""
    words = "--provider", "cpu", "--good", "1.19.2", "--bad", "1.22.0"
    doubted = tool("run", *models.write(tmp_path, "last_window").words, *words, code=1)
    assert "a second opinion sides with the provider" in doubted["headline"]
    result = tool(*doubted["next_command"].split()[1:])
    assert brief(result) == ("regression", "1.20.1", "1.21.0", None)
    assert guilty(tool, result) == ["AveragePool"]
    on_directml = run("last_window", "--axis ort --ort 1.21.0 --range 1.20.1:1.21.0")
    assert on_directml["cpu_differs"] == ["1.20.1"]
