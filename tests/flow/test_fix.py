"""fix, on a fake machine whose faults are chosen by each test."""

import errno
import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

import dmlbisect
from dmlbisect._env.cache.cache import Cache
from dmlbisect._env.cache.overwrite import write_together
from dmlbisect._faults.catalogue import fault_named
from dmlbisect._faults.rule import Rewrite
from dmlbisect._model.graph import all_nodes, attribute
from dmlbisect._util.progress import Progress

from ..support import models
from ..support.evaluator import outputs_of

TWO_FAULTS = """(float[N, 8] x, float[8, 8] w) => (float[N, 8] y) {
    [first] a = Softmax <axis = -1> (x)  m = MatMul(a, w)  [second] b = Softmax <axis = -1> (m)
    [other] c = Softmax <axis = 0> (b)  d = Add(c, x)  s = Sin(d)  [fused] y = Cos(s) }"""


def feeds(model, maker, reader):
    made = {name for node in all_nodes(model) if node.op_type == maker for name in node.output}
    return any(node.op_type == reader and made & {*node.input} for node in all_nodes(model))


def has(model, op, **attributes):
    nodes = [node for node in all_nodes(model) if node.op_type == op]
    return any(all(attribute(n, k) == v for k, v in attributes.items()) for n in nodes)


@pytest.fixture(autouse=True)
def gates_go_wrong(machine):
    machine.picture("W W W W W W")
    machine.faulty = lambda model, job: feeds(model, "Split", "Sigmoid")


@pytest.fixture
def glu(tmp_path):
    return models.write(tmp_path, "glu")


@pytest.fixture
def fix(call, machine):
    def fix(*words, code=0):
        done = call("fix", *words, "--source", machine.feed, "--json")
        assert done.exit_code == code, done.output
        return json.loads(done.stdout) if done.stdout else done.stderr

    return fix


def saved(text, **options):
    return models.save(Path.cwd(), "model", *models.build(text, **options))


def edits(result):
    return [(change["fault"], change["nodes"]) for change in result["changes"]]


def test_a_known_fault_is_cured_beside_the_model_and_only_once(fix, glu):
    before = glu.model.read_bytes()
    result = fix(*glu.words)
    assert (result["verdict_before"], result["verdict"], result["session"]) == ("wrong", "good", {})
    assert (edits(result), result["remaining"]) == ([("split-sigmoid-mul", ["s"])], [])
    assert (Path(result["model"]), glu.model.read_bytes()) == (
        Path("glu.dml.onnx").resolve(),
        before,
    )
    again = fix(result["model"], "--inputs", glu.inputs)
    assert (again["model"], again["changes"], again["verdict"]) == (None, [], "good")
    assert sorted(path.name for path in Path().glob("*.onnx*")) == ["glu.dml.onnx", "glu.onnx"]


def test_a_match_is_rewritten_though_these_inputs_do_not_show_it(fix, machine, glu):
    machine.picture("G G G G G G")
    assert edits(fix(*glu.words)) == [("split-sigmoid-mul", ["s"])]
    assert fix(*glu.words, "--dml", "1.12.1")["model"] is None


def test_all_that_is_not_rewritten_stays(fix, tmp_path):
    model, feed = models.renamed(*models.build(models.TEXTS["buried"]), models.HOSTILE)
    model.doc_string, model.producer_name, model.graph.node[0].doc_string = "about", "us", "first"
    model.metadata_props.add(key="labels", value="cat, dog")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    cured = onnx.load(fix(*models.save(tmp_path, "m", model, feed).words)["model"])
    added = [node for node in cured.graph.node if node not in model.graph.node]
    assert [node.op_type for node in added] == ["Neg", "Neg", "Sigmoid"]
    del model.graph.node[:], cured.graph.node[:]
    assert cured == model


def test_external_weights_are_written_beside_the_new_model(fix, tmp_path):
    text = """(float[4, 64] x, float[64, 64] w) => (float[4, 32] y) {
        m = MatMul(x, w)  a, b = Split <axis = 1> (m)  s = Sigmoid(b)  y = Mul(a, s) }"""
    model, feed = models.build(text)
    expected, case = outputs_of(model, feed), models.save(tmp_path, "big", model, feed)
    onnx.save(model, case.model, save_as_external_data=True, location="w.bin")
    assert "never overwrites" in fix(*case.words, "--output", "w.bin", code=2)
    fix(*case.words, "--output", "ship/new.onnx")
    Path("w.bin").unlink()
    assert sorted(path.name for path in Path("ship").iterdir()) == ["new.onnx", "new.onnx.data"]
    assert np.array_equal(outputs_of(onnx.load("ship/new.onnx"), feed), expected)


def test_a_full_disk_leaves_no_half_file(fix, glu, monkeypatch):
    def fill(source, target):
        target.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    fix(*glu.words, "--output", "out/new.onnx")
    whole = Path("out/new.onnx").read_bytes()
    monkeypatch.setattr(shutil, "copyfileobj", fill)
    assert "No space left" in fix(*glu.words, "--output", "out/new.onnx", code=3)
    assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == {"new.onnx": whole}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--output", "glu.onnx"), "never overwrites"),
        (("--output", "glu.npz"), "never overwrites"),
        (("--output", "."), "is a folder"),
        (("--output", "glu.npz/new.onnx"), "Nothing can be written"),
        (("--budget", "0"), "out of range"),
        (("--command", "app.exe"), "no --command"),
        (("--no-proof", "--no-catalogue"), "only the catalogue"),
    ],
)
def test_a_wrong_call_is_refused_before_any_trial(fix, machine, glu, words, message):
    assert message in fix(*glu.words, *words, code=2)
    assert (machine.trials, machine.references) == ([], 0)


def test_two_unknown_faults_are_cured_at_every_like_place_and_no_other(fix, machine):
    machine.faulty = lambda model, job: has(model, "Softmax", axis=-1) or feeds(model, "Sin", "Cos")
    result = fix(*saved(TWO_FAULTS).words)
    assert sorted(edits(result)) == [
        ("uncatalogued", ["first", "second"]),
        ("uncatalogued", ["fused"]),
    ]
    assert {"the given inputs", "generated inputs", "N = 4", "N = 1", "N = 0"} < {
        *result["equal_on"]
    }
    assert (result["equal_on"][-1].endswith("rewritten nodes alone"), result["conditions"]) == (
        True,
        [],
    )


def test_an_attribute_is_kept_where_other_sizes_show_its_effect(fix, machine):
    text = """(float[N, 4] x) => (float[N, 4] y) {
        t = Tanh(x)  [mean] m = ReduceMean <axes = [1]> (t)  y = Sub(t, m) }"""
    model, feed = models.build(text)
    machine.faulty = lambda model, job: has(model, "ReduceMean", axes=[1])
    case = models.save(Path.cwd(), "one_row", model, {"x": feed["x"][:1]})
    result = fix(*case.words, code=1)
    assert (result["model"], result["changes"], result["verdict"]) == (None, [], "wrong")
    assert result["remaining"][0]["nodes"] == ["mean"]
    assert not Path("one_row.dml.onnx").exists()


def test_a_difference_at_size_zero_becomes_a_condition(fix, machine):
    machine.faulty = lambda model, job: has(model, "Reshape", allowzero=1)
    text = """(float[N, 4] x) => (float[4, N] y) {
        t = Transpose(x)  s = Shape(t)  r = Reshape <allowzero = 1> (x, s)  y = Tanh(r) }"""
    assert "N is not 0" in fix(*saved(text, opset=14).words)["conditions"]


def test_without_the_catalogue_the_loop_finds_the_rewrite(fix, glu):
    assert edits(fix(*glu.words, "--no-catalogue")) == [("uncatalogued", ["s"])]


def test_a_fault_inside_a_branch_is_found(fix, machine):
    machine.faulty = lambda model, job: feeds(model, "Sin", "Cos")
    text = """(float[4] x, bool go) => (float[4] y) { y = If(go) <
        then_branch = yes () => (float[4] t) { s = Sin(x)  t = Cos(s) },
        else_branch = no () => (float[4] e) { e = Neg(x) }> }"""
    assert edits(fix(*saved(text).words)) == [("uncatalogued", ["t"])]


SINE = "(float[4, 8] x) => (float[4, 8] y) { t = Tanh(x)  [guilty] s = Sin(t)  y = Abs(s) }"


def test_the_quickest_session_setting_is_the_cure_where_no_rewrite_is(fix, machine):
    def usual(job):
        return not (job["settings"]["config"] or job["settings"]["provider"])

    machine.faulty = lambda model, job: has(model, "Sin") and usual(job)
    result = fix(*saved(SINE).words)
    assert (result["model"], result["session"]) == (None, {"disable_metacommands": "true"})
    assert "disable_metacommands" in result["lines"]["Python"]


def test_only_the_guilty_node_goes_to_the_cpu_under_a_newer_runtime(fix, machine):
    def faulty(model, job):
        marked = all(node.metadata_props for node in all_nodes(model) if node.op_type == "Sin")
        placed = job["runtime"] == "1.30.0" and job["settings"]["config"]
        return has(model, "Sin") and not (marked and placed)

    machine.faulty, machine.windowsml_wheels = faulty, ["1.25.2", "1.30.0"]
    result = fix(*saved(SINE).words)
    assert edits(result) == [("uncatalogued", ["guilty"])]
    assert result["session"] == {
        "session.layer_assignment_settings": "cpu(=dmlbisect_cpu)",
        "onnxruntime": "1.30.0",
    }
    assert result["install"] == [
        "pip uninstall -y onnxruntime-directml",
        'pip install "onnxruntime-windowsml==1.30.0.*"',
    ]
    assert "--ort was given" in fix(*saved(SINE).words, "--ort", "1.24.4", code=1)["notes"][0]


def test_a_newer_runtime_alone_comes_before_an_older_dll(fix, machine):
    machine.picture("G G G G W W")
    machine.faulty = lambda model, job: has(model, "Sin") and job["runtime"] != "1.30.0"
    result = fix(*saved(SINE).words)
    assert (result["session"], result["install"][0].split()[:3]) == (
        {"directml": "1.12.1"},
        ["dmlbisect", "pin", "1.12.1"],
    )
    machine.windowsml_wheels = ["1.30.0"]
    assert fix(*saved(SINE).words)["session"] == {"onnxruntime": "1.30.0"}


def test_a_budget_that_runs_out_writes_nothing(fix, glu):
    result = fix(*glu.words, "--no-catalogue", "--budget", "1e-9", code=1)
    assert (result["model"], result["headline"][:23]) == (None, "The time budget ran out")


def test_a_trial_without_evidence_is_no_cure(fix, machine, glu):
    machine.faulty = None
    machine.picture("F F F F F F")
    result = fix(*glu.words, code=1)
    assert (result["model"], result["verdict"]) == (None, "untestable")


def test_no_proof_runs_nothing_on_directml_and_says_so(fix, machine, glu):
    result = fix(*glu.words, "--no-proof")
    assert (edits(result), result["verdict"]) == ([("split-sigmoid-mul", ["s"])], None)
    assert (machine.trials, "not on DirectML" in result["headline"]) == ([], True)
    assert result["next_command"].startswith("dmlbisect check ")


def test_a_run_leads_to_fix_and_its_reports_gain_the_cure(call, run, machine, glu):
    machine.picture("G G G G W W")
    result = run("--out", "run", case=glu)
    assert [c.split()[1] for c in (result["next_command"], *result["other_commands"])] == [
        "fix",
        "explain",
    ]
    done = call(*result["next_command"].split()[1:])
    assert (done.exit_code, Path("glu.dml.onnx").exists()) == (0, True)
    assert "Equal to the original on the CPU with the given inputs" in done.stdout
    paragraphs = Path("run/report.md").read_text().split("\n\n")
    assert paragraphs[paragraphs.index(result["headline"]) + 1].startswith("Cure: ")
    assert '<p class="cure">Cure: ' in Path("run/report.html").read_text()
    assert run("--out", "run", case=glu)["trials"] == result["trials"]


def test_fix_from_python(machine, glu):
    result = dmlbisect.fix(glu.model, glu.inputs, output="mine.onnx")
    assert (result.cured, Path(result.model).name) == (True, "mine.onnx")
    assert isinstance(result.changes[0], dmlbisect.Change)


def test_windowsml_is_found_named_and_searched(call, run, own, machine, case):
    machine.windowsml_wheels, machine.faulty = ["1.24.4", "1.25.2", "1.30.0"], None
    machine.behave = {(wheel, "1.15.4"): "E" for wheel in ("1.24.4", "1.25.2")}

    def runtime(*words):
        return json.loads(call("check", *case.words, "--json", *words).stdout)["onnxruntime"]

    assert runtime(*own("1.25.2.202605110140")) == "1.25.2"
    assert [runtime("--ort", "1.30"), runtime("--ort", "1.30.0.202609102321")] == ["1.30.0"] * 2
    assert [runtime(), runtime("--offline")] == ["1.24.4"] * 2
    result = run("--axis", "ort")
    assert (result["trials"][0]["value"], result["fixed_in"]) == ("1.24.4", "1.30.0")


def test_a_file_that_fix_did_not_leave_so_is_kept(fix, glu):
    def kept():
        return {path.name: path.read_bytes() for path in Path().glob("*.bak")}

    (target := Path("glu.dml.onnx")).write_bytes(b"unrelated")
    assert "It is kept as" in " ".join(fix(*glu.words)["notes"])
    assert "It is kept as" not in " ".join(fix(*glu.words, "--no-catalogue")["notes"])
    target.write_bytes(edited := target.read_bytes() + b"edited")
    fix(*glu.words)
    assert kept() == {"glu.dml.onnx.1.bak": b"unrelated", "glu.dml.onnx.2.bak": edited}


def test_two_at_once_leave_a_model_with_its_own_weights(tmp_path):
    model, data = tmp_path / "m.onnx", tmp_path / "m.onnx.data"

    def write(letter):
        for _ in range(20):
            sources = {path: io.BytesIO(letter * 9999) for path in (model, data)}
            assert write_together(sources, Cache.at(), Progress()) == []

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, (b"a", b"b")))
    assert model.read_bytes() == data.read_bytes()
    assert sorted(tmp_path.glob("m.*")) == [model, data]


IN_A_BRANCH = """(float[N, 4] x, bool go) => (float[N, 4] y) { y = If(go) <
    then_branch = yes () => (float[N, 4] t) { t = Tanh(x) },
    else_branch = no () => (float[N, 4] e) { e = Softmax <axis = 0> (x) }> }"""


def with_only_fault(monkeypatch, op, build):
    fault = replace(
        fault_named("trilu-rank-5"),
        operators=(op,),
        matches=lambda node, scope: True,
        rewrite=Rewrite("broke it", build),
        keeps_pattern=True,
    )
    monkeypatch.setattr("dmlbisect._commands.fix.fix.faults_under", lambda *_: [fault])


def test_a_rewrite_that_differs_in_an_untaken_branch_is_left_out(fix, monkeypatch):
    def build(node, scope, new):
        """This is right for one row alone."""
        new.op("Div", *[new.op("Exp", node.input[0])] * 2, out=node.output[0])

    with_only_fault(monkeypatch, "Softmax", build)
    feed = {"x": np.ones((1, 4), "f"), "go": np.array(True)}
    result = fix(*models.save(Path.cwd(), "m", models.build(IN_A_BRANCH)[0], feed).words)
    assert (result["model"], "the node 'e' is not equal" in result["notes"][0]) == (None, True)


def test_a_difference_on_nan_is_printed_though_the_rewrite_does_not_declare_it(fix, monkeypatch):
    def build(node, scope, new):
        x = node.input[0]
        node.input[0] = new.op("Where", new.op("IsNaN", x), new.constant(0), x)
        new.add_marked(node)

    with_only_fault(monkeypatch, "Tanh", build)
    result = fix(*saved(models.TEXTS["batched"]).words)
    assert result["conditions"] == ["no input of a rewritten Tanh holds NaN or Inf"]


def test_a_refused_rewrite_is_named_with_its_reason(fix):
    text = "(double[3, 4] x, int64[1] axes) => (double[] y) { y = ReduceMax(x, axes) }"
    notes = fix(*saved(text, opset=20, ir=10).words)["notes"]
    assert notes == ["The rewrite for fp64-extreme was left out at 'y', since its axes are fed."]


def test_a_cure_that_fails_at_a_second_size_where_the_original_is_good_is_none(fix, machine):
    def faulty(model, job):
        is_short = np.load(next(iter(job["tasks"][0]["feeds"][-1].values()))).shape[-1] != 3
        return has(model, "Neg") if is_short else feeds(model, "Split", "Sigmoid")

    case = saved(models.TEXTS["free_gate"])
    assert fix(*case.words, "--output", "good.onnx")["second_size"] == "N = 1"
    machine.faulty = faulty
    result = fix(*case.words, "--budget", "600", code=1)
    assert (result["model"], "at N = 1, " in result["headline"]) == (None, True)
