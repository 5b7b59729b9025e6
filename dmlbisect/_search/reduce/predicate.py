"""The one check that every candidate has to pass, so that the fault can't slip into another."""

import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto

from ..._commands.explain.crew import Crew
from ..._judge.bounds import OutputReference
from ..._judge.compare import Zone, compare
from ..._judge.judgement import Measurement, judge
from ..._judge.verdict import Verdict
from ..._model import weights
from ..._model.model import arithmetic_of
from ..._trial.case import Bench
from ..._trial.compute import for_reference, reference_tasks, references_of, saved
from ..._trial.duel import Side, duel
from ..._trial.evidence import Ending, examine
from ..._trial.kit import Kit
from ..._trial.log import keys
from ..._trial.log.explanation import CandidateRecord
from ..._trial.log.records import METHOD
from ..._trial.pool import Feed, Tasks
from ..._trial.reference import RUNS
from ..._util import files
from .case import Array, Case
from .fault import Fault


@dataclass(frozen=True)
class _Candidate:
    model: Path
    feed: Feed
    truth: dict[str, OutputReference]
    nudged: Feed | None  # inputs that no other candidate had
    nudged_truth: dict[str, Array]


class OutOfTime(Exception):
    pass


class Gate:
    """Candidates are written into `folder`, beside the weights that they share."""

    def __init__(
        self, bench: Bench, fault: Fault, crew: Crew, folder: Path, deadline: float
    ) -> None:
        self.seen: set[str] = set()  # the key of each distinct candidate
        self.replaying = True  # until a candidate is not in the log
        self._bench, self._fault, self._folder, self._deadline = bench, fault, folder, deadline
        self._crew, self._source = crew, crew.source(fault)
        self._logged = {r.key: r for r in bench.folder.records if isinstance(r, CandidateRecord)}

    def read(self, tensor: TensorProto) -> Array:
        return weights.read(tensor, self._folder)

    def values(self, case: Case) -> dict[str, Array]:
        self._require_time()
        proto = for_reference(case.model())
        with self._files(case.feed) as feed:
            tasks = [(self._write(proto, "reference"), [feed])]
            with self._on_reference(tasks, proto) as (ending, at):
                return _arrays(ending, at)[0] if ending.report.outputs else {}

    def fails(self, case: Case) -> bool:
        return not self.examined(case).refusal

    def examined(
        self, case: Case, *, in_any_case: bool = False, again: bool = False
    ) -> CandidateRecord:
        """Return what came of `case`. With `again`, it is run anew, in fresh processes."""
        bench, fault = self._bench, self._fault
        proto = fault.runnable(case.model())
        inputs = [(n, a.dtype, files.bytes_digest(a.tobytes())) for n, a in case.feed.items()]
        where = (
            bench.space.host_facts.build,
            keys.tolerance_text(bench.options.tolerance),
            self._source.runtime,
            METHOD,
        )
        content = files.bytes_digest(proto.SerializeToString())
        key = files.text_digest(bench.model.sha256, content, inputs, *fault.identity, *where)
        if again or key not in self._logged:
            if not in_any_case:
                self._require_time()
            for kit in fault.kits if again else ():
                self._crew.standing(fault, kit).close()
            self.replaying = False
            what = f"Candidate {len(self.seen) + 1}, of {len(case.nodes)} nodes"
            with bench.space.progress.working(what), self._candidate(proto, case.feed) as candidate:
                invalid = CandidateRecord(key, "it is not valid on the CPU")
                self._logged[key] = self._examine(key, candidate) if candidate else invalid
            bench.folder.append(self._logged[key])
        self.seen.add(key)
        return self._logged[key]

    @contextmanager
    def _candidate(
        self, proto: ModelProto, arrays: Mapping[str, Array]
    ) -> Iterator[_Candidate | None]:
        with self._files(arrays) as feed:
            scratch, seed = self._bench.space.scratch / "candidate", len(self.seen)
            tasks = reference_tasks(proto, self._write, [dict(arrays)], [feed], scratch, seed)
            with self._on_reference(tasks, proto) as (ending, at):
                done, epsilon = ending.report.outputs, arithmetic_of(proto).epsilon
                found = references_of(done, at, 0, epsilon) if done else ()
                truth = {name: each for name, each, _ in found if each}
                nudged, there = (
                    (tasks[2][1][0], _arrays(ending, at, 2)[0]) if done[2:] else (None, {})
                )
                yield (
                    _Candidate(self._write(proto, "trial"), feed, truth, nudged, there)
                    if truth
                    else None
                )

    def _examine(self, key: str, candidate: _Candidate) -> CandidateRecord:
        """The user's setup goes first, since most candidates are refused there."""
        fault = self._fault
        trials: list[tuple[Kit, Measurement, Ending]] = []
        for kit in fault.kits:
            measured, ending, doubtful = self._trial(kit, candidate)
            if doubtful and kit != fault.good:
                self._crew.standing(fault, kit).close()  # the next trial gets a fresh process
                measured, ending, _ = self._trial(kit, candidate)
            trials.append((kit, measured, ending))
            alone = judge([measured])[0]
            if not (fault.is_shown(alone.verdict, ending) or alone.close):
                break
        judgements = judge([measured for _, measured, _ in trials])
        verdicts = [fault.seen_as(j.verdict, t[2]) for j, t in zip(judgements, trials, strict=True)]
        misfits = [
            f"the verdict for {kit} is {verdict.value!r}"
            for kit, verdict in zip(fault.kits, verdicts, strict=False)
            if verdict is not (Verdict.GOOD if kit == fault.good else fault.verdict)
        ]
        node = raised.node if (raised := trials[0][2].raised) else None
        return CandidateRecord(key, "".join(misfits[-1:]), verdicts[0].value, node)

    def _trial(self, kit: Kit, candidate: _Candidate) -> tuple[Measurement, Ending, bool]:
        """Also returns whether it takes a fresh process to believe the result.

        Some faults leave part of an output unwritten, where a standing worker may still have the
        right values of an earlier candidate. Inputs that no other candidate had show that up.
        """
        bench, subject, worker = self._bench, repr(kit), self._crew.standing(self._fault, kit)
        tasks = [(candidate.model, [*[candidate.feed] * RUNS, *filter(None, [candidate.nudged])])]
        with worker.run(tasks, kit.setup.adapter.index, bench.timeout, kit.settings) as (
            ending,
            at,
        ):
            if failure := examine(ending, kit.wanted):
                return Measurement(subject, failure), ending, False
            runs = _arrays(ending, at)

        differences, stale, tolerance = {}, False, bench.options.tolerance
        for name, truth in candidate.truth.items():
            each = (compare(run.get(name), truth, tolerance) for run in runs[:RUNS])
            differences[name] = max(each, key=lambda found: found.weight)
            other = candidate.nudged_truth.get(name)
            if other is not None and other.shape == truth.reference.shape:
                moved = replace(truth, reference=other)
                stale |= compare(runs[-1].get(name), moved, tolerance).zone is Zone.BEYOND
        right = all(found.zone is Zone.WITHIN for found in differences.values())
        timing = None
        if (baseline := self._fault.baseline) and kit is not baseline:
            own = Side(kit, worker.run, candidate.model)
            other_side = Side(
                baseline, self._crew.standing(self._fault, baseline).run, candidate.model
            )
            timing = duel(own, other_side, [candidate.feed] * RUNS, bench.timeout)
        return Measurement(subject, None, differences, timing), ending, stale and right

    def _on_reference(
        self, tasks: Tasks, proto: ModelProto
    ) -> AbstractContextManager[tuple[Ending, Path]]:
        level = self._bench.reference.optimisation
        return self._source.run(tasks, self._bench.timeout, arithmetic_of(proto), level)

    def _write(self, proto: ModelProto, name: str) -> Path:
        path = self._folder / f"candidate-{name}.onnx"
        path.write_bytes(proto.SerializeToString())
        return path

    @contextmanager
    def _files(self, arrays: Mapping[str, Array]) -> Iterator[Feed]:
        """Write the inputs of a candidate, and remove its models afterwards."""
        (folder := self._bench.space.scratch / "candidate").mkdir(exist_ok=True)
        try:
            yield saved(arrays, folder, "plain")
        finally:
            for model in self._folder.glob("candidate-*.onnx"):
                files.remove(model)

    def _require_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise OutOfTime


def _arrays(ending: Ending, at: Path, task: int = 0) -> list[dict[str, Array]]:
    return [
        {name: np.load(at / file, allow_pickle=False) for name, file in run.items()}
        for run in ending.report.outputs[task]
    ]
