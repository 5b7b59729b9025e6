"""Judges models as `dmlbisect check` does, with workers that serve many of them."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dmlbisect._env.places import Places
from dmlbisect._env.runtime import too_new
from dmlbisect._env.workspace import Workspace
from dmlbisect._formats.verdict import Verdict
from dmlbisect._judge.judgement import Judgement
from dmlbisect._judge.make_case import make_case
from dmlbisect._judge.reference import keep_inputs
from dmlbisect._judge.verdict import outcome_of, verdict_on
from dmlbisect._model.inputs.arrays import Arrays
from dmlbisect._model.inputs.read import Inputs
from dmlbisect._model.model import Model, read_model
from dmlbisect._search.inputs import telling
from dmlbisect._search.options import RunOptions
from dmlbisect._trial.case import TestCase
from dmlbisect._trial.evidence import Ending
from dmlbisect._trial.feeds import Feed, Tasks, save_feed
from dmlbisect._trial.log.folder import RunFolder
from dmlbisect._trial.log.records import FindingsRecord, TrialRecord
from dmlbisect._trial.pool import JobResult
from dmlbisect._trial.reference import RUNS
from dmlbisect._trial.runner import Runner, RunTasks, TrialRun
from dmlbisect._trial.setup import Setup
from dmlbisect._util import DmlBisectError, Progress, Version, files
from dmlbisect._worker.protocol import Report

RUNTIME = Version.parse("1.24.4")  # Its wheel ships DirectML 1.15.4.

Evaluate = Callable[[Path, Arrays], Arrays]


@dataclass(frozen=True)
class Checked:
    case: TestCase
    record: TrialRecord
    judgement: Judgement
    outputs: Arrays  # as DirectML gave them
    expected: Arrays

    @property
    def verdict(self) -> str:
        return self.judgement.verdict.value


class Checker:
    def __init__(self, space: Workspace) -> None:
        self._space, self._runner = space, Runner(space)
        self._setup = Setup(str(RUNTIME), None, self._runner.adapters(RUNTIME)[0])

    @contextmanager
    def checked(self, path: Path, feed: Arrays) -> Iterator[Checked | str]:
        """Yield the trial, or why there is nothing to judge."""
        with (
            tempfile.TemporaryDirectory(dir=self._space.scratch) as scratch,
            RunFolder.open(Path(scratch), Progress()) as folder,
        ):
            try:
                if too_new(model := read_model(path), RUNTIME):
                    raise DmlBisectError
                case = self._case(folder, model, feed)
            except DmlBisectError:
                yield "no result on the CPU"
                return
            yield self._trial(case)
            files.remove(self._space.variants(model).folder)

    def planted(self, found: Checked, outputs: Arrays, *, lasting: bool) -> Checked:
        """Judge the trial as if it had given `outputs`.

        With `lasting`, the model gives them too once its inner values are exposed.
        """

        @contextmanager
        def again(tasks: Tasks) -> Iterator[JobResult]:
            with self._runner.execute(self._setup, tasks, found.case.timeout, reuse=True) as result:
                for run in result.files()[:1] if lasting else ():
                    for name, array in outputs.items():
                        np.save(run[name], array)
                yield result

        return self._with_outputs(found, outputs, again)

    def simulated(self, found: Checked, evaluate: Evaluate) -> Checked:
        """Judge a device that computes as `evaluate` does."""

        def on_device(model: Path, feed: Feed) -> Arrays:
            return evaluate(model, {name: np.load(file) for name, file in feed.items()})

        @contextmanager
        def again(tasks: Tasks) -> Iterator[JobResult]:
            ((model, feeds),) = tasks
            with tempfile.TemporaryDirectory(dir=self._space.scratch) as scratch:
                runs = [
                    save_feed(on_device(model, feed), Path(scratch), str(number))
                    for number, feed in enumerate(feeds)
                ]
                names = [{name: file.name for name, file in run.items()} for run in runs]
                yield JobResult(Ending(Report(outputs=[names]), 0, 0), Path(scratch))

        case = found.case
        return self._with_outputs(found, on_device(case.model.path, case.feeds[0]), again)

    def _case(self, folder: RunFolder, model: Model, feed: Arrays) -> TestCase:
        """Make the case. As in `check`, a generated set is added if the outputs are blank."""

        def case_of(inputs: Inputs) -> TestCase:
            return make_case(self._runner, folder, model, keep_inputs(folder, inputs.sets), RUNTIME)

        inputs = Inputs([feed], [], given=frozenset(feed))
        options = RunOptions.parse(model.path, (), Places())
        return telling(model, options, inputs, case_of(inputs), case_of)[1]

    def _trial(self, case: TestCase) -> Checked | str:
        outcome = verdict_on(self._runner, case, self._setup, reuse=self._setup, log="write")
        if outcome.judgement.verdict is Verdict.WRONG:
            outcome = verdict_on(self._runner, case, self._setup, log="write")  # a fresh process
        judgement, ending = outcome.judgement, outcome.record.ending
        if not (judgement.differences and ending):
            is_on_cpu = "no node" in judgement.reason
            return "no node on DirectML" if is_on_cpu else judgement.verdict.value
        first, load = case.reference.record.outputs[0], case.folder.array
        given = {name: load(ending.report.outputs[0][0][name]) for name in first}
        expected = {name: load(each.tensor) for name, each in first.items()}
        return Checked(case, outcome.record, judgement, given, expected)

    def _with_outputs(self, found: Checked, outputs: Arrays, again: RunTasks) -> Checked:
        folder, ending = found.case.folder, found.record.ending
        assert ending
        folder.records = [each for each in folder.records if not isinstance(each, FindingsRecord)]
        run = {name: folder.keep_array(array) for name, array in outputs.items()}
        runs = [*[run] * RUNS, *ending.report.outputs[0][RUNS:]]
        ending = replace(ending, report=replace(ending.report, outputs=[runs]))
        trial = TrialRun(replace(found.record, ending=ending), folder, again)
        judgement = outcome_of(self._runner, found.case, trial).judgement
        return replace(found, outputs=outputs, judgement=judgement)
