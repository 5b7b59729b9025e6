"""A run folder: an append-only log, the tensors that it names, and the latest result."""

import errno
import io
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import from_json

from ..._formats.tensor import Stored, Tensor, open_tensor
from ..._util import InputError, MachineError, Progress, files
from ..._util.paths import usable
from ..._util.text import one_line
from ..evidence import Ending
from .answer import AnswerRecord
from .cure import CureRecord, EqualityRecord
from .explanation import CandidateRecord, ExplanationRecord, subject_of
from .layers import LayersRecord
from .records import (
    FORMAT,
    FindingsRecord,
    NoiseRecord,
    OpinionsRecord,
    ReferenceRecord,
    SupersededRecord,
    TrialRecord,
)

Record = Annotated[
    ReferenceRecord
    | OpinionsRecord
    | NoiseRecord
    | FindingsRecord
    | SupersededRecord
    | TrialRecord
    | AnswerRecord
    | LayersRecord
    | CandidateRecord
    | ExplanationRecord
    | EqualityRecord
    | CureRecord,
    Field(discriminator="kind"),
]

Keyed = TypeVar(
    "Keyed",
    ReferenceRecord,
    NoiseRecord,
    OpinionsRecord,
    FindingsRecord,
    EqualityRecord,
    LayersRecord,
)
# What the CPU has computed, and so any later command on the same model and inputs can use.
CpuWork = ReferenceRecord | NoiseRecord | OpinionsRecord | FindingsRecord

SMALL_MODEL, SMALL_INPUTS = Path("explain/small.onnx"), Path("explain/small.npz")
GENERATED, FIRST_INPUTS = "generated-inputs.npz", "first-inputs.npz"
REWRITTEN = Path("explain/rewritten/rewritten.onnx")
CONVERTED = Path("converted/model.onnx")
SEVERAL, MODELS = "dmlbisect-models.json", "models"  # in the folder of a run of several models
LOCK = "dmlbisect.lock"
_MARKER, _LOG, _RESULT, _TENSORS = "dmlbisect.json", "log.jsonl", "result.json", "tensors"
REPORTS = ("report.md", "report.html", "report.zip")
_OURS = (_LOG, _RESULT, _TENSORS, *REPORTS, GENERATED, FIRST_INPUTS)
_DEEPEST = 100  # the longest name inside a run folder
_RECORD: TypeAdapter[Record] = TypeAdapter(Record)


class RunFolder:
    def __init__(self, path: Path, progress: Progress) -> None:
        self.path = path
        self.records = list(self._read_log(progress))

    @classmethod
    @contextmanager
    def open(cls, path: Path, progress: Progress) -> Iterator["RunFolder"]:
        path = usable(path, _DEEPEST).resolve()
        _claim(path)
        with files.locked(path / LOCK, f"the run folder {path}", progress):
            for leftover in (path / _TENSORS).glob("*.part"):
                files.remove(leftover)
            yield cls(path, progress)

    @staticmethod
    def is_at(path: Path) -> bool:
        return usable(path / _MARKER).is_file()

    @staticmethod
    def has_result(path: Path) -> bool:
        return (path / _RESULT).is_file()

    @classmethod
    def read(cls, path: Path, progress: Progress | None = None) -> "RunFolder":
        """Read an existing folder without locking it."""
        if (path / SEVERAL).is_file():
            raise InputError(
                f"{path} is a run of several models.\nGive the folder of one, in {path / MODELS}."
            )
        if not cls.is_at(path):
            raise InputError(
                f"{path} is no run folder.\nGive the folder that `dmlbisect run` names at its end."
            )
        _require_format(path := usable(path, _DEEPEST))
        return cls(path.resolve(), progress or Progress())

    def last(self, kind: type[Keyed], key: str) -> Keyed | None:
        found = (record for record in reversed(self.records) if isinstance(record, kind))
        return next((record for record in found if record.key == key), None)

    def last_answer(self) -> AnswerRecord | None:
        return next((r for r in reversed(self.records) if isinstance(r, AnswerRecord)), None)

    def answer(self) -> AnswerRecord:
        """Return the answer of the last run that finished here."""
        if record := self.last_answer():
            return record
        raise InputError(
            f"No run has finished in {self.path}.\nRun the same `dmlbisect run` again to finish it."
        )

    def explanation(self) -> ExplanationRecord | None:
        """Return the last explanation, if it is about the present answer."""
        found = [record for record in self.records if isinstance(record, ExplanationRecord)]
        return found[-1] if found and found[-1].about == subject_of(self.answer()) else None

    def cure(self) -> CureRecord | None:
        """Return the last cure that `fix` found for the model of the present answer."""
        model = self.answer().result.model_sha256
        found = (record for record in reversed(self.records) if isinstance(record, CureRecord))
        return next((record for record in found if record.model_sha256 == model), None)

    def conclude(self, answer: AnswerRecord) -> None:
        answers = [record for record in self.records if isinstance(record, AnswerRecord)]
        if answers[-1:] != [answer]:
            self.append(answer)
        files.write(self.path / _RESULT, f"{answer.result.to_json()}\n".encode())

    def append(self, record: Record) -> None:
        line = _RECORD.dump_json(record, by_alias=True)
        with files.writing(file := self.path / _LOG), file.open("a+b") as log:
            if log.tell():
                log.seek(-1, os.SEEK_END)
                if log.read(1) != b"\n":  # The last run was killed in mid-line.
                    log.write(b"\n")
            log.write(line + b"\n")
            log.flush()
            os.fsync(log.fileno())
        self.records.append(_RECORD.validate_json(line))  # as a later reader will get it

    def keep_array(self, array: NDArray[Any]) -> str:
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        name = files.bytes_digest(buffer.getbuffer())
        if not self.has([name]):
            files.write(self.tensor_path(name), buffer.getvalue())
        return name

    def keep_file(self, file: Path) -> str:
        name = files.digest(file)
        if not self.has([name]):
            with files.replacing(self.tensor_path(name)) as partial:
                shutil.move(file, partial)
        return name

    def keep_tensor(self, tensor: Tensor) -> str:
        """Keep a tensor, and leave its file where it is."""
        return (
            self._keep_copy(tensor.path) if isinstance(tensor, Stored) else self.keep_array(tensor)
        )

    def _keep_copy(self, file: Path) -> str:
        name = files.digest(file)
        if not self.has([name]):
            with files.replacing(self.tensor_path(name)) as partial:
                files.link_or_copy(file, partial)
        return name

    def take_over(self, other: "RunFolder") -> None:
        """Copy what the CPU has computed for another command, with the outputs that it names."""
        for record in other.records:
            if not isinstance(record, CpuWork) or record in self.records:
                continue
            tensors = [] if isinstance(record, FindingsRecord) else record.tensors
            if isinstance(record, ReferenceRecord):  # This command brings its own inputs.
                tensors = [each.tensor for own in record.outputs for each in own.values()]
            if other.has(tensors):
                for name in {*tensors}:
                    self._keep_copy(other.tensor_path(name))
                self.append(record)

    def keep_outputs(self, ending: Ending, at: Path) -> Ending:
        """Move a worker's outputs here from the folder `at`, and name them by their content."""

        def kept(run: dict[str, str]) -> dict[str, str]:
            return {name: self.keep_file(at / file) for name, file in run.items()}

        report = ending.report
        outputs = [[*map(kept, runs)] for runs in report.outputs]
        variants = [replace(each, outputs=kept(each.outputs)) for each in report.variants]
        return replace(ending, report=replace(report, outputs=outputs, variants=variants))

    def has(self, tensors: Iterable[str]) -> bool:
        return all(files.holds(self.tensor_path(name), name) for name in set(tensors))

    def tensor_path(self, name: str) -> Path:
        return self.path / _TENSORS / f"{name}.npy"

    def array(self, name: str) -> NDArray[Any]:
        array: NDArray[Any] = np.load(self.tensor_path(name), allow_pickle=False)
        return array

    def tensor(self, name: str) -> Tensor:
        return open_tensor(self.tensor_path(name))

    @property
    def has_current_reports(self) -> bool:
        """Tell whether all three reports were written after the last line of the log."""
        reports = [self.path / name for name in REPORTS]
        logged = (self.path / _LOG).stat().st_mtime_ns
        return all(file.is_file() and file.stat().st_mtime_ns > logged for file in reports)

    def keep_only_cpu_work(self) -> None:
        """Drop all other lines of the log, and the tensors that only those name."""
        self.records = [record for record in self.records if isinstance(record, CpuWork)]
        log = b"".join(_RECORD.dump_json(r, by_alias=True) + b"\n" for r in self.records)
        files.write(self.path / _LOG, log)
        named = set(re.findall(r"[0-9a-f]{64}", log.decode()))
        for file in (self.path / _TENSORS).glob("*.npy"):
            if file.stem not in named:
                files.remove(file)

    def drop_inputs(self) -> None:
        """Remove the tensors of inputs. A command that has the same inputs puts them back."""
        sets = [each for r in self.records if isinstance(r, ReferenceRecord) for each in r.inputs]
        sets += [
            r.second_size[1]
            for r in self.records
            if isinstance(r, EqualityRecord) and r.second_size
        ]
        inputs = {tensor for each in sets for tensor in each.values()}
        log = self.path / _LOG
        named = set(
            re.findall(r"[0-9a-f]{64}", log.read_text("utf-8", "replace") if log.exists() else "")
        )
        for file in (self.path / _TENSORS).glob("*"):
            if file.stem in inputs or file.stem not in named:
                files.remove(file)

    def drop_result(self) -> None:
        """Remove result.json, so that a run that is cut short leaves no earlier answer."""
        files.remove(self.path / _RESULT)

    def _read_log(self, progress: Progress) -> Iterator[Record]:
        log = self.path / _LOG
        for number, line in enumerate(log.read_bytes().splitlines() if log.is_file() else [], 1):
            try:
                record = _RECORD.validate_json(line)
            except ValidationError as error:
                if not _is_torn(line):
                    progress.say(
                        f"Line {number} of {log} is damaged or from a newer dmlbisect, and is left "
                        f"out: {one_line(error.errors()[0]['msg'], 200)}."
                    )
            else:
                yield record.upgraded() if isinstance(record, AnswerRecord) else record


def _is_torn(line: bytes) -> bool:
    """Tell whether a line is the start of a record, as a kill leaves it, or is blank."""
    try:
        from_json(line)
    except ValueError:
        with suppress(ValueError):
            return not line.strip() or isinstance(from_json(line, allow_partial=True), dict)
    return False


def _claim(path: Path) -> None:
    """Mark `path` as a run folder, unless that would put someone's files at risk."""
    marker = path / _MARKER
    try:
        if not marker.exists():
            taken = [name for name in _OURS if (path / name).exists()]
            if taken and not marker.exists():  # a run beside this one may just have made both
                raise InputError(
                    f"{path} is no run folder, and already holds {taken[0]}.\n"
                    "Name a new or empty folder with --out."
                )
            if not (path.is_dir() and any(path.iterdir())):
                files.keep_out_of_git(path)
            files.write(marker, json.dumps({"format": FORMAT}).encode())
    except OSError as error:
        raise (MachineError if error.errno == errno.ENOSPC else InputError)(
            f"The run folder {path} can't be written: {error.strerror}.\nName another with --out."
        ) from None
    _require_format(path)


def _require_format(path: Path) -> None:
    try:
        version = json.loads((path / _MARKER).read_bytes())["format"]
    except (ValueError, LookupError, TypeError):
        raise InputError(
            f"{path / _MARKER} is damaged.\nRun again into another folder, with --out."
        ) from None
    if version != FORMAT:
        raise InputError(
            f"{path} has format {version}, and this dmlbisect reads format {FORMAT}.\n"
            "Upgrade dmlbisect, or run again into another folder, with --out."
        )
