"""Identify a DLL so that it can be recognised on any machine."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._util import files
from ..pe import UnusableDll, code_digest, dll_version
from .dlls import Dll, DllStore


@dataclass(frozen=True)
class Release:
    version: str
    sha256: str
    code_sha256: str  # the same for copies that differ only in their signature
    source: str | None  # a --source that works on other machines too
    check: str | None = None  # what its package was checked against


def release_of(dll: Dll, store: DllStore, known: Sequence[Release] = ()) -> Release:
    """Describe a DLL, and hash its code unless it is among the `known` releases."""
    sources = [e.source.partition(" ")[0] for e in store.entries() if e.sha256 == dll.sha256]
    public = [source for source in sources if source in ("nuget", "pypi")]
    feeds = [source for source in sources if source.startswith(("http://", "https://"))]
    source = next(iter(public + feeds), None)
    code = next((each.code_sha256 for each in known if each.sha256 == dll.sha256), None)
    code = code or code_digest(dll.path)
    return Release(str(dll.version), dll.sha256, code, source, store.check_of(dll.sha256))


def is_copy_of(file: Path, release: Release) -> bool:
    """Return whether `file` is the DLL of `release`, ignoring its signature."""
    try:
        return file.is_file() and (
            files.digest(file) == release.sha256
            or (bool(dll_version(file)) and code_digest(file) == release.code_sha256)
        )
    except UnusableDll:
        return False


def describe(file: Path) -> str:
    if not file.is_file():
        return "no DirectML.dll"
    try:
        what = f"DirectML {dll_version(file)}"
    except UnusableDll as problem:
        what = f"a file that {problem}"
    return f"{what} (SHA-256 {files.digest(file)[:16]}...)"
