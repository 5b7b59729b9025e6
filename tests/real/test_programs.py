"""`check` and `fix` of whole programs, which are judged by what they got."""

import json
import sys
import time
from pathlib import Path

import onnx
import pytest

from dmlbisect._application.capture.capture import UserProgram, record
from dmlbisect._application.capture.runs import files_of_runs, runs_in
from dmlbisect._util import files

from ..support import models
from .clients import client_application

pytestmark = pytest.mark.full

START = """
import gc, sys, numpy as np, onnxruntime as ort
random = np.random.default_rng(0)
def session(name):
    return ort.InferenceSession(name, providers=[("DmlExecutionProvider", {"device_id": "0"})])
"""
ONE_LOUD_FEED = """
norm = session("norm.onnx")
for n in range(1000):
    x = (random.normal(size=(1, 4, 64)) * (400 if n == 613 else 1)).astype(np.float16)
    norm.run(None, {"x": x})
"""
NORM = """(float16[1, 4, 64] x) => (float16[1, 4, 64] y) <int64[1] n = {64}> {
    one = ConstantOfShape <value = float16[1] {15360}> (n)  y = LayerNormalization(x, one) }"""
UNLOADS = """
x = {"x": random.normal(size=(1, 8, 16)).astype("f")}
older, newer = session("older.onnx"), session("newer.onnx")
newer.run(None, x)
del newer
gc.collect()
print(older.run(None, x)[0].sum())
"""
# A run crashes only if it needs temporary memory, as these layers do.
LAYERS = """(float[1, 8, 16] x) => (float[1, 8, 16] y) <int64[3] s = {8, 8, 3}> {
    k = ConstantOfShape <value = float[1] {0.1}> (s)
    c = Conv <pads = [1, 1]> (x, k)  r = Relu(c)  d = Conv <pads = [1, 1]> (r, k)  y = Tanh(d) }"""


FED_BACK = """
layers = session("layers.onnx")
value = ort.OrtValue.ortvalue_from_numpy(random.normal(size=(1, 8, 16)).astype("f"))
for _ in range(2):
    binding = layers.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_output("y", "dml")
    layers.run_with_iobinding(binding)
    (value,) = binding.get_outputs()
"""


def fared(found):
    application = found["application"]
    return application["verdict_before"], application["verdict"], application["works"]


@pytest.mark.parametrize("limit", ["10", "0.0001"])
def test_one_failing_feed_among_a_thousand(tool, limit):
    onnx.save(models.parsed(NORM), "norm.onnx")
    Path("app.py").write_text(START + ONE_LOUD_FEED)
    found = tool("fix", "--json", "--max-size", limit, "--out", "got", "--", "app.py")
    assert fared(found) == ("wrong", "good", True)
    recorded = json.loads(Path("got/norm.session.json").read_text())["recorded"]
    assert (recorded["runs"], recorded["kept"] == 1000) == (1000, limit == "10")
    assert files.disk_use(Path("got/.runs")) <= float(limit) * 1e9
    assert tool("check", "got/norm.onnx", code=1)["verdict"] == "wrong"


def test_a_crash_after_a_released_session(tool):
    for name in ("older.onnx", "newer.onnx"):
        onnx.save(models.parsed(LAYERS), name)
    Path("app.py").write_text(START + UNLOADS)
    found = tool("fix", "--json", "--apply", "--out", "got", "--", "app.py", code=1)
    assert fared(found) == ("crash", "good", False)  # It takes a change of code.
    assert found["models"][0]["session"] == {"keep_newest": "true"}
    checked = tool("check", "got/older.onnx", code=1)
    assert (checked["verdict"], "released-session" in checked["notes"][0]) == ("crash", True)
    assert tool("run", "got/older.onnx", "--axis", "adapter")["fault"] == "crash"


def test_a_program_behind_a_batch_file_gets_its_cure_through_the_recorder(tool, space, tmp_path):
    app = client_application(space, tmp_path / "app")
    (app / "start.bat").write_text("@client.exe plain glu.onnx\r\n")
    before = files.digest(app / "glu.onnx")
    found = tool("fix", "--json", "--", "start.bat", cwd=app)
    assert fared(found) == ("wrong", "good", True)
    assert (found["application"]["exit_code"], files.digest(app / "glu.onnx")) == (0, before)


def test_a_native_program_is_given_settings_and_a_lock(tool, space, tmp_path):
    client_application(space, tmp_path / "app")
    words = ["app/client.exe", "threads", "app/glu.onnx"]
    tool.text("capture", "--out", "got", "--", *words, code=7)
    key = json.loads(Path("got/glu.session.json").read_text())["recorded"]["key"]
    cures = {key: {"ep.dml.disable_graph_fusion": "1", "level": "1"}, "program": {"lock": "1"}}
    again = record(UserProgram.of(words, space.places, 1), Path("again"), cures, space.progress)
    (options,) = (about.options for about in again.found.models.values())
    assert (again.exit_code, options.optimisation, options.threads) == (0, "ORT_ENABLE_BASIC", None)


def test_a_native_crash_that_no_replay_shows_is_not_good(tool, space, tmp_path):
    app = client_application(space, tmp_path / "app")
    found = tool(
        "check", "--json", "--", app / "client.exe", "crashes", "app/negation.onnx", code=1
    )
    assert fared(found) == ("crash", "crash", False)
    assert "C0000005 (access violation) outside any run" in found["models"][0]["reason"]


def test_a_native_program_keeps_its_extreme_run_past_the_limit(tool, space, tmp_path):
    app = client_application(space, tmp_path / "app")
    words = (
        "--max-size",
        "0.0001",
        "--out",
        tmp_path / "got",
        "--",
        "client.exe",
        "many",
        "glu.onnx",
    )
    assert tool("check", "--json", *words, cwd=app, code=1)["application"]["verdict"] == "wrong"
    kept = {run.place for run in runs_in(files_of_runs(tmp_path / "got/.runs")) if run.is_kept}
    assert kept >= {1, 614, 1000}
    assert files.disk_use(tmp_path / "got/.runs") <= 100_000


@pytest.mark.skipif(sys.platform == "win32", reason="there, the program would outlive the test")
def test_nothing_that_a_program_writes_is_lost_when_we_are_killed(tool, space, tmp_path):
    app = client_application(space, tmp_path / "mine" / "app")
    (app.parent / "output").mkdir()
    written = app / "plugin.dll", app.parent / "output" / "frame.txt", tmp_path / "above.txt"
    words = "capture", "--out", tmp_path / "got", "--", "client.exe", "writes", "glu.onnx"
    process, deadline = tool.start(*words, cwd=app), time.monotonic() + 300
    while not (written[-1].exists() and written[-1].read_text()) and time.monotonic() < deadline:
        time.sleep(0.1)
    process.kill()
    process.wait()
    assert [file.read_text() for file in written] == ["new"] * 3
    assert tool("check", "got", code=1)["models"][0]["verdict"] == "wrong"


TWO_MODELS = """
import threading
x = {"x": random.normal(size=(1, 8, 16)).astype("f")}
older, newer = session("older.onnx"), session("newer.onnx")
lock = threading.Lock()
def work(own):
    for _ in range(3):
        with lock:
            own.run(None, x)
threads = [threading.Thread(target=work, args=(own,)) for own in (older, newer)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
"""


def test_the_other_models_are_replayed_in_their_order(tool):
    for name in ("older.onnx", "newer.onnx"):
        onnx.save(models.parsed(LAYERS), name)
    Path("app.py").write_text(START + UNLOADS)
    tool.start("capture", "--out", "got", "--", "app.py").communicate()
    about = json.loads((file := Path("got/older.session.json")).read_text())
    file.write_text(json.dumps(about | {"released": None}))  # Only the order is left to show it.
    checked = tool("check", "got/older.onnx", code=1)
    assert (checked["verdict"], "Adding the other models" in tool.said) == ("crash", True)


def test_each_thread_is_replayed_with_its_own_model(tool):
    for name in ("older.onnx", "newer.onnx"):
        onnx.save(models.parsed(LAYERS), name)
    Path("app.py").write_text(START + TWO_MODELS)
    tool.text("capture", "--out", "got", "--", "app.py")
    order = json.loads(Path("got/older.session.json").read_text())["recorded"]["order"]
    assert [each["threads"] for each in order if each["does"] == "make"] == [[0], [1]]
    words = "check", "got/older.onnx", "--together", "--threads", "2"
    assert tool(*words, "--lock", "--repeat", "20")["repeats"] == 40
    assert tool(*words, "--repeat", "2000", code=1)["in_repeats"]


def test_a_pin_is_proved_in_the_program_or_else_rolled_back(tool, space, dlls, tmp_path):
    app = client_application(space, tmp_path / "app")
    words = "--source", "pypi", "--json", "--", "app/client.exe", "plain", "app/glu.onnx"
    before = files.digest(app / "DirectML.dll")
    tool.text("pin", "1.13.1", *words, code=1)
    assert ("gets wrong outputs" in tool.said, files.digest(app / "DirectML.dll")) == (True, before)
    assert tool("pin", "1.12.1", *words)["proof"]["model_sha256"] == files.digest(app / "glu.onnx")
    assert files.digest(app / "DirectML.dll") == files.digest(dlls["1.12.1"])


def test_an_input_that_another_run_left_on_the_gpu_is_recorded(tool):
    onnx.save(models.parsed(LAYERS), "layers.onnx")
    Path("app.py").write_text(START + FED_BACK)
    tool.text("capture", "--out", "got", "--", "app.py")
    first, second = runs_in(files_of_runs(Path("got/.runs")))
    assert (second.feed()["x"] == first.outputs()["y"]).all()
