"""Puts a cured model in the place of an application's file, and takes that back.

Only one rename changes what the application loads. All that the cured model needs, and all that an
undo needs, is written before it. So a kill at any time leaves the application whole.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from ..._env.workspace import file_errors_explained
from ..._model import weights
from ..._model.model import read_model
from ..._util import InputError, files
from ..._util.stored import read_stored, write_stored

FORMAT = 1
FOLDER = ".dmlbisect-originals"  # No name in it ends in .onnx, or a program might load that.
_ADVICE = "Rename the .original file beside it to the model's name by hand."


@dataclass(frozen=True)
class Replaced:
    """docs/formats.md describes each field."""

    original: str
    cured: tuple[str, ...] = ()
    weights: tuple[str, ...] = ()


@dataclass(frozen=True)
class Undone:
    restored: list[str]
    notes: list[str]


class ModelFile:
    """A file that an application loads."""

    def __init__(self, path: Path) -> None:
        self.path, self._folder = path, path.parent / FOLDER
        self._record = self._folder / f"{path.name}.json"

    @property
    def is_cured(self) -> bool:
        return bool((known := self._known()) and self._current() in known.cured)

    def put(self, cured: Path) -> None:
        """The weights of `cured` get a name that no other model's have."""
        content, name = cured.read_bytes(), None
        if data := next(iter(read_model(cured).parts[1:]), None):
            name = f"{self.path.stem}.{files.digest(data)[:12]}.data"
            weights.point_at(model := onnx.load_from_string(content), name)
            content = model.SerializeToString()
        known = self._known() or Replaced("")
        if not self.is_cured:
            known = replace(known, original=self._kept())
        known = replace(known, cured=(*known.cured, files.bytes_digest(content)))
        is_new = name and (name in known.weights or not self.path.with_name(name).exists())
        if name and is_new:
            known = replace(known, weights=(*dict.fromkeys([*known.weights, name]),))
        write_stored(self._record, known, FORMAT)
        if data and name and not self.path.with_name(name).exists():
            with files.replacing(self.path.with_name(name)) as partial:
                shutil.copyfile(data, partial)
        self.write(content)

    def write(self, content: bytes) -> None:
        files.write(self.path, content, like=self.path)

    def restore(self) -> str:
        """Put the original back. Return why not, if the file is no longer ours to replace."""
        if not (known := self._known()):
            return ""
        backup, current = self._backup(known.original), self._current()
        if current in known.cured or current is None:
            if not (backup.is_symlink() or files.holds(backup, known.original)):
                return f"{self.path} was left as it is: its original, {backup}, is damaged or gone."
            files.rename(backup, self.path)
        elif current != known.original:
            return f"{self.path} has been changed since, and was left. Its original is {backup}."
        files.remove(backup)
        for name in (Path(each).name for each in known.weights):
            files.remove(self.path.with_name(name))
        for leftover in self._leftovers(known):
            files.remove(leftover)
        files.remove(self._record)
        with suppress(OSError):
            self._folder.rmdir()
        return ""

    def _leftovers(self, known: Replaced) -> Iterator[Path]:
        """Yield the partial files of a `put` that was killed."""
        names = {self.path.name, self._record.name, self._backup(known.original).name}
        for folder in (self.path.parent, self._folder):
            for file in folder.glob("*.??????.part"):
                if file.name.rsplit(".", 2)[0] in {*names, *known.weights}:
                    yield file

    def _kept(self) -> str:
        """Keep the file as the original, and return its digest. A link stays a link."""
        with files.replacing(self._backup(digest := files.digest(self.path))) as partial:
            if self.path.is_symlink():
                partial.symlink_to(os.readlink(self.path))
            else:
                files.link_or_copy(self.path, partial)
        return digest

    def _backup(self, digest: str) -> Path:
        return self._folder / f"{self.path.name}.{digest[:12]}.original"

    def _current(self) -> str | None:
        return files.digest(self.path) if self.path.is_file() else None

    def _known(self) -> Replaced | None:
        if not self._record.is_file():
            return None
        return read_stored(self._record, Replaced, FORMAT, "record of `fix --apply`", _ADVICE)


def undo(folder: Path) -> Undone:
    if not folder.is_dir():
        raise InputError(f"--undo {folder} is no folder.\nName one that holds the cured models.")
    undone = Undone([], [])
    with file_errors_explained():
        for top in [Path(top) for top, inner, _ in os.walk(folder) if FOLDER in inner]:
            for record in sorted((top / FOLDER).glob("*.json")):
                file = ModelFile(top / record.stem)
                if why_not := file.restore():
                    undone.notes.append(why_not)
                else:
                    undone.restored.append(str(file.path))
    return undone
