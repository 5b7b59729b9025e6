"""What earlier releases stored still opens whole.

Each folder in tests/stored was written by the release of that format, a kit's under Wine and the
others on the fake machine. It is never changed. A new format adds a folder.
"""

import json
import shutil
from pathlib import Path

import pytest

from dmlbisect._trial.log.folder import RunFolder
from dmlbisect._util import files

from ..support.dlls import stand_in

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(params=sorted(STORED.glob("[0-9]*")), ids=lambda p: p.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


@pytest.fixture(params=sorted(STORED.glob("several-*")), ids=lambda p: p.name)
def application(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_a_run_folder(stored, call, machine, own):
    run = stored / "run"
    assert len(RunFolder.read(run).records) == len((run / "log.jsonl").read_text().splitlines())
    assert call("report", run).exit_code == 0
    report = (run / "report.md").read_text("utf-8")
    assert ("1.12.1 is good" in report, "Guilty nodes" in report) == (True, True)
    pinned = call("pin", run, "--source", machine.feed, "--no-proof", *own("1.17.3"), "--json")
    assert json.loads(pinned.stdout)["version"] == "1.12.1"


def test_a_pin_file_and_a_cache(stored, call, own):
    (cache,), dll = (stored / "cache").iterdir(), stand_in("1.12.1")
    files.write(cache / "dlls" / files.bytes_digest(dll) / "DirectML.dll", dll)
    words = ("--from", stored / "dmlbisect-pin.json", *own("1.17.3"), "--cache", cache.parent)
    listed = call("versions", "--offline", "--cache", cache.parent, "--json")
    assert [each["version"] for each in json.loads(listed.stdout)["versions"]] == ["1.12.1"]
    assert call("pin", *words, "--offline", "--no-proof").exit_code == 0
    assert call("pin", "--check", *words).exit_code == 0


def test_a_stored_run_replays_its_trials_and_keeps_its_explanation(stored, call, machine, case):
    machine.picture("W W W W W W")  # a new trial would change the answer
    words = "--good", "1.12.1", "--bad", "1.13.1", "--out", stored / "run", "--json"
    result = json.loads(call("run", *case.words, "--source", machine.feed, *words).stdout)
    assert (result["last_good"], result["first_bad"], machine.trials) == ("1.12.1", "1.13.1", [])
    assert "Guilty nodes" in (stored / "run" / "report.md").read_text("utf-8")


def test_a_run_with_stages_and_a_cure_opens_and_is_judged_anew(call, machine, tmp_path):
    folder = shutil.copytree(STORED / "stages-1", tmp_path / "stored")
    run, lines = folder / "run", (folder / "run" / "log.jsonl").read_text().splitlines()
    assert len(RunFolder.read(run).records) == len(lines)
    assert call("report", run).exit_code == 0
    assert "Neg(Neg(x))" in (run / "report.md").read_text("utf-8")
    machine.picture("E E E E W E")  # Only the wrong release is run again, for its inner values.
    words = "--good", "1.12.1", "--bad", "1.13.1", "--source", machine.feed, "--out", run, "--json"
    result = json.loads(call("run", folder / "fraction.onnx", *words).stdout)
    assert (result["last_good"], result["first_bad"]) == ("1.12.1", "1.13.1")
    assert (run / "log.jsonl").read_text().splitlines()[: len(lines)] == lines


def test_a_capture_keeps_its_feeds_and_options(application, call, machine):
    jobs = []
    machine.rule = jobs.append
    assert call("check", application / "capture").exit_code == 0
    assert [len(job["tasks"][0]["feeds"]) for job in jobs] == [4, 2, 2]
    settings = [job["settings"] for job in jobs]
    assert [(s["config"], s["free_dims"], s["io_binding"]) for s in settings] == [
        ({}, {}, False),
        ({"session.disable_prepacking": "1"}, {"N": 16}, False),
        ({}, {}, True),
    ]


def test_a_run_of_several_is_reported_pinned_and_replayed(application, call, machine, own):
    run, source = application / "several", ("--source", machine.feed)
    written = json.loads(call("report", run, "--json").stdout)
    assert [issue["models"] for issue in written["issues"]] == [["from-bytes"]]
    pinned = call("pin", run, *source, "--no-proof", *own("1.17.3"), "--json")
    assert json.loads(pinned.stdout)["version"] == "1.12.1"
    before = json.loads((run / "result.json").read_text())
    machine.picture("E E E E E E")  # a new trial would change the answer
    words = "--good", "1.12.1", "--bad", "1.13.1", "--out", run, "--json"
    after = json.loads(call("run", application / "capture", *source, *words).stdout)
    assert (after["headline"], machine.trials) == (before["headline"], [])
    assert after.keys() >= before.keys()
    assert all(a.keys() >= b.keys() for a, b in zip(after["models"], before["models"], strict=True))


@pytest.mark.parametrize("sent", sorted(STORED.glob("kit-*")), ids=lambda p: p.name)
def test_a_kits_result_gives_its_policy_and_its_cure(sent, call, tmp_path):
    result = (folder := shutil.copytree(sent, tmp_path / "stored")) / "dmlbisect-result.zip"
    policy = Path(json.loads(call("report", result, "--json").stdout)["policy"])
    (now,), (then,) = (json.loads(p.read_text())["gpus"] for p in (policy, sent / policy.name))
    assert now.items() >= then.items()
    cure = json.loads(call("fix", folder / "glu.onnx", "--from", result, "--json").stdout)
    assert [change["fault"] for change in cure["changes"]] == ["split-sigmoid-mul"]
