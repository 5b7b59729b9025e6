"""Time limits, Ctrl-C, kills and runs side by side."""

import json
import signal
import subprocess
import sys
import time

import psutil
import pytest

from dmlbisect._env.cache import cache
from dmlbisect._util import files
from dmlbisect._util.process import is_alive
from dmlbisect._util.version import Version

from ..support import models
from .conftest import in_full

ENDS = ("--good", "1.12.1", "--bad", "1.13.1")
WINDOWS = sys.platform == "win32"


def family_during_a_trial(process):
    """Waits for one verdict and for the next worker, and returns all that `process` started."""
    assert any(line.startswith("DirectML 1.13.1: wrong") for line in process.stderr)
    while process.poll() is None:
        try:
            family = psutil.Process(process.pid).children(recursive=True)
            if any("launch.py" in " ".join(member.cmdline()) for member in family):
                return family
        except psutil.Error:
            pass
        time.sleep(0.02)
    return pytest.fail("the run ended before it could be stopped")


@pytest.mark.parametrize("how", ["interrupt", *in_full("kill")])
def test_a_stopped_run_leaves_no_process_and_goes_on(tool, feed, tmp_path, how):
    words = ("run", *models.write(tmp_path, "glu").words, "--source", feed, *ENDS)
    group = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP} if WINDOWS else {}
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job passes on "ignore"
    process = tool.start(*words, **group)
    family = family_during_a_trial(process)
    if how == "interrupt":
        process.send_signal(signal.CTRL_BREAK_EVENT if WINDOWS else signal.SIGINT)
        tool.finish(process, 130)
    else:
        process.kill()
        process.communicate()
    for _ in range(100):
        time.sleep(0.1 * any(map(is_alive, family)))
    assert list(filter(is_alive, family)) == []
    result = tool(*words)
    assert [trial["verdict"] for trial in result["trials"]] == ["wrong", "good"] * 2
    assert "(from the log)" in tool.said


def test_a_trial_past_its_time_limit_is_ended_and_never_good(tool, tmp_path):
    trial = tool("check", *models.write(tmp_path, "glu").words, "--timeout", 0.05, code=125)
    assert "time limit" in trial["reason"]


def test_two_runs_at_once_each_see_their_own_dll(tool, dlls, tmp_path):
    words = ("check", *models.write(tmp_path, "glu").words, "--json", "--dll")
    codes = {"1.12.1": 0, "1.13.1": 1}
    both = {release: tool.start(*words, dlls[release]) for release in codes}
    for release, process in both.items():
        trial = json.loads(tool.finish(process, codes[release]))
        assert (trial["dll_version"], trial["dll_sha256"]) == (release, files.digest(dlls[release]))


def test_doctor_makes_a_device(tool, feed, space):
    space.sandboxes.get(Version.parse("1.24.4"))
    found = tool("doctor", "--source", feed)
    assert found["ready"]
    assert "makes a device" in found["checks"][-1]["detail"]


def test_the_deepest_file_of_a_sandbox_fits_under_the_longest_cache_path(space):
    sandbox = space.sandboxes.get(Version.parse("1.24.4")).folder
    paths = (file for file in sandbox.rglob("*") if "__pycache__" not in file.parts)
    deepest = max(len(str(file)) for file in paths) - len(str(space.cache.root))
    assert cache._LONGEST_SHORT_ROOT + deepest + len(".abcdef.part") <= 259
