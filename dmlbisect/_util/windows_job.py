"""Keep processes in a Windows job object, which ends them even if this process is killed."""

import ctypes
import functools
import struct
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

assert sys.platform == "win32"

_EXTENDED_LIMITS = 9
_PROCESS_MEMORY, _BREAKAWAY_OK, _KILL_ON_CLOSE = 0x100, 0x800, 0x2000
_DIE_ON_UNHANDLED_EXCEPTION = 0x400  # This suppresses the crash dialog.
_CREATE_SUSPENDED = 0x4
_SET_QUOTA_AND_TERMINATE = 0x101

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = ctypes.c_void_p


def _checked(result: int | None) -> ctypes.c_void_p:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return ctypes.c_void_p(result)


class JobObject:
    def __init__(self, flags: int = _KILL_ON_CLOSE | _DIE_ON_UNHANDLED_EXCEPTION) -> None:
        self._handle, self._flags = _checked(_kernel.CreateJobObjectW(None, None)), flags
        self.limit_memory(0)

    def limit_memory(self, size: int) -> None:
        """Let each process commit at most `size` bytes, or with 0 any number."""
        limits = struct.pack("16xI92xQ24x", self._flags | (_PROCESS_MEMORY if size else 0), size)
        done = _kernel.SetInformationJobObject(self._handle, _EXTENDED_LIMITS, limits, len(limits))
        _checked(done)

    def start(self, command: Sequence[str | Path], **options: Any) -> "subprocess.Popen[Any]":
        # The process stays suspended until it is in the job, so that no child of it can escape.
        flags = _CREATE_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP
        process = subprocess.Popen(command, creationflags=flags, **options)
        try:
            handle = _checked(_kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, process.pid))
            try:
                _checked(_kernel.AssignProcessToJobObject(self._handle, handle))
            finally:
                _kernel.CloseHandle(handle)
            psutil.Process(process.pid).resume()
        except BaseException:
            process.kill()
            raise
        return process

    def end(self) -> None:
        _kernel.TerminateJobObject(self._handle, 1)
        _kernel.CloseHandle(self._handle)


@functools.cache
def own_job() -> JobObject:
    """Put this process into a job with no limits. Where Windows refuses, its limits do nothing."""
    job = JobObject(_BREAKAWAY_OK)
    _kernel.AssignProcessToJobObject(job._handle, ctypes.c_void_p(-1))
    return job
