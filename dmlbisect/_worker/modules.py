"""Asks Windows which DLLs of a name a process has loaded."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import struct
import sys
from pathlib import Path
from typing import Any

from .protocol import LoadedDll

DIRECTML_DLL = "directml.dll"
_RT_VERSION = 16
_FIXED_FILE_INFO = struct.pack("<2I", 0xFEEF04BD, 0x10000)
_THIS_PROCESS = ctypes.c_void_p(-1)


@functools.lru_cache
def library(name: str) -> Any:
    if sys.platform != "win32":
        raise OSError(f"{name} exists only on Windows")
    return ctypes.WinDLL(name, winmode=0x800)  # search only System32


def silence_dialogs() -> None:
    """Turn off the Windows dialogs that wait for a click after a crash or a broken DLL."""
    if sys.platform == "win32":
        library("kernel32").SetErrorMode(0x8003)


def loaded(name: str) -> list[LoadedDll]:
    """Return every DLL of that name in this process. There can be two of one name."""
    return [_identify(*module) for module in modules_in(_THIS_PROCESS, [name], set())]


def modules_in(
    process: ctypes.c_void_p, wanted: list[str], named: set[int]
) -> list[tuple[int, str]]:
    """Return the handle and path of each `wanted` DLL that is not yet in `named`, and update it."""
    kernel = library("kernel32")
    handles, used = (ctypes.c_void_p * 4096)(), ctypes.c_uint32()
    room = ctypes.sizeof(handles)
    if not kernel.K32EnumProcessModules(process, handles, room, ctypes.byref(used)):
        return []
    present = list(filter(None, handles[: used.value // ctypes.sizeof(ctypes.c_void_p)]))
    named.intersection_update(present)
    name, found = ctypes.create_unicode_buffer(32768), []
    # Reading a module's name from another process is slow, and a short program may exit first.
    for handle in [handle for handle in present if handle not in named]:
        if kernel.K32GetModuleFileNameExW(process, ctypes.c_void_p(handle), name, len(name)):
            named.add(handle)
            if Path(name.value).name.lower() in map(str.lower, wanted):
                found.append((handle, name.value))
    return found


def identify_file(path: str) -> LoadedDll:
    data = Path(path).read_bytes()
    version = _version(data, data.rfind(_FIXED_FILE_INFO))
    return LoadedDll(path, version, hashlib.sha256(data).hexdigest())


@functools.lru_cache
def _identify(handle: int, path: str) -> LoadedDll:
    """Read a loaded DLL's version from its image in memory, and its hash from its file."""
    kernel, module = library("kernel32"), ctypes.c_void_p(handle)
    kernel.FindResourceW.restype = kernel.LoadResource.restype = ctypes.c_void_p
    first, kind = ctypes.c_void_p(1), ctypes.c_void_p(_RT_VERSION)
    version = ""
    if resource := ctypes.c_void_p(kernel.FindResourceW(module, first, kind)):
        size = kernel.SizeofResource(module, resource)
        data = ctypes.string_at(kernel.LoadResource(module, resource), size)
        version = _version(data, data.find(_FIXED_FILE_INFO))
    return LoadedDll(path, version, identify_file(path).sha256)


def _version(data: bytes, start: int) -> str:
    if start < 0:
        return ""
    minor, major, build, patch = struct.unpack_from("<4H", data, start + 8)
    return f"{major}.{minor}.{patch}" + (f".{build}" if build else "")
