"""`check` and `fix` of whole programs, which are judged by what they got."""

import json
import sys
import time
from pathlib import Path

import onnx
import pytest

from dmlbisect._util import files

from ..support import models
from .clients import client_application, run_program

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
x = {"x": random.normal(size=(4, 8)).astype("f")}
older, newer = session("tanh.onnx"), session("other.onnx")
newer.run(None, x)
del newer
gc.collect()
print(older.run(None, x)[0].sum())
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
    models.write(Path(), "tanh")
    Path("other.onnx").write_bytes(Path("tanh.onnx").read_bytes())
    Path("app.py").write_text(START + UNLOADS)
    found = tool("fix", "--json", "--apply", "--out", "got", "--", "app.py", code=1)
    assert fared(found) == ("crash", "good", False)  # It takes a change of code.
    assert found["models"][0]["session"] == {"keep_newest": "true"}
    checked = tool("check", "got/tanh.onnx", code=1)
    assert (checked["verdict"], "released-session" in checked["notes"][0]) == ("crash", True)
    assert tool("run", "got/tanh.onnx", "--axis", "adapter")["fault"] == "crash"


def test_a_native_crash_and_a_wrong_model_behind_it_in_a_batch_file(tool, space, tmp_path):
    app = client_application(space, tmp_path / "app")
    (app / "start.bat").write_text("@client.exe unloads glu.onnx negation.onnx\r\n")
    before = files.digest(app / "glu.onnx")
    found = tool("fix", "--json", "--", "start.bat", cwd=app)
    assert fared(found) == ("crash", "good", True)
    assert (found["application"]["exit_code"], files.digest(app / "glu.onnx")) == (0, before)
    assert (
        run_program(space, app / "client.exe", "plain", Path(found["models"][0]["model"]))[0] == 0
    )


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
    found = tool("check", "--json", *words, cwd=app, code=1)
    assert any("614" in note for note in found["models"][0]["notes"])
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
