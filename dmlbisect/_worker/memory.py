"""Measures the memory that this process holds, in the system and on its GPU, and caps it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import mmap
import os
import struct
import sys
import threading
import time

from .adapters import gpu_memory
from .modules import library
from .protocol import TOO_MUCH_MEMORY

_COUNTERS = struct.Struct("<I52xQ8x")  # PROCESS_MEMORY_COUNTERS: its size, and the committed bytes


def memory_in_use(adapter: int) -> tuple[int, int]:
    """Return the bytes in the system and on the GPU, or 0 where that can't be told."""
    return (_in_system(), gpu_memory(adapter)) if sys.platform == "win32" else (0, 0)


@functools.lru_cache
def cap_at(limit: int) -> None:
    """End the process once it holds more than `limit` bytes, before the machine starts to swap."""

    def watch() -> None:
        while _in_system() <= limit:
            time.sleep(0.1)
        os._exit(TOO_MUCH_MEMORY)

    threading.Thread(target=watch, daemon=True).start()


def _in_system() -> int:
    if sys.platform != "win32":
        with contextlib.suppress(OSError), open("/proc/self/statm", "rb") as sizes:
            _, resident, shared = map(int, sizes.read().split()[:3])
            return (resident - shared) * mmap.PAGESIZE
        return 0
    counters = ctypes.create_string_buffer(_COUNTERS.pack(_COUNTERS.size, 0), _COUNTERS.size)
    library("kernel32").K32GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, _COUNTERS.size)
    return int(_COUNTERS.unpack(counters.raw)[1])
