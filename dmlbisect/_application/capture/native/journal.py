"""Reads the journals that recorder.c wrote, and records them as a Python program's sessions are."""

import copy
import json
import math
import mmap
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...._env.host.choice import local_path
from ...._util import files
from ...._worker.c_values import BFLOAT16
from ...._worker.feeds import DTYPES
from ...._worker.protocol import DIRECTML
from ..recorder import ADAPTER_NOTE, Recording, Store

COPY = "copy.json"  # the application's folder, and the copy of it that ran
_END = 2**64 - 1
_LEVELS = {0: "DISABLE_ALL", 1: "ENABLE_BASIC", 2: "ENABLE_EXTENDED", 3: "ENABLE_LAYOUT"}
_MINIMUM_POWER = 2


def replay_journals(recordings: Path) -> None:
    store = Store(str(recordings))
    places = json.loads(file.read_bytes()) if (file := recordings / COPY).is_file() else None

    def original(path: Path) -> Path:
        """Return the application's own file in place of the copy's, unless the program made it."""
        if not (places and path.is_relative_to(places["copy"])):
            return path
        own = Path(places["original"]) / path.relative_to(places["copy"])
        return own if own.exists() else path

    for journal in sorted(recordings.glob("*.calls")):
        replay = _Replay(store, original)
        for name, *fields in _records(journal):
            replay.take(name.decode(), fields)
        files.remove(journal)


def _records(journal: Path) -> Iterator[list[bytes]]:
    """Yield the fields of each record, but for a last one that a crash has torn."""
    if not journal.stat().st_size:
        return
    with journal.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        fields: list[bytes] = []
        while len(length := data.read(8)) == 8:
            if _number(length) == _END:
                yield fields
                fields = []
            else:
                fields.append(data.read(min(_number(length), len(data))))


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _int32(data: bytes) -> int:
    return int.from_bytes(data[:4], "little", signed=True)


def _new_facts() -> dict[str, Any]:
    mappings: dict[str, Any] = {name: {} for name in ("config", "free_dims", "denotations")}
    return mappings | {
        "unrecorded": [],
        "optimisation": None,
        "providers": [],
        "provider_options": {},
    }


@dataclass
class _Replay:
    store: Store
    original: Callable[[Path], Path]
    version: str = ""
    options: dict[bytes, dict[str, Any]] = field(default_factory=lambda: defaultdict(_new_facts))
    models: dict[bytes, bytes] = field(default_factory=dict)  # by the recorder's hash
    sessions: dict[bytes, Recording] = field(default_factory=dict)
    last_feeds: dict[bytes, Path | None] = field(default_factory=dict)
    inputs: list[list[bytes]] = field(default_factory=list)
    outputs: list[list[bytes]] = field(default_factory=list)

    def take(self, name: str, fields: list[bytes]) -> None:
        match name:
            case "version":
                self.version = fields[0].decode()
            case "adapter":
                self.store.note(ADAPTER_NOTE)
            case "session":
                self._open(*fields)
            case "input" | "output":
                (self.inputs if name == "input" else self.outputs).append(fields)
            case "feed":
                self._feed(*fields)
                self.inputs, self.outputs = [], []
            case "refused":
                if file := self.last_feeds.pop(fields[0], None):
                    self.sessions[fields[0]].forget(file)
            case "overlap":
                if recording := self.sessions.get(fields[0]):
                    recording.overlap(_number(fields[1]), _number(fields[2]))
            case _:
                self._set(name, *fields)

    def _set(self, name: str, handle: bytes, *given: bytes) -> None:
        facts, texts = self.options[handle], [each.decode(errors="replace") for each in given]
        match name:
            case "release":
                del self.options[handle]
            case "clone":
                self.options[given[0]] = copy.deepcopy(facts)
            case "optimisation":
                facts[name] = f"ORT_{_LEVELS.get(_int32(given[0]), 'ENABLE_ALL')}"
            case "config":
                facts[name][texts[0]] = texts[1]
            case "free_dims" | "denotations":
                facts[name][texts[0]] = _number(given[1])
            case "saves":
                facts[name] = True
            case "directml":
                facts["providers"].append(DIRECTML)
                if (adapter := _int32(given[0])) >= 0:
                    facts["provider_options"]["device_id"] = str(adapter)
                elif _int32(given[1]) == _MINIMUM_POWER:
                    facts["provider_options"]["performance_preference"] = "minimum_power"
            case "provider":
                is_directml = texts[0].lower().startswith("dml")
                facts["providers"].append(DIRECTML if is_directml else texts[0])
                if is_directml:
                    facts["provider_options"] |= zip(texts[1::2], texts[2::2], strict=True)
            case _:
                facts["unrecorded"] = sorted({*facts["unrecorded"], name})

    def _open(self, number: bytes, options: bytes, path: bytes, key: bytes, model: bytes) -> None:
        source = self.original(local_path(path.decode("utf-16-le", "replace"))) if path else None
        if not (model := self.models.setdefault(key, model)):
            name = source.name if source else "A model that was given as bytes"
            self.store.note(f"{name} was not recorded: {self.store.why_full()}.")
            return
        facts = copy.deepcopy(self.options[options]) | {"onnxruntime": self.version}
        self.sessions[number] = Recording(self.store, model, facts, source)

    def _feed(self, number: bytes, bound: bytes, fits: bytes) -> None:
        if not ((recording := self.sessions.get(number)) and recording.folder.is_dir()):
            return
        fed = {address: name.decode() for name, _, _, address, *_ in self.inputs if any(address)}
        recording.share({name.decode(): fed[at] for name, at, _ in self.outputs if at in fed})
        on_gpu = [each[4] for each in self.inputs] + [each[2] for each in self.outputs]
        try:
            if not any(fits):
                raise OSError(self.store.why_full())
            feed = {each[0].decode(): _array(*each) for each in self.inputs}
            self.last_feeds[number] = recording.add(feed, any(map(any, [bound, *on_gpu])), set())
        except OSError as error:
            self.store.note(f"A feed was not recorded: {error}.", recording.folder)


def _array(name: bytes, kind: bytes, sizes: bytes, _: bytes, on_gpu: bytes, data: bytes) -> Any:
    shape = np.frombuffer(sizes, np.int64).tolist()
    if not (dtype := DTYPES.get(_number(kind))):
        raise OSError(f"its input {name.decode()!r} is no tensor of numbers")
    if not data and math.prod(shape):
        where = "the GPU's" if any(on_gpu) else "another device's"
        raise OSError(f"its input {name.decode()!r} is in {where} memory, and could not be read")
    array = np.frombuffer(data, dtype).reshape(shape)
    return (array.astype(np.uint32) << 16).view(np.float32) if _number(kind) == BFLOAT16 else array
