"""A worker that takes job after job, since starting one costs far more than a small model."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._env.host.host import Child
from .._env.workspace import Workspace
from .._util import files
from .codes import GPU_RESETS, hresult
from .evidence import Ending
from .pool import Python, Tasks, arguments, ending_of, let_gpu_rest, write_job
from .worker.protocol import DONE, Settings

_MOST_JOBS = 200  # drivers leak
_START_SECONDS = 60


class StandingWorker:
    def __init__(self, space: Workspace, python: Python) -> None:
        self._space, self._python = space, python
        self._child: Child | None = None
        self._folder, self._jobs = space.scratch, 0
        self._said: int | None = None  # the size of its log after the last job that was awaited
        self._has_run = False  # whether this process has met a model

    def warm_up(self, adapter: int, backend: str) -> None:
        """Has it start and make its device, without waiting for that."""
        self._submit([], adapter, Settings(backend=backend))

    @contextmanager
    def run(
        self, tasks: Tasks, adapter: int | None, timeout: float, settings: Settings | None = None
    ) -> Iterator[tuple[Ending, Path]]:
        """As `run_worker`. After a crash, a hang or a GPU reset the next job gets a new process.

        An earlier model can leave a process unsound, so a job that ends one is run again.
        """
        reused = self._child is not None and self._has_run
        ending, folder = self._await(tasks, adapter, timeout, settings)
        if reused and self._child is None and (ending.died or ending.report.error):
            files.remove(folder)
            ending, folder = self._await(tasks, adapter, timeout, settings)
        try:
            yield ending, folder
        finally:
            files.remove(folder)

    def _await(
        self, tasks: Tasks, adapter: int | None, timeout: float, settings: Settings | None
    ) -> tuple[Ending, Path]:
        child, folder = self._submit(tasks, adapter, settings)
        log = self._folder / "log"
        deadline = time.monotonic() + timeout + (0 if self._said is not None else _START_SECONDS)
        code = None
        while code is None and time.monotonic() < deadline:
            code = 0 if (folder / DONE).exists() else child.wait(0.005)
        ending = ending_of(self._space, folder, code, timeout, log, self._said or 0)
        self._said = log.stat().st_size if log.exists() else 0
        self._has_run |= bool(tasks)
        lost = not (folder / DONE).exists() or hresult(ending.report.error) in GPU_RESETS
        if lost or self._jobs >= _MOST_JOBS:
            self.close()
            let_gpu_rest(self._space, ending)
        return ending, folder

    def close(self) -> None:
        if self._child:
            self._child.end()
            self._child = None

    def _submit(
        self, tasks: Tasks, adapter: int | None, settings: Settings | None
    ) -> tuple[Child, Path]:
        if self._child is None:
            self._folder = Path(tempfile.mkdtemp(dir=self._space.scratch))
            self._jobs, self._said, self._has_run = 0, None, False
            words = [*arguments(self._space, self._python), "serve"]
            self._child = self._space.host.spawn(self._python.program, words, self._folder / "log")
        folder, self._jobs = self._folder / str(self._jobs), self._jobs + 1
        write_job(self._space, folder, self._python, tasks, adapter, settings)
        return self._child, folder
