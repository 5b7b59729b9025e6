"""Holds a trial's outputs against the reference."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from .._judge.bounds import Truth
from .._judge.compare import Difference, Tolerance, compare
from .._judge.evidence import Ending, Verdict, examine
from .._judge.noise import Noise
from .._judge.tensor import open_tensor
from .._judge.verdict import Judgement, Measured, judge
from .._log.folder import RunFolder
from .._log.records import Expected, ReferenceRecord, TrialRecord, wanted_by
from .._model.model import Arithmetic

RUNS = 2  # some faults show only when a session runs again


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
    _truths: dict[Output, Truth] = field(default_factory=dict, init=False)
    _known: dict[tuple[Output, str | None], Difference] = field(default_factory=dict, init=False)

    def outputs(self) -> Iterator[Output]:
        for number, outputs in enumerate(self.reference.outputs):
            which = f" with inputs {number + 1}" if len(self.reference.outputs) > 1 else ""
            for name, expected in outputs.items():
                yield Output(number, name, f"output {name!r}{which}", expected)

    def truth(self, output: Output) -> Truth:
        if output not in self._truths:
            expected, load = output.expected, self.folder.tensor
            noise = Noise(load(expected.move), expected.norm, expected.shape_moves)
            self._truths[output] = Truth(load(expected.tensor), noise, self.arithmetic)
        return self._truths[output]

    def difference(self, output: Output, tensor: str | None, at: Path | None = None) -> Difference:
        """For a tensor of the run folder, which many trials may have given, or a file in `at`."""
        if at and tensor:
            return compare(open_tensor(at / tensor), self.truth(output), self.tolerance)
        if (output, tensor) not in self._known:
            actual = self.folder.tensor(tensor) if tensor else None
            self._known[output, tensor] = compare(actual, self.truth(output), self.tolerance)
        return self._known[output, tensor]

    def measure(self, record: TrialRecord, at: Path | None = None) -> Measured:
        """`at` holds the trial's outputs, if they are not in the run folder."""
        ending, subject = record.ending, repr(record.setup)
        if ending is None:
            return Measured(subject, (Verdict.UNTESTABLE, record.not_run))
        if failure := examine(ending, wanted_by(record.setup, record.dll_sha256)):
            return Measured(subject, failure)
        found = self.differences(ending, at)
        return Measured(subject, None, found, record.timing)

    def differences(self, ending: Ending, at: Path | None) -> dict[str, Difference]:
        return {output.label: self._of_runs(output, ending, at) for output in self.outputs()}

    def judge_beside(
        self, others: Sequence[TrialRecord], record: TrialRecord, at: Path
    ) -> Judgement:
        """A trial whose outputs are in `at`. The run's `others` decide it if it is a close call."""
        measured = self.measure(record, at)
        if not (alone := judge([measured])[0]).close:
            return alone
        return judge([*map(self.measure, others), measured])[-1]

    def _of_runs(self, output: Output, ending: Ending, at: Path | None) -> Difference:
        first, *later = (self.difference(output, tensor, at) for tensor in output.tensors(ending))
        worst = max([first, *later], key=lambda found: found.weight)
        if worst.zone > first.zone:
            return replace(worst, words=f"{worst.words} on the second run")
        return worst
