"""Programs that call onnxruntime's C API: captured, run on their own runtime, and cured."""

import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from dmlbisect._util import files

from ..support import models, stateful
from .clients import client_application, node_application, run_program
from .environment import Environment
from .test_application import LOW_OUTPUT, ODD_INPUTS, two_dlls
from .test_cases import GATE, brief

CLASSIFIER = """(float[1, 3, 8, 8] x) => (float[1, 96] y) <int64[3] s = {1, 8, 24}, float k = {9}> {
    m = Mul(x, k)  r = Reshape(m, s)  a, b = Split <axis = 1> (r)  g = Sigmoid(b)  p = Mul(a, g)
    y = Flatten(p) }"""
MAA = """
import os, sys, numpy as np
from maa.library import Library
from maa.pipeline import JNeuralNetworkClassify, JRecognitionType
from maa.resource import Resource
from maa.tasker import Tasker
def best(use):
    use(resource := Resource())
    resource.post_bundle("resource").wait()
    Library.framework().MaaTaskerBindResource((tasker := Tasker())._handle, resource._handle)
    image = np.random.default_rng(0).integers(0, 255, (8, 8, 3), np.uint8)
    wanted = JRecognitionType.NeuralNetworkClassify, JNeuralNetworkClassify(sys.argv[1])
    job = tasker.post_recognition(*wanted, image)
    return job.wait().get().nodes[0].recognition.raw_detail["all"][0]["score"]
is_right = np.isclose(best(lambda resource: resource.use_directml(0)), best(Resource.use_cpu), 1e-3)
print("right" if is_right else "wrong", flush=True)
os._exit(0)
"""
GENAI = """
import os, sys, numpy as np, onnxruntime_genai as og
def logits(provider):
    (config := og.Config(sys.argv[1])).clear_providers()
    provider and config.append_provider(provider)
    (parameters := og.GeneratorParams(model := og.Model(config))).set_search_options(max_length=16)
    (generator := og.Generator(model, parameters)).append_tokens([3, 1, 4])
    for _ in range(8):
        generator.generate_next_token()
    return generator.get_logits()
on_gpu = logits("dml")
is_right = sys.argv[2:] and np.allclose(on_gpu, logits(None), atol=0.05)
print("right" if is_right else "not shown right", flush=True)
os._exit(0)
"""
STRINGS = """(string[3] words, float[3] x) => (string[3] same, seq(float[3]) items) {
    same = Identity(words)  y = Tanh(x)  items = SequenceConstruct(x, y) }"""


def contents(folder):
    return {file: files.digest(file) for file in folder.rglob("*") if file.is_file()}


def test_a_native_program_with_its_gpu_memory_is_cured_in_one_command(tool, space, tmp_path):
    app = client_application(space, tmp_path / "app")
    before, words = contents(app), ("bound", app / "glu.onnx", app / "negation.onnx")
    found = tool("fix", "--json", "--apply", "--out", "got", "--", "app/client.exe", *words)
    application = found["application"]
    assert (application["verdict_before"], application["exit_code_before"]) == ("wrong", 7)
    assert (application["verdict"], application["exit_code"]) == ("good", 0)
    about = json.loads(Path("got/from-bytes.session.json").read_text())
    assert (about["session"], about["io_binding"]) == ({"session.disable_prepacking": "1"}, True)
    on_the_gpu, given = (np.load(f"got/{name}.npz")["x"] for name in ("from-bytes", "negation"))
    np.testing.assert_array_equal(on_the_gpu, -given)
    assert any(files.digest(app / "engine.dll") in note for note in found["models"][0]["notes"])
    assert contents(app)[app / "glu.onnx"] != before[app / "glu.onnx"]
    assert tool("fix", "--undo", app)["restored"] == [str(app / "glu.onnx")]
    assert contents(app) == before


@pytest.mark.full
def test_a_native_program_runs_where_it_is_and_is_bisected_on_its_own_runtime(
    tool, space, dlls, tmp_path
):
    app = client_application(space, tmp_path / "app")
    tool.text("capture", "--", "client.exe", "plain", "glu.onnx", code=7, cwd=app)
    got = tmp_path / "dmlbisect-capture"
    assert (app / "log.txt").exists()
    assert np.load(got / "glu.npz")["x"].any()  # not the warm-up
    result = tool("run", got / "glu.onnx", *two_dlls(dlls))
    assert brief(result) == GATE
    assert {t["runtime_sha256"] for t in result["trials"]} == {files.digest(app / "engine.dll")}
    assert tmp_path.name not in Path(result["run_dir"], "report.md").read_text("utf-8")
    assert len(tool("explain", result["run_dir"])["guilty_nodes"]) == 3
    assert "your own engine.dll" in " ".join(tool("fix", result["run_dir"])["notes"])


@pytest.mark.full
def test_a_runtime_that_cannot_be_loaded_gives_way_to_a_wheel(tool, space, tmp_path):
    app = client_application(space, tmp_path / "app")
    (app / "onnxruntime.dll").write_bytes((app / "engine.dll").read_bytes()[:9999])
    (app / "engine.dll").unlink()
    trial = tool("check", app / "glu.onnx", "--dir", app, code=1)
    assert (trial["runtime_path"], "the nearest wheel stands in" in tool.said) == (None, True)


@pytest.mark.full
def test_every_kind_of_value_goes_through_the_c_api(tool, space, tmp_path):
    app = client_application(space, tmp_path / "app")
    for name, text in {"odd": ODD_INPUTS, "low": LOW_OUTPUT, "strings": STRINGS}.items():
        models.save(tmp_path / "models", name, models.parsed(text), {}).inputs.unlink(
            missing_ok=True
        )
    assert {each["verdict"] for each in tool("check", "models", "--dir", app)["models"]} == {"good"}
    decoder = stateful.decoder(tmp_path / "decoder.onnx")
    assert tool("check", decoder, "--dir", app, "--buffers", "shared")["verdict"] == "good"
    assert tool("check", decoder, "--dir", app, code=1)["verdict"] == "wrong"


@pytest.mark.full
@pytest.mark.parametrize("release", ["1.18.0", "1.26.0"])
def test_a_node_application(tool, space, dlls, tmp_path, release):
    node, app = node_application(tmp_path, release)
    words = "capture", "--out", "got", "--dir", "app", "--", node, app / "app.js", app / "glu.onnx"
    assert tool.text(*words, code=7).strip() == "wrong"
    (result,) = tool("run", "got", *two_dlls(dlls))["models"]
    assert (result["first_bad"], result["onnxruntime"]) == ("1.13.1", release)
    found = tool("fix", "--json", "--apply", *words[3:])
    assert found["models"][0]["language"] == "JavaScript"
    assert run_program(space, node, app / "app.js", app / "glu.onnx")[0] == 0


@pytest.mark.full
def test_a_cpp_library_with_a_renamed_runtime(tool, space, dlls, tmp_path):
    python, app = Environment(space, tmp_path / "python").python, tmp_path / "app"
    space.uv.unpack(["maafw==5.14.3", "strenum"], 11, app)
    folder = app / "resource" / "model" / "classify"
    models.save(folder, "gate", models.parsed(CLASSIFIER), {})
    files.write(app / "resource" / "pipeline" / "task.json", b'{"task": {}}')
    (app / "main.py").write_text(MAA)

    def said(name, out):
        words = "capture", "--out", tmp_path / out, "--dir", ".", "--", python, "main.py", name
        return tool.text(*words, cwd=app).split()[-1]

    assert said("gate.onnx", "got") == "wrong"
    result = tool("run", "got/gate.onnx", *two_dlls(dlls))
    assert Path(result["trials"][0]["runtime_path"]).name == "onnxruntime_maa.dll"
    words = "--dir", ".", "--", python, "main.py", "gate.onnx"
    assert tool("fix", "--json", "--apply", *words, cwd=app)["cured"]
    shutil.copytree(app, python.parent, dirs_exist_ok=True)
    assert "right" in run_program(space, python, "main.py", "gate.onnx")[1]


@pytest.mark.full
def test_a_genai_program(tool, space, tmp_path):
    mine = Environment(space, tmp_path / "mine")
    space.uv.unpack(["onnxruntime-genai-directml==0.9.0"], 11, mine.dll.parents[2])
    folder = stateful.genai_folder(tmp_path / "genai", gain=600)
    (script := tmp_path / "chat.py").write_text(GENAI)
    assert "not shown right" in mine.run(script, folder, "compare")[1]
    tool.text("capture", "--out", "got", "--", mine.python, script, folder)
    assert json.loads(Path("got/model.session.json").read_text())["buffers"] == "shared"
    assert tool("fix", "--json", "--apply", "--", mine.python, script, folder)["cured"]
    assert "\nright" in "\n" + mine.run(script, folder, "compare")[1]


@pytest.mark.full
def test_a_console_script_and_a_portable_python(tool, space, tmp_path):
    mine = Environment(space, tmp_path / "python_embeded")
    Path("main.py").write_text(
        "import numpy as np, onnxruntime as o\n"
        "o.InferenceSession('tanh.onnx').run(None, {'x': np.eye(4, 8, dtype='f')})"
    )
    models.write(tmp_path, "tanh")
    space.uv.unpack(["distlib"], 11, tmp_path / "tools")
    launcher = tmp_path / "tools" / "distlib" / "t64.exe"  # pip makes console scripts of this.
    (exe := mine.python.parent / "Scripts" / "tool.exe").parent.mkdir(exist_ok=True)
    exe.write_bytes(launcher.read_bytes() + f"#!{space.host.path(mine.python)}\n".encode())
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.write("main.py", "__main__.py")
    exe.write_bytes(exe.read_bytes() + content.getvalue())
    tool.text("capture", "--out", "by-script", "--", exe)
    (mine.python.parent / "python311._pth").write_text("Lib\nDLLs\nimport site\n")
    tool.text("capture", "--out", "portable", "--", mine.python, "-s", "main.py")
    for name in ("by-script", "portable"):
        about = json.loads(Path(name, "tanh.session.json").read_text())
        assert (about["inputs"], about["environment"]) == (["tanh.npz"], str(mine.python.parent))
