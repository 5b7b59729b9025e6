"""Reads the DLL and its licence out of a package on a server, and nothing else of it."""

import io
import zipfile
from pathlib import Path

from ..._util import limits
from ..cache.dlls import RANGED
from .http import Http
from .package import DAMAGE, unpack, wanted_members
from .source import Fetched, Unavailable

_TAIL = 1 << 17  # holds a zip's last record, and mostly its whole directory


class _Remote(io.RawIOBase):
    """What is read and has not been fetched is fetched then."""

    def __init__(self, http: Http, url: str, size: int) -> None:
        self._http, self._url, self._size = http, url, size
        self._parts: dict[range, bytes] = {}
        self._at = 0

    def fetch(self, span: range, what: str | None = None) -> None:
        if len(span) > limits.PACKAGE_MEMBER:
            raise Unavailable("a part of the package is too large")
        if span and not self._holding(span):
            self._parts[span] = self._http.part(self._url, span, what)

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max(0, (0, self._at, self._size)[whence] + offset)
        return self._at

    def read(self, size: int = -1) -> bytes:
        span = range(self._at, self._size if size < 0 else min(self._size, self._at + size))
        self.fetch(span)
        self._at += len(span)
        held = self._holding(span) if span else None
        return self._parts[held][span.start - held.start : span.stop - held.start] if held else b""

    def _holding(self, span: range) -> range | None:
        return next((p for p in self._parts if span.start in p and span[-1] in p), None)


def unpack_ranges(http: Http, url: str, size: int, folder: Path, what: str) -> Fetched | None:
    """None if the whole package is to be taken: if the ranges fail, or would save little."""
    remote = _Remote(http, url, size)
    try:
        remote.fetch(range(max(0, size - _TAIL), size))
        with zipfile.ZipFile(remote) as archive:
            starts = [archive.start_dir, *(member.header_offset for member in archive.infolist())]
            dll, licence = (
                range(m.header_offset, min(s for s in starts if s > m.header_offset))
                if m
                else range(0)
                for m in wanted_members(archive)
            )
        if 2 * len(dll) > size:
            return None
        remote.fetch(dll, what)
        remote.fetch(licence)
        return unpack(remote, folder, RANGED)  # type: ignore[arg-type]
    except Unavailable as problem:
        if problem.passing or problem.final:
            raise
    except DAMAGE:
        pass
    return None
