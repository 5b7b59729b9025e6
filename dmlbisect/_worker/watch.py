"""Runs the user's program, and sees from outside which DLLs its processes load."""

from __future__ import annotations

import ctypes
import os
import struct
import subprocess
import time
from collections.abc import Callable, Iterator

from .modules import DIRECTML_DLL, identify_file, library, modules_in
from .protocol import Program, Report

_PAUSE = 0.01
_QUERY_AND_READ = 0x410
_ALL_PROCESSES = 2
_ACCESS_DENIED = 5
# PROCESSENTRY32W: the size of the structure, the process ID and the parent's ID
_ENTRY = struct.Struct("<I4xI20xI532x")


def run(program: Program, report: Report, save: Callable[[], None]) -> None:
    environment = {**os.environ, **program.environment}
    if paths := program.python_paths:
        theirs = environment.get("PYTHONPATH")
        environment["PYTHONPATH"] = os.pathsep.join([*paths, theirs] if theirs else paths)
    child = subprocess.Popen(program.words, cwd=program.folder, env=environment)
    save()
    # An open handle keeps Windows from giving the process ID to another process.
    family = {child.pid: _open(child.pid, report)}
    named: dict[int, set[int]] = {}
    while child.poll() is None:
        for process, parent in _processes():
            if parent in family and process not in family:
                family[process] = _open(process, report)
        for process, handle in family.items():
            wanted, known = [DIRECTML_DLL, program.runtime], named.setdefault(process, set())
            for _, path in modules_in(handle, wanted, known) if handle else []:
                is_directml = os.path.basename(path).lower() == DIRECTML_DLL
                seen = report.dlls if is_directml else report.runtimes
                if path not in [dll.path for dll in seen]:
                    seen.append(identify_file(path))
                    save()
        time.sleep(_PAUSE)
    report.program_exit = child.returncode


def _open(process: int, report: Report) -> ctypes.c_void_p:
    kernel = library("kernel32")
    kernel.OpenProcess.restype = ctypes.c_void_p
    handle = ctypes.c_void_p(kernel.OpenProcess(_QUERY_AND_READ, False, process))
    report.unseen |= not handle and kernel.GetLastError() == _ACCESS_DENIED
    return handle


def _processes() -> Iterator[tuple[int, int]]:
    """Yield the ID of each running process, with the ID of its parent."""
    kernel = library("kernel32")
    kernel.CreateToolhelp32Snapshot.restype = ctypes.c_void_p
    snapshot = ctypes.c_void_p(kernel.CreateToolhelp32Snapshot(_ALL_PROCESSES, 0))
    entry = ctypes.create_string_buffer(_ENTRY.pack(_ENTRY.size, 0, 0), _ENTRY.size)
    more = kernel.Process32FirstW(snapshot, entry)
    while more:
        _, process, parent = _ENTRY.unpack(entry.raw)
        yield process, parent
        more = kernel.Process32NextW(snapshot, entry)
    kernel.CloseHandle(snapshot)
