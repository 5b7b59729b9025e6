"""The one check that every candidate has to pass, so that the fault can't slip into another."""

import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from onnx import ModelProto, TensorProto

from .._env.workspace import Workspace
from .._formats.verdict import Verdict
from .._judge.bounds import OutputReference
from .._judge.compare import Zone, compare
from .._judge.judgement import Measurement, judge
from .._model import weights
from .._model.caches import caches_in
from .._model.inputs.arrays import Arrays
from .._model.model import arithmetic_of
from .._trial.case import TestCase
from .._trial.draws import for_reference, reference_tasks, references_of, save_feed
from .._trial.evidence import Ending
from .._trial.feeds import Feed, Tasks
from .._trial.log import keys
from .._trial.log.explanation import CandidateRecord
from .._trial.log.records import METHOD
from .._trial.pool import JobResult
from .._trial.reference import RUNS
from .._trial.runner import ReferenceSource, Runner
from .._trial.setup import Setup
from .._util import OutOfTime, files
from .case import Array, Case
from .fault import Fault

_INVALID, _RUNS = "it is not valid on the CPU", "it runs to its end"


@dataclass(frozen=True)
class Problem:
    """A fault to explain, with the means and the time to do it."""

    space: Workspace
    runner: Runner
    case: TestCase
    fault: Fault
    source: ReferenceSource
    deadline: float

    @property
    def is_out_of_time(self) -> bool:
        return time.monotonic() > self.deadline


@dataclass(frozen=True)
class _Candidate:
    model: Path
    feed: Feed
    expected: dict[str, OutputReference]
    nudged: Feed | None  # inputs that no other candidate had
    nudged_outputs: Arrays


class FaultPredicate:
    """Tries candidates in reused workers. They are written into `folder`, beside their weights."""

    def __init__(self, problem: Problem, folder: Path) -> None:
        self.seen: set[str] = set()  # the key of each distinct candidate
        self.replaying = True  # until a candidate is not in the log
        self._problem, self._folder = problem, folder
        self._runner, self._case, self.fault = problem.runner, problem.case, problem.fault
        self._scratch = problem.space.scratch / "candidate"
        self._logged = {
            r.key: r for r in self._case.folder.records if isinstance(r, CandidateRecord)
        }

    def read(self, tensor: TensorProto) -> Array:
        return weights.read(tensor, self._folder)

    def values(self, case: Case, *, in_any_case: bool = False) -> Arrays:
        if self._problem.is_out_of_time and not in_any_case:
            raise OutOfTime
        proto = for_reference(case.model())
        with self._files(case.feed) as feed:
            tasks = [(self._write(proto, "reference"), [feed])]
            with self._on_reference(tasks, proto) as result:
                return result.arrays()[0] if result.ending.report.outputs else {}

    def values_on_provider(self, case: Case) -> Arrays:
        proto, setup = self.fault.runnable(case.model()), self.fault.bad
        with (
            self._files(case.feed) as feed,
            self._problem.space.progress.working("Comparing all values"),
        ):
            tasks = [(self._write(proto, "trial"), [feed])]
            with self._runner.execute(setup, tasks, self._case.timeout, reuse=True) as result:
                return {} if self._runner.failure(result.ending, setup) else result.arrays()[0]

    def fails(self, case: Case) -> bool:
        return not self.examined(case).refusal

    def examined(
        self, case: Case, *, in_any_case: bool = False, again: bool = False
    ) -> CandidateRecord:
        """Return what came of `case`. With `again`, it is run anew, in fresh processes."""
        proto = self.fault.runnable(case.model())
        if (key := self._key(proto, case.feed)) not in self._logged or again:
            if self._problem.is_out_of_time and not in_any_case:
                raise OutOfTime
            if again:
                self._runner.retire(*self.fault.setups)
            self.replaying = False
            what = f"Candidate {len(self.seen) + 1}, of {len(case.nodes)} nodes"
            with self._problem.space.progress.working(what):
                self._logged[key] = self._failing(key, proto, case) or self._judged(
                    key, proto, case
                )
            self._case.folder.append(self._logged[key])
        self.seen.add(key)
        return self._logged[key]

    def _failing(self, key: str, proto: ModelProto, case: Case) -> CandidateRecord | None:
        """Settle a candidate for an error or a crash if it has one, which takes no noise.

        One that fails while its session is made is not run, on either side.
        """
        fault, runner = self.fault, self._runner
        if fault.verdict not in (Verdict.ERROR, Verdict.CRASH) or fault.good:
            return None
        with self._files(case.feed) as feed:
            tasks = [(self._write(proto, "trial"), [feed] * RUNS)]
            once = bool(fault.verdict is Verdict.CRASH and self.seen)  # The first is repeated.
            with runner.execute(
                fault.bad, tasks, self._case.timeout, reuse=True, once=once
            ) as result:
                ending = result.ending
            if not (failure := runner.failure(ending, fault.bad)):
                return CandidateRecord(key, _RUNS)
            file = self._write(for_reference(proto), "reference")
            feeds = [] if ending.report.stage == "session" else [feed]
            with self._on_reference([(file, feeds)], proto) as result:
                if not result.ending.report.outputs:
                    return CandidateRecord(key, _INVALID)
        verdict = fault.seen_as(failure[0], ending)
        refusal = "" if verdict is fault.verdict else _misfit(fault.bad, verdict)
        node = ending.raised.node if ending.raised else None
        return CandidateRecord(key, refusal, verdict.value, node)

    def verdict_on(self, case: Case) -> str | None:
        """Return the verdict of the user's setup, also where `examined` only saw that it runs."""
        if (record := self.examined(case)).refusal == _RUNS and not record.verdict:
            record = self._judged(record.key, self.fault.runnable(case.model()), case)
            self._logged[record.key] = record
            self._case.folder.append(record)
        return record.verdict

    def _judged(self, key: str, proto: ModelProto, case: Case) -> CandidateRecord:
        with self._candidate(proto, case.feed) as made:
            return self._examine(key, made) if made.expected else CandidateRecord(key, _INVALID)

    def _key(self, proto: ModelProto, feed: Mapping[str, Array]) -> str:
        fault, runner, reference = self.fault, self._runner, self._case.reference
        return files.text_digest(
            self._case.model.sha256,
            files.bytes_digest(proto.SerializeToString()),
            [
                (name, a.dtype.str, a.shape, files.bytes_digest(a.tobytes()))
                for name, a in feed.items()
            ],
            fault.verdict.value,
            fault.raised and (fault.raised.code, fault.raised.stage, fault.raised.location),
            *(keys.conditions_text(s, runner.sha256(s)) for s in fault.setups),
            self._problem.space.host_facts.build,
            keys.tolerance_text(reference.tolerance),
            (reference.record.onnxruntime, reference.vouched, METHOD),
            *keys.environment_text(),
        )

    @contextmanager
    def _candidate(self, proto: ModelProto, arrays: Mapping[str, Array]) -> Iterator[_Candidate]:
        with self._files(arrays) as feed:
            seed = len(self.seen)
            tasks = reference_tasks(proto, self._write, [dict(arrays)], [feed], self._scratch, seed)
            with self._on_reference(tasks, proto) as result:
                done, epsilon = result.ending.report.outputs, arithmetic_of(proto).epsilon
                found = (
                    references_of(done, result.folder, 0, epsilon, caches_in(proto)) if done else ()
                )
                expected = {name: each for name, each, _ in found if each}
                nudged = (tasks[2][1][0], result.arrays(2)[0]) if done[2:] else (None, {})
                yield _Candidate(self._write(proto, "trial"), feed, expected, *nudged)

    def _examine(self, key: str, candidate: _Candidate) -> CandidateRecord:
        """Try a candidate on each setup, first the user's, which refuses most of them."""
        fault, trials = self.fault, list[tuple[Measurement, Ending]]()
        for setup in fault.setups:
            measured, ending, stale = self._trial(setup, candidate)
            if stale and setup != fault.good:
                self._runner.retire(setup)
                measured, ending, _ = self._trial(setup, candidate)
            trials.append((measured, ending))
            alone = judge([measured])[0]
            if not (fault.is_shown(alone.verdict, ending) or alone.close):
                break
        judgements = judge([measured for measured, _ in trials])
        verdicts = [fault.seen_as(j.verdict, t[1]) for j, t in zip(judgements, trials, strict=True)]
        misfits = [
            _misfit(setup, verdict)
            for setup, verdict in zip(fault.setups, verdicts, strict=False)
            if verdict is not fault.expected_on(setup)
        ]
        node = raised.node if (raised := trials[0][1].raised) else None
        return CandidateRecord(key, "".join(misfits[-1:]), verdicts[0].value, node)

    def _trial(self, setup: Setup, candidate: _Candidate) -> tuple[Measurement, Ending, bool]:
        """Run a candidate, and tell whether it may be right only because the worker was reused.

        Some faults leave part of an output unwritten, where a reused worker may still have the
        right values of an earlier candidate. Inputs that no other candidate had show that up.
        """
        runner, reference, timeout = self._runner, self._case.reference, self._case.timeout
        feeds, subject = [candidate.feed] * RUNS, keys.setup_text(setup)
        tasks = [(candidate.model, [*feeds, *filter(None, [candidate.nudged])])]
        with runner.execute(setup, tasks, timeout, reuse=True) as result:
            if failure := runner.failure(result.ending, setup):
                return Measurement(subject, failure), result.ending, False
            runs = result.arrays()
        differences, stale, timing = {}, False, None
        for name, expected in candidate.expected.items():
            each = (compare(run.get(name), expected, reference.tolerance) for run in runs[:RUNS])
            differences[name] = max(each, key=lambda found: found.weight)
            other = candidate.nudged_outputs.get(name)
            if other is not None and other.shape == expected.reference.shape:
                moved = replace(expected, reference=other)
                stale |= compare(runs[-1].get(name), moved, reference.tolerance).zone is Zone.BEYOND
        stale &= all(found.zone is Zone.WITHIN for found in differences.values())
        if baseline := self.fault.baseline_for(setup):
            tasks = [(candidate.model, feeds)]
            timing = runner.time_against(setup, tasks, baseline, tasks, timeout)
        measured = Measurement(subject, None, differences, timing, reference.vouched)
        return measured, result.ending, stale

    def _on_reference(self, tasks: Tasks, proto: ModelProto) -> AbstractContextManager[JobResult]:
        level = self._case.reference.record.optimisation
        return self._runner.run_reference(self._problem.source, tasks, arithmetic_of(proto), level)

    def _write(self, proto: ModelProto, name: str) -> Path:
        path = self._folder / f"candidate-{name}.onnx"
        path.write_bytes(proto.SerializeToString())
        return path

    @contextmanager
    def _files(self, arrays: Mapping[str, Array]) -> Iterator[Feed]:
        """Write the inputs of a candidate, and remove its models afterwards."""
        self._scratch.mkdir(exist_ok=True)
        try:
            yield save_feed(arrays, self._scratch, "plain")
        finally:
            for model in self._folder.glob("candidate-*.onnx"):
                files.remove(model)


def _misfit(setup: Setup, verdict: Verdict) -> str:
    return f"the verdict for {setup} is {verdict.value!r}"
