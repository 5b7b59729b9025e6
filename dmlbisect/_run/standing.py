"""A worker that takes job after job, since starting one costs far more than a small model."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._core import files
from .._host.host import Child
from .._judge.evidence import GPU_RESETS, Ending, hresult
from .._worker.protocol import DONE
from .launcher import Python, Tasks, arguments, ending_of, let_gpu_rest, write_job
from .workspace import Workspace

_MOST_JOBS = 200  # drivers leak
_START_SECONDS = 60


class StandingWorker:
    def __init__(self, space: Workspace, python: Python) -> None:
        self._space, self._python = space, python
        self._child: Child | None = None
        self._folder, self._jobs = space.scratch, 0

    def start(self) -> Child:
        """Returns at once, so that several workers can start side by side."""
        if self._child is None:
            self._folder, self._jobs = Path(tempfile.mkdtemp(dir=self._space.scratch)), 0
            words = [*arguments(self._space, self._python), "serve"]
            self._child = self._space.host.spawn(self._python.program, words, self._folder / "log")
        return self._child

    @contextmanager
    def run(
        self, tasks: Tasks, adapter: int | None, timeout: float
    ) -> Iterator[tuple[Ending, Path]]:
        """As `run_worker`. After a crash, a hang or a GPU reset the next job gets a new process."""
        child, log = self.start(), self._folder / "log"
        folder, said = self._folder / str(self._jobs), log.stat().st_size if log.exists() else 0
        deadline = time.monotonic() + timeout + (0 if self._jobs else _START_SECONDS)
        write_job(self._space, folder, self._python, tasks, adapter)
        self._jobs += 1
        code = None
        while code is None and time.monotonic() < deadline:
            code = 0 if (folder / DONE).exists() else child.wait(0.005)
        ending = ending_of(self._space, folder, code, timeout, log, said)
        lost = not (folder / DONE).exists() or hresult(ending.report.error) in GPU_RESETS
        if lost or self._jobs >= _MOST_JOBS:
            self.close()
            let_gpu_rest(self._space, ending)
        try:
            yield ending, folder
        finally:
            files.remove(folder)

    def close(self) -> None:
        if self._child:
            self._child.end()
            self._child = None
