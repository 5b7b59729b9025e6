"""Writes files where the user may have others, and loses none of those.

The cache holds a mark for each file that was written. One with no such mark, because it is the
user's own or was edited since, is kept under another name.
"""

import glob
import io
import itertools
import os
import shutil
import tempfile
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from ..._util import Progress, files
from .cache import Cache


def write_carefully(cache: Cache, progress: Progress, path: Path, content: bytes) -> None:
    for note in write_together({path: io.BytesIO(content)}, cache, progress):
        progress.say(note)


def write_together(sources: Mapping[Path, BinaryIO], cache: Cache, progress: Progress) -> list[str]:
    """Write files of which the first needs the others. Return a note on each that was kept.

    None gets its name until all are whole, and two commands take turns.
    """
    first, *others = sources
    name = files.text_digest(Path.home(), _spelt(first))[:32]
    lock = Path(tempfile.gettempdir(), f"dmlbisect-{name}.lock")
    # The stack ends in reverse order, so the first file gets its name last.
    with files.locked(lock, str(first), progress), ExitStack() as stack:
        digests = {path: _written(source, path, stack) for path, source in sources.items()}
        present = {path: files.digest(path) for path in sources if path.is_file()}
        is_foreign = any(
            digest != digests[path] and not _mark(cache, path, digest).exists()
            for path, digest in present.items()
        )
        notes = _kept(present) if is_foreign else []
        for path, digest in digests.items():
            files.write(_mark(cache, path, digest), b"")
        if others:
            files.remove(first)  # An earlier model must never meet the new weights.
    return notes


def _written(source: BinaryIO, path: Path, stack: ExitStack) -> str:
    """Write a file that gets its name when the stack ends, and return its digest."""
    for leftover in path.parent.glob(f"{glob.escape(path.name)}.??????.part"):
        files.remove(leftover)
    with (partial := stack.enter_context(files.replacing(path))).open("wb") as copy:
        shutil.copyfileobj(source, copy)
        copy.flush()
        os.fsync(copy.fileno())
    return files.digest(partial)


def _kept(paths: Collection[Path]) -> list[str]:
    """Copy files that belong together to free names with one ending."""
    endings = (f".{number}.bak" for number in itertools.count(1))
    ending = next(e for e in endings if not any(os.path.lexists(f"{path}{e}") for path in paths))
    for path in paths:
        with files.replacing(Path(f"{path}{ending}")) as copy:
            files.link_or_copy(path, copy)
    return [
        f"{path} was there already, and not as dmlbisect had left it. It is kept as {path}{ending}."
        for path in paths
    ]


def _mark(cache: Cache, path: Path, digest: str) -> Path:
    return cache.home / "written" / files.text_digest(_spelt(path), digest)


def _spelt(path: Path) -> str:
    return os.path.normcase(path.parent.resolve() / path.name)
