"""Reads the files of calls, and keeps a native program's sessions as a Python program's are."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..._env.host.choice import local_path
from ..._util import InputError
from ..._worker.feeds import DTYPES
from ..._worker.protocol import DIRECTML
from .cures import LEVEL_NAMES
from .records import RecordField, records_in
from .store import ADAPTER_NOTE, Recording, Store, name_of
from .writer import CALLS

_MINIMUM_POWER = 2


@dataclass
class Life:
    """One session in one process, from its making to its release."""

    process: str
    number: int
    folder: Path  # that of its recording
    made: int
    library: str = ""  # the onnxruntime DLL of a native program
    dll: str = ""  # the DirectML.dll that its process had loaded
    was_opened: bool = False  # whether its making came to an end, if only with an `error`
    error: str = ""
    fell_back: bool = False  # whether it was asked for DirectML, and got only the CPU
    released: int | None = None
    threads: list[int] = field(default_factory=list)  # those that ran it

    @property
    def name(self) -> str:
        return f"{self.process}/{self.number}"


def lives_in(recordings: Path) -> list[Life]:
    store, lives = Store(str(recordings)), list[Life]()
    for journal in sorted(recordings.glob(f"*{CALLS}")):
        replay = _Replay(store, journal.stem)
        for name, fields in records_in(journal):
            replay.take(name, fields)
        lives += replay.lives.values()
    return lives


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
    process: str
    version: str = ""
    library: str = ""
    lives: dict[int, Life] = field(default_factory=dict)
    options: dict[int, dict[str, Any]] = field(default_factory=lambda: defaultdict(_new_facts))
    models: dict[int, RecordField] = field(default_factory=dict)  # by the recorder's key
    recordings: dict[int, Recording] = field(default_factory=dict)
    shared: dict[int, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))

    def take(self, name: str, fields: Sequence[RecordField]) -> None:
        match name:
            case "version" if not fields[1:]:
                raise InputError(
                    f"dmlbisect 0.1 left the recording in {self.store.folder} unfinished.\n"
                    "Capture the program again, or have that release `check` the folder once."
                )
            case "version":
                self.version, self.library = fields[0].text, fields[1].wide_text
            case "passed over":
                self.store.note(
                    f"{fields[1].wide_text} (onnxruntime {fields[0].text}) was not recorded. It "
                    "has no DirectML, or is older than 1.12, or is its process's second runtime."
                )
            case "adapter":
                self.store.note(ADAPTER_NOTE)
            case "session":
                self._open(*fields)
            case "opening":
                number, time, folder = fields[0].number, fields[1].number, fields[2].text
                self.lives[number] = Life(self.process, number, self.store.folder / folder, time)
            case "opened" | "fell back" | "closed" | "thread" | "overlap" | "shared" | "unreadable":
                if life := self.lives.get(fields[0].number):
                    self._in_life(name, life, fields[1:])
            case _:
                self._set(name, *fields)

    def _in_life(self, name: str, life: Life, fields: Sequence[RecordField]) -> None:
        match name:
            case "opened":
                life.was_opened, life.error, life.dll = True, fields[0].text, fields[1].wide_text
            case "fell back":
                life.fell_back = True
            case "closed":
                life.released = life.released or fields[0].number
            case "thread" if fields[0].number not in life.threads:
                life.threads.append(fields[0].number)
            case "overlap":
                self.recordings[life.number].overlap(fields[0].number, fields[1].number)
            case "shared":
                self.shared[life.number][fields[0].text] = fields[1].text
                self.recordings[life.number].share(self.shared[life.number])
            case "unreadable":
                why = "is no tensor of numbers"
                why = "is in memory that can't be read" if fields[1].number in DTYPES else why
                self.store.note(f"{fields[0].text!r} was not recorded: it {why}.", life.folder)

    def _set(self, name: str, handle: RecordField, *given: RecordField) -> None:
        facts, texts = self.options[handle.number], [each.text for each in given]
        match name:
            case "release":
                del self.options[handle.number]
            case "clone":
                self.options[given[0].number] = copy.deepcopy(facts)
            case "optimisation":
                facts[name] = LEVEL_NAMES.get(given[0].int32, "ORT_ENABLE_ALL")
            case "config":
                facts[name][texts[0]] = texts[1]
            case "free_dims" | "denotations":
                facts[name][texts[0]] = given[1].number
            case "saves":
                facts[name] = True
            case "directml":
                _add_directml(facts, *given)
            case "provider":
                is_directml = texts[0].lower().startswith("dml")
                facts["providers"].append(DIRECTML if is_directml else texts[0])
                if is_directml:
                    facts["provider_options"] |= zip(texts[1::2], texts[2::2], strict=True)
                    facts["added"] = "by name"
            case _:
                facts["unrecorded"] = sorted({*facts["unrecorded"], name})

    def _open(
        self, number: RecordField, time: RecordField, options: RecordField, *about: RecordField
    ) -> None:
        """The program asked for one model, and may have been given its cure."""
        asked, asked_key, loaded, loaded_key, content, dll = about
        source = str(local_path(asked.wide_text)) if asked.size else None
        if not (model := self.models.setdefault(loaded_key.number, content)).size:
            self.store.note(f"{name_of(source)} was not recorded: {self.store.why_full()}.")
            return
        facts = copy.deepcopy(self.options[options.number])
        facts |= {"onnxruntime": self.version, "source": source}
        facts["key"] = f"{asked_key.number % 2**64:x}"
        home = local_path(loaded.wide_text).parent if loaded.size else None
        recording = Recording(self.store, model.content, facts, home, has_room=True)
        if recording.folder.is_dir():
            self.recordings[number.number] = recording
            made = number.number, recording.folder, time.number, self.library, dll.wide_text
            self.lives[number.number] = Life(self.process, *made)


def _add_directml(
    facts: dict[str, Any], adapter: RecordField, preference: RecordField, queue: RecordField
) -> None:
    facts["providers"].append(DIRECTML)
    if adapter.int32 >= 0:
        facts["provider_options"]["device_id"] = str(adapter.int32)
    elif preference.int32 == _MINIMUM_POWER:
        facts["provider_options"]["performance_preference"] = "minimum_power"
    by_choice = "by index" if adapter.int32 >= 0 else "by preference"
    facts["added"] = "with its own device" if queue.number else by_choice
