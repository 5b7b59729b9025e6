"""Reads the records that writer.py and journal.h write."""

import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .writer import END


@dataclass(frozen=True)
class RecordField:
    """A part of a file. A tensor's is read only when it is needed."""

    file: Path
    start: int
    size: int
    head: bytes  # all of it, if it is short

    @property
    def content(self) -> bytes:
        if self.size == len(self.head):
            return self.head
        with self.file.open("rb") as file:
            file.seek(self.start)
            return file.read(self.size)

    @property
    def number(self) -> int:
        return int.from_bytes(self.content, "little", signed=True)

    @property
    def int32(self) -> int:
        return int.from_bytes(self.content[:4], "little", signed=True)

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")

    @property
    def wide_text(self) -> str:
        return self.content.decode("utf-16-le", "replace")


_SHORT = 256


def records_in(path: Path) -> Iterator[tuple[str, list[RecordField]]]:
    """Yield the name and the fields of each record, but for a last one that a crash has torn."""
    if not path.stat().st_size:
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        fields, start = list[RecordField](), 0
        while (start := start + 8) <= len(data):
            size = int.from_bytes(data[start - 8 : start], "little", signed=True)
            if size == END and fields:
                yield fields[0].text, fields[1:]
                fields = []
            elif size < 0:
                return
            else:
                head = data[start : start + size] if size <= _SHORT else b""
                fields.append(RecordField(path, start, size, head))
                start += size
