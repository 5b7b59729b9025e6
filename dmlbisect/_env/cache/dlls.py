"""Store DLLs by their SHA-256, with an index of the package that each came from."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ..._util import Version, files
from .cache import FORMAT, Cache


@dataclass(frozen=True)
class Dll:
    version: Version
    sha256: str
    path: Path


@dataclass(frozen=True)
class Entry:
    key: str  # identifies one package of one source
    version: str
    sha256: str
    source: str
    published: str | None
    check: str  # what the package was checked against
    format: int = FORMAT


RANGED = "crc32 of a range"  # This check does not cover the package's hash.
_LICENCE = "LICENSE.txt"
_ENTRY = TypeAdapter(Entry)


def licence_beside(dll: Path) -> Path | None:
    file = dll.with_name(_LICENCE)
    return file if file.is_file() else None


class DllStore:
    def __init__(self, cache: Cache) -> None:
        self._dlls = cache.home / "dlls"
        self._index = cache.home / "index"
        self._behind = DllStore(cache.behind) if cache.behind else None

    def add(self, file: Path, version: Version, licence: Path | None = None) -> Dll:
        """Copy `file` into the cache, so that no later change to it can affect a trial."""
        sha256 = files.digest(file)
        dll = Dll(version, sha256, self.path(sha256))
        if not files.holds(dll.path, sha256):
            with files.replacing(dll.path) as partial:
                shutil.copyfile(file, partial)
        if licence:
            files.write(dll.path.with_name(_LICENCE), licence.read_bytes())
        return dll

    def path(self, sha256: str) -> Path:
        return self._dlls / sha256 / "DirectML.dll"

    def remember(self, entry: Entry) -> None:
        files.write(self._entry_path(entry.key), _ENTRY.dump_json(entry, indent=1))

    def recall(self, key: str, *, ranged: bool = True) -> Dll | None:
        """Return the intact DLL under `key`. A DLL from a range request needs `ranged`."""
        entry = self._read(self._entry_path(key))
        entry = entry if entry and (ranged or entry.check != RANGED) else None
        if entry and files.holds(self.path(entry.sha256), entry.sha256):
            return Dll(Version.parse(entry.version), entry.sha256, self.path(entry.sha256))
        return self._behind.recall(key, ranged=ranged) if self._behind else None

    def entries(self) -> list[Entry]:
        found = filter(None, map(self._read, sorted(self._index.glob("*.json"))))
        behind = self._behind.entries() if self._behind else []
        return sorted([*found, *behind], key=lambda entry: Version.parse(entry.version))

    def check_of(self, sha256: str) -> str | None:
        """Return the strongest integrity check that any package with this DLL has passed."""
        checks = [entry.check for entry in self.entries() if entry.sha256 == sha256]
        return min(checks, key=lambda c: (c == RANGED, not c.startswith("sha")), default=None)

    def lock_path(self, key: str) -> Path:
        return self._entry_path(key).with_suffix(".lock")

    def _entry_path(self, key: str) -> Path:
        return self._index / f"{key}.json"

    def _read(self, path: Path) -> Entry | None:
        try:
            entry = _ENTRY.validate_json(path.read_bytes())
        except (OSError, ValidationError):
            return None
        return entry if Version.find(entry.version) and self.path(entry.sha256).is_file() else None
