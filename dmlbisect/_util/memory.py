"""Caps this process's memory for a while, so that a runaway call raises MemoryError."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

if sys.platform != "win32":
    import resource


@contextmanager
def capped(growth: int) -> Iterator[None]:
    """Let the process grow by so many bytes. macOS takes no such limit."""
    if sys.platform == "win32":
        import psutil

        from .windows_job import own_job

        own_job().limit_memory(psutil.Process().memory_info().vms + growth)
        try:
            yield
        finally:
            own_job().limit_memory(0)
    else:
        soft, hard = resource.getrlimit(resource.RLIMIT_AS)
        with suppress(OSError, ValueError), open("/proc/self/statm", "rb") as sizes:
            cap = int(sizes.read().split()[0]) * resource.getpagesize() + growth
            resource.setrlimit(resource.RLIMIT_AS, (cap if soft < 0 else min(cap, soft), hard))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
