"""Asks Windows which DirectML.dll this process has loaded."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import struct
import sys
from pathlib import Path
from typing import Any

from .protocol import LoadedDll

_RT_VERSION = 16
_FIXED_FILE_INFO = struct.pack("<I", 0xFEEF04BD)


def library(name: str) -> Any:
    if sys.platform != "win32":
        raise OSError(f"{name} exists only on Windows")
    return ctypes.WinDLL(name, winmode=0x800)  # from System32 alone


def silence_dialogs() -> None:
    """A crash or a broken DLL would otherwise wait for a click."""
    library("kernel32").SetErrorMode(0x8003)


def loaded_directml() -> list[LoadedDll]:
    """Every module of that name: from onnxruntime 1.21 on, there can be two."""
    kernel = library("kernel32")
    handles, used = (ctypes.c_void_p * 4096)(), ctypes.c_uint32()
    this_process = ctypes.c_void_p(-1)
    kernel.K32EnumProcessModules(this_process, handles, ctypes.sizeof(handles), ctypes.byref(used))
    name = ctypes.create_unicode_buffer(32768)
    found = []
    for handle in handles[: used.value // ctypes.sizeof(ctypes.c_void_p)]:
        named = kernel.GetModuleFileNameW(ctypes.c_void_p(handle), name, len(name))
        if named and Path(name.value).name.lower() == "directml.dll":
            found.append(_identify(handle, name.value))
    return found


@functools.lru_cache
def _identify(handle: int, path: str) -> LoadedDll:
    """The version is read from the image in memory, and the hash from its file."""
    kernel, module = library("kernel32"), ctypes.c_void_p(handle)
    kernel.FindResourceW.restype = kernel.LoadResource.restype = ctypes.c_void_p
    first, kind = ctypes.c_void_p(1), ctypes.c_void_p(_RT_VERSION)
    version = ""
    if resource := ctypes.c_void_p(kernel.FindResourceW(module, first, kind)):
        size = kernel.SizeofResource(module, resource)
        data = ctypes.string_at(kernel.LoadResource(module, resource), size)
        if (start := data.find(_FIXED_FILE_INFO)) >= 0:
            minor, major, build, patch = struct.unpack_from("<4H", data, start + 8)
            version = f"{major}.{minor}.{patch}" + (f".{build}" if build else "")
    return LoadedDll(path, version, hashlib.sha256(Path(path).read_bytes()).hexdigest())
