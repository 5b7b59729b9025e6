"""Starts a process so that it, and all that it starts, can be ended."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil

if sys.platform == "win32":
    from .windows_job import JobObject

_SET_PARENT_DEATH_SIGNAL = 1


class ProcessTree:
    """A child that Ctrl-C does not reach: only `end` ends it, so that is never seen as a crash."""

    def __init__(self, command: Sequence[str | Path], **options: Any) -> None:
        options.setdefault("stdin", subprocess.DEVNULL)
        if sys.platform == "win32":
            self._job = JobObject()
            self.process = self._job.start(command, **options)
        else:
            self.process = subprocess.Popen(
                command, start_new_session=True, preexec_fn=_tie_to_this_process(), **options
            )

    def wait(self, timeout: float) -> int | None:
        """The exit code, or None if it still runs."""
        with suppress(subprocess.TimeoutExpired):
            return self.process.wait(timeout)
        return None

    def end(self) -> None:
        family: list[psutil.Process] = []
        if self.process.poll() is None:
            with suppress(psutil.Error):
                family = psutil.Process(self.process.pid).children(recursive=True)
        if sys.platform == "win32":
            self._job.end()
        else:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            for member in family:
                with suppress(psutil.Error):
                    member.kill()
        self.process.wait()
        # Not psutil.wait_procs, which would also wait until init has reaped them.
        deadline = time.monotonic() + 5
        while any(map(is_alive, family)) and time.monotonic() < deadline:
            time.sleep(0.005)
        for pipe in (self.process.stdin, self.process.stdout, self.process.stderr):
            if pipe:
                with suppress(OSError):
                    pipe.close()


def _tie_to_this_process() -> Callable[[], object] | None:
    """What a child has to call so that Linux kills it when this process is killed."""
    if sys.platform != "linux":
        return None
    return partial(ctypes.CDLL(None).prctl, _SET_PARENT_DEATH_SIGNAL, int(signal.SIGKILL))


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def start_logged(
    command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
) -> ProcessTree:
    with log.open("wb") as file:
        return ProcessTree(command, stdout=file, stderr=file, env=env, cwd=log.parent)


def run_logged(
    command: Sequence[str | Path],
    log: Path,
    timeout: float,
    env: Mapping[str, str] | None = None,
) -> int | None:
    """Runs `command` in the folder of `log`. Returns its exit code, or None on time-out."""
    tree = start_logged(command, log, env)
    try:
        # On Windows Ctrl-C can't interrupt a wait, so wait in short steps.
        steps = max(1, round(timeout / 0.2))
        for _ in range(steps):
            if (code := tree.wait(timeout / steps)) is not None:
                return code
        return None
    finally:
        tree.end()


def read_log(log: Path, start: int = 0) -> str:
    """The end of a log. onnxruntime writes UTF-16 among the UTF-8, hence the dropped zeros."""
    if not log.exists():
        return ""
    with log.open("rb") as file:
        file.seek(max(start, log.stat().st_size - 200_000))
        return file.read().replace(b"\0", b"").decode(errors="replace")
