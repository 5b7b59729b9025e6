"""The cache folder: where it is, who is using it, and clearing it. See cache/README.md."""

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

from ..._util import files
from ..._util.errors import InputError, MachineError

FORMAT = 1
_LONGEST_ROOT = 130


def default_root() -> Path:
    return platformdirs.user_cache_path("dmlbisect", appauthor=False, opinion=False)


@dataclass(frozen=True)
class Cache:
    root: Path
    behind: "Cache | None" = None  # a read-only one, from which all that it holds is taken

    @classmethod
    def at(cls, folder: str | Path | None = None) -> "Cache":
        return cls(Path(folder or os.environ.get("DMLBISECT_CACHE") or default_root()).resolve())

    def writable(self) -> "Cache":
        """This one. If it is read-only, the user's own with this one behind it."""
        if sys.platform == "win32" and len(str(self.root)) > _LONGEST_ROOT:
            raise InputError(
                f"The cache's path is over {_LONGEST_ROOT} characters, and Windows loads no DLL "
                f"from that deep: {self.root}.\nName a shorter one with --cache or DMLBISECT_CACHE."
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
        """Holds all that is ours, so `root` may be a folder that has other things in it."""
        return self.root / f"dmlbisect-{FORMAT}"

    @contextmanager
    def in_use(self) -> Iterator[Path]:
        """Keeps the cache from being cleared, and yields a private scratch folder in it."""
        scratch = self.home / "scratch" / secrets.token_hex(4)
        lease = FileLock(scratch.with_suffix(".lock"))
        with self._gate():
            self._sweep()
            scratch.mkdir(parents=True)
            lease.acquire()
        try:
            yield scratch
        finally:
            lease.release()
            with self._gate():
                self._sweep()

    def clear(self, keep: tuple[Path, ...] = ()) -> None:
        if not self.home.is_dir():
            return
        with self._gate():
            if self._sweep():
                raise MachineError(
                    f"Another dmlbisect is using the cache in {self.root}.\n"
                    "Clear it when that one has ended."
                )
            doomed = [p for p in self.home.iterdir() if p not in keep and p.name != "gate.lock"]
            for path in doomed:
                # Renamed first, so that a clear that is cut short leaves nothing half there.
                trash = path.with_name(f"{secrets.token_hex(4)}.part")
                files.rename(path, trash)
                files.remove(trash)

    @contextmanager
    def _gate(self) -> Iterator[None]:
        gate = FileLock(self.home / "gate.lock")
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            gate.acquire()
        except OSError as error:
            raise MachineError(
                f"The cache in {self.root} can't be written: {error.strerror}.\n"
                "Name another folder with --cache or DMLBISECT_CACHE."
            ) from None
        try:
            yield
        finally:
            gate.release()

    def _sweep(self) -> int:
        """Removes the scratch folders of runs that have ended. Returns how many are in use."""
        busy = 0
        for scratch in {path.with_suffix("") for path in (self.home / "scratch").glob("*")}:
            try:
                with FileLock(scratch.with_suffix(".lock"), timeout=0):
                    files.remove(scratch)
                files.remove(scratch.with_suffix(".lock"))
            except Timeout:
                busy += 1
        return busy
