"""Runs changed copies of a model on the side that gives the reference."""

import secrets
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from onnx import ModelProto

from .._model.model import Arithmetic
from .._model.randomness import with_fixed_randomness
from .._model.unsigned import with_exact_products
from .._trial.case import TestCase
from .._trial.evidence import how_it_failed
from .._trial.feeds import Feed, Tasks
from .._trial.pool import JobResult
from .._trial.runner import UNOPTIMISED, Runner
from .._trial.setup import ReferenceSource, Setup
from .._util import files

RunFiles = list[dict[str, Path]]  # for each feed: output names, and their files


class Cpu(ExitStack):
    """Keeps the files of its runs until it is closed. Models find their weights in `folder`."""

    def __init__(
        self,
        runner: Runner,
        source: ReferenceSource,
        arithmetic: Arithmetic,
        level: str | None,
        folder: Path,
    ) -> None:
        super().__init__()
        self.runner, self.source, self.arithmetic = runner, source, arithmetic
        self._level, self.folder = level, folder
        self.failure = ""  # how its last run failed, if it did

    @property
    def is_stand_in(self) -> bool:
        """Tell whether a release that the user gave as good stands in for the CPU."""
        return isinstance(self.source, Setup)

    def for_a_while(self) -> "Cpu":
        """Return a like one, whose files can be dropped earlier."""
        return Cpu(self.runner, self.source, self.arithmetic, self._level, self.folder)

    def run(self, model: ModelProto, feeds: Sequence[Feed], *, optimised: bool = True) -> RunFiles:
        """Return no runs if the model fails."""
        with self.file_of(model) as file:
            result = self.enter_context(self.job([(file, feeds)], optimised=optimised))
        self.failure = "" if result.ending.report.outputs else how_it_failed(result.ending)
        return result.files()

    def job(self, tasks: Tasks, *, optimised: bool = True) -> AbstractContextManager[JobResult]:
        level = self._level if optimised else UNOPTIMISED
        return self.runner.run_reference(self.source, tasks, self.arithmetic, level)

    @contextmanager
    def file_of(self, model: ModelProto) -> Iterator[Path]:
        path = self.folder / f"judged-{secrets.token_hex(4)}.onnx"
        try:
            path.write_bytes(model.SerializeToString())
            yield path
        finally:
            files.remove(path)

    def new_folder(self) -> Path:
        scratch = self.runner.space.scratch
        folder = tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True)
        return Path(self.enter_context(folder))


def cpu_for(runner: Runner, case: TestCase) -> Cpu:
    """Return the side that computed the reference of `case`."""
    folder, level = runner.space.variants(case.model).folder, case.reference.record.optimisation
    return Cpu(runner, case.source, case.model.arithmetic, level, folder)


def for_reference(model: ModelProto) -> ModelProto:
    return with_exact_products(with_fixed_randomness(model))
