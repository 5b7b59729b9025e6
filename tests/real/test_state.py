"""Language models and other models with state, on Microsoft's DLLs."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from ..support import models, stateful
from .conftest import in_full
from .environment import Environment

LOOP = """
import sys, numpy as np, onnxruntime as ort
def tokens(path, provider):
    session, ids, found = ort.InferenceSession(path, providers=[provider]), [[3, 1, 4]], []
    past = [np.zeros((1, 1, 0, 16), np.float16)] * 2
    for total in range(3, 11):
        given = np.array(ids, np.int64), np.ones((1, total), np.int64), *past
        logits, *past = session.run(None, dict(zip([i.name for i in session.get_inputs()], given)))
        found += (ids := [[int(logits[0, -1].argmax())]])[0]
    return found
gpu = "DmlExecutionProvider", {"device_id": 0}
print(*(tokens(path, gpu) == tokens(sys.argv[1], "CPUExecutionProvider") for path in sys.argv[1:]))
"""
BOUND = """
import sys, numpy as np, onnxruntime as ort
session = ort.InferenceSession(sys.argv[1], providers=[("DmlExecutionProvider", {"device_id": 0})])
binding = session.io_binding()
for name in "key", "value":
    cache = ort.OrtValue.ortvalue_from_numpy(np.zeros((1, 1, 9, 16), np.float16), "dml", 0)
    binding.bind_ortvalue_input(f"past_key_values.0.{name}", cache)
    binding.bind_ortvalue_output(f"present.0.{name}", cache)
for total, ids in (3, [3, 1, 4]), (4, [5]):
    binding.bind_cpu_input("input_ids", np.array([ids], np.int64))
    binding.bind_cpu_input("attention_mask", np.ones((1, total), np.int64))
    binding.bind_output("logits")
    session.run_with_iobinding(binding)
"""


def changes_of(result):
    return {change["fault"]: change["nodes"] for change in result["changes"]}


def test_a_decoder_is_wrong_from_its_second_step_and_cured_for_a_plain_loop(tool, space, tmp_path):
    path = stateful.decoder(tmp_path / "decoder.onnx")
    assert tool("check", path, "--steps", "1")["verdict"] == "good"
    result = tool("fix", path)
    assert (result["verdict_before"], result["session"]) == ("wrong", {})
    assert changes_of(result) == {"grouped-attention-past": ["attend"]}
    (script := tmp_path / "loop.py").write_text(LOOP)
    said = Environment(space, tmp_path / "mine").run(script, path, Path(result["model"]))[1]
    assert "False True" in said


def test_a_genai_folder_keeps_its_attention_and_gets_its_norm_cured(tool, tmp_path):
    folder = stateful.genai_folder(tmp_path / "genai", gain=600)
    (result,) = tool("fix", folder)["models"]
    assert changes_of(result) == {"fp16-norm-overflow": ["norm"]}
    assert 'to "model.dml.onnx"' in result["notes"][0]
    stateful.genai_folder(folder, gain=600, file="model.dml.onnx")
    assert [each["verdict"] for each in tool("check", folder)["models"]] == ["good"]


@pytest.mark.full
def test_a_merged_decoder_is_cured_of_its_empty_output(tool, tmp_path):
    result = tool("fix", stateful.saved(tmp_path / "merged.onnx", stateful.MERGED))
    assert (result["verdict_before"], [*changes_of(result)]) == ("wrong", ["empty-output"])


@pytest.mark.full
def test_the_guilty_node_of_a_long_model_is_found_in_few_candidates(tool, tmp_path):
    layers = " ".join(f"t{n + 1} = Sin(t{n})" for n in range(40))
    later = " ".join(f"u{n + 1} = Sin(u{n})" for n in range(40))
    text = f"""(float[1, 3, 8] t0, float[8] w, float[8] b) => (float[1, 3, 8] u40) {{ {layers}
        [norm] u0 = com.microsoft.SkipSimplifiedLayerNormalization(t40, t0, w, b) {later} }}"""
    path = stateful.saved(tmp_path / "long.onnx", text)
    result = tool("fix", path, "--no-catalogue", "--out", "run")
    assert [change["rewrite"] for change in result["changes"]] == [
        "wrote the node in plain operators"
    ]
    lines = map(json.loads, Path("run/log.jsonl").read_text().splitlines())
    assert sum(line["kind"] == "candidate" for line in lines) <= 8


@pytest.mark.full
def test_sharing_is_offered_where_the_cache_has_room(tool, tmp_path):
    path, cache = stateful.decoder(tmp_path / "m.onnx"), np.zeros((1, 1, 9, 16), np.float16)
    cache[:, :, :3] = np.random.default_rng(0).normal(size=(3, 16))
    pasts = {f"past_key_values.0.{name}": cache for name in ("key", "value")}
    np.savez("m.npz", input_ids=[[7]], attention_mask=[[1] * 4], **pasts)
    result = tool("fix", path)
    assert (result["cured"], "bind_ortvalue_output" in result["lines"]["Python"]) == (True, True)


@pytest.mark.full
def test_a_program_that_shares_its_buffers_is_replayed_that_way(tool, space, tmp_path):
    (script := tmp_path / "app.py").write_text(BOUND)
    path, mine = stateful.decoder(tmp_path / "m.onnx"), Environment(space, tmp_path / "mine")
    tool.text("capture", "--python", mine.python, "--out", "got", "--", script, path.name)
    assert json.loads(Path("got/m.session.json").read_text())["buffers"] == "shared"
    assert tool("check", "got/m.onnx")["verdict"] == "good"
    assert tool("check", "got/m.onnx", "--buffers", "separate", code=1)["verdict"] == "wrong"


@pytest.mark.full
def test_explain_and_the_script_follow_a_fault_of_the_second_step(tool, space, tmp_path):
    path = stateful.decoder(tmp_path / "m.onnx")
    tool("run", path, "--axis", "adapter", "--ort", "1.24.4", "--out", "run")
    tool("report", "run", "--include-model")
    zipfile.ZipFile("run/report.zip").extractall("zip")
    code, said = Environment(space, tmp_path / "mine").run(tmp_path / "zip" / "repro.py")
    assert (code, "wrong: output 'logits'" in said) == (1, True)
    assert [node["name"] for node in tool("explain", "run")["guilty_nodes"]] == ["attend"]
    assert tool("fix", "run")["cured"]


@pytest.mark.parametrize("wheel", ["1.24.4", *in_full("1.18.1")])
def test_a_captured_graph_is_replayed_on_each_new_feed(tool, tmp_path, wheel):
    case = models.write(tmp_path, "tanh")
    np.savez("other.npz", x=np.random.default_rng(1).normal(size=(4, 8)).astype("f"))
    flags = "--session", "ep.dml.enable_graph_capture=1", "--io-binding", "--ort", wheel
    assert tool("check", *case.words, "--inputs", "other.npz", *flags)["verdict"] == "good"
