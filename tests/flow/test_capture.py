"""capture, on this system's own onnxruntime."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import onnx
import pytest

from ..support import models

APPLICATION = Path(models.__file__).with_name("application.py")
START = "import os, sys, numpy as np, onnxruntime as ort\nx = np.eye(2, 4, dtype='f')\n"


def capture(*words, flags=(), **environment):
    command = [sys.executable, "-m", "dmlbisect", "capture", "--python", sys.executable, *flags]
    return subprocess.run(
        [*command, "--", *map(str, words)],
        capture_output=True,
        text=True,
        env={**os.environ, **environment},
    )


def script(text):
    models.write(Path(), "batched")
    Path("script.py").write_text(START + textwrap.dedent(text))
    return "script.py"


def session_of(name):
    return json.loads(next(Path("dmlbisect-capture").rglob(f"{name}.session.json")).read_text())


def feeds_of(name):
    return [dict(np.load(f"dmlbisect-capture/{file}")) for file in session_of(name)["inputs"]]


def test_sessions_from_files_bytes_and_children_are_recorded_and_run(machine, call, tmp_path):
    given = [models.write(tmp_path, name).model for name in ("batched", "free_gate", "glu")]
    done = capture(APPLICATION, *given)
    assert (done.returncode, done.stdout) == (0, "0 wrong\n")
    assert "as private as they are" in done.stderr
    first, second = (feed["x"] for feed in feeds_of("batched"))
    assert (first.shape, second.shape, first.all()) == ((1, 4), (5, 4), True)  # not the warm-up
    free = session_of("from-bytes")
    assert (free["free_dims"], free["session"]) == ({"N": 16}, {"session.disable_prepacking": "1"})
    assert (session_of("glu")["io_binding"], feeds_of("glu")[0]["x"].shape) == (True, (1, 8, 16))
    jobs = []
    machine.rule = jobs.append
    assert call("check", "dmlbisect-capture").exit_code == 0
    settings = [job["settings"] for job in jobs]
    assert [(s["free_dims"], s["io_binding"]) for s in settings] == [
        ({}, False),
        ({"N": 16}, False),
        ({}, True),
    ]
    assert len(jobs[0]["tasks"][0]["feeds"]) == 4


def test_only_the_first_few_shapes_are_kept_and_none_that_was_refused():
    done = capture(
        script("""
        session = ort.InferenceSession("batched.onnx")
        try:
            session.run(None, {"x": x[:, :3]})
        except Exception:
            print("refused")
        for rows in (9, 2, 2, 7, 1, 3, 4):
            session.run(None, input_feed={"x": np.random.rand(rows, 4).astype("f").tolist()})
        """)
    )
    assert done.stdout == "refused\n"
    assert [len(feed["x"]) for feed in feeds_of("batched")] == [9, 2, 7, 1]


def test_a_crash_keeps_its_code_and_its_feed_and_the_weights_outlive_the_program(tmp_path):
    model, _ = models.build(models.TEXTS["long_sum"])
    Path("gone").mkdir()
    onnx.save(model, "gone/model.onnx", save_as_external_data=True, location="weights.bin")
    done = capture(
        script("""
        import shutil
        session = ort.InferenceSession("gone/model.onnx")
        session.run(None, {"x": np.random.rand(8, 4096).astype("f")})
        shutil.rmtree("gone")
        os._exit(42)
        """)
    )
    assert done.returncode == 42
    kept = onnx.load("dmlbisect-capture/model/model.onnx")
    assert len(kept.graph.initializer[0].raw_data) == 4096 * 32 * 4
    assert session_of("model")["inputs"] == ["model.npz"]


def test_what_is_over_the_limit_is_named_and_the_program_goes_on():
    text = """
        session = ort.InferenceSession("batched.onnx")
        print(session.run(None, {"x": np.random.rand(9999, 4).astype("f")})[0].shape)
        """
    done = capture(script(text), flags=("--max-size", "0.00001"))
    assert (done.returncode, done.stdout) == (0, "(9999, 4)\n")
    assert "1 of its 1 run could not be kept" in done.stderr
    assert session_of("batched")["inputs"] == []


def test_a_recording_that_vanishes_does_not_break_the_program():
    text = """
        import shutil
        shutil.rmtree("dmlbisect-capture")
        print(ort.InferenceSession("batched.onnx").run(None, {"x": x})[0].shape)
        """
    done = capture(script(text))
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (0, "(2, 4)\n", False)


def test_the_program_keeps_its_arguments_its_path_and_its_own_sitecustomize(tmp_path):
    (own := tmp_path / "own").mkdir()
    (own / "sitecustomize.py").write_text("MARK = 'theirs'")
    text = "import sitecustomize\nprint(sitecustomize.MARK, sys.argv, sys.path, __name__)"
    words = script(text), "--out", "$(x) *"
    plain = subprocess.check_output(
        [sys.executable, *words], env={**os.environ, "PYTHONPATH": "own"}
    )
    assert capture(*words, PYTHONPATH="own").stdout == plain.decode().replace("\r", "")
    assert not Path("dmlbisect-capture").exists()


RUN = "ort.InferenceSession('batched.onnx').run(None, {'x': x}); print(sys.argv, sys.path[0])"


@pytest.mark.parametrize("options", [["-s"], ["-I"], ["-u", "-X", "utf8", "-Es"]])
def test_pythons_own_options_are_kept(options):
    words = *options, script(RUN), "a"
    plain = subprocess.check_output([sys.executable, *words], text=True)
    assert capture("python", *words).stdout == plain
    assert len(feeds_of("batched")) == 1


def started_by(folder, name, text, *words):
    """Captures a program on PATH, with no --python."""
    folder.mkdir()
    (program := folder / name).write_text(text)
    program.chmod(0o755)
    command = [sys.executable, "-m", "dmlbisect", "capture", "--", name, *words]
    environment = {**os.environ, "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.skipif(sys.platform == "win32", reason="its programs are scripts for a shell")
def test_a_console_script_is_recorded(tmp_path):
    script("")
    done = started_by(tmp_path / "bin", "rembg", f"#!{sys.executable}\n{START}{RUN}", "-i", "a")
    assert ("'-i', 'a']" in done.stdout, len(feeds_of("batched"))) == (True, 1)


@pytest.mark.skipif(sys.platform == "win32", reason="its programs are scripts for a shell")
def test_py_chooses_its_python_itself(tmp_path):
    launcher = f'#!/bin/sh\n[ "$1" = -3.11 ] && shift && exec {sys.executable} "$@"'
    started_by(tmp_path / "bin", "py", launcher, "-3.11", script(RUN))
    assert Path(session_of("batched")["environment"], "onnxruntime").is_dir()


def test_what_changes_how_a_session_runs_is_recorded_or_named():
    text = """
        options = ort.SessionOptions()
        options.optimized_model_filepath = "saved.onnx"
        try:
            ort.RunOptions().add_active_adapter(None)
        except TypeError:
            pass
        ort.InferenceSession("batched.onnx", options).run(None, {"x": x})
        """
    said = capture(script(text)).stderr
    assert session_of("batched")["session"] == {"ep.dml.disable_graph_fusion": "1"}
    assert all(words in said for words in ("LoRA", "did not ask for DirectML", "turns fusion off"))


def test_a_provider_that_is_added_for_a_device_is_recorded():
    text = """
        options = ort.SessionOptions()
        options.add_provider_for_devices(ort.get_ep_devices()[:1], {})
        ort.InferenceSession("batched.onnx", options).run(None, {"x": x})
        print(open(glob.glob("dmlbisect-capture/.recording/*/session.json")[0]).read())
        """
    done = capture(script("import glob\n" + textwrap.dedent(text)))
    assert json.loads(done.stdout)["providers"] == ["CPUExecutionProvider"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ((), "no program to run"),
        (("absent.py",), "no script absent.py"),
        (("app.exe",), "app.exe is not found"),
        (("--out", ".", "--", "-m", "json"), "not empty"),
        (("--max-size", "0", "--", "-m", "json"), "out of range"),
    ],
)
def test_a_wrong_call_is_refused(call, case, words, cause):
    done = call("capture", *words)
    assert (done.exit_code, cause in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 2}', "Upgrade dmlbisect"),
        ('{"format": 1, "free_dim": {}}', "free_dim"),
        ('{"format": 1, "optimisation": "most"}', "'most' is unknown"),
        ("{", "not a valid session file"),
    ],
)
def test_a_damaged_session_file_is_named(call, case, text, cause):
    case.model.with_suffix(".session.json").write_text(text)
    done = call("check", case.model)
    assert (done.exit_code, cause in done.stderr, "session.json" in done.stderr) == (2, True, True)


def test_the_layout_level_is_recorded_and_run(machine, call):
    text = """
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_LAYOUT
        ort.InferenceSession("batched.onnx", options).run(None, {"x": x})
        """
    assert capture(script(text)).returncode == 0
    machine.rule = (jobs := []).append
    assert call("check", "dmlbisect-capture").exit_code == 0
    assert jobs[0]["settings"]["optimisation"] == "ORT_ENABLE_LAYOUT"


@pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGHUP", "SIGKILL"])
def test_a_capture_that_is_ended_from_outside_can_be_run(machine, call, name):
    text = f"""
        import signal, time
        ort.InferenceSession("batched.onnx").run(None, {{"x": x}})
        os.kill(os.getppid(), signal.{name})
        time.sleep({30 if name == "SIGHUP" else 0})
        """
    capture(script(text))
    assert Path("dmlbisect-capture/batched.onnx").exists() == (name == "SIGHUP")
    assert call("check", "dmlbisect-capture").exit_code == 0
    assert np.array_equal(feeds_of("batched")[0]["x"], np.eye(2, 4))
    assert not Path("dmlbisect-capture/.recording").exists()


def test_the_limit_counts_what_all_processes_have_written():
    text = """
        import subprocess
        x = np.random.rand(400 + len(sys.argv), 4).astype("f")
        ort.InferenceSession("batched.onnx").run(None, {"x": x})
        sys.argv[1:] or subprocess.call([sys.executable, __file__, "child"])
        """
    done = capture(script(text), flags=("--max-size", "0.00001"))
    assert ("1 of its 2 runs could not be kept" in done.stderr, len(feeds_of("batched"))) == (
        True,
        1,
    )
