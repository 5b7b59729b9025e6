"""Locate, lock and clear the cache folder. cache/README.md describes its layout."""

import ctypes
import errno
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from ..._util import InputError, MachineError, files

FORMAT = 1
_LONGEST_ROOT = 130  # Windows loads no DLL from much deeper.
_LONGEST_SHORT_ROOT = 99  # A sandbox's deepest file adds 160 characters.


def default_root() -> Path:
    return Path.home() / ".cache" / "dmlbisect" if is_store_python() else _usual_root()


def is_store_python() -> bool:
    """Tell whether this is the Store's Python, whose new files in AppData no other program sees."""
    return "\\windowsapps\\" in sys.base_prefix.lower()


def longest_root() -> int | None:
    if sys.platform != "win32":
        return None
    enabled = getattr(ctypes.WinDLL("ntdll"), "RtlAreLongPathsEnabled", None)
    return _LONGEST_ROOT if enabled and enabled() & 0xFF else _LONGEST_SHORT_ROOT


def _usual_root() -> Path:
    return platformdirs.user_cache_path("dmlbisect", appauthor=False, opinion=False)


@dataclass(frozen=True)
class Cache:
    root: Path
    behind: "Cache | None" = None  # a read-only cache whose contents are used too

    @classmethod
    def at(cls, folder: str | Path | None = None) -> "Cache":
        if named := folder or os.environ.get("DMLBISECT_CACHE"):
            return cls(Path(named).resolve())
        earlier = cls(_usual_root().resolve()) if is_store_python() else None
        return cls(default_root().resolve(), earlier if earlier and earlier.home.is_dir() else None)

    def writable(self) -> "Cache":
        """Return this cache or, if nothing can be made in it, the user's with this as fallback."""
        if (longest := longest_root()) and len(str(self.root)) > longest:
            if self.home.is_dir() and len(str(own := default_root().resolve())) <= longest:
                return Cache(own, self)
            raise InputError(
                f"The cache's path is over {longest} characters, which is too long for the files "
                f"of a sandbox on Windows: {self.root}.\nGive a shorter --cache or DMLBISECT_CACHE."
            )
        try:
            if self.home.is_dir():
                (self.home / "gate.lock").open("ab").close()
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EROFS) and self.root != default_root().resolve():
                return Cache(default_root().resolve(), self)
        return self

    @property
    def homes(self) -> list[Path]:
        return [self.home, *([self.behind.home] if self.behind else [])]

    @property
    def home(self) -> Path:
        """Return the subfolder that dmlbisect owns, since `root` may hold other files too."""
        return self.root / f"dmlbisect-{FORMAT}"

    @contextmanager
    def in_use(self) -> Iterator[Path]:
        """Keep the cache from being cleared, and yield a private scratch folder in it."""
        scratch = self.home / "scratch" / secrets.token_hex(4)
        lease = FileLock(scratch.with_suffix(".lock"))
        with self._locked():
            self._remove_stale_scratch()
            scratch.mkdir(parents=True)
            lease.acquire()
        try:
            yield scratch
        finally:
            lease.release()
            with self._locked():
                self._remove_stale_scratch()

    def clear(self, keep: tuple[Path, ...] = ()) -> None:
        if not self.home.is_dir():
            return
        with self._locked():
            if self._remove_stale_scratch():
                raise MachineError(
                    f"Another dmlbisect is using the cache in {self.root}.\n"
                    "Clear the cache when that command has ended."
                )
            unwanted = [p for p in self.home.iterdir() if p not in keep and p.name != "gate.lock"]
            for path in unwanted:
                # Rename the entry first, so that an interrupted clear leaves no partial entry.
                trash = path.with_name(f"{secrets.token_hex(4)}.part")
                files.rename(path, trash)
                files.remove(trash)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            held = FileLock(self.home / "gate.lock").acquire()
        except OSError as error:
            raise MachineError(
                f"The cache in {self.root} can't be written: {error.strerror}.\n"
                "Name another folder with --cache or DMLBISECT_CACHE."
            ) from None
        with held:
            yield

    def _remove_stale_scratch(self) -> int:
        """Remove the scratch folders of runs that have ended, and count those still in use."""
        busy = 0
        for scratch in {path.with_suffix("") for path in (self.home / "scratch").glob("*")}:
            try:
                with FileLock(scratch.with_suffix(".lock"), timeout=0):
                    files.remove(scratch)
                files.remove(scratch.with_suffix(".lock"))
            except Timeout:
                busy += 1
        return busy
