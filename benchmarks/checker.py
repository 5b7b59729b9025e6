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
from dmlbisect._search.options import Options
from dmlbisect._trial.case import Bench, require_outputs
from dmlbisect._trial.compute import Source, kept, reference_for
from dmlbisect._trial.kit import Kit
from dmlbisect._trial.log.folder import RunFolder
from dmlbisect._trial.log.records import TrialRecord
from dmlbisect._trial.opinions import opinions_on
from dmlbisect._trial.pool import adapters_seen_by, python_in
from dmlbisect._trial.setup import Setup
from dmlbisect._trial.standing import StandingWorker
from dmlbisect._trial.trial import ModelRig
from dmlbisect._util import files
from dmlbisect._util.errors import DmlBisectError
from dmlbisect._util.progress import Progress
from dmlbisect._util.version import Version

RUNTIME, DIRECTML = Version.parse("1.24.4"), Version.parse("1.15.4")


@dataclass(frozen=True)
class Checked:
    bench: Bench
    record: TrialRecord
    outputs: Arrays  # DirectML's
    expected: Arrays

    def verdict_for(self, outputs: Arrays) -> str:
        """Return the verdict that the trial would get alone, if it had given `outputs`."""
        record = self.record
        if outputs is not self.outputs and (ending := record.ending):
            run = {name: self.bench.folder.keep_array(array) for name, array in outputs.items()}
            report = replace(ending.report, outputs=[[run, run]])
            record = replace(record, ending=replace(ending, report=report))
        verdict = judge([self.bench.yardstick.measure(record)])[0].verdict
        unjudged = verdict is Verdict.GOOD and self.bench.reference.refused
        return (Verdict.UNTESTABLE if unjudged else verdict).value


class Checker:
    def __init__(self, space: Workspace) -> None:
        self._space, box = space, space.sandboxes.get(RUNTIME)
        space.prepare_host()
        dll = space.store.add(box.own_dll, DIRECTML)
        python = python_in(space, box, dll)
        self._cpu, self._gpu = StandingWorker(space, python), StandingWorker(space, python)
        self._kit = Kit(Setup(str(RUNTIME), str(DIRECTML), adapters_seen_by(self._cpu.run)[0]), dll)

    def close(self) -> None:
        self._cpu.close()
        self._gpu.close()

    @contextmanager
    def checked(self, path: Path, feed: Arrays) -> Iterator[Checked | str]:
        """Yield the trial, or why there is nothing to judge."""
        with (
            tempfile.TemporaryDirectory(dir=self._space.scratch) as scratch,
            RunFolder.open(Path(scratch), Progress()) as folder,
        ):
            try:
                bench = self._bench(path, feed, folder)
            except DmlBisectError:
                yield "no result on the CPU"
                return
            yield self._trial(bench)
            files.remove(self._space.variants(bench.model).folder)

    def _bench(self, path: Path, feed: Arrays, folder: RunFolder) -> Bench:
        space, model, gpu = self._space, read_model(path), self._kit.setup.adapter
        if too_new(model, RUNTIME):
            raise DmlBisectError
        source = Source.cpu(space, RUNTIME, self._cpu.run)
        reference = reference_for(space, folder, model, kept(folder, [feed]), source, None)
        require_outputs(reference)
        options = Options(model.path, (), space.places)
        return Bench(space, folder, options, model, RUNTIME, gpu, [gpu], reference)

    def _trial(self, bench: Bench) -> Checked | str:
        rig = ModelRig(bench)
        record = rig.run(self._kit, None, self._gpu.run)
        if judge([rig.measure(record)])[0].verdict is Verdict.WRONG:
            record = rig.run(self._kit, None)  # in a fresh process
        if failure := rig.measure(record).failure:
            if failure[0].is_failure:
                self._gpu.close()
            return "no node on DirectML" if "no node" in failure[1] else failure[0].value
        # Every fault that is planted asks for these, so the standing worker computes them now.
        opinions_on(self._space, bench.folder, bench.model, bench.reference, self._cpu.run)
        assert record.ending
        outputs, load = list(bench.yardstick.outputs()), bench.folder.array
        given = {name: load(t) for name, t in record.ending.report.outputs[0][0].items()}
        expected = {output.name: load(output.expected.tensor) for output in outputs}
        doubting = replace(bench, doubted=frozenset(output.label for output in outputs))
        return Checked(doubting, record, {name: given[name] for name in expected}, expected)
