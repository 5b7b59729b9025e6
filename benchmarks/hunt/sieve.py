"""Tries one model on DirectML. Only one that differs from the CPU at all gets the full judge."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from onnx import ModelProto

from dmlbisect._env.workspace import Workspace
from dmlbisect._formats.verdict import Verdict
from dmlbisect._judge.cpu import for_reference
from dmlbisect._judge.judgement import notes_of
from dmlbisect._judge.make_case import make_case
from dmlbisect._judge.reference import keep_inputs
from dmlbisect._judge.second_opinions import EVALUATOR
from dmlbisect._judge.verdict import verdict_on
from dmlbisect._model.inputs.arrays import Array, Arrays
from dmlbisect._model.model import Arithmetic, read_model
from dmlbisect._trial.case import TestCase
from dmlbisect._trial.evidence import Ending
from dmlbisect._trial.feeds import Feed, Tasks, save_feed
from dmlbisect._trial.log.folder import RunFolder
from dmlbisect._trial.pool import JobResult
from dmlbisect._trial.reference import RUNS
from dmlbisect._trial.runner import Runner
from dmlbisect._trial.setup import Setup
from dmlbisect._util import files
from dmlbisect._util.errors import DmlBisectError
from dmlbisect._util.progress import Progress

from ..checker import RUNTIME

Sample = tuple[ModelProto, Arrays]
FAILURES = ("wrong", "error", "crash", "hang")
INVALID, HOST_LIMIT = "no result on the CPU", "a limit of the host"
_STEPS = {2: 1, 4: 32, 8: 32}  # By the bytes of a float: how many of its steps need no judge.
_SECONDS = 60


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
        self.space, self.runner = space, runner or Runner(space)
        self.newest = Setup(str(RUNTIME), None, self.runner.adapters(RUNTIME)[0])

    def outcomes(self, samples: Sequence[Sample], setup: Setup | None = None) -> list[Outcome]:
        """Use reused workers."""
        runner, setup = self.runner, setup or self.newest
        with tempfile.TemporaryDirectory(dir=self.space.scratch) as scratch:
            exact, plain = {}, {}
            for n, (model, feed) in enumerate(samples):
                feeds = [save_feed(feed, Path(scratch), str(n))]
                exact[n] = _saved(for_reference(model), Path(scratch, f"exact{n}.onnx")), feeds
                plain[n] = _saved(model, Path(scratch, f"{n}.onnx")), feeds * RUNS
            expected = _results(
                exact,
                lambda tasks: runner.run_reference(
                    setup.runtime,
                    tasks,
                    Arithmetic(0, quantised=True),
                    None,
                    _SECONDS,
                    lenient=True,
                ),
            )
            valid = {
                n: runs[0] for n, runs in expected.items() if isinstance(runs, list) and runs[0]
            }
            given = _results(
                {n: plain[n] for n in valid},
                lambda tasks: runner.execute(setup, tasks, _SECONDS, reuse=True),
            )

        def outcome(n: int) -> Outcome:
            if n not in valid:
                return Outcome(INVALID)
            if isinstance(runs := given[n], Ending):
                verdict, why = runner.failure(runs, setup) or (Verdict.UNTESTABLE, "")
                raised, kind = runs.raised, HOST_LIMIT if runs.host_limit else verdict.value
                return (
                    Outcome(kind, raised.text, raised.location or "")
                    if raised
                    else Outcome(kind, why)
                )
            if all(_is_close(a, run.get(name)) for run in runs for name, a in valid[n].items()):
                return Outcome("good")
            return self.judged(*samples[n], setup)

        return [outcome(n) for n in range(len(samples))]

    def judged(
        self,
        model: ModelProto,
        feed: Arrays,
        setup: Setup,
        *,
        fresh: bool = False,
    ) -> Outcome:
        """Give the verdict of `dmlbisect check`."""
        try:
            with self.case(model, feed, setup) as case:
                worker = None if fresh else setup
                trial = verdict_on(self.runner, case, setup, reuse=worker, log="write")
                found = trial.judgement
                seconded = any(EVALUATOR in note for note in notes_of([found]))
                place = trial.error.location if trial.error else ""
                return Outcome(found.verdict.value, found.reason, place or "", seconded)
        except DmlBisectError as error:
            return Outcome(INVALID, str(error))

    @contextmanager
    def case(self, model: ModelProto, feed: Arrays, setup: Setup) -> Iterator[TestCase]:
        space = self.space
        with (
            tempfile.TemporaryDirectory(dir=space.scratch) as scratch,
            RunFolder.open(Path(scratch, "run"), Progress()) as folder,
        ):
            read = read_model(_saved(model, Path(scratch, "model.onnx")))
            inputs = keep_inputs(folder, [feed])
            case = make_case(self.runner, folder, read, inputs, setup.runtime, None, _SECONDS)
            yield replace(case, expects_errors=True)
            files.remove(space.variants(read).folder)


def _saved(model: ModelProto, path: Path) -> Path:
    path.write_bytes(model.SerializeToString())
    return path


def _results(
    tasks: Mapping[int, tuple[Path, list[Feed]]],
    run: Callable[[Tasks], AbstractContextManager[JobResult]],
) -> dict[int, list[Arrays] | Ending]:
    """Run many tasks as one job, which spares a job's overhead. After a failure the rest go on."""
    found: dict[int, list[Arrays] | Ending] = {}
    while left := [n for n in tasks if n not in found]:
        with run([tasks[n] for n in left]) as result:
            done = len(result.ending.report.outputs)
            found |= {n: result.arrays(position) for position, n in enumerate(left[:done])}
            found |= dict.fromkeys(left[done : done + 1], result.ending)
    return found


def _is_close(expected: Array, given: Array | None) -> bool:
    if given is None or (given.shape, given.dtype) != (expected.shape, expected.dtype):
        return False
    if expected.dtype.kind != "f" or not np.isfinite(expected).any():
        return np.array_equal(expected, given, equal_nan=expected.dtype.kind == "f")
    step = _STEPS[expected.dtype.itemsize] * float(np.finfo(expected.dtype).eps)
    usual = np.quantile(np.abs(expected[np.isfinite(expected)]), 0.5, method="lower")
    return np.allclose(given, expected, step, step * float(usual), equal_nan=True)
