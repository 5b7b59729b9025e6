"""Trials of a model: those that the log holds, and new ones."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial

from .._judge.judgement import Measurement
from .._judge.timing import judge_timing
from .._judge.verdict import Verdict
from .._util import files
from .case import Bench
from .compute import feeds
from .duel import Side, duel
from .evidence import Ending, examine
from .kit import Kit
from .log.records import TrialRecord
from .pool import Feed, Runner, let_gpu_rest, run_worker
from .reference import RUNS
from .standing import StandingWorker


@dataclass(frozen=True)
class ModelRig:
    """With a `baseline`, a trial is also timed against that."""

    bench: Bench

    def logged(self, kit: Kit, baseline: Kit | None) -> list[TrialRecord]:
        """The earlier trials that still hold. What was untestable then is worth another try."""
        key, bench = self._key(kit, baseline), self.bench

        def holds(record: TrialRecord, ending: Ending) -> bool:
            failure = examine(ending, kit.wanted)
            if failure is None:
                runs, timing = ending.report.outputs[0], record.timing
                clear = not timing or judge_timing(timing)[0] is not Verdict.UNTESTABLE
                return clear and bench.folder.has(t for run in runs for t in run.values())
            outrun = failure[0] is Verdict.HANG and ending.timeout < bench.timeout
            return failure[0].is_failure and not outrun

        return [
            replace(record, setup=kit.setup)
            for record in bench.folder.records
            if isinstance(record, TrialRecord) and record.key == key
            if record.ending and holds(record, record.ending)
        ]

    def run(self, kit: Kit, baseline: Kit | None, runner: Runner | None = None) -> TrialRecord:
        """A `runner` has to be that of a process that has run no model yet."""
        bench, space = self.bench, self.bench.space
        model, each = bench.file_for(kit), feeds(bench.folder, bench.reference.inputs, RUNS)
        with ExitStack() as stack, space.progress.working(f"Trying {kit}"):

            def standing(whose: Kit) -> Runner:
                return stack.enter_context(closing(StandingWorker(space, whose.python(space)))).run

            alone = runner is None and baseline is None
            runner = runner or (
                partial(run_worker, space, kit.python(space)) if alone else standing(kit)
            )
            ending = self._ending(kit, runner, each)
            record = kit.record(ending, self._key(kit, baseline), space.host_facts.build)
            if baseline and not examine(ending, kit.wanted):
                sides = (
                    Side(kit, runner, model),
                    Side(baseline, standing(baseline), bench.file_for(baseline)),
                )
                record = replace(record, timing=duel(*sides, each, bench.timeout))
        bench.folder.append(record)
        if alone:  # a standing worker sees to that itself
            let_gpu_rest(space, ending)
        return record

    def measure(self, record: TrialRecord) -> Measurement:
        return self.bench.yardstick.measure(record)

    def _ending(self, kit: Kit, runner: Runner, each: list[Feed]) -> Ending:
        """Its outputs are moved into the run folder."""
        bench, folder = self.bench, self.bench.folder
        tasks = [(bench.file_for(kit), each)]
        with runner(tasks, kit.setup.adapter.index, bench.timeout, kit.settings) as (ending, at):
            bench.model.require_unchanged()
            kept = [
                [{name: folder.keep_file(at / file) for name, file in run.items()} for run in runs]
                for runs in ending.report.outputs
            ]
        return replace(ending, report=replace(ending.report, outputs=kept))

    def _key(self, kit: Kit, baseline: Kit | None) -> str:
        bench = self.bench
        subject = bench.model.sha256, bench.reference.inputs
        kits = kit.identity, baseline and baseline.identity
        fixed = ["fixed random values"] * bool(bench.model.random_nodes)
        return files.text_digest(*subject, *kits, bench.space.host_facts.build, *fixed)
