"""Hash files, and write files and folders atomically."""

import hashlib
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from .progress import Progress


def digest(path: Path, algorithm: str = "sha256") -> str:
    state = hashlib.new(algorithm)
    with path.open("rb") as file:
        while piece := file.read(1 << 20):
            state.update(piece)
    return state.hexdigest()


def holds(path: Path, sha256: str) -> bool:
    return path.is_file() and digest(path) == sha256


def bytes_digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()


def text_digest(*parts: object) -> str:
    return bytes_digest("\0".join(map(str, parts)).encode(errors="backslashreplace"))


def rename(source: Path, target: Path) -> None:
    """Call `os.replace`, and retry while a virus scanner holds the new file open."""
    for pause in (0.05, 0.2, 0.5, 1, 2):
        try:
            return os.replace(source, target)
        except PermissionError:
            time.sleep(pause)
    return os.replace(source, target)


@contextmanager
def writing(target: Path) -> Iterator[None]:
    """Name `target` in an error that names no file, as that of a full disk does."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(target)
        raise


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{target.name}.{secrets.token_hex(3)}.part")
    try:
        with writing(target):
            yield partial
        rename(partial, target)
    finally:
        remove(partial)


def write(target: Path, content: bytes, *, like: Path | None = None) -> None:
    """The file gets the permissions of `like`."""
    with replacing(target) as partial, partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
        if like:
            shutil.copymode(like, partial)


def remove(path: Path) -> None:
    """Remove a file or a folder, leaving any files in the folder that can't be deleted."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def disk_use(folder: Path) -> int:
    """Return the size of `folder` in bytes, counting hard links once."""
    found = (os.lstat(Path(top, name)) for top, _, names in os.walk(folder) for name in names)
    return sum({(s.st_dev, s.st_ino): s.st_size for s in found}.values())


@contextmanager
def locked(path: Path, what: str, progress: Progress) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        held = lock.acquire(timeout=2)
    except Timeout:
        progress.say(f"Waiting for another dmlbisect, which is using {what}.")
        held = lock.acquire()
    with held:
        yield


def build_once(
    target: Path,
    build: Callable[[Path], object],
    progress: Progress,
    is_complete: Callable[[Path], bool] = Path.is_dir,
) -> Path:
    """Build the folder `target` unless it `is_complete`, once among all concurrent processes."""
    if not is_complete(target):
        with locked(target.with_name(f"{target.name}.lock"), str(target), progress):
            if not is_complete(target):
                for stale in [target, *target.parent.glob(f"{target.name}.??????.part")]:
                    remove(stale)
                with replacing(target) as partial:
                    partial.mkdir()
                    build(partial)
    return target


def keep_out_of_git(folder: Path) -> None:
    if not (file := folder / ".gitignore").exists():
        write(file, b"*\n")
