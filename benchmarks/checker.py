"""Judges models as `dmlbisect check` does, with workers that serve many of them."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from dmlbisect._env.runtime import too_new
from dmlbisect._env.workspace import Workspace
from dmlbisect._judge.judgement import judge
from dmlbisect._judge.verdict import Verdict
from dmlbisect._model.inputs.arrays import Arrays
from dmlbisect._model.model import read_model
from dmlbisect._trial.case import TestCase
from dmlbisect._trial.compute import keep_inputs
from dmlbisect._trial.log.folder import RunFolder
from dmlbisect._trial.log.records import TrialRecord
from dmlbisect._trial.make_case import make_case
from dmlbisect._trial.runner import Runner
from dmlbisect._trial.setup import Setup
from dmlbisect._util import files
from dmlbisect._util.errors import DmlBisectError
from dmlbisect._util.progress import Progress
from dmlbisect._util.version import Version

RUNTIME = Version.parse("1.24.4")  # Its wheel ships DirectML 1.15.4.


@dataclass(frozen=True)
class Checked:
    case: TestCase
    record: TrialRecord
    outputs: Arrays  # as DirectML gave them
    expected: Arrays

    def verdict_for(self, outputs: Arrays) -> str:
        """Return the verdict that the trial would get alone, if it had given `outputs`."""
        record = self.record
        if outputs is not self.outputs and (ending := record.ending):
            run = {name: self.case.folder.keep_array(array) for name, array in outputs.items()}
            report = replace(ending.report, outputs=[[run, run]])
            record = replace(record, ending=replace(ending, report=report))
        verdict = judge([self.case.measure(record)])[0].verdict
        unjudged = verdict is Verdict.GOOD and self.case.reference.record.refused
        return (Verdict.UNTESTABLE if unjudged else verdict).value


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
                case = make_case(self._runner, folder, model, keep_inputs(folder, [feed]), RUNTIME)
            except DmlBisectError:
                yield "no result on the CPU"
                return
            yield self._trial(case)
            files.remove(self._space.variants(model).folder)

    def _trial(self, case: TestCase) -> Checked | str:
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
        return Checked(case.doubting(outputs), outcome.record, given, expected)
