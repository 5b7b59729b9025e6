"""The runs that a program made, as the recorders wrote them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from ..._model.inputs.arrays import Array, Arrays
from ..._worker.c_values import BFLOAT16
from ..._worker.feeds import DTYPES
from .records import RecordField, records_in
from .writer import RUNS

MOST_FEEDS = 4
_MOST_BLANKS = 20  # After this many runs on constant inputs, those are taken to be the real ones.
_PER_TENSOR = 4  # its name, its type, its shape and its values

Shapes = frozenset[tuple[str, bytes]]


@dataclass
class Run:
    session: str  # unique among all processes
    place: int  # among the runs of that session, from 1
    start: list[RecordField] | None = None  # the fields of its two records
    end: list[RecordField] | None = None

    @property
    def time(self) -> int:
        return self.start[2].number if self.start else 0

    @property
    def is_bound(self) -> bool:
        return bool(self.start and self.start[3].number)

    @property
    def is_kept(self) -> bool:
        """Tell whether its inputs are there, and onnxruntime did not refuse them."""
        return bool(self.start and self.start[4].number) and not self.is_refused

    @property
    def error(self) -> str:
        return self.end[2].text if self.end and not self.is_refused else ""

    @property
    def has_failed(self) -> bool:
        return bool(self.error) or not self.end

    @property
    def shapes(self) -> Shapes:
        return frozenset((name.text, shape.content) for name, _, shape, _ in _tensors(self._inputs))

    @property
    def size(self) -> int:
        return sum(field.size for field in [*(self.start or ()), *(self.end or ())])

    def feed(self) -> Arrays:
        return _arrays(self._inputs)

    def outputs(self) -> Arrays:
        """Return no outputs if they could not be kept."""
        return _arrays(self.end[4:] if self.end else [])

    @property
    def _inputs(self) -> list[RecordField]:
        return self.start[5:] if self.start else []

    @property
    def is_refused(self) -> bool:
        return bool(self.end and self.end[3].number)


def files_of_runs(folder: Path) -> list[Path]:
    """Return them by their processes, and each one's in the order in which it wrote them."""
    return sorted(folder.glob(f"*{RUNS}"), key=lambda f: (process_of(f), int(f.stem.split("-")[2])))


def process_of(file: Path) -> str:
    return "-".join(file.stem.split("-")[:2])


def runs_in(files: Iterable[Path]) -> list[Run]:
    found: dict[tuple[str, int], Run] = {}
    for file in files:
        process = process_of(file)
        for name, fields in records_in(file):
            key = f"{process}/{fields[0].number}", fields[1].number
            run = found.setdefault(key, Run(*key))
            if name == "run":
                run.start = fields
            else:
                run.end = fields
    return sorted(found.values(), key=lambda run: run.time)


def first_feeds(runs: Sequence[Run]) -> list[Run]:
    """Return a run for each of the first few shapes, and if it can be no warm-up on constants."""
    kinds: dict[Shapes, list[Run]] = {}
    for run in runs:
        if run.is_kept and (len(kinds) < MOST_FEEDS or run.shapes in kinds):
            kinds.setdefault(run.shapes, []).append(run)
    return [
        next((run for run in islice(alike, _MOST_BLANKS) if not _is_blank(run.feed())), alike[0])
        for alike in kinds.values()
    ]


def peak_of(array: Array) -> float:
    """Return the largest size of any number in it, and Inf for a NaN."""
    if not array.size or array.dtype.kind not in "fiu":
        return 0
    if array.dtype == np.float16:  # NumPy is slow at halves, whose bits are in the same order.
        array = (array.view(np.uint16) & 0x7FFF).max(keepdims=True).view(np.float16)
    peak = max(abs(float(array.max())), abs(float(array.min())))
    return math.inf if math.isnan(peak) else peak


def _is_blank(feed: Arrays) -> bool:
    return all((array == array.flat[0]).all() for array in feed.values() if array.size)


def _tensors(fields: Sequence[RecordField]) -> Iterator[Sequence[RecordField]]:
    return (fields[n : n + _PER_TENSOR] for n in range(0, len(fields), _PER_TENSOR))


def _arrays(fields: Sequence[RecordField]) -> Arrays:
    return {name.text: _array(*rest) for name, *rest in _tensors(fields)}


def _array(kind: RecordField, shape: RecordField, values: RecordField) -> Array:
    """The type is NumPy's, or else the number of ONNX's."""
    dtype = DTYPES[int(kind.text)] if kind.text.isdecimal() else kind.text
    sizes = np.frombuffer(shape.content, np.int64).tolist()
    array: Array = np.frombuffer(values.content, dtype).reshape(sizes)
    if kind.text == str(BFLOAT16):
        return (array.astype(np.uint32) << 16).view(np.float32).reshape(sizes)
    return array
