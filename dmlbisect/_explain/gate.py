"""The one check that every candidate has to pass, so that the fault can't slip into another."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from onnx import TensorProto

from .._core import files
from .._judge.bounds import Truth
from .._judge.compare import Zone, compare
from .._judge.evidence import Ending, Verdict, examine
from .._judge.noise import differs, measure_noise
from .._judge.verdict import Measured, judge
from .._log.explanation import CandidateRecord
from .._model.model import Arithmetic, arithmetic_of
from .._model.shake import shake
from .._run.bench import Bench
from .._run.duel import Side, duel
from .._run.kit import Kit
from .._run.launcher import Feed
from .._run.measure import RUNS
from .._run.standing import StandingWorker
from .._shrink import weights
from .._shrink.case import Array, Case
from .crew import Crew
from .fault import Fault

Truths = dict[str, Truth]
_DRAWS = 3
_NUDGE = 0.03


@dataclass(frozen=True)
class _Candidate:
    model: Path
    feed: Feed
    nudged: Feed
    truth: Truths
    nudged_truth: dict[str, Array]


class OutOfTime(Exception):
    pass


class Gate:
    """Candidates are written into `folder`, beside the weights that they share."""

    def __init__(
        self, bench: Bench, fault: Fault, crew: Crew, folder: Path, deadline: float
    ) -> None:
        self.seen: dict[str, str] = {}  # each distinct candidate, and why it was refused
        self.replaying = True  # until a candidate is not in the log
        self._bench, self._fault, self._folder, self._deadline = bench, fault, folder, deadline
        self._bad, self._other = crew.bad, crew.other
        records = bench.folder.records
        self._logged = {r.key: r.refusal for r in records if isinstance(r, CandidateRecord)}

    def read(self, tensor: TensorProto) -> Array:
        return weights.read(tensor, self._folder)

    def values(self, case: Case) -> dict[str, Array]:
        self._require_time()
        with self._written(case.model().SerializeToString(), [case.feed]) as (model, feeds):
            runs = self._on_cpu(model, feeds)
        return runs[0] if runs else {}

    def fails(self, case: Case) -> bool:
        return not self.refusal(case)

    def refusal(self, case: Case, *, in_any_case: bool = False) -> str:
        """Why `case` does not show the fault, or nothing if it does."""
        proto, bench, fault = case.model(), self._bench, self._fault
        content = proto.SerializeToString()
        inputs = [(n, a.dtype, files.bytes_digest(a.tobytes())) for n, a in case.feed.items()]
        kits = fault.bad.identity, fault.good and fault.good.identity
        where = bench.space.host_facts.build, bench.options.tolerance
        subject = bench.model.sha256, files.bytes_digest(content), inputs, fault.verdict, fault.code
        key = files.text_digest(*subject, *kits, *where)
        if key not in self._logged:
            if not in_any_case:
                self._require_time()
            self.replaying = False
            what = f"Candidate {len(self.seen) + 1}, of {len(case.nodes)} nodes"
            with bench.space.progress.working(what):
                self._logged[key] = self._examine(content, case.feed, arithmetic_of(proto))
            bench.folder.append(CandidateRecord(key, self._logged[key]))
        return self.seen.setdefault(key, self._logged[key])

    def _examine(self, content: bytes, feed: Mapping[str, Array], arithmetic: Arithmetic) -> str:
        def moved(reach: float, seed: int) -> dict[str, Array]:
            return {name: shake(array, reach, seed, 1) for name, array in feed.items()}

        # Only the inputs are shaken, which is cheap. The final check shakes the weights too.
        shaken = [moved(arithmetic.epsilon, draw) for draw in range(_DRAWS)]
        nudged, fault = moved(_NUDGE, _DRAWS + len(self.seen)), self._fault
        with self._written(content, [nudged, feed, *shaken]) as (model, feeds):
            runs = self._on_cpu(model, [*feeds[:2], *feeds[1:]])
            if not (truth := _truth(runs[1:], arithmetic) if runs else {}):
                return "it is not valid on the CPU"
            candidate = _Candidate(model, feeds[1], feeds[0], truth, runs[0])
            bad, ending, doubtful = self._trial(self._bad, fault.bad, candidate)
            if doubtful:
                self._bad.close()  # so that the next trial is in a fresh process
                bad, ending, _ = self._trial(self._bad, fault.bad, candidate)
            alone = judge([bad])[0]
            if not (fault.is_shown(alone.verdict, ending) or alone.close):
                return f"{fault.bad} is {alone.verdict.value}"
            good = [self._trial(self._other, fault.good, candidate)[0]] if fault.good else []
        on_bad, *on_good = (judgement.verdict for judgement in judge([bad, *good]))
        if not fault.is_shown(on_bad, ending):
            return f"{fault.bad} is {on_bad.value}"
        return "".join(f"{fault.good} is {v.value}" for v in on_good if v is not Verdict.GOOD)

    def _trial(
        self, worker: StandingWorker, kit: Kit, candidate: _Candidate
    ) -> tuple[Measured, Ending, bool]:
        """Also returns whether it takes a fresh process to believe the result.

        Some faults leave part of an output unwritten, where a standing worker may still have the
        right values of an earlier candidate. Inputs that no other candidate had show that up.
        """
        bench, subject = self._bench, repr(kit)
        tasks = [(candidate.model, [*[candidate.feed] * RUNS, candidate.nudged])]
        with worker.run(tasks, kit.setup.adapter.index, bench.timeout, kit.settings) as (
            ending,
            at,
        ):
            if failure := examine(ending, kit.wanted):
                sought = failure[0] is self._fault.verdict
                return (
                    Measured(subject, failure),
                    ending,
                    sought and failure[0] is not Verdict.ERROR,
                )
            *runs, nudged = _arrays(ending, at)

        differences, stale, tolerance = {}, False, bench.options.tolerance
        for name, truth in candidate.truth.items():
            each = (compare(run.get(name), truth, tolerance) for run in runs)
            differences[name] = max(each, key=lambda found: found.weight)
            other = candidate.nudged_truth.get(name)
            if other is not None and other.shape == truth.reference.shape:
                moved = replace(truth, reference=other)
                stale |= compare(nudged.get(name), moved, tolerance).zone is not Zone.WITHIN
        right = all(found.zone is Zone.WITHIN for found in differences.values())
        timing = None
        if (baseline := self._fault.baseline) and kit is not baseline:
            own = Side(kit, worker.run, candidate.model)
            other_side = Side(baseline, self._other.run, candidate.model)
            timing = duel(own, other_side, [candidate.feed] * RUNS, bench.timeout)
        return Measured(subject, None, differences, timing), ending, stale and right

    def _on_cpu(self, model: Path, feeds: Sequence[Feed]) -> list[dict[str, Array]]:
        with self._other.run([(model, feeds)], None, self._bench.timeout) as (ending, at):
            return _arrays(ending, at) if ending.report.stage == "done" else []

    @contextmanager
    def _written(
        self, content: bytes, feeds: Sequence[Mapping[str, Array]]
    ) -> Iterator[tuple[Path, list[Feed]]]:
        model, folder = self._folder / "candidate.onnx", self._bench.space.scratch / "candidate"
        folder.mkdir(exist_ok=True)
        try:
            model.write_bytes(content)
            written: list[Feed] = []
            for number, feed in enumerate(feeds):
                written.append({name: folder / f"{number}-{n}.npy" for n, name in enumerate(feed)})
                for name, file in written[-1].items():
                    np.save(file, feed[name])
            yield model, written
        finally:
            files.remove(model)

    def _require_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise OutOfTime


def _arrays(ending: Ending, at: Path) -> list[dict[str, Array]]:
    return [
        {name: np.load(at / file, allow_pickle=False) for name, file in run.items()}
        for run in ending.report.outputs[0]
    ]


def _truth(runs: list[dict[str, Array]], arithmetic: Arithmetic) -> Truths:
    """The outputs that are the same when run again, each with its noise."""
    first, again, *shaken = runs
    return {
        name: Truth(array, measure_noise(array, (run.get(name) for run in shaken)), arithmetic)
        for name, array in first.items()
        if not differs(again.get(name), array)
    }
