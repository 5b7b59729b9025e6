"""The one check that every candidate has to pass, so that the fault can't slip into another."""

import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from onnx import ModelProto, TensorProto

from .._env.workspace import Workspace
from .._formats.difference import Zone
from .._formats.verdict import Verdict
from .._judge.closeness import SAME
from .._judge.cpu import Cpu, for_reference
from .._judge.cuts import Cuts
from .._judge.expectation import Expectation, ValueAt, Values, values_of
from .._judge.judgement import Judgement, summed_up
from .._judge.logged import METHOD
from .._judge.quick import described, is_close
from .._judge.stages import Stages, exposing
from .._judge.trial import judge_both_runs
from .._judge.weigh import AGREES, Found
from .._model import weights
from .._model.inputs.arrays import Arrays
from .._model.model import arithmetic_of
from .._model.perturb import nudged
from .._trial.case import TestCase
from .._trial.evidence import Ending
from .._trial.feeds import Feed, Tasks, save_feed
from .._trial.log import keys
from .._trial.log.explanation import CandidateRecord
from .._trial.pool import JobResult
from .._trial.reference import RUNS
from .._trial.runner import Runner
from .._trial.setup import Setup
from .._trial.timing import judge_timing
from .._util import OutOfTime, files
from .case import Array, Case
from .fault import Fault

_NUDGE = 0.03
_STALE = 8  # A stale output is off by so many times more on other inputs.
_INVALID, _RUNS = "it is not valid on the CPU", "it runs to its end"


@dataclass(frozen=True)
class Problem:
    """A fault to explain, with the means and the time to do it."""

    space: Workspace
    runner: Runner
    case: TestCase
    fault: Fault
    deadline: float

    @property
    def is_out_of_time(self) -> bool:
        return time.monotonic() > self.deadline


@dataclass(frozen=True)
class _Candidate:
    whole: Expectation
    nudged: Feed  # inputs that no other candidate had
    nudged_outputs: Values


@dataclass(frozen=True)
class _Tried:
    judgement: Judgement
    ending: Ending
    may_be_stale: bool = False  # whether it may be right only because the worker was reused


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

    def wrong_values(self, case: Case) -> list[str]:
        """Cut the case at every value, and return those that are wrong in their own stages."""
        proto = self.fault.runnable(case.model())
        cuts, outputs = Cuts(proto), [ValueAt(0, name) for name in case.outputs]
        working = self._problem.space.progress.working("Comparing all values")
        with working, self._files(case.feed) as feed, self._cpu(proto) as cpu:
            expose = exposing(cpu, lambda: proto, partial(self._on, self.fault.bad))
            stages = Stages.measured(cpu, cuts, cuts.every(feed), {0: feed}, expose)
            found = stages.weighed(outputs) if stages else {}
        wrong = {value.name for value, each in found.items() if each.zone is Zone.BEYOND}
        return [name for name in case.makers if name in wrong]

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
        with self._files(case.feed) as feed, self._cpu(proto) as cpu:
            changed = {name: nudged(a, _NUDGE, len(self.seen)) for name, a in case.feed.items()}
            other = save_feed(changed, self._scratch, "nudged")
            both = Expectation.computed(cpu, proto, {0: feed, 1: other})
            both = both if both.values else Expectation.computed(cpu, proto, {0: feed})
            if not both.values:
                return CandidateRecord(key, _INVALID)
            own = {value: tensor for value, tensor in both.values.items() if not value.number}
            later = {value: tensor for value, tensor in both.values.items() if value.number}
            whole = Expectation(cpu, proto, {0: feed}, own)
            return self._examine(key, _Candidate(whole, other if later else feed, later))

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
            (reference.record.onnxruntime, METHOD),
            *keys.environment_text(),
        )

    def _examine(self, key: str, candidate: _Candidate) -> CandidateRecord:
        """Try a candidate on each setup, first the user's, which refuses most of them."""
        fault, record = self.fault, CandidateRecord(key, "")
        for setup in fault.setups:
            tried = self._trial(setup, candidate)
            if tried.may_be_stale and setup != fault.good:
                self._runner.retire(setup)
                tried = self._trial(setup, candidate)
            verdict = fault.seen_as(tried.judgement.verdict, tried.ending)
            if setup == fault.bad:
                raised, found = tried.ending.raised, tried.judgement.differences.values()
                staged = next((each for each in found if each.origins), AGREES)
                node = raised.node if raised else None
                record = CandidateRecord(key, "", verdict.value, node, staged.origins, staged.cuts)
            if verdict is not fault.expected_on(setup):
                return replace(record, refusal=_misfit(setup, verdict))
        return record

    def _trial(self, setup: Setup, candidate: _Candidate) -> _Tried:
        """Run a candidate, and have the judge weigh its outputs as those of any trial.

        Some faults leave part of an output unwritten, where a reused worker may still have the
        right values of an earlier candidate. Inputs that no other candidate had show that up.
        """
        whole, runner = candidate.whole, self._runner
        tasks = [(self._write(whole.model, "trial"), [whole.feeds[0]] * RUNS)]
        with self._on(setup, [(tasks[0][0], [*tasks[0][1], candidate.nudged])]) as result:
            if failure := runner.failure(result.ending, setup):
                return _Tried(Judgement(*failure), result.ending)
            *plain, last = result.files()
            first, second = (values_of([0], [run]) for run in plain)
            expose = exposing(whole.cpu, lambda: whole.model, partial(self._on, setup))
            found = judge_both_runs(whole, first, second, expose, self._case.reference.tolerance)
            judgement = summed_up({value.name: each for value, each in found.items()})
            is_good = judgement.verdict is Verdict.GOOD
            is_stale = is_good and _is_stale(candidate, found, values_of([1], [last]))
        if is_good and (baseline := self.fault.baseline_for(setup)):
            timing = runner.time_against(setup, tasks, baseline, tasks, self._case.timeout)
            judgement = Judgement(*judge_timing(timing))
        return _Tried(judgement, result.ending, is_stale)

    def _on(self, setup: Setup, tasks: Tasks) -> AbstractContextManager[JobResult]:
        return self._runner.execute(setup, tasks, self._case.timeout, reuse=True)

    def _cpu(self, proto: ModelProto) -> Cpu:
        level = self._case.reference.record.optimisation
        return Cpu(self._runner, self._case.source, arithmetic_of(proto), level, self._folder)

    def _on_reference(self, tasks: Tasks, proto: ModelProto) -> AbstractContextManager[JobResult]:
        return self._cpu(proto).job(tasks)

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


def _is_stale(candidate: _Candidate, plain: Found, given: Values) -> bool:
    """Tell whether an output is much further off on the changed inputs than on the usual ones."""
    for value, expected in candidate.nudged_outputs.items():
        usual = plain.get(ValueAt(0, value.name))
        if not usual or is_close(given.get(value), expected, SAME):
            continue
        found = described(given.get(value), expected, Zone.BEYOND)
        if not found.is_numeric or (found.max_abs_error or 0) > _STALE * (usual.max_abs_error or 0):
            return True
    return False
