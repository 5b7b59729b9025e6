"""scan and faults, which need no machine."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest

import dmlbisect
from dmlbisect._faults.catalogue import FAULTS, fault_named

from ..support import hard, hostile, models, shipped

GATE = """(float[{}, 8] x) => (float[] y) {{
    a, b = Split <axis = 1> (x)  [gate] s = Sigmoid(b)  y = Mul(a, s) }}"""


@pytest.fixture
def scan(call):
    def scan(*words, code):
        done = call("scan", *words, "--json")
        assert done.exit_code == code, done.output
        return json.loads(done.stdout)

    return scan


def saved(text, name="model.onnx", opset=17, **how):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    header = f'<ir_version: 8, opset_import: ["" : {opset}, "own" : 1]>'
    onnx.save(onnx.parser.parse_model(f"{header} g {text}"), name, format="protobuf", **how)
    return name


def brief(text, **how):
    found = dmlbisect.scan(saved(text, **how)).findings
    return [(each.fault, each.certain) for each in found]


def test_a_finding_says_where_what_and_whether_fix_cures_it(scan):
    result = scan(saved(GATE.format(2)), code=1)
    assert result["findings"] == [
        {
            "model": "model.onnx",
            "fault": "split-sigmoid-mul",
            "nodes": ["gate"],
            "effect": "wrong",
            "certain": True,
            "fixable": True,
            "why": fault_named("split-sigmoid-mul").sentence,
            "only_if": None,
            "releases": "DirectML after 1.12.1",
            "owner": "directml",
        }
    ]
    assert result == json.loads(dmlbisect.scan("model.onnx").to_json())
    assert result["next_commands"] == ["dmlbisect fix model.onnx"]


def test_a_fault_that_depends_on_the_session_does_not_fail_the_scan(scan):
    (found,) = scan(saved(GATE.format("N")), code=0)["findings"]
    assert (found["certain"], found["only_if"]) == (False, "the session fixes the free dimensions")


@pytest.mark.parametrize("flags", [("--dml", "1.12.1"), ("--ort", "1.16.3")])
def test_a_release_without_the_fault_has_no_finding(scan, flags):
    result = scan(saved(GATE.format(2)), *flags, code=0)
    assert (result["findings"], result["directml"]) == ([], "1.12.1")
    assert result["next_commands"] == [f"dmlbisect check model.onnx {' '.join(flags)}"]


def test_a_clean_scan_says_that_it_is_no_proof(call, case):
    done = call("scan", case.words[0])
    assert (done.exit_code, "no proof" in done.stdout) == (0, True)
    assert "Next: dmlbisect check " in done.stdout


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.id)
def test_each_sample_is_found(fault):
    onnx.save(fault.sample.build()[0], "sample.onnx")
    directml, runtime = fault.measured_on[0]
    found = dmlbisect.scan("sample.onnx", dml=directml, ort=runtime).findings
    # Only its inputs give that fault away, and nearly every model has its pattern.
    assert [each.fault for each in found] == [fault.id] * (fault.id != "int64-order")


@pytest.mark.parametrize("name", hard.HEALTHY)
def test_a_healthy_model_has_no_certain_finding(scan, tmp_path, name):
    assert scan(hard.write(tmp_path, name).words[0], code=0)["scanned"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(float[3, 4] x, float[4] v) => (float[] y) { y = MatMul(x, v) }", [True]),
        ("(double[3, 4] x, double[4] v) => (double[] y) { y = MatMul(x, v) }", []),
        ("(float[3, 1] x, float[1] v) => (float[] y) { y = MatMul(x, v) }", []),
        ("(float[3, N] x, float[N] v) => (float[] y) { y = MatMul(x, v) }", [False]),
        (
            """(float[1] x) => (float[] y) <float[1, 2] a = {1, 2}, float[2] v = {1, 2}> {
            m = MatMul(a, v)  y = Add(x, m) }""",
            [],
        ),
        (
            """(float[3, 4] x, float[4] v, bool go) => (float[] y) { y = If(go) <
            then_branch = yes () => (float[] t) { t = MatMul(x, v) },
            else_branch = no () => (float[] e) { e = Neg(v) }> }""",
            [False],
        ),
        (
            """(float[3, 4] x, float[4] v) => (float[] y) { y = own.F(x, v) }
            <domain: "own", opset_import: ["" : 17]> F (a, b) => (c) { c = MatMul(a, b) }""",
            [True],
        ),
    ],
    ids=["plain", "no kernel", "harmless", "free", "folded", "branch", "function"],
)
def test_certain_means_that_directml_will_meet_the_fault(text, expected):
    assert brief(text) == [("matmul-vector", certain) for certain in expected]


@pytest.mark.parametrize(("size", "effect"), [("7", "error"), ("N", "wrong")])
def test_a_finding_has_the_effect_that_its_shapes_bring(size, effect):
    text = f"""(float[1, 2, {size}, 8] x, float[2, 3, 3, 3] w) => (float[] y) {{
        y = ConvTranspose <auto_pad = "SAME_UPPER", strides = [2, 2]> (x, w) }}"""
    assert [each.effect for each in dmlbisect.scan(saved(text)).findings] == [effect]


def test_a_shape_that_is_not_known_makes_a_finding_doubtful():
    text = "(float[3, 4] x) => (float[] y) { u = own.Unknown(x)  y = Trilu(u) }"
    assert brief(text) == [("trilu-rank-5", False)]


def test_a_rank_is_known_past_a_reshape_to_free_sizes():
    text = """(float[N, 8] x, float[2, 2] w) => (float[] y) <int64[4] rest = {2, 1, 2, 2},
        int64[1] zero = {0}> { s = Shape(x)  n = Gather(s, zero)  to = Concat <axis = 0> (n, rest)
        r = Reshape(x, to)  t = Tanh(r)  y = MatMul(t, w) }"""
    assert brief(text, opset=11) == [("matmul-rank-5", True)]


def test_pads_are_read_through_the_nodes_that_put_them_together():
    text = """(float[4, 4] x) => (float[] y) <int64[2] some = {-1, 0}, int64[1] two = {2}> {
        rest = ConstantOfShape <value = int64[1] {0}> (two)  p = Concat <axis = 0> (some, rest)
        pads = Cast <to = 7> (p)  y = Pad(x, pads) }"""
    assert brief(text) == [("negative-pads", True)]


def test_small_external_tensors_are_read_and_a_missing_file_of_weights_is_no_error(scan):
    model, _ = fault_named("negative-pads").sample.build()
    pads = model.graph.initializer[0]
    pads.CopyFrom(onnx.numpy_helper.from_array(np.array(pads.int64_data), pads.name))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    assert scan("m.onnx", code=1)["findings"][0]["fault"] == "negative-pads"
    Path("m.data").unlink()
    assert scan("m.onnx", code=0)["scanned"] == ["m.onnx"]


def test_a_folder_is_scanned_past_what_cannot_be_read(scan, call):
    for name in ("a/deep/Gate.ONNX", "a/.venv/hidden.onnx", "a/site-packages/theirs.onnx"):
        saved(GATE.format(2), name)
    saved("(float[3] x) => (float[] y) { y = MatMul(x) }", "a/malformed.onnx")
    Path("a/cut.onnx").write_bytes(Path("a/deep/Gate.ONNX").read_bytes()[:40])
    result = scan("a", code=1)
    assert [Path(name).name for name in result["scanned"]] == ["Gate.ONNX"]
    assert [Path(u["model"]).name for u in result["unreadable"]] == ["cut.onnx", "malformed.onnx"]
    done = call("scan", "a", "--dml", "1.12.1")
    assert (done.exit_code, done.stdout.count("Not scanned: ")) == (2, 2)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["scan", "gone.onnx"], "There is no model file"),
        (["scan", "empty"], "There is no .onnx file"),
        (["scan", "empty", "--dml", "newest"], "is not a version"),
        (["faults", "gate"], "There is no fault 'gate'"),
        (["selftest", "gate"], "There is no step 'gate'"),
    ],
)
def test_a_wrong_call_is_refused(call, words, said):
    Path("empty").mkdir()
    done = call(*words)
    assert (done.exit_code, said in done.stderr) == (2, True)


def test_a_scan_loads_nothing_that_runs_or_fetches():
    code = "import sys, dmlbisect; dmlbisect.scan(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, saved(GATE.format(2))], text=True)
    assert not {"onnxruntime", "pydantic", "requests", "rich"} & {*loaded.split()}


def test_the_hook_runs_scan(call):
    lines = (models.CHECKOUT / ".pre-commit-hooks.yaml").read_text().splitlines()
    (entry,) = (line.split()[2:] for line in lines if line.split()[0] == "entry:")
    assert call(*entry, saved(GATE.format("N"), "a.onnx"), saved(GATE.format(2))).exit_code == 1


def test_faults_lists_the_catalogue_and_describes_one(call):
    listed = json.loads(call("faults", "--json").stdout)["faults"]
    assert [each["id"] for each in listed] == [fault.id for fault in FAULTS]
    assert all(fault.id in call("faults").stdout for fault in FAULTS[:3])
    assert "80070057 The parameter is incorrect" in call("faults", "reshape-allowzero").stdout


@pytest.mark.parametrize(
    ("build", "code", "words"),
    [
        (hostile.doubling_shapes, 0, "No known fault"),
        (hostile.doubling_ranks, 0, "No known fault"),
        (hostile.doubling_calls, 2, "over 200000 nodes"),
        (lambda: hostile.doubling_calls(3, "f0"), 2, "a function calls itself"),
    ],
)
def test_a_small_file_that_doubles_at_each_node_ends_within_its_memory(build, code, words):
    onnx.save(build(), "small.onnx")
    command = [sys.executable, "-m", "dmlbisect", "scan", "small.onnx"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as scanning:
        with suppress(psutil.Error):
            while scanning.poll() is None:
                if psutil.Process(scanning.pid).memory_info().rss > 1e9:
                    scanning.kill()
                time.sleep(0.02)
        said = scanning.communicate()[0].decode()
    assert (scanning.returncode, words in said) == (code, True)


def test_names_that_are_not_utf_8_are_scanned_and_cured(scan, call, machine):
    Path("model.onnx").write_bytes(hostile.with_latin_1_names(models.build(models.TEXTS["glu"])[0]))
    assert scan("model.onnx", code=1)["findings"][0]["nodes"] == ["Gr\\xf6\\xdf1"]
    assert call("fix", "model.onnx", "--no-proof").exit_code == 0
    assert scan("model.dml.onnx", code=0)["findings"] == []


def test_each_fault_has_an_owner_and_those_of_onnxruntime_a_source(call):
    faults = {each["id"]: each for each in json.loads(call("faults", "--json").stdout)["faults"]}
    assert all(bool(f["source"]) == (f["owner"] == "onnxruntime") for f in faults.values())
    assert faults["reshape-allowzero"]["source"] == (
        "onnxruntime/core/providers/dml/OperatorAuthorHelper/OperatorHelper.cpp, "
        "ReshapeHelper::GetOutputShapes"
    )
    for name, words in (
        ("squeeze-negative-axes", "not valid ONNX"),
        ("pool-last-window", "ONNX leaves this open"),
        ("cast-does-not-wrap", "software device"),
    ):
        onnx.save(fault_named(name).sample.build()[0], "model.onnx")
        assert words in call("scan", "model.onnx").stdout


def test_a_shape_settles_a_fault_that_takes_a_large_tensor(scan, call):
    onnx.save(shipped.warp(2, "H, W"), "warp.onnx")
    assert scan("warp.onnx", code=0)["findings"][0]["only_if"] == "H x W is above 4,194,304"
    assert scan("warp.onnx", "--shape", "H=1080", "--shape", "W=1920", code=0)["findings"] == []
    assert scan("warp.onnx", "--shape", "grid=2x2160x3840x2", code=1)["findings"][0]["certain"]
    for path in ("warp.onnx", "."):
        refused = call("scan", path, "--shape", "height=4")
        assert (refused.exit_code, "such" in refused.stderr) == (2, True)


def test_real_work_on_the_cpu_is_named_and_leads_to_fix(scan, call):
    onnx.save(shipped.convs()[0], "convs.onnx")
    result = scan("convs.onnx", code=0)
    assert [each["nodes"] for each in result["on_cpu"]] == [["first"], ["gelu"], ["pool"]]
    assert result["next_commands"] == ["dmlbisect fix convs.onnx"]
    assert "Conv stops at opset 21" in call("scan", "convs.onnx").stdout


def test_a_fault_is_not_foreseen_on_a_runtime_that_lacks_the_kernel(scan):
    name = saved(fault_named("resize-rank-5").sample.text, opset=19)
    assert scan(name, code=1)["findings"][0]["fault"] == "resize-rank-5"
    assert scan(name, "--ort", "1.18.1", code=0)["findings"] == []


@pytest.mark.parametrize(("columns", "effect"), [(2, "wrong"), (3, "error")])
def test_a_finding_has_the_effect_of_this_model(scan, columns, effect):
    text = f"""(int8[2, {columns}] x) => (float[] y) <float[2] s = {{1, 2}}> {{
        y = DequantizeLinear <axis = 0> (x, s) }}"""
    assert scan(saved(text, opset=21), code=1)["findings"][0]["effect"] == effect
