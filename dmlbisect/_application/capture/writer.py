"""Writes what a process does. The recorder for Python gets a copy, and journal.h does the same.

A process has one file of calls, and numbered files of runs. Each record is a row of fields, which
start with their length, and ends with a length of -1. It is written before onnxruntime is called,
so that a crash is on record too.
"""

from __future__ import annotations

import os
import struct
import time
from pathlib import Path
from typing import Any

from .store import Store

CALLS, RUNS = ".calls", ".runs"
FULL = "full"  # A process that waits for room makes this file.
END = -1
_PARTS = 32  # A file of runs takes about this part of the limit.
_LONGEST_WAIT = 2
_NUMBER = struct.Struct("<q")


def record(*fields: Any) -> list[Any]:
    """Return the pieces of a record. A field is a number, a text, or bytes."""
    pieces: list[Any] = []
    for field in fields:
        if isinstance(field, int):
            field = _NUMBER.pack(field)
        elif isinstance(field, str):
            field = field.encode("utf-8", "backslashreplace")
        pieces += _NUMBER.pack(len(field)), field
    return [*pieces, _NUMBER.pack(END)]


class Journal:
    """The caller holds a lock around each call."""

    def __init__(self, store: Store) -> None:
        self._store, self._stem = store, f"{time.time_ns() // 100:x}-{os.getpid()}"
        self._limit, self._files, self._room = store.limit(), 0, 0
        self._has_waited = False
        self._calls = self._opened(CALLS)
        self._runs = self._opened(f"-0{RUNS}")

    def call(self, *fields: Any) -> None:
        self._calls.writelines(record(*fields))
        self._calls.flush()

    def run(self, *fields: Any) -> None:
        self._runs.writelines(record(*fields))
        self._runs.flush()

    def turn(self, *, is_idle: bool) -> None:
        """Start a new file if this one is large. Between runs, that keeps each run in one file."""
        if self._runs.tell() > self._limit // _PARTS * (1 if is_idle else 2):
            self._next_file()

    def wait_for_room(self, size: int) -> None:
        """`capture` makes room by thinning out closed files. It may be gone, or unable to."""
        if size > self._room:
            self._room = self._store.room()
        if self._room < size <= self._limit and not self._has_waited:
            self._next_file()
            deadline = time.monotonic() + _LONGEST_WAIT
            while self._room < size and time.monotonic() < deadline:
                (self._store.folder / FULL).touch()
                time.sleep(0.02)
                self._room = self._store.room()
        self._has_waited = self._room < size

    def book(self, size: int) -> bool:
        has_room = size <= self._room
        self._room -= size if has_room else 0
        return has_room

    def _next_file(self) -> None:
        self._files += 1
        self._runs.close()
        self._runs, self._room = self._opened(f"-{self._files}{RUNS}"), self._store.room()

    def _opened(self, ending: str) -> Any:
        return Path(self._store.folder, self._stem + ending).open("ab")
