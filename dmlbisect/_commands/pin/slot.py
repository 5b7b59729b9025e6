"""Swaps one DirectML.dll, and keeps the files beside it that are needed to undo the pin.

Only the rename of the DLL into place changes which DLL loads. Everything that an undo needs is
written before that rename, and the saved state is always checked against the DLL that is there.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ..._env.cache.release import is_copy_of
from ..._formats.pinfile import Pin
from ..._util import InputError, files

FORMAT = 1


@dataclass(frozen=True)
class State:
    runtime: str  # the fingerprint of the onnxruntime that the original belongs to
    original: str | None  # the SHA-256 of the original DLL; None where there was no DLL
    pins: tuple[Pin, ...]  # until the last pin is settled, an earlier one may still be in place
    settled: bool
    owns_licence: bool
    format: int = FORMAT


_STATE = TypeAdapter(State)


class Slot:
    def __init__(self, dll: Path, runtime: str) -> None:
        self.dll = dll
        self.licence = dll.with_name("DirectML.LICENSE.txt")  # LICENSE.txt may be the application's
        self.set_aside: Path | None = None  # the backup of a DLL that another program put here
        self._runtime = runtime
        # No name in here ends in .dll, or PyInstaller would collect it.
        self._folder = dll.with_name(".dmlbisect")

    def state(self) -> State | None:
        file = self._folder / "state.json"
        if not file.is_file():
            return None
        with suppress(ValidationError):
            if (state := _STATE.validate_json(file.read_bytes())).format == FORMAT and state.pins:
                return state
        raise InputError(
            f"{file} is damaged, or from a later dmlbisect.\n"
            f"Upgrade dmlbisect, or remove {self._folder} and install onnxruntime again."
        )

    def pinned(self) -> Pin | None:
        """Return the pin whose DLL is in place."""
        state = self.state()
        pins = reversed(state.pins) if state else ()
        return next((pin for pin in pins if is_copy_of(self.dll, pin.directml)), None)

    def original_fits(self, state: State) -> bool:
        """Tell whether the same onnxruntime is installed or, with none, no new DLL has appeared."""
        if state.runtime != self._runtime:
            return False
        return bool(self._runtime or self.pinned() or self._current() == state.original)

    @contextmanager
    def pinning(self, pin: Pin, source: Path, licence: Path | None) -> Iterator[None]:
        """Put the DLL `source` in place, and undo every change if the `with` block raises."""
        self._finish_swap()
        before, current = self.state(), self._current()
        old_licence = self.licence.read_bytes() if self.licence.is_file() else None
        owns_licence = old_licence is None or bool(before and before.owns_licence)
        kept = before if before and self.original_fits(before) else None
        pins = (*(kept.pins if kept else ()), pin)
        state = State(self._runtime, kept.original if kept else current, pins, False, owns_licence)
        try:
            if current:
                _copy(self.dll, self._kept(current))
            if kept:
                self._back_up_foreign_dll(kept)
            self._save(state)
            if owns_licence and licence:
                files.write(self.licence, licence.read_bytes())
            self._put(source)
            yield
        except BaseException:
            self._put(self._kept(current) if current else None, current)
            if owns_licence:
                _set(self.licence, old_licence)
            self._save(before)
            self._tidy()
            raise
        if owns_licence and not licence:
            files.remove(self.licence)

    def settle(self, pin: Pin) -> None:
        state = self.state()
        assert state
        self._save(replace(state, pins=(pin,), settled=True))
        self._tidy()

    def unpin(self) -> bool:
        """Undo the pin, and return whether the original DLL was restored. A stale one never is."""
        self._finish_swap()
        state = self.state()
        if restore := bool(state and self.original_fits(state)):
            assert state
            backup = self._kept(state.original) if state.original else None
            if self._current() != state.original:
                if state.original and not files.holds(self._kept(state.original), state.original):
                    raise InputError(
                        f"The copy of the original DLL is damaged or gone: {backup}.\n"
                        "Install onnxruntime again, then run `dmlbisect unpin` to clean up."
                    )
                self._back_up_foreign_dll(state)
                self._put(backup)
        if state and state.owns_licence and (restore or not self.pinned()):
            files.remove(self.licence)
        self._save(None)
        self._tidy()
        return restore

    def _current(self) -> str | None:
        return files.digest(self.dll) if self.dll.is_file() else None

    def _kept(self, sha256: str) -> Path:
        return self._folder / f"{sha256[:16]}.kept"

    def _back_up_foreign_dll(self, state: State) -> None:
        current = self._current()
        if current and current != state.original and not self.pinned():
            self.set_aside = self.dll.with_name(f"{self.dll.name}.{current[:8]}.replaced")
            _copy(self.dll, self.set_aside)

    def _save(self, state: State | None) -> None:
        _set(self._folder / "state.json", _STATE.dump_json(state, indent=1) if state else None)

    def _put(self, source: Path | None, sha256: str | None = None) -> None:
        """Replace the DLL by a rename, since it may be a hard link into an installer's cache."""
        if sha256 and sha256 == self._current():
            return
        incoming, aside = self._folder / "incoming", self._folder / f"{secrets.token_hex(4)}.used"
        if source is None:
            with suppress(FileNotFoundError):
                files.rename(self.dll, aside)
            return
        _copy(source, incoming)
        try:
            files.rename(incoming, self.dll)
        except PermissionError:
            # Windows lets a loaded DLL be renamed, but not replaced.
            files.rename(self.dll, aside)
            try:
                files.rename(incoming, self.dll)
            finally:
                if not self.dll.exists():
                    files.rename(aside, self.dll)

    def _finish_swap(self) -> None:
        """Complete the swap of a loaded DLL if the process was killed between its two renames."""
        incoming = self._folder / "incoming"
        if not self.dll.exists() and incoming.is_file() and any(self._folder.glob("*.used")):
            files.rename(incoming, self.dll)

    def _tidy(self) -> None:
        state = self.state()
        needed = [self._folder / "state.json"]
        needed += [self._kept(state.original)] if state and state.original else []
        partial = self.dll.parent.glob("DirectML.*.??????.part")
        for path in {*self._folder.glob("*"), *partial} - {*needed}:
            with suppress(OSError):  # a file that is in use is removed by a later call
                path.unlink()
        with suppress(OSError):
            self._folder.rmdir()


def _copy(source: Path, target: Path) -> None:
    files.write(target, source.read_bytes(), like=source)


def _set(file: Path, content: bytes | None) -> None:
    if content is None:
        files.remove(file)
    else:
        files.write(file, content)
