"""Runs the command with a clock on it, and on its waits for workers."""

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

_CLOCKED = """
import atexit, json, sys, time
started, seconds = time.monotonic(), []
import gc
from dmlbisect._commands.cli.main import main, _import_numpy
gc.set_threshold(400_000)  # This and the next are what the command does before its imports.
_import_numpy()
from dmlbisect._commands import run
from dmlbisect._trial.pool import WorkerPool
seconds.append(time.monotonic() - started)
wait = WorkerPool._await
def timed(*given):
    started = time.monotonic()
    ending = wait(*given)
    seconds.append(time.monotonic() - started)
    return ending
WorkerPool._await = timed
from dmlbisect._trial.runner import Runner
runs, run_reference = [], Runner.run_reference
def counted(runner, source, tasks, *more, **named):
    runs.extend(len(feeds) for file, feeds in tasks if not file.name.startswith("place-"))
    return run_reference(runner, source, tasks, *more, **named)
Runner.run_reference = counted
atexit.register(lambda: print(json.dumps([sum(runs), *seconds]), file=sys.stderr))
main()
"""


@dataclass(frozen=True)
class Measurement:
    result: Any
    seconds: float
    imports: float
    waits: list[float]  # for each job of a worker; the first includes the host's start
    own_memory: int  # the most that was resident
    all_memory: int  # the same with every process that it started
    cpu_runs: int  # of the model or its stages; those of a single rewritten node are left out
    cpu_seconds: float  # of it and of the processes that it waited for

    @property
    def profile(self) -> str:
        rest = self.seconds - self.imports - sum(self.waits)
        waits = " + ".join(f"{each:.2f}" for each in self.waits) or "0"
        return f"{self.seconds:.2f} s: imports {self.imports:.2f}, workers {waits}, rest {rest:.2f}"


def measured(
    folder: Path,
    cache: Path,
    *words: object,
    memory: bool = False,
    limit: float | None = None,
    source: Path | None = None,
) -> Measurement:
    """Raise `TimeoutExpired` after `limit` seconds. `source` holds another commit's dmlbisect."""
    command = [sys.executable, "-c", _CLOCKED, *map(str, words), "--json"]
    env, own, everyone = {**os.environ, "DMLBISECT_CACHE": str(cache)}, 0, 0
    if source:
        env["PYTHONPATH"] = str(source)
    with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
        started, used = time.monotonic(), _cpu_seconds_of_children()
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=out, stderr=err)
        while memory and process.poll() is None:
            with suppress(psutil.Error):
                tool = psutil.Process(process.pid)
                sizes = [each.memory_info().rss for each in (tool, *tool.children(True))]
                own, everyone = max(own, sizes[0]), max(everyone, sum(sizes))
            time.sleep(0.05)
        try:
            code, seconds = process.wait(limit), time.monotonic() - started
        finally:
            process.terminate()
            process.wait()
    said = (folder / "err").read_text()
    assert code in (0, 1, 125), said  # The last two are answers too.
    runs, imports, *waits = json.loads(said.splitlines()[-1])
    result = json.loads((folder / "out").read_text())
    used = _cpu_seconds_of_children() - used
    return Measurement(result, seconds, imports, waits, own, everyone, runs, used)


def _cpu_seconds_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system
