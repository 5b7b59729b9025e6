"""The folder of a run of several models, which holds one run folder for each."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..._util import InputError, Progress, files
from ..._util.paths import usable
from ..._util.stored import read_stored, write_stored
from .folder import MODELS, SEVERAL, RunFolder
from .records import FORMAT

RESULT = "result.json"
_AGAIN = "Run the same `dmlbisect run` again to finish it."


@dataclass(frozen=True)
class ModelEntry:
    name: str
    model: str
    error: str = ""  # why it has no run folder with an answer
    known_faults: tuple[str, ...] = ()  # the ids of those that may be what its answer is about


@dataclass(frozen=True)
class SeveralRecord:
    entries: tuple[ModelEntry, ...] = ()
    recommended: str | None = None
    onnxruntime: str | None = None  # under which that release is good for all
    headline: str = ""


def is_a_run(path: Path) -> bool:
    return RunFolder.is_at(path) or is_several(path)


def is_several(path: Path) -> bool:
    return usable(path / SEVERAL).is_file()


@contextmanager
def open_several(path: Path, progress: Progress) -> Iterator[Path]:
    """Claim and lock the folder, unless that would put someone's files at risk."""
    path = usable(path, 160).resolve()
    if not is_several(path):
        for name in (MODELS, RESULT, "report.md", "report.html", "issues"):
            if (path / name).exists():
                raise InputError(
                    f"{path} is no run of several models, and already holds {name}.\n"
                    "Name a new or empty folder with --out."
                )
    with files.locked(path / "dmlbisect.lock", f"the run folder {path}", progress):
        conclude_several(path, SeveralRecord())
        files.remove(path / RESULT)
        yield path


def conclude_several(path: Path, record: SeveralRecord) -> None:
    write_stored(path / SEVERAL, record, FORMAT)


def read_several(path: Path) -> SeveralRecord:
    record = read_stored(usable(path / SEVERAL), SeveralRecord, FORMAT, "list of models", _AGAIN)
    if not record.entries:
        raise InputError(f"No run has finished in {path}.\n{_AGAIN}")
    return record


def folders_in(path: Path, progress: Progress | None = None) -> dict[str, RunFolder]:
    """Return the run folder of each model that has an answer, by its name."""
    names = [entry.name for entry in read_several(path).entries if not entry.error]
    return {name: RunFolder.read(path / MODELS / Path(name).name, progress) for name in names}
