"""Holds a trial's outputs against the reference."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._judge.compare import Difference, Tolerance, compare
from .._judge.evidence import Ending, Verdict, examine
from .._judge.noise import Noise
from .._judge.verdict import Judgement, Measured, judge
from .._log.folder import RunFolder
from .._log.records import Expected, ReferenceRecord, TrialRecord, wanted_by
from .._model.model import Arithmetic

RUNS = 2  # some faults show only when a session runs again

Load = Callable[[str], NDArray[Any]]


@dataclass(frozen=True)
class Output:
    """One output, for one set of inputs."""

    number: int  # of the set
    name: str
    label: str
    expected: Expected

    def tensors(self, ending: Ending) -> list[str | None]:
        """What each run of the session gave for it, without repeats."""
        runs = ending.report.outputs[0][self.number * RUNS : (self.number + 1) * RUNS]
        return list(dict.fromkeys(run.get(self.name) for run in runs))


@dataclass(frozen=True)
class Yardstick:
    folder: RunFolder
    reference: ReferenceRecord
    arithmetic: Arithmetic
    tolerance: Tolerance | None

    def outputs(self) -> Iterator[Output]:
        for number, outputs in enumerate(self.reference.outputs):
            which = f" with inputs {number + 1}" if len(self.reference.outputs) > 1 else ""
            for name, expected in outputs.items():
                yield Output(number, name, f"output {name!r}{which}", expected)

    def truth(self, output: Output) -> tuple[NDArray[Any], Noise]:
        expected, load = output.expected, self.folder.array
        noise = Noise(load(expected.move), expected.norm, expected.shape_moves)
        return load(expected.tensor), noise

    def measure(self, record: TrialRecord, load: Load | None = None) -> Measured:
        """`load` reads the trial's outputs, if they are not in the run folder."""
        ending, subject = record.ending, repr(record.setup)
        if ending is None:
            return Measured(subject, (Verdict.UNTESTABLE, record.not_run))
        if failure := examine(ending, wanted_by(record.setup, record.dll_sha256)):
            return Measured(subject, failure)
        found = self.differences(ending, load or self.folder.array)
        return Measured(subject, None, found, record.timing)

    def differences(self, ending: Ending, load: Load) -> dict[str, Difference]:
        return {output.label: self._difference(output, ending, load) for output in self.outputs()}

    def judge_beside(
        self, others: Sequence[TrialRecord], record: TrialRecord, at: Path
    ) -> Judgement:
        """A trial whose outputs are in `at`. The run's `others` decide it if it is a close call."""
        measured = self.measure(record, lambda file: np.load(at / file, allow_pickle=False))
        if not (alone := judge([measured])[0]).close:
            return alone
        return judge([*map(self.measure, others), measured])[-1]

    def _difference(self, output: Output, ending: Ending, load: Load) -> Difference:
        truth = self.truth(output)
        first, *later = (
            compare(load(tensor) if tensor else None, *truth, self.arithmetic, self.tolerance)
            for tensor in output.tensors(ending)
        )
        worst = max([first, *later], key=lambda found: (found.zone, found.score))
        if worst.zone > first.zone:
            return replace(worst, words=f"{worst.words} on the second run")
        return worst
