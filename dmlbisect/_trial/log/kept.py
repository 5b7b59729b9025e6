"""Keeps the references of `check` and `fix` in the cache, with the work of an unfinished `fix`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..._util import InputError, Progress, files
from .folder import LOCK, RunFolder

_MOST_BYTES = 2_000_000_000
_MOST_FOLDERS = 50
_NO_INPUTS = "no-inputs"


@contextmanager
def kept_folder(home: Path, about: Sequence[object], progress: Progress) -> Iterator[RunFolder]:
    """Open the folder of the work that is `about` this. Those used longest ago make room."""
    with RunFolder.open(home / "work" / files.text_digest(*about)[:16], progress) as folder:
        folder.path.touch()
        files.remove(folder.path / _NO_INPUTS)
        _make_room(folder.path)
        try:
            yield folder
        finally:
            with suppress(OSError):  # The next command tries again.
                _drop_inputs(folder)


def _drop_inputs(folder: RunFolder) -> None:
    folder.drop_inputs()
    (folder.path / _NO_INPUTS).touch()


def _make_room(own: Path) -> None:
    others, size = [], 0
    for path in own.parent.iterdir():
        with suppress(OSError):  # Another command may be removing it.
            others += [(path.stat().st_mtime, path)] if path != own else []
    for number, (_, path) in enumerate(sorted(others, reverse=True), 1):
        with suppress(OSError, Timeout):
            if number >= _MOST_FOLDERS or (size := size + files.disk_use(path)) > _MOST_BYTES:
                with FileLock(path / LOCK, timeout=0):
                    files.remove(path)
                files.remove(path)  # Windows keeps the lock's file until here.
            elif not (path / _NO_INPUTS).exists():  # Its command was killed, or is still running.
                with FileLock(path / LOCK, timeout=0):
                    _drop_inputs(RunFolder(path, Progress()))


def share_work(home: Path, about: Sequence[object], folder: RunFolder) -> None:
    """Take over the work of the last command that was `about` this, and leave word for the next.

    The cache holds only where that command's folder is.
    """
    pointer = home / "last-folders" / files.text_digest(*about)[:32]
    with suppress(OSError, InputError):
        last = Path(os.fsdecode(pointer.read_bytes()))
        if last != folder.path and RunFolder.is_at(last):
            folder.take_over(RunFolder.read(last))
    files.write(pointer, os.fsencode(folder.path))
