"""check, versions, doctor and cache, and where releases and the GPU come from."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from dmlbisect._env.cache.cache import Cache
from dmlbisect._env.sources import nuget
from dmlbisect._faults.catalogue import fault_named

from ..support import models
from ..support.dlls import package, stand_in
from ..support.feed import serve
from ..support.machine import GPU, RELEASES

PACKAGES = {version: package(stand_in(version)) for version in RELEASES}


@pytest.fixture
def ask(call):
    return lambda *words: json.loads(call(*words, "--json").stdout)


@pytest.mark.parametrize(
    ("letters", "code"),
    [("G", 0), ("W", 1), ("E", 1), ("C", 1), ("CG", 125), ("N", 125), ("F", 125), ("Z", 125)],
)
def test_check_exits_as_git_bisect_expects(machine, call, case, letters, code):
    machine.behave["1.15.4"] = letters
    assert call("check", *case.words).exit_code == code


def test_check_skips_an_error_of_an_old_dll_unless_it_is_sought(machine, call, case):
    machine.behave["1.9.0"] = "E"
    words = ("check", *case.words, "--source", machine.feed, "--dml", "1.9")
    assert (call(*words).exit_code, call(*words, "--fault", "error").exit_code) == (125, 1)


def test_check_takes_the_users_dll_and_a_loose_one_before_it(ask, case, own):
    assert ask("check", *case.words, *own("1.16.3"))["dll_version"] == "1.12.1"
    Path("named-1.9.0.dll").write_bytes(stand_in("1.11.0"))
    found = ask("check", *case.words, *own("1.16.3"), "--dll", "named-1.9.0.dll")
    assert (found["value"], found["onnxruntime"]) == ("1.11.0", "1.16.3")


def test_the_default_is_nuget(machine, ask, case, monkeypatch):
    with serve(PACKAGES) as feed:
        monkeypatch.setattr(nuget, "PUBLIC_FEED", feed.url)
        machine.picture("G G G G W W")
        assert ask("run", *case.words)["first_bad"] == "1.13.1"
    assert feed.downloads == ["1.15.4", "1.13.1", "1.12.1"]


def test_without_nuget_it_says_so_and_goes_on_with_wheels(machine, call, case):
    machine.picture("G G G G W W")
    machine.behave["1.15.2"] = "W"
    done = call("run", *case.words, "--json")
    assert "Going on with --source pypi" in done.stderr
    assert json.loads(done.stdout)["first_bad"] == "1.13.1"


def test_the_users_nuget_packages_save_a_download(ask, case, monkeypatch, tmp_path):
    unpacked = tmp_path / "nuget-packages/microsoft.ai.directml/1.12.0/bin/x64-win"
    unpacked.mkdir(parents=True)
    (unpacked / "DirectML.dll").write_bytes(stand_in("1.12.0"))
    with serve(PACKAGES) as feed:
        monkeypatch.setattr(nuget, "PUBLIC_FEED", feed.url)
        assert ask("check", *case.words, "--dml", "1.12.0")["verdict"] == "good"
    assert feed.downloads == []


def test_a_release_that_could_not_be_fetched_rules_out_no_fault(ask, case):
    with serve(PACKAGES) as feed:
        feed.troubles["1.12.0.nupkg"] = [(503, {})] * 5
        assert ask("run", *case.words, "--source", feed.url)["conclusion"] == "inconclusive"
        assert ask("run", *case.words, "--source", feed.url)["conclusion"] == "no-fault"


def test_offline_asks_no_feed(machine, ask, case):
    machine.picture("G G W G G G")
    with serve(PACKAGES) as feed:
        online = ask("run", *case.words, "--source", feed.url)
        feed.requests.clear()
        offline = ask("run", *case.words, "--source", feed.url, "--offline", "--out", "again")
    assert (offline["headline"], feed.requests) == (online["headline"], [])


def test_versions_and_cache(ask, case):
    with serve(PACKAGES, unlisted=["1.9.0"]) as feed:
        ask("check", *case.words, "--source", feed.url, "--dml", "1.12.0")
        listed = ask("versions", "--source", feed.url)["versions"]
    assert [(r["version"], r["listed"], r["cached"], r["sources"]) for r in listed] == [
        (v, v != "1.9.0", v == "1.12.0", [feed.url]) for v in RELEASES
    ]
    held = ask("cache")
    assert (held["directml"], held["onnxruntime"]) == (["1.12.0"], ["1.24.4"])
    Path("cache/mine.txt").write_text("not the tool's")
    assert ask("cache", "clear")["bytes"] == 0
    assert Path("cache/mine.txt").exists()


def test_a_cache_in_use_is_not_cleared(call):
    with Cache.at().in_use() as scratch:
        assert call("cache", "clear").exit_code == 3
        assert scratch.is_dir()


def test_doctor_names_what_blocks_a_run(machine, call, dead_feed):
    assert call("doctor", "--source", machine.feed).exit_code == 0
    machine.adapters = []
    done = call("doctor", "--source", dead_feed, "--json")
    blocked = [c["name"] for c in json.loads(done.stdout)["checks"] if c["state"] == "blocked"]
    assert (done.exit_code, blocked, machine.unpacked) == (3, ["DirectML releases", "GPU"], [])


@pytest.mark.parametrize(
    ("wheel", "words", "index"),
    [
        ("1.24.4", (), 1),
        ("1.16.3", (), 0),
        ("1.24.4", ("--adapter", "0"), 0),
        ("1.16.3", ("--adapter", "3060"), 1),
    ],
)
def test_the_gpu_is_the_one_that_their_runtime_takes(machine, call, case, own, wheel, words, index):
    machine.adapters = [
        replace(GPU, name="Intel UHD", fastest=False),
        replace(GPU, index=1, name="GeForce RTX 3060"),
    ]
    done = call("check", *case.words, *own(wheel), *words)
    assert [adapter for _, _, adapter in machine.trials] == [index]
    assert f"Adapter {index}, {machine.adapters[index].name}: " in done.stderr


@pytest.mark.parametrize("shell", ["powershell", "bash", "zsh", "fish"])
def test_a_completion_script(call, shell):
    assert f"{shell}_complete" in call("completion", shell).stdout


def in_a_terminal(*words, **settings):
    import pty

    master, slave = pty.openpty()
    env = {k: v for k, v in os.environ.items() if k != "NO_COLOR"} | {"TERM": "xterm", **settings}
    subprocess.run([sys.executable, "-m", "dmlbisect", *words], stdout=slave, env=env, check=True)
    os.close(slave)
    with open(master, "rb", buffering=0) as file:
        return file.read(65536)


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a pty")
def test_no_color_and_completing(machine):
    words = ("versions", "--source", machine.feed)
    assert b"\x1b[" in in_a_terminal(*words)
    assert b"\x1b[" not in in_a_terminal(*words, NO_COLOR="1")
    typed = {"COMP_WORDS": "dmlbisect run --ax", "COMP_CWORD": "2"}
    assert b"--axis" in in_a_terminal(_DMLBISECT_COMPLETE="bash_complete", **typed)


def test_help_loads_no_machinery():
    code = "import sys, dmlbisect._commands.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "onnx", "pydantic", "requests", "rich"} & {*loaded}


def test_a_selftest_that_differs_still_gives_a_file_to_send(machine, call, tmp_path):
    machine.picture("G G G G W W")
    done = call("selftest", "regression", "fix", "error", "--source", machine.feed)
    steps = json.loads(text := (tmp_path / "dmlbisect-selftest.json").read_text())["steps"]
    assert (done.exit_code, [step["as_expected"] for step in steps]) == (1, [True, False, False])
    assert tmp_path.name not in text


def test_a_selftest_says_which_samples_show(machine, call, tmp_path):
    machine.picture("G G G G G G")
    done = call("selftest", "matmul-vector", "--source", machine.feed)
    (step,) = json.loads((tmp_path / "dmlbisect-selftest.json").read_text())["steps"]
    assert (done.exit_code, step["expected"]) == (1, {"verdict": "wrong"})
    assert "show here as in the catalogue: 0 of 1" in done.stdout


def test_run_names_a_known_fault_first_and_still_goes_by_what_it_measures(machine, call, tmp_path):
    machine.picture("G G G G G G")
    case = models.save(tmp_path, "sample", *fault_named("matmul-vector").sample.build())
    done = call("run", *case.words, "--source", machine.feed, "--json")
    assert done.stderr.startswith("Known fault matmul-vector, at 1 node: A matrix product")
    assert json.loads(done.stdout)["conclusion"] == "no-fault"
