"""Read releases from a flat or hierarchical folder feed, or from NuGet's unpacked packages."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..._util import Version, files
from ..._util.paths import usable
from .package import DLL_MEMBERS, LICENCE, unpack
from .source import PACKAGE, Fetched, Offer, Unavailable


def user_packages(configured: str | None) -> Path:
    folder = os.environ.get("NUGET_PACKAGES") or configured
    return Path(folder) if folder else Path.home() / ".nuget" / "packages"


class FolderFeed:
    def __init__(self, folder: Path) -> None:
        self._folder = usable(folder, room=100).resolve()
        self.name = str(self._folder)

    def offers(self) -> list[Offer]:
        try:
            return list(self._offers())
        except OSError as error:
            raise Unavailable(f"{error.filename}: {error.strerror}") from None

    def _offers(self) -> Iterator[Offer]:
        yield from self._packages_in(self._folder)
        for top in (self._folder, *self._folder.iterdir()):
            if top.name.lower() != PACKAGE or not top.is_dir():
                continue
            for folder in sorted(filter(Path.is_dir, top.iterdir())):
                dll = folder / DLL_MEMBERS[0]
                if dll.is_file() and (version := Version.find(folder.name)):
                    yield Offer(version, self.name, _key(dll), partial(_unpacked, dll, folder))
                yield from self._packages_in(folder)

    def _packages_in(self, folder: Path) -> Iterator[Offer]:
        for file in sorted(filter(Path.is_file, folder.iterdir())):
            name = file.stem.lower()
            is_ours = file.suffix.lower() == ".nupkg" and name.startswith(f"{PACKAGE}.")
            if is_ours and (version := Version.find(name.removeprefix(f"{PACKAGE}."))):
                yield Offer(version, self.name, _key(file), partial(unpack, file))


def _unpacked(dll: Path, package: Path, _: Path) -> Fetched:
    licence = package / LICENCE
    return Fetched(dll, licence if licence.is_file() else None)


def _key(file: Path) -> str:
    """Return a cache key that includes the file's size and time, since a local file can change."""
    state = file.stat()
    return files.text_digest(file, state.st_size, state.st_mtime_ns)
