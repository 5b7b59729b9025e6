"""The axes other than the DLL, with their reports and explanations."""

import json
import random
import shlex
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from dmlbisect._search.axes import AXES
from dmlbisect._util import limits

from ..support import models, prepacking_axis
from ..support.dlls import stand_in
from ..support.machine import GPU, WHEELS

INTEL = replace(GPU, index=1, name="Iris Xe", vendor_id=0x8086, driver="31.0.101.5", fastest=False)
WARP = replace(GPU, index=3, name="Basic Render Driver", software=True, fastest=False)


def brief(result):
    return tuple(result[key] for key in ("axis", "conclusion", "last_good", "first_bad"))


def report_of(result):
    return Path(result["run_dir"], "report.md").read_text("utf-8")


def follow(call, result):
    """Runs the command that the result names."""
    done = call(*shlex.split(result["next_command"].replace("\\", "/"))[1:], "--json")
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


@pytest.fixture
def explained(call):
    def explained(result):
        done = call("explain", result["run_dir"], "--json")
        assert done.exit_code == 0, done.output
        found = json.loads(done.stdout)
        assert found["confirmed"]
        assert "Guilty nodes" in report_of(result)
        return {workaround["name"]: workaround["works"] for workaround in found["workarounds"]}

    return explained


def newer(job, than):
    return WHEELS.index(job["runtime"]) > WHEELS.index(than)


def test_a_new_axis_is_one_file_and_one_line(run, machine, explained, monkeypatch):
    monkeypatch.setitem(AXES, "prepacking", f"{prepacking_axis.__name__}:PrepackingAxis")
    machine.rule = lambda job: "W" if prepacking_axis.ENTRY in job["settings"]["config"] else "G"
    result = run("--axis", "prepacking")
    assert (result["axis"], result["conclusion"]) == ("prepacking", "differs")
    assert (result["good_values"], result["bad_values"]) == (["on"], ["off"])
    assert "wrong outputs with Prepacking off" in result["headline"]
    assert "--axis prepacking" in report_of(result)
    script = zipfile.ZipFile(Path(result["run_dir"], "report.zip")).read("repro.py").decode()
    assert prepacking_axis.ENTRY in script
    assert explained(result)


def test_a_runtime_is_blamed_with_the_dll_held(run, machine, explained, call):
    machine.rule = lambda job: "W" if newer(job, "1.15.1") else "G"
    result = run("--axis", "ort", "--dml", "1.15.4")
    assert brief(result) == ("ort", "regression", "1.15.1", "1.16.3")
    assert result["suspects"] == ["1.16.0", "1.16.1", "1.16.2", "1.16.3"]
    assert {trial["dll_version"] for trial in result["trials"]} == {"1.15.4"}
    assert all(trial["onnxruntime"] == trial["value"] for trial in result["trials"])
    for line in ("onnxruntime-directml==1.16.3", "onnxruntime-directml==1.15.1", "--axis ort"):
        assert line in report_of(result)
    assert explained(result)
    assert "not about the DLL" in call("pin", result["run_dir"]).stderr


def test_with_each_wheels_own_dll_the_wheels_are_crossed_next(run, machine, call):
    machine.picture("G G G G W W")
    machine.behave["1.15.2"] = "W"
    result = run("--axis", "ort")
    assert brief(result) == ("ort", "regression", "1.16.3", "1.17.3")
    assert any("The DLL changed there too" in note for note in result["notes"])
    assert follow(call, result)["blamed"] == "directml"


def test_a_runtime_that_cannot_load_the_model_is_untestable(run, machine, tmp_path):
    machine.refusing = {"1.15.1"}
    result = run("--axis", "ort", case=models.write(tmp_path, "tanh", ir=9))
    reasons = {t["value"]: t["reason"] for t in result["trials"] if t["verdict"] == "untestable"}
    assert result["conclusion"] == "no-fault"
    assert list(reasons) == ["1.15.1", "1.14.1", "1.12.1"]
    assert "even on the CPU" in reasons["1.15.1"]
    assert "IR version" in reasons["1.14.1"]
    assert "1.14.1" not in machine.unpacked


def test_a_change_on_the_cpu_is_a_finding(run, machine):
    machine.cpu = dict.fromkeys(("1.20.1", "1.24.4"), "W")
    machine.rule = lambda job: machine.cpu.get(job["runtime"], "G")
    result = run("--axis", "ort", "--dml", "1.15.4", "--good", "1.15.1", "--bad", "1.24.4")
    assert (result["first_bad"], result["reference_onnxruntime"]) == ("1.20.1", "1.15.1")
    assert result["cpu_differs"] == ["1.20.1", "1.24.4"]
    assert "The CPU's own results differ" in report_of(result)


def test_errors_of_a_runtime_too_new_for_the_dll_count_only_when_sought(run, machine):
    machine.rule = lambda job: "E" if newer(job, "1.16.3") else "G"
    result = run("--axis", "ort", "--dml", "1.12.1")
    assert (result["conclusion"], result["next_command"][-13:]) == ("no-fault", "--fault error")
    result = run("--axis", "ort", "--dml", "1.12.1", "--fault", "error")
    assert brief(result) == ("ort", "regression", "1.16.3", "1.17.3")


@pytest.mark.parametrize(
    ("letters", "blamed", "found", "under"),
    [
        # The new DLL alone, the new runtime alone
        ("WG", "directml", ("directml", "1.13.1"), "onnxruntime 1.15.1"),
        ("WE", "directml", ("directml", "1.13.1"), "onnxruntime 1.15.1"),
        ("LG", "directml", ("directml", "1.13.1"), "onnxruntime 1.24.4"),
        ("GW", "onnxruntime", ("ort", "1.20.1"), "DirectML 1.12.0"),
        ("GE", "onnxruntime", ("ort", "1.20.1"), "DirectML 1.15.4"),
        ("WW", "both", ("directml", "1.13.1"), "onnxruntime 1.15.1"),
        ("GG", "both", ("directml", "1.13.1"), "onnxruntime 1.24.4"),
        ("LE", None, ("wheel", None), "both wheels"),
    ],
)
def test_two_wheels_are_crossed(run, machine, explained, letters, blamed, found, under):
    machine.rule = lambda job: f"G{letters}W"[
        (job["release"] in ("1.13.1", "1.15.4")) + 2 * newer(job, "1.17.3")
    ]
    result = run("--axis", "wheel", "--good", "1.15.1", "--bad", "1.24.4")
    assert (result["blamed"], result["under"]) == (blamed, under)
    assert (result["axis"], result["first_bad"]) == found
    assert (blamed == "both") == any("is one of 1.18.0" in note for note in result["notes"])
    if blamed:
        assert explained(result)


def test_a_runtime_that_cannot_drive_the_old_dll_is_not_blamed_for_an_error(run, machine):
    machine.picture("G G G G E E")
    machine.behave["1.24.4", "1.12.0"] = "E"
    result = run("--axis", "wheel", "--good", "1.15.1", "--bad", "1.24.4")
    assert (result["blamed"], result["fault"], result["first_bad"]) == (
        "directml",
        "error",
        "1.13.1",
    )


def test_a_close_call_between_wheels_is_settled_on_the_same_wheels(run, machine, call):
    machine.rule = lambda job: "N"
    result = run("--axis", "wheel", "--good", "1.15.1", "--bad", "1.24.4")
    assert result["conclusion"] == "inconclusive"
    assert "--axis wheel --good 1.15.1 --bad 1.24.4 --rtol 0 --atol" in result["next_command"]


def test_the_report_of_wheels_with_nothing_blamed_repeats_both_ends(run, machine):
    machine.rule = lambda job: "W"
    result = run("--axis", "wheel", "--good", "1.15.1", "--bad", "1.24.4")
    assert result["blamed"] is None
    assert "--axis wheel --good 1.15.1 --bad 1.24.4" in report_of(result)


def test_after_several_dlls_the_next_axis_holds_the_newest(call, case):
    words = []
    for release in ("1.12.1", "1.15.4"):
        Path(f"{release}.dll").write_bytes(stand_in(release))
        words += ["--dll", f"{release}.dll"]
    result = json.loads(call("run", *case.words, *words, "--json").stdout)
    onward = follow(call, result)
    assert (result["conclusion"], onward["axis"]) == ("no-fault", "ort")
    assert {trial["dll_version"] for trial in onward["trials"]} == {"1.15.4"}


def test_wheels_with_one_dll_or_no_fault(run, machine):
    machine.wheels.append("1.22.0")
    ends = ("--axis", "wheel", "--good", "1.22.0", "--bad", "1.24.4")
    assert (run(*ends)["conclusion"], run(*ends)["blamed"]) == ("no-fault", None)
    machine.behave["1.24.4", "1.15.4"] = "W"
    assert run(*ends, "--out", "again")["blamed"] == "onnxruntime"


@pytest.fixture
def two_gpus(machine):
    machine.adapters = [GPU, INTEL, replace(GPU, index=2, fastest=False), WARP]
    machine.rule = lambda job: "W" if job["adapter"] == 1 else "G"


@pytest.mark.usefixtures("two_gpus")
def test_right_on_one_gpu_and_wrong_on_another(run, machine, explained, call):
    result = run("--axis", "adapter")
    assert result["conclusion"] == "differs"
    assert (result["good_values"], result["bad_values"]) == (["0"], ["1"])
    assert "wrong outputs on adapter 1, Iris Xe (Intel, driver 31.0.101.5)" in result["headline"]
    assert sorted(adapter for *_, adapter in machine.trials) == [0, 0, 1, 1]
    assert "same GPU and driver as adapter 0" in result["notes"][0]
    assert "it is software" in result["notes"][1]
    assert "repro.py --dll 1.15.4/DirectML.dll --adapter 1" in report_of(result)
    assert explained(result)["adapter 0, Fake GPU"]
    assert brief(follow(call, result)) == ("directml", "never-worked", None, "1.9.0")


@pytest.mark.usefixtures("two_gpus")
def test_an_adapter_by_name(call, case):
    def check(name):
        return call("check", *case.words, "--adapter", name)

    assert [check(name).exit_code for name in ("fake", "iris", "INTEL", "2")] == [0, 1, 1, 0]
    assert "WARP, given by --adapter" in check("warp").stderr


@pytest.mark.usefixtures("two_gpus")
def test_other_gpus_are_tried_before_no_fault(run, machine, own):
    result = run(*own("1.16.3"))
    assert (result["axis"], result["bad_values"]) == ("adapter", ["1"])
    assert {trial["dll_version"] for trial in result["trials"]} == {"1.12.1"}
    machine.rule = lambda job: "G"
    result = run("--out", "cured")
    assert (result["axis"], result["conclusion"]) == ("directml", "no-fault")
    assert "good on Iris Xe" in result["notes"][0]


@pytest.mark.usefixtures("two_gpus")
def test_a_range_of_releases_does_not_go_along_to_the_other_gpus(run):
    result = run("--range", "1.12.0:1.15.4")
    (line,) = [line for line in report_of(result).splitlines() if line.startswith("dmlbisect run")]
    assert (result["axis"], "--axis adapter" in line, "--range" in line) == ("adapter", True, False)


def test_settings_that_the_runtime_knows(run, machine, explained):
    machine.rule = lambda job: "G" if job["settings"]["config"] else "W"
    result = run("--axis", "settings", "--ort", "1.15.1")
    assert (result["conclusion"], result["good_values"]) == ("differs", ["graph fusion off"])
    assert len(result["bad_values"]) == 4
    assert "'metacommands off' were not tried" in result["notes"][0]
    assert explained(result)["graph fusion off"]
    script = zipfile.ZipFile(Path(result["run_dir"], "report.zip")).read("repro.py")
    assert b"ep.dml.disable_graph_fusion" in script


def test_a_sweep_that_disagrees_with_itself_is_flaky(run, machine):
    machine.behave["1.15.4"] = "WG"
    result = run("--axis", "settings")
    assert result["conclusion"] == "flaky"
    assert result["counts"] == {"default": {"wrong": 1, "good": 4}}


def by_size(machine, tmp_path, is_bad):
    def rule(job):
        sizes = [len(np.atleast_1d(np.load(f))) for f in job["tasks"][0]["feeds"][0].values()]
        return "W" if is_bad(max(sizes, default=0)) else "G"

    machine.rule = rule
    return models.write(tmp_path, "batched")


def test_the_smallest_bad_size(run, machine, tmp_path, explained, call):
    case = by_size(machine, tmp_path, lambda size: size > 768)
    result = run("--axis", "dim:N", "--range", "1:4096", case=case)
    assert brief(result) == ("dim:N", "regression", "768", "769")
    assert len(result["trials"]) < 26
    assert explained(result)
    assert call("report", result["run_dir"], "--include-model").exit_code == 0
    with zipfile.ZipFile(Path(result["run_dir"], "report.zip")) as archive:
        x = np.load(archive.open("inputs.npz"))["x"]
    assert x.shape == (769, 4)
    assert np.array_equal(x[:3], np.load(case.inputs)["x"])
    assert len(np.unique(x, axis=0)) == 769


def test_a_slight_fault_at_some_sizes_is_explained(run, machine, tmp_path, explained):
    case = by_size(machine, tmp_path, lambda size: size > 2)
    is_wrong = machine.rule
    machine.rule = lambda job: is_wrong(job).replace("W", "M")
    result = run("--axis", "dim:N", "--range", "1:8", case=case)
    assert brief(result) == ("dim:N", "regression", "2", "3")
    assert explained(result)


def test_a_size_whose_inputs_do_not_fit_in_memory_is_untestable(run, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "INPUT_BYTES", 2**16)
    model, _ = models.build("(float[N, N] x) => (float[N, N] y) { y = Tanh(x) }")
    case = models.save(tmp_path, "square", model, {"x": np.eye(3, dtype="f")})
    result = run("--axis", "dim:N", "--range", "1:1000000", case=case)
    trials = {trial["value"]: trial for trial in result["trials"]}
    assert (trials["3"]["verdict"], trials["1000000"]["verdict"]) == ("good", "untestable")
    assert "the inputs would be over" in trials["1000000"]["reason"]


def test_only_odd_sizes_fail(run, machine, tmp_path):
    case = by_size(machine, tmp_path, lambda size: size % 2 and size > 20)
    result = run("--axis", "dim:N", "--range", "2:256", case=case)
    assert result["conclusion"] == "differs"
    assert "only odd sizes fail" in result["headline"]
    assert result["first_bad"] == "21"


def timed(machine, seconds, noise):
    draw = random.Random(0)
    machine.seconds = lambda job: seconds(job) * draw.lognormvariate(0, noise)


def test_a_slowdown(run, machine, explained):
    def seconds(job):
        return 3 if job["release"] in ("1.13.1", "1.15.4") and not job["settings"]["config"] else 1

    timed(machine, seconds, 0.05)
    assert run()["conclusion"] == "no-fault"
    for ends in ((), ("--good", "1.9.0", "--bad", "1.15.4")):
        result = run("--fault", "slow", *ends)
        assert brief(result) == ("directml", "regression", "1.12.1", "1.13.1")
    slow = [trial["slowdown"] for trial in result["trials"] if trial["verdict"] == "slow"]
    assert slow == pytest.approx([3] * len(slow), rel=0.1)
    assert "A slowdown since" in report_of(result)
    works = explained(result)
    assert (works["graph fusion off"], works["optimisations off"]) == (True, False)
    assert run("--fault", "slow", "--axis", "settings")["good_values"] == ["graph fusion off"]


@pytest.mark.parametrize("noise", [0.05, 0.3, 1])
def test_noise_is_no_slowdown(run, machine, noise):
    timed(machine, lambda job: 1, noise)
    assert run("--fault", "slow")["conclusion"] in ("no-fault", "inconclusive")


@pytest.mark.parametrize(
    ("letter", "fault", "words"),
    [
        ("E", "error", "80070057 (invalid argument)"),
        ("C", "crash", "C0000005 (access violation)"),
        ("H", "hang", "passed the time limit"),
    ],
)
def test_other_failures_need_no_flag(run, machine, letter, fault, words):
    machine.rule = lambda job: letter if newer(job, "1.17.3") else "G"
    result = run("--axis", "ort")
    assert (result["fault"], result["first_bad"]) == (fault, "1.20.1")
    assert words in result["trials"][0]["reason"]


def test_no_fault_names_the_next_axis(run, call, tmp_path):
    result = run(case=models.write(tmp_path, "batched"))
    for axis in ("ort", "dim:N"):
        result = follow(call, result)
        assert (result["axis"], result["conclusion"]) == (axis, "no-fault")
    assert result["next_command"].split()[1] == "report"


@pytest.mark.parametrize(("letter", "fault"), [("W", "wrong"), ("E", "error")])
def test_never_worked_leads_to_fix_and_other_axes_seek_the_same_fault(
    run, machine, tmp_path, letter, fault
):
    machine.rule = lambda job: letter
    result = run(case=models.write(tmp_path, "batched"))
    assert (result["conclusion"], result["next_command"].split()[1]) == ("never-worked", "fix")
    others = [note for note in result["notes"] if "dmlbisect run" in note]
    assert [note.endswith(f"--fault {fault}") for note in others] == [True, True]


def test_a_size_that_the_model_declares_is_tried_and_only_tried_sizes_are_claimed(
    run, machine, tmp_path
):
    model, _ = models.build("(float[N, 4] x) => (float[11, 4] y) { y = Tanh(x) }")
    case = models.save(tmp_path, "stale", model, {"x": np.ones((20, 4), "f")})
    machine.rule = lambda job: "E"
    headline = run("--axis", "dim:N", "--out", "all", case=case)["headline"]
    assert "the sizes that were tried, N = 1, 2, 3, 4, 11, 19 and 20" in headline
    machine.rule = lambda job: "G" if len(np.load(job["tasks"][0]["feeds"][0]["x"])) == 11 else "E"
    result = run("--axis", "dim:N", case=case)
    assert (result["conclusion"], result["good_values"]) == ("differs", ["11"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--axis size", "Choose directml"),
        ("--axis dim:batch", "Export the model with a named"),
        ("--axis dim:N --range 9:3", "is no range"),
        ("--axis dim:N --range 1.5:3", "is no range"),
        ("--axis dim:N --good 3", "--range LO:HI"),
        ("--axis dim:N --fault slow", "always slower"),
        ("--axis wheel --good 1.16.3", "needs two releases"),
        ("--axis wheel --good 1.16.3 --bad 1.19.9", "no onnxruntime-directml 1.19.9"),
        ("--axis ort --bad 1.19.9", "no such release"),
        ("--axis ort --range 1.21:1.22", "No release lies in"),
        ("--axis settings --good 1.9.0", "has no order"),
        ("--axis settings --dml 1.2.3", "no source has that release"),
        ("--dml 1.12.1", "--axis directml varies it"),
        ("--provider tpu", "is unknown"),
        ("--provider cuda", "has no DirectML.dll"),
        ("--provider cuda --axis adapter", "Give --axis ort"),
        ("--command x.py --axis settings", "varies only the DLL"),
        ("--command x.py", "there is no script"),
        ("--command nothing", "is not found"),
    ],
)
def test_flags_that_make_no_sense(call, machine, case, words, message):
    done = call("run", *case.words, "--source", machine.feed, *words.split())
    assert (done.exit_code, message in done.stderr) == (2, True), done.stderr
