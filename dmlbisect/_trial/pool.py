"""Starts worker processes, and keeps those that are to take more than one job."""

import json
import re
import tempfile
import time
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from .._env.host.host import Child
from .._env.workspace import Workspace
from .._model.inputs.arrays import Array, Arrays
from .._util import files
from .._util.errors import MachineError
from .._util.process import read_log
from .._util.text import one_line
from .codes import GPU_RESETS, hresult
from .evidence import Ending
from .worker import launch
from .worker.protocol import DONE, FILE_TROUBLE, JOB, REPORT, Job, Program, Report, Settings, Task

Feed = Mapping[str, Path]
Tasks = Sequence[tuple[Path, Sequence[Feed]]]
_MOST_JOBS = 200  # Drivers leak memory, so a worker is replaced after this many jobs.
_MOST_WORKERS = 16
_START_SECONDS = 60
# onnxruntime's Python package prints this before it goes on with the CPU.
_FALL_BACK = re.compile(r"EP Error:? (?!\*)(.{0,2000}?)Falling back to", re.DOTALL)
_REPORT = TypeAdapter(Report)


@dataclass(frozen=True)
class Python:
    program: Path
    paths: Sequence[Path] = ()  # These go first on sys.path.
    isolated: bool = True  # whether PYTHONPATH and the user's site-packages are ignored


@dataclass(frozen=True)
class JobRequest:
    python: Python
    tasks: Tasks = ()
    timeout: float = 120
    adapter: int | None = None  # None runs the tasks on the CPU.
    settings: Settings = field(default_factory=Settings)
    program: Program | None = None
    expects_errors: bool = False  # whether a persistent worker is kept after an error
    lenient: bool = False  # whether a run that raises only gives no outputs


@dataclass(frozen=True)
class JobResult:
    ending: Ending
    folder: Path  # holds the outputs
    suspect: bool = False  # whether the job failed in a worker that had run other models

    def array(self, file: str) -> Array:
        array: Array = np.load(self.folder / file, allow_pickle=False)
        return array

    def arrays(self, task: int = 0) -> list[Arrays]:
        runs = self.ending.report.outputs[task]
        return [{name: self.array(file) for name, file in run.items()} for run in runs]


@dataclass
class _Worker:
    process: Child
    folder: Path
    jobs: int = 0
    log_read: int | None = None  # the size of its log after the last job that was awaited
    has_run_model: bool = False


class WorkerPool:
    """A job runs in a fresh process, or else in the persistent worker that the caller names."""

    def __init__(self, space: Workspace) -> None:
        self._space = space
        self._workers: dict[Hashable, _Worker] = {}

    def __contains__(self, name: Hashable) -> bool:
        return name in self._workers

    @contextmanager
    def run(self, request: JobRequest, name: Hashable = None) -> Iterator[JobResult]:
        result = self._run_fresh(request) if name is None else self._run_persistent(request, name)
        try:
            yield result
        finally:
            files.remove(result.folder)

    def submit(self, request: JobRequest, name: Hashable) -> Path:
        """Give a job to a persistent worker without waiting for it, and return the job's folder."""
        if name not in self._workers:
            # Models go through the setups in one order, so the last is the one needed latest.
            self.retire(*list(self._workers)[_MOST_WORKERS - 1 :])
            home, words = self._new_folder(), [*self._arguments(request.python), "serve"]
            process = self._space.host.spawn(request.python.program, words, home / "log")
            self._workers[name] = _Worker(process, home)
        worker = self._workers[name]
        self._write_job(request, folder := worker.folder / str(worker.jobs))
        worker.jobs += 1
        return folder

    def retire(self, *names: Hashable) -> None:
        for name in names:
            if worker := self._workers.pop(name, None):
                worker.process.end()

    def close(self) -> None:
        self.retire(*self._workers)

    def _run_fresh(self, request: JobRequest) -> JobResult:
        self._write_job(request, folder := self._new_folder())
        python, log = request.python, folder / "log"
        code = self._space.host.run(python.program, self._arguments(python), log, request.timeout)
        if request.program:
            self._space.host.close()  # This ends whatever the program left running.
        return JobResult(self._ending(folder, code, request.timeout, read_log(log)), folder)

    def _run_persistent(self, request: JobRequest, name: Hashable) -> JobResult:
        folder = self.submit(request, name)
        worker, code = self._workers[name], None
        log, starting = worker.folder / "log", worker.log_read is None
        deadline = time.monotonic() + request.timeout + _START_SECONDS * starting
        while code is None and time.monotonic() < deadline:
            code = 0 if (folder / DONE).exists() else worker.process.wait(0.005)
        ending = self._ending(folder, code, request.timeout, read_log(log, worker.log_read or 0))
        worker.log_read, error = log.stat().st_size if log.exists() else 0, ending.report.error
        lost = not (folder / DONE).exists() or hresult(error) in GPU_RESETS
        failed = lost or bool(error and not request.expects_errors)
        if failed or worker.jobs >= _MOST_JOBS:
            self.retire(name)
        suspect = failed and worker.has_run_model
        worker.has_run_model |= bool(request.tasks)
        return JobResult(ending, folder, suspect)

    def _new_folder(self) -> Path:
        self._space.prepare_host()
        return Path(tempfile.mkdtemp(dir=self._space.scratch))

    def _arguments(self, python: Python) -> list[str]:
        script = self._space.host.path(Path(launch.__file__).resolve())
        return ["-I" if python.isolated else "-B", "-X", "utf8", script]

    def _write_job(self, request: JobRequest, folder: Path) -> None:
        there = self._space.host.path
        tasks = [
            Task(
                there(model),
                [{name: there(file) for name, file in f.items()} for f in feeds],
                request.lenient,
            )
            for model, feeds in request.tasks
        ]
        paths = list(map(there, request.python.paths))
        job = Job(paths, tasks, request.adapter, request.settings, request.program)
        with files.replacing(folder / JOB) as file:
            file.write_text(json.dumps(asdict(job)), "utf-8")

    def _ending(self, folder: Path, code: int | None, timeout: float, log: str) -> Ending:
        if code == FILE_TROUBLE:
            raise MachineError(
                f"The worker could not read or write its files in {self._space.cache.root}: "
                f"{_last_words(log) or 'the disk is full'}.\nCheck free space and the virus "
                "scanner, then run the same command again to go on from here."
            )
        file = folder / REPORT
        report = _REPORT.validate_python(json.loads(file.read_bytes()) if file.exists() else {})
        if report.program_exit is not None and (notice := _FALL_BACK.search(log)):
            report.fell_back, report.error = True, one_line(notice[1], 300)
        said = "" if report.stage == "done" and not report.program_exit else report.error + log
        known = self._space.host_facts.limits
        met = [limit.reason for limit in known if all(sign in said for sign in limit.signs)]
        return Ending(report, code, timeout, "".join(met[:1]), _last_words(log) if said else "")


def _last_words(log: str) -> str:
    fatal = re.search(r"(?:Windows fatal exception|Fatal Python error): (.*)", log)
    lines = [line for line in log.splitlines() if line.strip() and "vkd3d:" not in line]
    return one_line(fatal[1] if fatal else "".join(lines[-1:]), 200)
