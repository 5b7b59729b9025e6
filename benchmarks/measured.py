"""Runs the command with a clock on it, and on each of its workers."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

# The host's `run` holds one worker process from its start to its end, and nothing else.
_CLOCKED = """
import atexit, json, sys, time
from dmlbisect._commands.cli.main import main
from dmlbisect._env import workspace
seconds, choose = [], workspace.host_for_this_machine
def clocked(*given):
    host = choose(*given)
    run = host.run
    def timed(*given):
        started = time.monotonic()
        code = run(*given)
        seconds.append(time.monotonic() - started)
        return code
    host.run = timed
    return host
workspace.host_for_this_machine = clocked
atexit.register(lambda: print(json.dumps(seconds), file=sys.stderr))
main()
"""


@dataclass(frozen=True)
class Measurement:
    result: Any
    seconds: float
    workers: list[float]  # the seconds of each; the first includes the host's start
    own_memory: int  # the most that was resident
    all_memory: int  # the same with every process that it started


def measured(folder: Path, cache: Path, *words: object, memory: bool = False) -> Measurement:
    command = [sys.executable, "-c", _CLOCKED, *map(str, words), "--json"]
    env, own, everyone = {**os.environ, "DMLBISECT_CACHE": str(cache)}, 0, 0
    with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
        started = time.monotonic()
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=out, stderr=err)
        while memory and process.poll() is None:
            with suppress(psutil.Error):
                tool = psutil.Process(process.pid)
                sizes = [each.memory_info().rss for each in (tool, *tool.children(True))]
                own, everyone = max(own, sizes[0]), max(everyone, sum(sizes))
            time.sleep(0.05)
        code, seconds = process.wait(), time.monotonic() - started
    said = (folder / "err").read_text()
    assert code == 0, said
    result, workers = json.loads((folder / "out").read_text()), json.loads(said.splitlines()[-1])
    return Measurement(result, seconds, workers, own, everyone)
