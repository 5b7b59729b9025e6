"""Compares a trial's outputs with the reference."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from .._judge.bounds import OutputReference
from .._judge.compare import Difference, Tolerance, Zone, compare
from .._judge.judgement import Judgement, Measurement, judge
from .._judge.noise import Noise
from .._judge.opinions import disputed, dissenting, unjudged
from .._judge.tensor import Tensor, open_tensor
from .._judge.verdict import Verdict
from .evidence import Ending, examine
from .log.folder import RunFolder
from .log.records import METHOD, Expected, OpinionsRecord, ReferenceRecord, TrialRecord
from .pool import JobResult

RUNS = 2  # Some faults show only when a session runs again.
_OLD_GAIN = 4  # The noise of method 2 came from smaller perturbations.


@dataclass(frozen=True)
class Output:
    """One output, for one set of inputs."""

    number: int  # the position of the set
    name: str
    label: str
    expected: Expected

    def tensors(self, ending: Ending) -> list[str | None]:
        """Return the tensors that the session's runs gave for this output, without repeats."""
        runs = ending.report.outputs[0][self.number * RUNS : (self.number + 1) * RUNS]
        return list(dict.fromkeys(run.get(self.name) for run in runs))


@dataclass(frozen=True)
class Reference:
    folder: RunFolder
    record: ReferenceRecord
    tolerance: Tolerance | None
    ask_opinions: Callable[[], OpinionsRecord] | None = None
    doubted: frozenset[str] = frozenset()  # the outputs on which second opinions count, by label
    vouched: bool = False  # whether a trial on other inputs showed the noise to be the right size
    _loaded: dict[Output, OutputReference] = field(default_factory=dict, init=False)
    _known: dict[tuple[Output, str | None], Difference] = field(default_factory=dict, init=False)

    def outputs(self) -> Iterator[Output]:
        for number, outputs in enumerate(self.record.outputs):
            which = f" with inputs {number + 1}" if len(self.record.outputs) > 1 else ""
            for name, expected in outputs.items():
                yield Output(number, name, f"output {name!r}{which}", expected)

    def of(self, output: Output) -> OutputReference:
        if output not in self._loaded:
            expected, load = output.expected, self.folder.tensor
            size_move = math.inf if expected.shape_moves else expected.size_move
            gain = 1 if self.record.method == METHOD else _OLD_GAIN
            others = [*map(load, expected.alternatives)]
            noise = Noise(load(expected.move), size_move, dict(expected.responses), gain, others)
            self._loaded[output] = OutputReference(load(expected.tensor), noise)
        return self._loaded[output]

    @cached_property
    def opinions(self) -> OpinionsRecord:
        assert self.ask_opinions
        return self.ask_opinions()

    def is_disputed(self, output: Output) -> bool:
        """Return whether a second opinion, or a known fault, speaks against the CPU."""
        return output.name in self.opinions.cpu_faults or bool(self._dissent(output))

    def _dissent(self, output: Output) -> dict[str, Tensor]:
        runs = {way: each[output.number] for way, each in self.opinions.opinions.items()}
        given = {
            w: self.folder.tensor(run[output.name]) for w, run in runs.items() if output.name in run
        }
        return dissenting(self.of(output), given)

    def _compare(self, output: Output, actual: Tensor | None) -> Difference:
        found = compare(actual, self.of(output), self.tolerance)
        if found.zone is Zone.WITHIN or output.label not in self.doubted:
            return found
        if fault := self.opinions.cpu_faults.get(output.name):
            return unjudged(found, fault)
        return disputed(found, actual, self.of(output), self._dissent(output))

    def difference(self, output: Output, tensor: str | None, at: Path | None = None) -> Difference:
        """Compare a tensor of the run folder, or else a file in the folder `at`."""
        if at and tensor:
            return self._compare(output, open_tensor(at / tensor))
        if (output, tensor) not in self._known:
            actual = self.folder.tensor(tensor) if tensor else None
            self._known[output, tensor] = self._compare(output, actual)
        return self._known[output, tensor]

    def measure(self, record: TrialRecord, at: Path | None = None) -> Measurement:
        """Measure a trial. The folder `at` holds its outputs, if the run folder does not."""
        ending, subject = record.ending, repr(record.setup)
        if ending is None:
            return Measurement(subject, (Verdict.UNTESTABLE, record.not_run))
        if failure := examine(ending, record.setup, record.dll_sha256):
            return Measurement(subject, failure)
        return Measurement(subject, None, self.differences(ending, at), record.timing, self.vouched)

    def differences(self, ending: Ending, at: Path | None) -> dict[str, Difference]:
        return {output.label: self._of_runs(output, ending, at) for output in self.outputs()}

    def judge_on_cpu(self, result: JobResult) -> Judgement:
        """Judge the outputs of a job on the CPU, which needs no evidence of a DLL."""
        return judge(
            [Measurement("the CPU", None, self.differences(result.ending, result.folder))]
        )[0]

    def judge_beside(self, others: Sequence[TrialRecord], measured: Measurement) -> Judgement:
        """Judge a trial, and let the run's `others` decide it if it is a close call."""
        if not (alone := judge([measured])[0]).close:
            return alone
        return judge([*map(self.measure, others), measured])[-1]

    def _of_runs(self, output: Output, ending: Ending, at: Path | None) -> Difference:
        first, *later = (self.difference(output, tensor, at) for tensor in output.tensors(ending))
        worst = max([first, *later], key=lambda found: found.weight)
        if worst.zone > first.zone:
            return replace(worst, words=f"{worst.words} on the second run")
        return worst
