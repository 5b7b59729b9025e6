"""Kills, full disks, damage and single crashes. None may change an answer."""

import errno
import json
import multiprocessing
import os
import random
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

from dmlbisect._util import files
from dmlbisect._util.process import ProcessTree, is_alive
from dmlbisect._worker.protocol import FILE_TROUBLE, JOB, REPORT

from ..support.dlls import package, stand_in
from ..support.feed import serve
from ..support.machine import RELEASES

ANSWER = ("regression", "1.12.1", "1.13.1")
ENDS = ("--good", "1.12.0", "--bad", "1.13.1")
# The innermost of these that a moment lies in names its stage.
STAGES = {"catalog": "download", "sandbox": "venv", "runner": "trial", "write": "report"}
STAGES |= {"slot": "pin", "pinfile": "pin"}
TOUCHES = {"open", "os.rename", "os.mkdir", "os.link", "os.remove", "socket.connect"}
forks = pytest.mark.skipif(sys.platform != "linux", reason="the fake machine is forked")


def brief(result):
    return result["conclusion"], result["last_good"], result["first_bad"]


def stage_now():
    frame = sys._getframe()
    while frame:
        package, _, module = frame.f_globals.get("__name__", "").rpartition(".")
        if package.startswith("dmlbisect.") and module in STAGES:
            return STAGES[module]
        frame = frame.f_back
    return None


def writes(event, given):
    if event == "open":
        return given[2] & (os.O_WRONLY | os.O_RDWR)
    return event in ("os.mkdir", "os.link")


def in_child(work, hook=None):
    """Starts a copy of this process, in which `hook` is called at every touch of a file."""

    def main():
        if hook:
            sys.addaudithook(lambda event, given: event in TOUCHES and hook(event, given))
        work()

    child = multiprocessing.get_context("fork").Process(target=main)
    child.start()
    return child


def ended(child):
    child.join(120)
    child.kill()
    return child.exitcode


@pytest.fixture
def job(machine, call, case, own, tmp_path, monkeypatch):
    """A run from a loopback feed with an empty cache, and then a pin. Workers are processes."""
    machine.picture("G G G G W W")
    fake_run, pids = machine.run, tmp_path / "pids"
    pids.touch()

    def run(*given, **named):
        tree = ProcessTree(["sleep", "600"])
        try:
            with pids.open("a") as file:
                file.write(f"{tree.process.pid}\n")
            return fake_run(*given, **named)
        finally:
            tree.end()

    monkeypatch.setattr(machine, "run", run)
    with serve({version: package(stand_in(version)) for version in RELEASES}) as feed:

        class Job:
            cache, out, mine = tmp_path / "cache", tmp_path / "out", own("1.17.3")[1]

            def reset(self):
                for folder in (self.cache, self.out, self.mine / "Lib", Path("dmlbisect-pin.json")):
                    files.remove(folder)
                own("1.17.3")

            def run(self, *more):
                words = ("--source", feed.url, *ENDS, "--ort", "1.16.3", "--out", self.out, *more)
                return call("run", *case.words, *words, "--json")

            def all(self):
                return [self.run(), call("pin", self.out, "--dir", self.mine)]

            def succeeds(self):
                done, pinned = self.all()
                assert (done.exit_code, pinned.exit_code) == (0, 0), done.output + pinned.output
                assert brief(json.loads(done.stdout)) == ANSWER
                assert call("pin", "--check", "--dir", self.mine).exit_code == 0
                assert call("unpin", "--dir", self.mine).exit_code == 0
                assert next(self.mine.rglob("DirectML.dll")).read_bytes() == stand_in("1.13.1")

            def moments(self, counts, each):
                """`each` numbers for every stage, among the touches that `counts`."""
                seen, self_file = [], tmp_path / "stages"

                def work():
                    self.all()
                    self_file.write_text(json.dumps(list(seen)))

                hook = lambda *touch: counts(*touch) and seen.append(stage_now())  # noqa: E731
                assert ended(in_child(work, hook)) == 0
                seen, draw = json.loads(self_file.read_text()), random.Random(0)
                places = {stage: [n for n, s in enumerate(seen) if s == stage] for stage in seen}
                assert set(places) > set(STAGES.values())
                return [n for s in sorted({*STAGES.values()}) for n in draw.sample(places[s], each)]

            def workers_left(self):
                for _ in range(100):
                    listed = [int(pid) for pid in pids.read_text().split()]
                    left = [p for p in psutil.process_iter() if p.pid in listed and is_alive(p)]
                    if not left:
                        break
                    time.sleep(0.05)
                pids.write_text("")
                return left

        job = Job()
        job.succeeds()  # and so loads every module before any fork
        job.reset()
        yield job


@forks
@pytest.mark.parametrize("each", [2, pytest.param(10, marks=pytest.mark.full)])
def test_a_kill_at_moments_of_every_stage(job, each):
    moments = job.moments(lambda *_: True, each)
    assert len(moments) == 5 * each

    def killed_at(moment):
        job.reset()
        count = iter(range(10**9))

        def kill(*_):
            if next(count) == moment:
                os.kill(os.getpid(), signal.SIGKILL)

        # The count of touches varies a little, so a job can end before one of the last moments.
        return ended(in_child(job.all, kill)) or killed_at(max(moment - 10, 0))

    for moment in moments:
        assert killed_at(moment) == -signal.SIGKILL
        assert job.workers_left() == []
        job.succeeds()


@forks
def test_a_disk_that_fills_up(job):
    for moment in job.moments(writes, 3):
        job.reset()
        count = iter(range(10**9))

        def fill(*touch, moment=moment, count=count):
            if writes(*touch) and next(count) >= moment:
                raise OSError(errno.ENOSPC, "No space left on device")

        def work():
            failed = [done for done in job.all() if done.exit_code]
            assert (failed[0].exit_code, "No space left" in failed[0].stderr) == (3, True)

        assert ended(in_child(work, fill)) == 0
        job.succeeds()


def test_a_worker_with_a_full_disk_is_no_crash(machine, call, case, monkeypatch):
    monkeypatch.setattr(machine, "run", lambda *_: FILE_TROUBLE)
    done = call("check", *case.words)
    assert (done.exit_code, "free space" in done.stderr) == (3, True)


@forks
def test_a_read_only_cache_still_serves(job, machine):
    job.succeeds()
    files.remove(job.out)

    def refuse(event, given):
        target = given[1] if event == "os.link" else given[0]
        if (writes(event, given) or event != "open") and str(target).startswith(str(job.cache)):
            raise OSError(errno.EROFS, "Read-only file system")

    def work():
        machine.unpacked.clear()
        assert brief(json.loads(job.run("--offline").stdout)) == ANSWER
        assert machine.unpacked == []

    assert ended(in_child(work, refuse)) == 0


@forks
def test_runs_side_by_side_on_one_cache(job):
    def work(out):
        assert brief(json.loads(job.run("--out", out).stdout)) == ANSWER

    children = [in_child(lambda out=out: work(out)) for out in ("a", "b", "b")]
    assert list(map(ended, children)) == [0, 0, 0]


@pytest.mark.parametrize("damage", ["cut", "gone", "changed"])
def test_any_damaged_file_of_the_cache_is_made_again(run, machine, tmp_path, damage):
    machine.picture("G G G G W W")
    assert brief(run(*ENDS)) == ANSWER
    for number, file in enumerate(sorted((tmp_path / "cache").rglob("*"))):
        if file.is_file() and (content := file.read_bytes()):
            if damage == "gone":
                file.unlink()
            else:
                file.write_bytes(content[: len(content) // 2] if damage == "cut" else content[::-1])
            assert brief(run(*ENDS, "--out", number)) == ANSWER, file


@pytest.mark.parametrize("code", [0xC0000005, None], ids=["crash", "hang"])
@pytest.mark.parametrize("early", [True, False], ids=["early", "late"])
@pytest.mark.parametrize("axis", ["directml", "ort"])
def test_one_mishap_in_any_process_at_most_leaves_a_good_release_undecided(
    run, machine, monkeypatch, code, early, axis
):
    machine.picture("G G G G W W")
    words = ENDS if axis == "directml" else ("--axis", "ort", "--good", "1.15.1", "--bad", "1.17.3")
    fake_run, started = machine.run, []

    def unlucky(program, folder, log, persistent):
        if not json.loads((folder / JOB).read_text())["tasks"] and started:
            return fake_run(program, folder, log, persistent)  # It only starts a spare process.
        started.append(fake_run(program, folder, log, persistent))
        if len(started) != victim:
            return started[-1]
        report = json.loads((file := folder / REPORT).read_text())
        file.write_text(json.dumps({} if early else report | {"stage": "run", "outputs": []}))
        return code

    monkeypatch.setattr(machine, "run", unlucky)
    victim, expected = 0, None
    while victim <= len(started):
        started.clear()
        result = run(*words, "--out", victim)
        expected = expected or (brief(result), result["suspects"], result["notes"])
        if undecided := [t for t in result["trials"] if "two trials of three" in t["reason"]]:
            assert (early, result["first_bad"]) == (False, expected[0][2])
            assert undecided[0]["verdict"] == "untestable"
        else:
            assert (brief(result), result["suspects"], result["notes"]) == expected
        victim += 1
    assert victim > 6
