"""Keeps the model and the options of each session. The recorder for Python gets a copy of this.

Each session is a folder, which processes share if their model and options are the same.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import mmap
import os
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

LIMIT, SESSION, MODEL, WEIGHTS = "limit", "session.json", "model", "weights"
WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
SHARED = "shared.json"  # the outputs that were bound to the buffer of an input
# The names of such files go on with the runs at once: in all, and in one session.
OVERLAP = "overlap"
ADAPTER_NOTE = "The program turns a LoRA adapter on. It is not recorded, so the model runs without."
_FREE_BYTES = 1 << 28  # This much of the disk is left to the program.
_LOCATION = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")  # as protobuf stores that entry


class Store:
    """The folder of all recordings, with its limit on size."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)
        self._time = 0

    def now(self) -> int:
        """Return the time, and never the same twice, since it puts the recordings in order."""
        self._time = max(time.time_ns(), self._time + 1)
        return self._time

    def limit(self) -> int:
        return int((self.folder / LIMIT).read_text())

    def why_full(self) -> str:
        return f"it would pass the limit of {self.limit() / 1e9:g} GB (--max-size)"

    def room(self) -> int:
        """Return how many more bytes the limit and the disk allow, to all processes together."""
        used = 0
        for top, _, names in os.walk(self.folder):
            for name in names:
                with contextlib.suppress(OSError):  # It may just have been thinned out.
                    used += os.stat(os.path.join(top, name)).st_size
        return min(self.limit() - used, shutil.disk_usage(self.folder).free - _FREE_BYTES)

    def note(self, text: str, folder: Path | None = None) -> None:
        with contextlib.suppress(Exception):
            file = (folder or self.folder) / f"{_digest(text)}.note"
            file.write_text(text, "utf-8", "backslashreplace")


class Recording:
    """The model and the options of one session."""

    def __init__(
        self,
        store: Store,
        model: Path | bytes,
        facts: dict[str, Any],
        home: Path | None,
        *,
        has_room: bool = False,
    ) -> None:
        """`home` is the folder of the model's file. `facts` has the key of its contents."""
        self.folder = store.folder / _digest(facts)
        self._store, self._overlaps, self._shares = store, {(1, 1)}, 0
        try:
            self.folder.mkdir()
        except FileExistsError:
            return
        try:
            home = home or Path(facts["config"].get(WEIGHTS_FOLDER, "."))
            self._keep_model(model, home, has_room)
            (self.folder / SESSION).write_text(json.dumps({**facts, "time": store.now()}))
        except OSError as error:
            shutil.rmtree(self.folder, ignore_errors=True)
            store.note(f"{name_of(facts['source'])} was not recorded: {error}.")

    def overlap(self, in_all: int, in_session: int) -> None:
        if (in_all, in_session) not in self._overlaps:
            self._overlaps.add((in_all, in_session))
            with contextlib.suppress(OSError):
                (self.folder / f"{OVERLAP}-{in_all}-{in_session}").touch()

    def share(self, pairs: dict[str, str]) -> None:
        """Keep the outputs that are bound to the buffer of an input, with those inputs."""
        if len(pairs) > self._shares:
            self._shares = len(pairs)
            (self.folder / SHARED).write_text(json.dumps(pairs))

    def _keep_model(self, model: Path | bytes, home: Path, has_room: bool) -> None:
        with content_of(model) as content:
            size, names = 0 if has_room else len(content), locations_in(content)
        weights = [name for name in names if os.path.isfile(home / name)]
        size += sum((home / name).stat().st_size for name in weights)
        if size and size > self._store.room():
            is_limit = size + _FREE_BYTES < shutil.disk_usage(self.folder).free
            raise OSError(self._store.why_full() if is_limit else "it would fill the disk")
        if isinstance(model, bytes):
            (self.folder / MODEL).write_bytes(model)
        else:
            shutil.copyfile(model, self.folder / MODEL)
        for name in weights:
            (self.folder / WEIGHTS / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(home / name, self.folder / WEIGHTS / name)


def name_of(source: str | None) -> str:
    return PureWindowsPath(source).name if source else "A model that was given as bytes"


@contextlib.contextmanager
def content_of(model: Path | bytes) -> Iterator[Any]:
    if isinstance(model, bytes):
        yield model
    else:
        with model.open("rb") as f, mmap.mmap(f.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield data


def locations_in(content: Any) -> list[str]:
    """Return the files of external weights that a model names, and that lie in its own folder."""
    found = {content[m.end() : m.end() + m[1][0]] for m in _LOCATION.finditer(content)}
    paths = (PureWindowsPath(name.decode(errors="replace")) for name in sorted(found))
    return [path.as_posix() for path in paths if not path.anchor and ".." not in path.parts]


def _digest(*parts: Any) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
