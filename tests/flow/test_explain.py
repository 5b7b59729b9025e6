"""explain, on a fake machine whose bad DLLs go wrong where a Sigmoid feeds a Mul."""

import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from dmlbisect._model.graph import all_nodes
from dmlbisect._reduce import predicate

from ..support import models
from ..support.machine import GPU

CHAIN = """(float[4, 12] x, float[12, 12] wsecret, float[12] wbias)
    => (float[4, 12] y, float[4, 12] z) {
    a = MatMul(x, wsecret)  b = Tanh(a)  [opening] s = Sigmoid(b)  [gated] m = Mul(s, wbias)
    c = Add(m, a)  y = Tanh(c)  z = Sin(x) }"""
IN_A_BRANCH = """(float[4, 12] x, bool go) => (float[4, 12] y) { hidden = Tanh(x)
    [choice] r = If(go) <then_branch = secretbody () => (float[4, 12] secretout)
            <float[1] secretweight = {0.8125}>
            { secrets = Sigmoid(hidden)  secretout = Mul(secrets, secretweight) },
        else_branch = other () => (float[4, 12] e) { e = Neg(hidden) }>
    y = Sin(r) }"""


def has_pattern(model, job=None):
    nodes = list(all_nodes(model))
    openings = {node.output[0] for node in nodes if node.op_type == "Sigmoid"}
    return any(node.op_type == "Mul" and openings & {*node.input} for node in nodes)


@pytest.fixture(autouse=True)
def fused_gates_go_wrong(machine):
    machine.picture("G G G G W W")
    machine.faulty = lambda model, job: has_pattern(model) and not job["settings"]["config"]


@pytest.fixture
def chain(tmp_path):
    model, feed = models.build(CHAIN)
    model.graph.node[2].doc_string = "opening, line 3"
    return models.save(tmp_path, "chain", model, feed)


@pytest.fixture
def explain(call, run, chain):
    """Runs the case into the folder "run", unless that is done, and explains it."""

    def explain(*words, case=chain, code=0):
        if not Path("run").exists():
            run("--out", "run", case=case)
        done = call("explain", "run", "--json", *words)
        assert done.exit_code == code, done.output
        return json.loads(done.stdout) if done.stdout else done.stderr

    return explain


def guilty(found):
    return [(node["name"], node["op_type"]) for node in found["guilty_nodes"]]


GATE = [("opening", "Sigmoid"), ("gated", "Mul")]


@pytest.mark.parametrize(
    "picture", ["G G G G W W", "W W W W W W", "W W G G G G", "G G G G G E", "G G G G C C"]
)
def test_the_guilty_nodes_by_the_users_names(machine, explain, picture):
    machine.picture(picture)
    found = explain()
    assert (guilty(found), found["nodes_before"], found["nodes_after"]) == (GATE, 7, 2)
    assert (found["ending"], found["confirmed"]) == ("minimal", True)


def test_the_small_case_is_valid_small_and_free_of_the_users_data(explain, chain):
    found = explain()
    small, theirs = onnx.load(found["model"]), onnx.load(chain.model)
    onnx.checker.check_model(small, full_check=True)
    assert (small.ir_version, small.opset_import) == (theirs.ir_version, theirs.opset_import)
    (weight,), (feed,) = small.graph.initializer, np.load(found["inputs"]).values()
    assert (feed.shape, weight.dims, found["user_data"]) == ((2, 2), [2], [])
    bias = onnx.numpy_helper.to_array(theirs.graph.initializer[1])
    assert not np.isin(onnx.numpy_helper.to_array(weight), bias).any()
    assert not any(word in small.SerializeToString() for word in (b"bias", b"opening", b"gated"))
    assert {path.name for path in Path("run/explain").iterdir()} == {
        "small.onnx",
        "small.npz",
        "rewritten",
    }


def test_the_fault_does_not_slip_into_another(machine, explain):
    """Once the model is small, the good DLL has a fault too."""
    was = machine.faulty
    machine.behave["1.12.1"] = "W"
    machine.faulty = lambda model, job: (
        len(model.graph.node) < 3 if job["release"] == "1.12.1" else was(model, job)
    )
    assert explain()["nodes_after"] == 3


def test_a_weight_that_the_fault_needs_is_named_and_kept_out_of_reports(
    machine, explain, chain, call
):
    bias = onnx.load(chain.model).graph.initializer[1].raw_data
    machine.faulty = lambda model, job: has_pattern(model) and bias in model.SerializeToString()
    assert explain()["user_data"] == ["the weight 'w0'"]
    assert "small.onnx" not in zipfile.ZipFile("run/report.zip").namelist()
    assert "The small model" not in Path("run/report.md").read_text()
    call("report", "run", "--include-model")
    assert "small.onnx" in zipfile.ZipFile("run/report.zip").namelist()


def test_a_subgraph_is_one_node_and_is_disguised_too(explain, tmp_path):
    model, feed = models.build(IN_A_BRANCH)
    found = explain(case=models.save(tmp_path, "if", model, {**feed, "go": np.array(True)}))
    content = Path(found["model"]).read_bytes()
    assert (guilty(found), found["user_data"]) == ([("choice", "If")], [])
    assert not any(sign in content for sign in (b"secret", b"hidden", np.float32(0.8125).tobytes()))


def test_external_weights(explain, tmp_path):
    model, feed = models.build(CHAIN.replace("12", "96"))
    case = models.save(tmp_path, "outside", model, feed)
    onnx.save(model, case.model, save_as_external_data=True, location="w.bin", size_threshold=0)
    found = explain(case=case)
    assert (guilty(found), Path(found["model"]).stat().st_size < 1000) == (GATE, True)
    assert has_pattern(onnx.load(found["workarounds"][-1]["model"])) is False


def test_workarounds_that_work_and_those_that_do_not(machine, explain):
    machine.adapters = [
        GPU,
        replace(GPU, index=1, name="Other GPU", fastest=False),
        replace(GPU, index=2, fastest=False),
    ]
    machine.faulty = lambda model, job: (
        has_pattern(model) and not job["settings"]["config"] and job["adapter"] != 1
    )
    found = {each["name"]: each for each in explain()["workarounds"]}
    assert {name: each["works"] for name, each in found.items()} == {
        "graph fusion off": True,
        "optimisations extended": False,
        "optimisations basic": False,
        "optimisations off": False,
        "metacommands off": False,
        "adapter 1, Other GPU": True,
        "a rewritten model: put Neg(Neg(x)) before the input at 1 node": True,
    }
    fusion = found["graph fusion off"]
    assert (fusion["slowdown"], list(fusion["lines"])) == (2, ["Python", "C#", "C++", "JavaScript"])
    for language, lines in fusion["lines"].items():
        between = ":" if language == "JavaScript" else ","
        assert f'"ep.dml.disable_graph_fusion"{between} "1"' in lines
    assert "AppendExecutionProvider_DML(1)" in found["adapter 1, Other GPU"]["lines"]["C#"]
    assert machine.trials[-1][1] == "1.15.4"  # the bad DLL that they would have


def test_a_setting_that_the_runtime_would_ignore_is_not_tried(run, explain, chain):
    run("--out", "run", "--ort", "1.14.1", case=chain)
    fusion = explain()["workarounds"][0]
    assert (fusion["works"], fusion["reason"]) == (None, "it needs onnxruntime 1.15.1")


def test_the_reports_gain_the_nodes_the_model_and_the_workarounds(explain):
    found = explain()
    text = Path("run/report.md").read_text()
    for words in (
        "| Sigmoid | opening |",
        "n0 --> n1",
        "= Sigmoid (x0)",
        "| graph fusion off | works |",
    ):
        assert words in text
    assert "can't be reproduced" not in text
    archive = zipfile.ZipFile("run/report.zip")
    assert archive.read("small.onnx") == Path(found["model"]).read_bytes()
    assert list(np.load(io.BytesIO(archive.read("small.npz")))) == ["x0"]
    assert not {"model.onnx", "rewritten.onnx"} & {*archive.namelist()}


@pytest.mark.parametrize("how", ["budget", "interrupted"])
def test_a_stop_leaves_the_best_so_far_and_the_same_command_goes_on(
    machine, explain, monkeypatch, how
):
    examined = predicate.FaultPredicate.examined

    def stop_after_four(self, case, **how_to):
        if len(self.seen) >= 4 and not how_to:
            raise predicate.OutOfTime if how == "budget" else KeyboardInterrupt
        return examined(self, case, **how_to)

    # The search for a rewrite logs candidates of its own.
    monkeypatch.setattr("dmlbisect._commands.explain.explain.workarounds", lambda *_: iter(()))
    with monkeypatch.context() as patch:
        patch.setattr(predicate.FaultPredicate, "examined", stop_after_four)
        early = explain(code=0 if how == "budget" else 130)
    assert (early["ending"], 2 < early["nodes_after"] < 7) == (how, True)
    assert has_pattern(onnx.load(early["model"]))
    assert early["user_data"]
    later = explain()
    logged = Path("run/log.jsonl").read_text().count('"kind":"candidate"')
    assert (guilty(later), logged) == (GATE, later["candidates"] + (how == "budget"))


def test_a_budget_that_is_used_up_tries_no_workaround(explain):
    found = explain("--budget", 1e-9)
    assert (found["ending"], found["nodes_after"]) == ("budget", 7)
    assert {each["works"] for each in found["workarounds"]} == {None}


def test_what_fails_only_in_a_persistent_worker_is_not_the_answer(machine, explain):
    machine.faulty = lambda model, job: has_pattern(model) or job["persistent"]
    found = explain()
    assert (found["ending"], has_pattern(onnx.load(found["model"]))) == ("unsteady", True)


def test_a_fault_that_has_gone_gives_no_answer(machine, run, explain, chain):
    run("--out", "run", case=chain)
    machine.picture("G G G G G G")
    assert "does not show here" in explain(code=1)


def test_a_model_in_its_own_way_is_not_overwritten(run, explain):
    found = explain()
    before = Path(found["model"]).read_bytes()
    run("--out", "run", case=models.Case(found["model"], found["inputs"]))
    assert "overwrites" in explain(code=2)
    assert Path(found["model"]).read_bytes() == before


def test_a_run_without_a_fault_is_refused(machine, explain):
    machine.picture("G G G G G G")
    assert "nothing to explain" in explain(code=2)


TWICE = """(float[4, 12] x, float[12] w) => (float[4, 12] y) {
    [s1] a = Sigmoid(x)  [m1] b = Mul(a, w)  c = Tanh(b)  [other] d = Sigmoid(c)  e = Add(d, w)
    [s2] f = Sigmoid(e)  [m2] g = Mul(w, f)  y = Sin(g) }"""


def test_every_place_with_the_pattern_is_listed_and_rewritten(explain, tmp_path):
    found = explain(case=models.save(tmp_path, "twice", *models.build(TWICE)))
    assert (found["sites"], found["proven"]) == ([["s1", "m1"], ["s2", "m2"]], True)
    assert has_pattern(onnx.load(found["workarounds"][-1]["model"])) is False


def test_a_node_that_is_wrong_only_when_it_is_cut_out_is_not_named(machine, explain, tmp_path):
    def faulty(model, job):
        ops = [node.op_type for node in model.graph.node]
        return "Sin" in ops or ("Tanh" in ops and "Add" not in ops)

    machine.faulty = faulty
    text = """(float[4, 12] x) => (float[4, 12] y) {
        a = Tanh(x)  b = Abs(a)  c = Cos(b)  d = Add(c, x)  [guilty] y = Sin(d) }"""
    found = explain(case=models.save(tmp_path, "decoy", *models.build(text)))
    assert (guilty(found), found["proven"]) == ([("guilty", "Sin")], True)


def test_a_neighbour_that_any_other_could_replace_is_not_named(machine, explain):
    def faulty(model, job):
        openings = {node.output[0] for node in model.graph.node if node.op_type == "Sigmoid"}
        return any(openings & {*node.input} for node in model.graph.node)

    machine.faulty = faulty
    found = explain()
    assert (guilty(found), found["nodes_after"]) == ([("opening", "Sigmoid")], 2)


def test_an_error_is_shrunk_on_the_users_dll_and_stays_the_same_error(machine, explain):
    def rule(job):
        model = onnx.load(job["tasks"][0]["model"])
        return "E" if has_pattern(model) and job["release"] == "1.15.4" else "X"

    machine.faulty, machine.rule = None, rule
    assert guilty(explain()) == GATE


@pytest.mark.parametrize(
    ("node", "needs"),
    [
        ("Softmax <axis = 0> (x)", "axis=0 on the Softmax (it is good without that attribute)"),
        ("Softmax(x)", "rank 3 (it is good at rank 2)"),
    ],
)
def test_what_the_fault_needs(machine, explain, tmp_path, node, needs):
    def faulty(model, job):
        rank = len(model.graph.input[0].type.tensor_type.shape.dim)
        return bool(model.graph.node[0].attribute) if "axis" in node else rank == 3

    machine.faulty = faulty
    text = f"(float[2, 2, 2] x) => (float[2, 2, 2] y) {{ y = {node} }}"
    assert explain(case=models.save(tmp_path, "one", *models.build(text)))["needs"] == [needs]


def test_the_cpu_of_an_older_runtime_is_never_the_reference(machine, explain):
    machine.behave.update({("1.24.4", v): "E" for v in ("1.9.0", "1.10.1", "1.12.0", "1.12.1")})
    machine.cpu["1.16.3"] = "S"
    assert guilty(explain()) == GATE


def test_a_worker_that_dies_only_because_it_was_reused_hides_nothing(machine, explain):
    was = machine.faulty
    machine.faulty = lambda model, job: was(model, job) or job["persistent"]
    machine.rule = lambda job: job["persistent"] and "C"
    found = explain()
    assert (guilty(found), found["ending"]) == (GATE, "minimal")
    assert found["workarounds"][0]["works"]
