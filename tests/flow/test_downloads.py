"""What is downloaded, and when."""

import json
import time
from pathlib import Path

import pytest

from ..support.dlls import package, stand_in
from ..support.feed import serve
from ..support.machine import RELEASES

PACKAGES = {version: package(stand_in(version), padding=3_000_000) for version in RELEASES}
ENDS = ("--good", "1.9.0", "--bad", "1.15.4")


@pytest.fixture(autouse=True)
def faulty(machine):
    machine.picture("G G G G W W")


def test_the_next_dll_is_fetched_during_a_trial(machine, call, case):
    def wait_for_the_next(job):
        for _ in range(1000):
            if job["release"] != "1.15.4" or "1.9.0" in feed.downloads:
                return None
            time.sleep(0.01)
        return "C"

    machine.rule = wait_for_the_next
    with serve(PACKAGES, ranges=True) as feed:
        done = call("run", *case.words, "--source", feed.url, *ENDS, "--json")
    result = json.loads(done.stdout)
    assert (result["fault"], result["first_bad"]) == ("wrong", "1.13.1")


def test_no_whole_package_is_fetched_on_a_guess(machine, call, case):
    with serve(PACKAGES) as feed:
        assert call("run", *case.words, "--source", feed.url, *ENDS).exit_code == 0
    assert sorted(feed.downloads) == sorted({release for _, release, _ in machine.trials})


@pytest.mark.parametrize("what", ["run", "1.12.1"])
def test_pin_takes_the_whole_hashed_package(call, case, own, what):
    def check(*words):
        done = call("pin", what, "--source", feed.url, *own("1.17.3"), *words)
        assert done.exit_code == 0, done.output
        assert ("Only the DLL's CRC" in done.stdout) == bool(words)
        return json.loads(Path("dmlbisect-pin.json").read_text())["directml"]["check"]

    with serve(PACKAGES, ranges=True) as feed:
        call("run", *case.words, "--source", feed.url, *ENDS, "--out", "run")
        assert feed.sent < 1_000_000
        assert check("--offline") == "crc32 of a range"
        assert (check(), check()) == ("sha512", "sha512")
        assert 3_000_000 < feed.sent < 4_000_000


def test_pin_refuses_a_package_that_only_its_hash_gives_away(call, case, own):
    with serve(PACKAGES, ranges=True) as feed:
        other = package(stand_in("1.12.1", mark=b"tampered"), padding=3_000_000)
        feed.files[feed.package_path("1.12.1")] = other
        call("run", *case.words, "--source", feed.url, *ENDS, "--out", "run")
        done = call("pin", "run", *own("1.17.3"))
    assert (done.exit_code, "SHA512" in done.stderr) == (3, True)
