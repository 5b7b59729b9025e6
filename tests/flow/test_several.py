"""run, check, fix, pin and report for several models."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import dmlbisect

from ..support import models
from ..support.machine import RELEASES

PICTURES = {"Tanh": "GGGGGG", "Sin": "GGGGWW", "Cos": "GGGWGG", "Neg": "WWWWWW", "Exp": "GGGGEE"}


@pytest.fixture
def app(machine, tmp_path):
    """Writes a model for each operator, which then behaves on the releases as its picture says."""
    (folder := tmp_path / "app").mkdir()

    def letter(job):
        nodes = onnx.load(job["tasks"][0]["model"]).graph.node
        return PICTURES.get(nodes[0].op_type, "G" * 6)[RELEASES.index(job["release"])]

    def app(*operators):
        for seed, op in enumerate(operators):
            text = models.TEXTS["tanh"].replace("Tanh", op.rstrip("2"))
            models.save(folder, op, *models.build(text, seed))
        return folder

    machine.rule = letter
    return app


@pytest.fixture
def several(call, machine):
    def several(command, *words, code=0):
        done = call(command, *words, "--source", machine.feed, "--json")
        assert done.exit_code == code, done.output
        return json.loads(done.stdout)

    return several


def boundaries(result):
    return {each["name"]: (each["conclusion"], each["first_bad"]) for each in result["models"]}


def test_each_model_has_its_finding_and_one_release_is_good_for_all(app, several, call, machine):
    folder = app("Tanh", "Sin", "Cos")
    result = several("run", folder)
    assert boundaries(result) == {
        "Cos": ("regression", "1.12.1"),
        "Sin": ("regression", "1.13.1"),
        "Tanh": ("no-fault", None),
    }
    assert result["recommended"] == "1.12.0"  # Alone, Sin gets 1.12.1 and Cos 1.15.4.
    assert json.loads(Path(result["run_dir"], "result.json").read_text()) == result
    trials = len(machine.trials)
    lines = call("run", folder, "--source", machine.feed).stdout.splitlines()
    rows = [line.split() for line in lines]
    assert "DirectML 1.12.0 is the newest" in lines[1]
    assert any(row[:1] == ["Cos"] and "wrong" in row for row in rows)
    assert len(machine.trials) == trials


def test_a_worker_serves_all_and_fresh_processes_confirm_each_boundary(app, several, machine):
    folder, rule, jobs = app("Tanh", "Tanh2", "Sin"), machine.rule, []
    machine.rule = lambda job: jobs.append(job) or rule(job)
    several("run", folder)
    first = [job["release"] for job in jobs if not job["persistent"]]
    assert first == [*reversed(RELEASES), "1.13.1", "1.12.1", "1.12.1"]
    healthy = [job["release"] for job in jobs if "Tanh2" in job["tasks"][0]["model"]]
    assert (healthy, len(jobs)) == (["1.15.4", "1.12.1"], len(RELEASES) + 2 + 4)


@pytest.mark.parametrize("letter", "WEC")
def test_a_failure_that_only_a_shared_worker_shows_is_no_finding(app, several, machine, letter):
    folder = app("Tanh", "Tanh2")
    machine.rule = lambda job: letter if job["persistent"] and job["release"] == "1.15.4" else "G"
    assert {each["conclusion"] for each in several("run", folder)["models"]} == {"no-fault"}
    assert several("check", folder)["recommended"] == "1.15.4"


def test_a_copy_of_a_model_does_not_follow_it_in_one_worker(app, several, machine):
    folder = app("Sin")
    for ending in ("onnx", "npz"):
        shutil.copy(folder / f"Sin.{ending}", folder / f"copy.{ending}")
    machine.rule = lambda job: "G" if job["persistent"] else "W"  # as stale memory would do
    assert [each["verdict"] for each in several("check", folder, code=1)["models"]] == ["wrong"] * 2


def test_a_broken_file_does_not_stop_the_others(app, several):
    folder = app("Tanh", "Sin")
    (folder / "broken.onnx").write_text("<html>")
    (folder / "Tanh.npz").write_text("nonsense")
    result = several("run", folder, code=1)
    assert [bool(each["error"]) for each in result["models"]] == [False, True, True]
    assert "2 others could not be run" in result["headline"]
    assert several("check", folder, "--dml", "1.12.1", code=2)["recommended"] is None
    assert [each["cured"] for each in several("fix", folder, code=1)["models"]] == [1, 0, 0]


def test_there_is_one_issue_for_each_distinct_fault(app, several, call):
    result = several("run", app("Exp", "Exp2", "Sin", "Sin2", "Neg"), "--ort", "1.24.4")
    assert result["recommended"] is None
    assert "none is for Neg" in result["headline"]
    # Two errors with one code and place are one fault. Like boundaries alone are not.
    assert [issue["models"] for issue in result["issues"]] == [
        ["Exp", "Exp2"],
        ["Neg"],
        ["Sin"],
        ["Sin2"],
    ]
    for name in ("Sin", "Sin2"):
        assert call("explain", Path(result["run_dir"], "models", name)).exit_code == 0
    written = json.loads(call("report", result["run_dir"], "--json").stdout)
    assert written["issues"][-1]["models"] == ["Sin", "Sin2"]
    assert len(list(Path(result["run_dir"]).glob("issues/*/report.md"))) == 3
    text = Path(written["markdown"]).read_text()
    assert ("| Neg | wrong | wrong |" in text, Path.cwd().name in text) == (True, False)
    assert "several models" in call("explain", result["run_dir"]).stderr


def test_pin_takes_that_release_and_proves_it_on_all(app, several, machine, own):
    folder, mine = app("Tanh", "Sin", "Cos"), own("1.24.4")
    run_dir = several("run", folder, *mine)["run_dir"]
    pinned = several("pin", run_dir, *mine)
    assert (pinned["version"], len(pinned["proof"]["other_models_sha256"])) == ("1.12.0", 2)


def test_a_pin_is_rolled_back_if_one_model_is_not_good_with_it(app, several, call, machine, own):
    run_dir = several("run", app("Sin", "Tanh"), *(mine := own("1.24.4")))["run_dir"]
    machine.rule = lambda job: "W" if "Tanh.onnx" in job["tasks"][0]["model"] else "G"
    done = call("pin", run_dir, *mine)
    assert (done.exit_code, "for Tanh.onnx is wrong" in done.stderr) == (1, True)


def test_the_runtime_goes_back_for_all_if_one_model_needs_that(app, several, machine):
    folder, rule = app("Tanh", "Sin"), machine.rule

    def too_new(job):
        old = job["release"] < "1.13" or job["release"] == "1.9.0"
        return old and job["runtime"] == "1.24.4" and "Sin" in job["tasks"][0]["model"]

    machine.rule = lambda job: "E" if too_new(job) else rule(job)
    result = several("run", folder)
    assert (result["recommended"], result["onnxruntime"]) == ("1.12.1", "1.16.3")
    assert ("1.16.3", "1.12.1") in {
        (trial["onnxruntime"], trial["value"]) for trial in result["models"][1]["trials"]
    }


def test_models_of_one_name_stay_apart_and_sizes_go_where_they_fit(several, machine, tmp_path):
    for name in ("batched", "tanh"):
        (tmp_path / name).mkdir()
        onnx.save(models.build(models.TEXTS[name])[0], tmp_path / name / "model.onnx")
    result = several("run", "batched/model.onnx", "tanh", "--free-dim", "N=2", "--shape", "N=2")
    assert {each["name"]: each["session_options"] for each in result["models"]} == {
        "batched": ["--free-dim", "N=2"],
        "tanh": [],
    }


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run empty", "no .onnx file"),
        ("run app --free-dim N=3", "has a free dimension of that name"),
        ("run app --command x.py", "takes the place"),
        ("run app --out taken", "already holds"),
        ("fix app --output one.onnx", "give a folder"),
    ],
)
def test_a_wrong_call_is_refused(app, call, words, cause):
    app("Tanh")
    Path("empty").mkdir()
    Path("taken/models").mkdir(parents=True)
    done = call(*words.split())
    assert (done.exit_code, cause in done.stderr) == (2, True)


@pytest.mark.parametrize("command", ["run", "check", "fix"])
@pytest.mark.parametrize("name", ["app", "app/Tanh.onnx"])
def test_the_npz_beside_a_model_is_used_unless_a_flag_asks_for_others(
    app, call, machine, command, name
):
    own, fed = np.load(app("Tanh") / "Tanh.npz")["x"], []
    machine.rule = lambda job: fed.extend(np.load(t["feeds"][0]["x"]) for t in job["tasks"])
    for flags, is_own in (((), True), (("--seed", 5), False)):
        fed.clear()
        assert call(command, name, "--source", machine.feed, *flags).exit_code == 0
        assert {np.array_equal(each, own) for each in fed} == {is_own}


def test_an_npz_that_does_not_fit_the_one_model_is_refused(app, call, machine):
    np.savez(app("Tanh") / "Tanh.npz", x=np.ones(5, "f"))
    done = call("check", "app/Tanh.onnx")
    assert (done.exit_code, "Tanh.npz" in done.stderr, machine.trials) == (2, True, [])


@pytest.mark.parametrize("command", ["run", "check"])
def test_a_note_names_its_model_and_no_file_that_is_gone(app, call, machine, command):
    (app("Tanh", "Tanh2") / "Tanh2.npz").unlink()
    done = call(command, "app", "--source", machine.feed)
    assert "\n- Tanh2: The inputs were generated" in done.stdout
    assert "\nTanh2: The inputs were generated" in done.stderr
    saved = re.findall(r"saved as (.*)\.$", done.output, re.MULTILINE)
    assert {Path(file).is_file() for file in saved} == ({True} if command == "run" else set())


def test_the_api_takes_a_list_or_a_folder(app, machine):
    folder, feed = app("Tanh", "Sin"), {"sources": machine.feed}
    (folder / "broken.onnx").write_text("<html>")
    found = dmlbisect.run(folder, **feed)
    assert {name: r.first_bad for name, r in found.models.items()} == {
        "Sin": "1.13.1",
        "Tanh": None,
    }
    assert (found.recommended, [*found.errors]) == ("1.12.1", ["broken"])
    assert dmlbisect.run([folder / "Sin.onnx"], **feed).models["Sin"].first_bad == "1.13.1"
    cures = dmlbisect.fix([folder / "Tanh.onnx", folder / "broken.onnx"], **feed)
    assert (cures.models["Tanh"].cured, [*cures.errors]) == (True, ["broken"])
    with pytest.raises(TypeError, match="'axis'"):
        dmlbisect.fix(folder, axis="ort")
