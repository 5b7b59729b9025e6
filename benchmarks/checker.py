"""Judges models as `dmlbisect check` does, with workers that serve many of them."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from dmlbisect._env.runtime import too_new
from dmlbisect._env.workspace import Workspace
from dmlbisect._formats.verdict import Verdict
from dmlbisect._judge.judgement import judge
from dmlbisect._judge.stages import StageEvidence
from dmlbisect._model.inputs.arrays import Arrays
from dmlbisect._model.model import read_model
from dmlbisect._trial.case import TestCase
from dmlbisect._trial.compute import keep_inputs
from dmlbisect._trial.draws import save_feed
from dmlbisect._trial.evidence import Ending
from dmlbisect._trial.feeds import Tasks
from dmlbisect._trial.log.folder import RunFolder
from dmlbisect._trial.log.records import TrialRecord
from dmlbisect._trial.make_case import make_case
from dmlbisect._trial.pool import JobResult
from dmlbisect._trial.reference import Output
from dmlbisect._trial.runner import Runner
from dmlbisect._trial.setup import Setup
from dmlbisect._trial.stages.measure import Stages
from dmlbisect._util import files
from dmlbisect._util.errors import DmlBisectError
from dmlbisect._util.progress import Progress
from dmlbisect._util.version import Version
from dmlbisect._worker.protocol import Report

RUNTIME = Version.parse("1.24.4")  # Its wheel ships DirectML 1.15.4.


@dataclass(frozen=True)
class Checked:
    case: TestCase
    record: TrialRecord
    outputs: Arrays  # as DirectML gave them
    expected: Arrays
    stages: Stages

    @property
    def verdict(self) -> str:
        return judge([self.case.measure(self.record)])[0].verdict.value

    def verdict_for(self, outputs: Arrays, stages: Stages | None = None, *, lasting: bool) -> str:
        """Return the verdict that the trial would get alone, if it had given `outputs`.

        With `lasting`, the model gives them too once its inner values are exposed.
        """
        case, record = self.case, self.record
        assert record.ending
        run = {name: case.folder.keep_array(array) for name, array in outputs.items()}
        ending = replace(record.ending, report=replace(record.ending.report, outputs=[[run, run]]))

        def evidence(output: Output) -> Iterator[StageEvidence | None]:
            for each in (stages or self.stages).evidence(output):
                yield replace(each, exposed=outputs[output.name]) if each and lasting else each

        case.folder.records.append(case.reference.stages_record(ending, None, evidence))
        return judge([case.measure(replace(record, ending=ending))])[0].verdict.value


class Checker:
    def __init__(self, space: Workspace) -> None:
        self._space, self._runner = space, Runner(space)
        self._setup = Setup(str(RUNTIME), None, self._runner.adapters(RUNTIME)[0])
        self._runner.reuse_for_references(RUNTIME)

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
                case = make_case(
                    self._space, self._runner, folder, model, keep_inputs(folder, [feed]), RUNTIME
                )
            except DmlBisectError:
                yield "no result on the CPU"
                return
            with self._runner.stages(case, self._setup, self._setup) as stages:
                yield self._trial(case, stages)
            files.remove(self._space.variants(model).folder)

    def simulated(
        self, found: Checked, evaluate: Callable[[Path, Arrays], Arrays]
    ) -> tuple[Arrays, str]:
        """Return the outputs and the verdict of a device that computes as `evaluate` does."""
        case, space = found.case, self._space

        @contextmanager
        def on_device(tasks: Tasks) -> Iterator[JobResult]:
            ((model, (feed,)),) = tasks
            with tempfile.TemporaryDirectory(dir=space.scratch) as scratch:
                arrays = evaluate(model, {name: np.load(file) for name, file in feed.items()})
                run = {n: file.name for n, file in save_feed(arrays, Path(scratch), "y").items()}
                yield JobResult(Ending(Report(outputs=[[run]]), 0, 0), Path(scratch))

        on_cpu = partial(self._runner.run_reference, RUNTIME, arithmetic=case.model.arithmetic)
        with Stages(case, space.variants(case.model), case.model.path, on_device, on_cpu) as stages:
            feed = {name: np.load(file) for name, file in case.feeds[0].items()}
            outputs = evaluate(case.model.path, feed)
            return outputs, found.verdict_for(outputs, stages, lasting=False)

    def _trial(self, case: TestCase, stages: Stages) -> Checked | str:
        outcome = self._runner.trial(case, self._setup, reuse=self._setup, log="write")
        if outcome.judgement.verdict is Verdict.WRONG:
            outcome = self._runner.trial(case, self._setup, log="write")  # in a fresh process
        if failure := outcome.measurement.failure:
            return "no node on DirectML" if "no node" in failure[1] else failure[0].value
        ending = outcome.record.ending
        assert ending
        outputs, load = list(case.reference.outputs()), case.folder.array
        given = {o.name: load(ending.report.outputs[0][0][o.name]) for o in outputs}
        expected = {output.name: load(output.expected.tensor) for output in outputs}
        return Checked(case.doubting(outputs), outcome.record, given, expected, stages)
