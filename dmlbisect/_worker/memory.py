"""Measures the memory that this process holds, in the system and on its GPU."""

from __future__ import annotations

import ctypes
import struct
import sys

from .adapters import gpu_memory
from .modules import library

_COUNTERS = struct.Struct("<I68xQ")  # PROCESS_MEMORY_COUNTERS_EX: its size, and the private bytes


def memory_in_use(adapter: int) -> tuple[int, int]:
    """Return the bytes in the system and on the GPU, or 0 where that can't be told."""
    if sys.platform != "win32":
        return 0, 0
    counters = ctypes.create_string_buffer(_COUNTERS.pack(_COUNTERS.size, 0), _COUNTERS.size)
    library("kernel32").K32GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, _COUNTERS.size)
    return _COUNTERS.unpack(counters.raw)[1], gpu_memory(adapter)
