"""Compares a trial's outputs with the reference."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from .._formats.verdict import Verdict
from .._judge.bounds import OutputReference
from .._judge.compare import Difference, Tolerance, Zone, compare
from .._judge.judgement import Judgement, Measurement, judge
from .._judge.noise import Noise
from .._judge.opinions import backers, disputed, dissenting, unjudged
from .._judge.stages import Staged, StageEvidence, judged_in_stages, wrong_within_noise
from .._judge.tensor import Tensor, open_tensor
from .._util import files
from .evidence import Ending, examine
from .log.folder import RunFolder
from .log.records import Expected, OpinionsRecord, ReferenceRecord, StagesRecord, TrialRecord
from .pool import JobResult

RUNS = 2  # Some faults show only when a session runs again.
# Above this relative error, the noise of a model may hide a fault. It is lower for an 8-bit one.
_HIDDEN, _HIDDEN_QUANTISED = 2.0**-8, 2.0**-11
_CLOSE_MATCH = 0.25  # in floors. All draws can't lower the noise of a third of them by half.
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
        later = (tensor for tensor, _ in self.repeated(ending))
        return list(dict.fromkeys([*self.plain(ending), *later]))

    def plain(self, ending: Ending) -> list[str | None]:
        """Return the tensors of the runs that every trial has."""
        runs = ending.report.outputs[0][self.number * RUNS : (self.number + 1) * RUNS]
        return [run.get(self.name) for run in runs]

    def repeated(self, ending: Ending) -> list[tuple[str | None, int]]:
        """Return the tensors that the repeats gave, and how often each came."""
        variants = (each for each in ending.report.variants if each.feed // RUNS == self.number)
        return [(each.outputs.get(self.name), each.count) for each in variants]


@dataclass(frozen=True)
class Reference:
    folder: RunFolder
    record: ReferenceRecord
    tolerance: Tolerance | None
    ask_opinions: Callable[[], OpinionsRecord] | None = None
    doubted: frozenset[str] = frozenset()  # the outputs on which second opinions count, by label
    vouched: bool = False  # whether a trial on other inputs showed the noise to be the right size
    _loaded: dict[Output, OutputReference] = field(default_factory=dict, init=False)
    _known: dict[tuple[Output, Path | None], Difference] = field(default_factory=dict, init=False)

    def outputs(self) -> Iterator[Output]:
        for number, outputs in enumerate(self.record.outputs):
            which = f" with inputs {number + 1}" if len(self.record.outputs) > 1 else ""
            for name, expected in outputs.items():
                yield Output(number, name, f"output {name!r}{which}", expected)

    def of(self, output: Output) -> OutputReference:
        if output not in self._loaded:
            expected, load = output.expected, self.folder.tensor
            size_move = math.inf if expected.shape_moves else expected.size_move
            gain = _OLD_GAIN if self.record.method == 2 else 1
            others = [*map(load, expected.alternatives)]
            noise = Noise(load(expected.move), size_move, dict(expected.responses), gain, others)
            self._loaded[output] = OutputReference(load(expected.tensor), noise, expected.is_cache)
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

    def difference(self, output: Output, tensor: str | None, at: Path | None = None) -> Difference:
        """Compare a tensor of the run folder, or else a file in the folder `at`, as a whole."""
        if (key := (output, self._file(tensor, at))) not in self._known:
            self._known[key] = compare(self.load(tensor, at), self.of(output), self.tolerance)
        return self._known[key]

    def load(self, tensor: str | None, at: Path | None) -> Tensor | None:
        return open_tensor(file) if (file := self._file(tensor, at)) else None

    def measure(self, record: TrialRecord, at: Path | None = None) -> Measurement:
        """Measure a trial. The folder `at` holds its outputs, if the run folder does not."""
        ending, subject = record.ending, repr(record.setup)
        if ending is None:
            return Measurement(subject, (Verdict.UNTESTABLE, record.not_run))
        if failure := examine(ending, record.setup, record.dll_sha256):
            return Measurement(subject, failure)
        found, refused = self.differences(ending, at), [*self.record.refused]
        return Measurement(subject, None, found, record.timing, self.vouched, refused)

    def differences(self, ending: Ending, at: Path | None) -> dict[str, Difference]:
        staged = self._logged_stages().get(self._stages_key(ending, at), {})
        return {o.label: self._of_runs(o, ending, at, staged.get(o.label)) for o in self.outputs()}

    def settles(self, trial: Measurement) -> bool:
        """Tell whether more noise could not change what this reference says of a trial."""

        def is_close(found: Difference) -> bool:
            is_within = found.zone is Zone.WITHIN and not found.misfits
            return (
                is_within and found.score <= _CLOSE_MATCH and (found.relative_error or 0) <= _HIDDEN
            )

        if not self.record.is_rough or trial.failure:
            return True
        return not trial.unjudged and all(map(is_close, trial.differences.values()))

    def lacks_stages(self, ending: Ending, at: Path | None) -> bool:
        """Tell whether an output is not plainly good, and has yet to be judged in stages."""
        return self._stages_key(ending, at) not in ("", *self._logged_stages())

    def stages_record(
        self,
        ending: Ending,
        at: Path | None,
        evidence: Callable[[Output], Iterable[StageEvidence | None]],
    ) -> StagesRecord:
        """Judge each output that is not plainly good by the `evidence` of its stages."""
        findings, quantised = {}, self.record.quantised
        last = math.inf  # The steps after a wrong one start from a wrong state.
        for output in self._in_doubt(ending, at):
            if output.number > last:
                break
            runs = [self.load(tensor, at) for tensor in output.tensors(ending)]
            given, ways = (output.name, runs, self.of(output)), iter(evidence(output))
            if self._worst(output, ending, at).zone is Zone.WITHIN:
                way = islice(ways, 0 if quantised else 1, None)  # at its quantisers, or its layers
                staged = wrong_within_noise(*given, next(way, None))
            else:
                staged = judged_in_stages(*given, ways)
            if staged:
                findings[output.label] = staged
            zone = staged.zone if staged else self._worst(output, ending, at).zone
            last = output.number if self.record.carry and zone is Zone.BEYOND else last
        return StagesRecord(self._stages_key(ending, at), findings)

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

    def _file(self, tensor: str | None, at: Path | None) -> Path | None:
        return (at / tensor if at else self.folder.tensor_path(tensor)) if tensor else None

    def _in_doubt(self, ending: Ending, at: Path | None) -> Iterator[Output]:
        """Yield the outputs that need stages, which take the CPU and its noise as the measure."""
        is_plain = self.tolerance or self.record.directml or self.record.is_rough
        for output in () if is_plain else self.outputs():
            found = self._worst(output, ending, at)
            limit = _HIDDEN_QUANTISED if self.record.quantised else _HIDDEN
            is_alike = self.record.carry and output.number > 1  # to the step before it
            if found.zone is not Zone.WITHIN or (
                (found.relative_error or 0) > limit and not is_alike
            ):
                yield output

    def _worst(self, output: Output, ending: Ending, at: Path | None) -> Difference:
        found = (self.difference(output, tensor, at) for tensor in output.tensors(ending))
        return max(found, key=lambda each: each.weight)

    def _stages_key(self, ending: Ending, at: Path | None) -> str:
        """Return a key that is the same for trials with the very same outputs, or an empty one."""
        parts = [
            (output.label, files.digest(at / tensor) if at and tensor else tensor)
            for output in self._in_doubt(ending, at)
            for tensor in output.tensors(ending)
        ]
        return files.text_digest(self.record.key, *dict.fromkeys(parts)) if parts else ""

    def _logged_stages(self) -> dict[str, Mapping[str, Staged]]:
        return {r.key: r.findings for r in self.folder.records if isinstance(r, StagesRecord)}

    def _of_runs(
        self, output: Output, ending: Ending, at: Path | None, staged: Staged | None
    ) -> Difference:
        found = {t: self._of_run(output, t, at, staged) for t in output.tensors(ending)}
        first, *later = (found[tensor] for tensor in output.plain(ending))
        plain, worst = (
            max(each, key=lambda d: d.weight) for each in ([first, *later], found.values())
        )
        if worst.zone > plain.zone:
            count = sum(n for t, n in output.repeated(ending) if found[t].zone == worst.zone)
            often = f"in {count or 'some'} of {ending.report.repeats} repeats"
            return replace(worst, words=f"{worst.words} {often}", in_repeats=True)
        if plain.zone > first.zone:
            return replace(plain, words=f"{plain.words} on the second run")
        return worst

    def _of_run(
        self, output: Output, tensor: str | None, at: Path | None, staged: Staged | None
    ) -> Difference:
        """Let the stages, and then the second opinions, change the zone of a plain difference."""
        plain = self.difference(output, tensor, at)
        is_off = plain.zone > Zone.WITHIN or (staged and staged.origins)
        found = staged.applied_to(plain) if staged and is_off else plain
        if found.zone is Zone.WITHIN or output.label not in self.doubted:
            return found
        if fault := self.opinions.cpu_faults.get(output.name):
            return unjudged(found, fault)
        actual, expected, dissent = self.load(tensor, at), self.of(output), self._dissent(output)
        # Where rounding hides a fault from the whole output, it also scatters the opinions.
        if found.zone > plain.zone and not backers(actual, expected, dissent):
            return found
        return disputed(found, actual, expected, dissent)
