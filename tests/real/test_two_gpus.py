"""A bridge that shows two GPUs at once. The second is the faster, and the first makes no device."""

import json
import sys
from pathlib import Path

import pytest

from dmlbisect._application.session_options import SessionOptions
from dmlbisect._report.lines import lines_for
from dmlbisect._util import files

from ..support import stateful
from .clients import client_application
from .environment import Environment
from .faulty import FaultyHost
from .test_native import GENAI

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs the Wine host")

USE = """
import numpy as np
for name in "key", "value":
    share(f"past_key_values.0.{name}", f"present.0.{name}", np.zeros((1, 1, 9, 16), np.float16))
binding.bind_cpu_input("input_ids", np.array([[3, 1, 4]], np.int64))
binding.bind_cpu_input("attention_mask", np.ones((1, 3), np.int64))
binding.bind_output("logits")
session.run_with_iobinding(binding)
"""


@pytest.fixture(scope="module")
def host(space, worker_id):
    files.remove(folder := space.host.setup.folder.with_name(f"two-gpus-{worker_id}"))
    yield FaultyHost(space, folder, second="TWO_GPUS")
    files.remove(folder)


@pytest.fixture(autouse=True)
def two_gpus(host, monkeypatch):
    monkeypatch.setenv("DMLBISECT_WINE", str(host.folder))


def test_shared_buffers_lie_on_the_gpu_of_the_session(tool, tmp_path):
    words = "check", stateful.decoder(tmp_path / "m.onnx"), "--buffers", "shared"
    assert tool(*words)["verdict"] == "good"
    assert "Adapter 1" in tool.said


@pytest.mark.full
def test_the_first_gpu_is_broken_and_a_native_runtime_keeps_off_it(tool, space, tmp_path):
    words = "check", stateful.decoder(tmp_path / "m.onnx"), "--buffers", "shared"
    app = client_application(space, tmp_path / "app")
    assert tool(*words, "--dir", app, code=125)["verdict"] == "untestable"
    assert tool(*words, "--dir", app, "--adapter", "fastest")["verdict"] == "good"


@pytest.mark.full
def test_the_printed_lines_share_buffers_on_the_second_gpu(tool, tmp_path):
    stateful.decoder(tmp_path / "m.onnx")
    settings = SessionOptions(buffers="shared").as_settings() | {"backend": "DmlExecutionProvider"}
    Path("app.py").write_text(lines_for(settings, 1, "m.onnx", "1.24.4")["Python"] + USE)
    assert tool("check", "--json", "--", "app.py")["application"]["works"]


@pytest.mark.full
def test_a_native_program_that_takes_the_fastest_gpu_is_tried_on_that(
    tool, space, tmp_path, monkeypatch
):
    monkeypatch.setenv("GENAI", "1")  # Only the program sees it.
    mine = Environment(space, tmp_path / "mine")
    space.uv.unpack(["onnxruntime-genai-directml==0.9.0"], 11, mine.dll.parents[2])
    Path("chat.py").write_text(GENAI)
    words = mine.python, "chat.py", stateful.genai_folder(tmp_path / "genai")
    assert tool("check", "--json", "--out", "got", "--", *words)["application"]["works"]
    assert json.loads(Path("got/model.session.json").read_text())["adapter"] == 1
