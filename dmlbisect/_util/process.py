"""Start a process so that it can be ended together with all its descendants."""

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

from .errors import InputError, MachineError

if sys.platform == "win32":
    from .windows_job import JobObject

_SECONDS_TO_DIE = 60
_SET_PARENT_DEATH_SIGNAL = 1
_die_with_parent: Callable[[], object] | None = None
if sys.platform == "linux":
    _die_with_parent = partial(ctypes.CDLL(None).prctl, _SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)


class ProcessTree:
    """Run a child that Ctrl-C does not reach, so that an interrupt never looks like a crash."""

    def __init__(self, command: Sequence[str | Path], **options: Any) -> None:
        options.setdefault("stdin", subprocess.DEVNULL)
        if sys.platform == "win32":
            self._job = JobObject()
            self.process = self._job.start(command, **options)
        else:
            self.process = subprocess.Popen(
                command, start_new_session=True, preexec_fn=_die_with_parent, **options
            )

    def wait(self, timeout: float) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self.process.wait(timeout)
        return None

    def end(self) -> None:
        descendants: list[psutil.Process] = []
        if self.process.poll() is None:
            with suppress(psutil.Error):
                descendants = psutil.Process(self.process.pid).children(recursive=True)
        if sys.platform == "win32":
            self._job.end()
        else:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            for member in descendants:
                with suppress(psutil.Error):
                    member.kill()
        if self.wait(_SECONDS_TO_DIE) is None:
            raise MachineError(
                f"Process {self.process.pid} is still there {_SECONDS_TO_DIE} s after it was "
                "ended. It is probably stuck in the GPU's driver.\nRestart the computer."
            )
        # psutil.wait_procs would also wait until init has reaped the descendants.
        deadline = time.monotonic() + 5
        while any(map(is_alive, descendants)) and time.monotonic() < deadline:
            time.sleep(0.005)
        for pipe in (self.process.stdin, self.process.stdout, self.process.stderr):
            if pipe:
                with suppress(OSError):
                    pipe.close()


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
    """Run `command` in the folder of `log`, and return its exit code, or None on time-out."""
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


def run_attached(
    command: Sequence[str | Path], env: Mapping[str, str], folder: Path | None = None
) -> int:
    """Run the user's program on their terminal, where Ctrl-C is its own to handle."""
    try:
        child = subprocess.Popen(command, env=env, cwd=folder)
    except OSError as error:
        raise InputError(
            f"{command[0]} can't be started: {error.strerror}.\nGive the path of a program."
        ) from None
    handlers = {signal.SIGINT: signal.signal(signal.SIGINT, lambda *_: None)}
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", None)):
        if number and signal.getsignal(number) != signal.SIG_IGN:
            handlers[number] = signal.signal(number, lambda each, _: child.send_signal(each))
    try:
        code = child.wait()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return 128 - code if code < 0 else code


def read_log(log: Path, start: int = 0) -> str:
    """Return the end of a log, without the zero bytes of onnxruntime's UTF-16 messages."""
    if not log.exists():
        return ""
    with log.open("rb") as file:
        file.seek(max(start, log.stat().st_size - 200_000))
        return file.read().replace(b"\0", b"").decode(errors="replace")
