"""Tries each workaround on the user's whole model with the bad DLL.

A standing worker sifts them, and a fresh process confirms and times those that pass.
"""

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from ..._env.runtime import limits_of
from ..._faults.barriers import rewrites
from ..._judge.judgement import Judgement
from ..._judge.verdict import Verdict
from ..._model.model import load, read_model
from ..._model.variants import Variants
from ..._search.reduce.fault import Fault
from ..._trial.adapter import distinct
from ..._trial.case import Bench
from ..._trial.compute import feeds, for_reference
from ..._trial.duel import Side, duel
from ..._trial.evidence import Ending, how_it_failed
from ..._trial.log.answer import AnswerRecord
from ..._trial.log.explanation import Workaround
from ..._trial.log.folder import REWRITTEN
from ..._trial.pool import Feed
from ..._trial.reference import RUNS
from ..._trial.settings import settings_for
from ..._trial.standing import StandingWorker
from ..._trial.worker.protocol import DIRECTML, Adapter, Settings
from ..._util import files
from .crew import Crew

_NO_TIME = "the time budget was used up"


class Trier:
    def __init__(
        self, bench: Bench, answer: AnswerRecord, fault: Fault, crew: Crew, deadline: float
    ) -> None:
        self._bench, self._answer, self._fault, self._deadline = bench, answer, fault, deadline
        self._crew, self._plain = crew, fault.bad.settings
        self._sieve, self._model = crew.bad, bench.file_for(fault.bad)
        self._baseline: float | None = None

    def all(self, sites: Sequence[Sequence[int]]) -> Iterator[Workaround]:
        bench, gpu, plain = self._bench, self._bench.adapter, self._plain
        lack = _NO_TIME if time.monotonic() > self._deadline else self._measure_baseline()
        for name, settings, unknown in settings_for(self._fault.bad.runtime):
            if settings.optimisation or plain.backend == DIRECTML:
                settings = replace(settings, backend=plain.backend)
                yield self._attempt(name, settings, gpu, self._model, lack or unknown)
        for card in (cards := distinct(bench.adapters, gpu)[1:]):
            name = f"adapter {card.index}, {card.name}"
            yield self._attempt(name, plain, card, self._model, lack)
        if not cards:
            yield Workaround("another adapter", None, "this machine has none", plain, gpu.index)
        yield self._rewritten(sites, lack)

    def _measure_baseline(self) -> str:
        """Nothing can be said to cure a fault that does not show without it."""
        timed = replace(self._plain, timed=True)
        plain = self._sieve, timed, self._bench.adapter, self._model
        judgement, ending = self._run(*plain)
        if not self._fault.is_shown(judgement.verdict, ending):
            self._sieve.close()  # what earlier models left in its memory may hide the fault
            judgement, ending = self._run(*plain)
        self._baseline = ending.report.run_seconds
        shown = self._fault.is_shown(judgement.verdict, ending)
        return "" if shown else f"{self._fault.bad} is {judgement.verdict.value} here without it"

    def _attempt(
        self, name: str, settings: Settings, adapter: Adapter, model: Path, lack: str
    ) -> Workaround:
        if lack := lack or (_NO_TIME if time.monotonic() > self._deadline else ""):
            return Workaround(name, None, lack, settings, adapter.index)
        with self._bench.space.progress.working(f"Trying a workaround: {name}"):
            judgement, ending = self._run(self._sieve, settings, adapter, model)
            if judgement.verdict is Verdict.GOOD:
                with closing(self._crew.fresh(self._fault.bad)) as fresh:
                    timed = replace(settings, timed=True)
                    judgement, ending = self._run(fresh, timed, adapter, model)
        if judgement.verdict is not Verdict.GOOD:
            works = False if judgement.verdict.is_failure else None
            same = self._fault.raised and self._fault.is_shown(judgement.verdict, ending)
            return Workaround(
                name, works, "the same error" if same else judgement.reason, settings, adapter.index
            )
        seconds = ending.report.run_seconds
        slowdown = seconds / self._baseline if seconds and self._baseline else None
        return Workaround(name, True, "", settings, adapter.index, None, seconds, slowdown)

    def _rewritten(self, sites: Sequence[Sequence[int]], lack: str) -> Workaround:
        bench, name = self._bench, "a rewritten model"
        path, found = bench.folder.path / REWRITTEN, None
        files.remove(path.parent)
        if lack:
            return Workaround(name, None, lack, self._plain, bench.adapter.index)
        for part in bench.model.parts[1:]:
            with files.replacing(path.parent / part.relative_to(bench.model.path.parent)) as copy:
                shutil.copyfile(part, copy)
        tried = 0
        for what, model in rewrites(load(bench.model.path), sites):
            files.write(path, model.SerializeToString())
            variants = bench.space.variants(read_model(path))
            runnable = variants.for_trial(limits_of(bench.model, self._fault.bad.runtime))
            found = self._attempt(f"{name}: {what}", self._plain, bench.adapter, runnable, "")
            if found.works and not (change := self._change_on_cpu(variants)):
                return replace(found, model=REWRITTEN.as_posix())
            if found.works:
                found = replace(found, works=False, reason=change, seconds=None, slowdown=None)
            if found.reason == _NO_TIME:
                break
            tried += 1
        files.remove(path.parent)
        assert found
        reason = found.reason if found.reason == _NO_TIME else f"none of {tried} rewrites is good"
        return replace(found, name=name, reason=reason)

    def _change_on_cpu(self, variants: Variants) -> str:
        bench, level = self._bench, self._bench.reference.optimisation
        tasks = [(variants.file_of(for_reference(variants.original), "reference"), self._feeds())]
        source = self._crew.source(self._fault)
        with source.run(tasks, bench.timeout, bench.model.arithmetic, level) as (ending, at):
            if ending.report.stage != "done":
                return f"on the CPU it {how_it_failed(ending)}"
            judgement = bench.yardstick.judge_alone(ending, at)
        return "" if judgement.verdict is Verdict.GOOD else f"on the CPU, {judgement.reason}"

    def _run(
        self, worker: StandingWorker, settings: Settings, adapter: Adapter, model: Path
    ) -> tuple[Judgement, Ending]:
        bench, tasks = self._bench, [(model, self._feeds())]
        theirs = self._fault.bad
        kit, timing = replace(theirs, setup=replace(theirs.setup, adapter=adapter)), None
        if baseline := self._fault.baseline:
            other = Side(
                baseline, self._crew.standing(self._fault, baseline).run, bench.file_for(baseline)
            )
            own = Side(kit, worker.run, model, settings)
            timing = duel(own, other, self._feeds(), bench.timeout)
        with worker.run(tasks, adapter.index, bench.timeout, settings) as (ending, at):
            record = replace(kit.record(ending), timing=timing)
            return bench.yardstick.judge_beside(self._answer.trials, record, at), ending

    def _feeds(self) -> list[Feed]:
        return feeds(self._bench.folder, self._bench.reference.inputs, RUNS)
