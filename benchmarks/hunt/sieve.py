"""Tries one model on DirectML. Only one that differs from the CPU at all gets the full judge."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from onnx import ModelProto

from dmlbisect._env.workspace import Workspace
from dmlbisect._judge.judgement import judge
from dmlbisect._judge.verdict import Verdict
from dmlbisect._model.inputs.arrays import Array, Arrays
from dmlbisect._model.model import arithmetic_of, read_model
from dmlbisect._search.doubts import doubting_all
from dmlbisect._trial.case import TestCase
from dmlbisect._trial.compute import for_reference, keep_inputs, save_feed
from dmlbisect._trial.log.folder import RunFolder
from dmlbisect._trial.make_case import make_case
from dmlbisect._trial.runner import Runner
from dmlbisect._trial.setup import Setup
from dmlbisect._util import files
from dmlbisect._util.errors import DmlBisectError
from dmlbisect._util.progress import Progress

from ..checker import RUNTIME

FAILURES = ("wrong", "error", "crash", "hang")
INVALID, CPU_ONLY, HOST_LIMIT = "no result on the CPU", "no node on DirectML", "a limit of the host"
_STEPS = {2: 1, 4: 32, 8: 32}  # By the bytes of a float: how many of its steps need no judge.
_SECONDS = 30


@dataclass(frozen=True)
class Outcome:
    verdict: str
    why: str = ""
    place: str = ""  # where onnxruntime raised
    seconded: bool = False  # whether onnx.reference gives the CPU's result too

    @property
    def is_failure(self) -> bool:
        return self.verdict in FAILURES


class Sieve:
    def __init__(self, space: Workspace, runner: Runner | None = None) -> None:
        self.runner = runner or Runner(space)
        self.newest = Setup(str(RUNTIME), None, self.runner.adapters(RUNTIME)[0])

    def outcome(
        self, model: ModelProto, feed: Arrays, setup: Setup | None = None, *, doubting: bool = True
    ) -> Outcome:
        """Use reused workers. With `doubting`, a difference gets second opinions."""
        runner, setup = self.runner, setup or self.newest
        runner.reuse_for_references(setup.runtime)
        with tempfile.TemporaryDirectory(dir=runner.space.scratch) as scratch:
            path, exact = Path(scratch, "model.onnx"), Path(scratch, "exact.onnx")
            path.write_bytes(model.SerializeToString())
            exact.write_bytes(for_reference(model).SerializeToString())
            feeds = [save_feed(feed, Path(scratch), "x")]
            with runner.run_reference(
                setup.runtime, [(exact, feeds)], arithmetic_of(model), None, _SECONDS, lenient=True
            ) as result:
                if not any(map(any, (report := result.ending.report).outputs)):
                    return Outcome(INVALID, report.error)
                (expected,) = result.arrays()
            with runner.execute(setup, [(path, feeds * 2)], _SECONDS, reuse=True) as result:
                if failure := runner.failure(result.ending, setup):
                    known = (each for each in (CPU_ONLY, HOST_LIMIT) if each[:7] in failure[1])
                    raised = result.ending.raised
                    why, place = (raised.text, raised.location) if raised else (failure[1], "")
                    return Outcome(next(known, failure[0].value), why, place or "")
                runs = result.arrays()
        if all(_is_close(array, run.get(name)) for run in runs for name, array in expected.items()):
            return Outcome("good")
        return self.judged(model, feed, setup, doubting=doubting)

    def judged(
        self,
        model: ModelProto,
        feed: Arrays,
        setup: Setup,
        *,
        doubting: bool = True,
        fresh: bool = False,
    ) -> Outcome:
        """Give the verdict of `dmlbisect check`."""
        try:
            with self.case(model, feed, setup) as case:
                trial = self.runner.trial(case, setup, reuse=None if fresh else setup, log="write")
                found, seconded = trial.judgement, False
                if doubting and (found.verdict is Verdict.WRONG or found.close):
                    reference = (case := doubting_all(case)).reference
                    found = judge([case.measure(trial.record)])[0]
                    disputed = any(map(reference.is_disputed, reference.outputs()))
                    seconded = "onnx.reference" in reference.opinions.opinions and not disputed
                place = trial.error.location if trial.error else ""
                return Outcome(found.verdict.value, found.reason, place or "", seconded)
        except DmlBisectError as error:
            return Outcome(INVALID, str(error))

    @contextmanager
    def case(self, model: ModelProto, feed: Arrays, setup: Setup) -> Iterator[TestCase]:
        space = self.runner.space
        with (
            tempfile.TemporaryDirectory(dir=space.scratch) as scratch,
            RunFolder.open(Path(scratch, "run"), Progress()) as folder,
        ):
            (path := Path(scratch, "model.onnx")).write_bytes(model.SerializeToString())
            read, inputs = read_model(path), keep_inputs(folder, [feed])
            case = make_case(self.runner, folder, read, inputs, setup.runtime, None, _SECONDS)
            yield replace(case, expects_errors=True)
            files.remove(space.variants(read).folder)


def _is_close(expected: Array, given: Array | None) -> bool:
    if given is None or (given.shape, given.dtype) != (expected.shape, expected.dtype):
        return False
    if expected.dtype.kind != "f" or not np.isfinite(expected).any():
        return np.array_equal(expected, given, equal_nan=expected.dtype.kind == "f")
    step = _STEPS[expected.dtype.itemsize] * float(np.finfo(expected.dtype).eps)
    usual = np.quantile(np.abs(expected[np.isfinite(expected)]), 0.5, method="lower")
    return np.allclose(given, expected, step, step * float(usual), equal_nan=True)
