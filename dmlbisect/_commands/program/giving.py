"""Gives a program its cures: in the place of its files, or else through the recorder."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from ..._application.capture import cures
from ..._application.capture.capture import UserProgram
from ..._application.session_file import SessionFile, beside
from ..._formats.cure import FixResult
from ..._util import Progress, files
from .originals import ModelFile

_LEVEL = "graph_optimization_level"
_LEVELS = {name: str(number) for number, name in cures.LEVEL_NAMES.items()}
_OF_THE_PROGRAM = (cures.LOCK, cures.KEEP_NEWEST)
_MOST_FOLDERS = 20_000  # in which the file of a model that was given as bytes is sought


def can_be_given(result: FixResult) -> bool:
    """The recorder can't give another runtime, DLL or buffer, nor an option of the provider."""
    return all("." in name or name in (_LEVEL, *_OF_THE_PROGRAM) for name in result.session)


@dataclass
class Giving:
    program: UserProgram
    applies: bool
    progress: Progress
    through_recorder: dict[str, dict[str, str]] = field(default_factory=dict)
    # Each file that was replaced, with a copy of what it held if that was an earlier cure.
    applied: dict[Path, Path | None] = field(default_factory=dict)
    # For each cure: the key or the digest by which a later recording shows it, and its name.
    marks: dict[object, tuple[str, str]] = field(default_factory=dict)

    def give(self, model: Path, about: SessionFile, result: FixResult) -> None:
        """`model` is the capture's copy of what the program loaded."""
        assert about.recorded
        settings = {n: value for n, value in result.session.items() if n not in _OF_THE_PROGRAM}
        for name in result.session.keys() & _OF_THE_PROGRAM:
            self.through_recorder.setdefault(cures.PROGRAM, {})[name] = "1"
        is_only_a_file = result.model and not settings
        is_first = about.recorded.key not in self.through_recorder
        if self.applies and is_only_a_file and is_first and self._applied(model, about, result):
            return
        self.marks[about.recorded.key] = about.recorded.key, model.stem
        if level := settings.pop(_LEVEL, None):
            settings[cures.LEVEL] = _LEVELS[level]
        if result.model:
            settings[cures.FILE] = str(Path(result.model).absolute())
        if settings:
            self.through_recorder.setdefault(about.recorded.key, {}).update(settings)

    def take_back(self) -> None:
        for path, earlier in self.applied.items():
            if earlier:
                ModelFile(path).write(earlier.read_bytes())
            elif why_not := ModelFile(path).restore():
                self.progress.say(why_not)
        self.applied.clear()

    def _applied(self, model: Path, about: SessionFile, result: FixResult) -> bool:
        assert result.model
        assert about.recorded
        digest = about.recorded.model_sha256
        if not (path := Path(about.source) if about.source else self._file_like(model, digest)):
            self.progress.say(f"{model.name} was given as bytes, and no one file holds those.")
            return False
        file = ModelFile(path)
        if not (files.holds(path, digest) or path in self.applied):
            self.progress.say(f"{path} is gone or has changed, so its cure can't be put there.")
            return False
        earlier = self.applied.get(path, model if file.is_cured else None)
        try:
            self.applied[path] = earlier
            file.put(Path(result.model))
        except OSError as error:
            self.progress.say(
                f"{path} can't be replaced: {error.strerror}. Close any program that uses it, and "
                "check that you may write there."
            )
            if not earlier:
                with suppress(OSError):
                    file.restore()
            del self.applied[path]
            return False
        self.marks[path] = files.digest(path), model.stem
        return True

    def _file_like(self, model: Path, digest: str) -> Path | None:
        size = model.stat().st_size
        found = {
            file.resolve()
            for file in self._files_nearby()
            if os.path.isfile(file) and file.stat().st_size == size
            if not beside(file, ".session.json").exists() and files.holds(file, digest)
        }
        return found.pop() if len(found) == 1 else None

    def _files_nearby(self) -> Iterator[Path]:
        """Yield the program's arguments, and the files in its folder or else the current one."""
        yield from (Path(word.rpartition("=")[2]) for word in self.program.words)
        for top, inner, names in islice(os.walk(self.program.folder or Path.cwd()), _MOST_FOLDERS):
            inner[:] = [name for name in inner if not name.startswith(".")]
            yield from (Path(top, name) for name in names)
