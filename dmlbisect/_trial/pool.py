"""Starts worker processes, and keeps those that are to take more than one job."""

import json
import math
import os
import re
import tempfile
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from .._env.host.host import Child
from .._env.workspace import Workspace
from .._model.inputs.arrays import Array, Arrays
from .._util import MachineError, OutOfTime, files, limits
from .._util.process import read_log
from .._util.text import one_line, size
from .._worker import launch, protocol
from .._worker.protocol import (
    DONE,
    JOB,
    REPORT,
    Action,
    Job,
    Program,
    Report,
    Settings,
    Stage,
    Task,
)
from .codes import GPU_RESETS, hresult
from .evidence import Ending
from .feeds import Feed, StepFeed, Tasks

SESSION_SECONDS = 900  # With a cold cache of shaders, making a session can take minutes.
_MOST_JOBS = 200  # Drivers leak memory, so a worker is replaced after this many jobs.
_MOST_WORKERS = 16
_START_SECONDS = 60
_SPARES = 2  # A start takes longer than the rest of a small trial.
# onnxruntime's Python package prints this before it goes on with the CPU.
_FALL_BACK = re.compile(r"EP Error:? (?!\*)(.{0,2000}?)Falling back to", re.DOTALL)
_REPORT = TypeAdapter(Report)


@dataclass(frozen=True)
class Python:
    program: Path
    paths: Sequence[Path] = ()  # These go first on sys.path.
    isolated: bool = True  # whether PYTHONPATH and the user's site-packages are ignored
    library: Path | None = None  # an onnxruntime DLL that takes the place of the package


@dataclass(frozen=True)
class JobRequest:
    python: Python
    tasks: Tasks = ()
    timeout: float = 120
    adapter: int | None = None  # None runs the tasks on the CPU.
    settings: Settings = field(default_factory=dict)
    program: Program | None = None
    expects_errors: bool = False  # whether a persistent worker is kept after an error
    lenient: bool = False  # whether a run that raises only gives no outputs
    session_timeout: float = SESSION_SECONDS
    order: Sequence[Action] = ()  # with its files as the host spells them

    def limit_for(self, stage: Stage) -> float:
        if stage == "repeats" and self.order:  # Those make sessions too.
            return max(self.session_timeout, self.timeout)
        on_gpu = stage == "session" and self.adapter is not None
        return self.session_timeout if on_gpu else self.timeout


@dataclass(frozen=True)
class JobResult:
    ending: Ending
    folder: Path  # holds the outputs
    suspect: bool = False  # whether the job failed in a worker that had run other models

    def array(self, file: str) -> Array:
        array: Array = np.load(self.folder / file, allow_pickle=False)
        return array

    def files(self) -> list[dict[str, Path]]:
        """Return the files of each run's outputs in the first task, or none if that failed."""
        runs = next(iter(self.ending.report.outputs), [])
        return [{name: self.folder / file for name, file in run.items()} for run in runs]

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
    """A job runs in a fresh process, or else in the persistent worker that the caller names.

    A fresh process may be a spare one, which has started Python and NumPy, and nothing of
    onnxruntime, DirectML or the GPU.
    """

    def __init__(self, space: Workspace) -> None:
        self.deadline = math.inf  # A job that is still running then is ended.
        self._space = space
        self._most_memory = limits.worker_memory()
        self._workers: dict[Hashable, _Worker] = {}
        self._spares: list[tuple[Python, _Worker]] = []
        self._early: tuple[JobRequest, _Worker] | None = None
        self._meanwhile: list[Callable[[], object]] = []

    def __contains__(self, name: Hashable) -> bool:
        return name in self._workers

    @contextmanager
    def run(
        self, request: JobRequest, name: Hashable = None, then: Hashable = None
    ) -> Iterator[JobResult]:
        """Run the job. A fresh process that finishes it stays on under the name `then`."""
        is_fresh = name is None
        result = self._run_fresh(request, then) if is_fresh else self._run_persistent(request, name)
        try:
            yield result
        finally:
            files.remove(result.folder)

    def submit(self, request: JobRequest, name: Hashable) -> None:
        """Give a job to a persistent worker without waiting for it."""
        self._end_early_job(request)
        if name not in self._workers:
            # Models go through the setups in one order, so the last is the one needed latest.
            self.retire(*list(self._workers)[_MOST_WORKERS - 1 :])
            self._workers[name] = self._new_worker(request.python)
        self._give(request, self._workers[name])

    def meanwhile(self, work: Callable[[], object]) -> None:
        """Call `work` as soon as the next job has started."""
        self._meanwhile.append(work)

    def cancel_meanwhile(self) -> None:
        self._meanwhile.clear()

    def start_early(self, request: JobRequest) -> None:
        """Start a job in a fresh process. `run` finds it there if it gets the same request."""
        self._end_early_job(request)
        self._early = request, self._give(request, self._new_worker(request.python))

    def keep_spares(self, python: Python) -> None:
        """Start the processes of the next trials, which need only the sandbox of `python`."""
        base = _sandbox_of(python)
        for _, worker in (each for each in self._spares if each[0] != base):
            worker.process.end()
        self._spares = [each for each in self._spares if each[0] == base]
        while len(self._spares) < min(_SPARES, os.cpu_count() or 1):
            self._spares.append((base, self._give(JobRequest(base), self._start(base))))

    def rename(self, name: Hashable, new_name: Hashable) -> None:
        """End the worker of the new name, and give that name to the other, if there is one."""
        self.retire(new_name)
        if worker := self._workers.pop(name, None):
            self._workers[new_name] = worker

    def retire(self, *names: Hashable) -> None:
        for name in names:
            if worker := self._workers.pop(name, None):
                worker.process.end()

    def close(self) -> None:
        self.retire(*self._workers)
        for _, worker in [*self._spares, *filter(None, [self._early])]:
            worker.process.end()
        self._spares, self._early = [], None

    def _run_fresh(self, request: JobRequest, then: Hashable) -> JobResult:
        if self._early and replace(self._early[0], timeout=request.timeout) == request:
            worker, self._early = self._early[1], None
        else:
            self._end_early_job(request)
            worker = self._give(request, self._new_worker(request.python))
        stays = False
        try:
            ending = self._await(request, worker, 0)
            stays = then is not None and ending.report.stage == "done"
            return JobResult(ending, self._last_job(worker))
        finally:
            if stays:
                self._workers[then] = worker
            else:
                worker.process.end()
            if request.program:
                self._space.host.close()  # This ends whatever the program left running.

    def _run_persistent(self, request: JobRequest, name: Hashable) -> JobResult:
        self.submit(request, name)
        worker = self._workers[name]
        ending = self._await(request, worker, _START_SECONDS if worker.log_read is None else 0)
        folder, error = self._last_job(worker), ending.report.error
        lost = not (folder / DONE).exists() or hresult(error) in GPU_RESETS
        failed = lost or bool(error and not request.expects_errors)
        if failed or worker.jobs >= _MOST_JOBS:
            self.retire(name)
        suspect = failed and worker.has_run_model
        worker.has_run_model |= bool(request.tasks)
        return JobResult(ending, folder, suspect)

    def _end_early_job(self, request: JobRequest) -> None:
        """End the early job if the request needs the GPU, which only one process uses at a time."""
        if self._early and request.adapter is not None:
            self._early[1].process.end()
            self._early = None

    def _new_worker(self, python: Python) -> _Worker:
        for spare in [each for each in self._spares if each[0] == _sandbox_of(python)][:1]:
            self._spares.remove(spare)
            return spare[1]
        return self._start(python)

    def _start(self, python: Python) -> _Worker:
        home = self._new_folder()
        process = self._space.host.spawn(python.program, self._arguments(python), home / "log")
        return _Worker(process, home)

    def _give(self, request: JobRequest, worker: _Worker) -> _Worker:
        self._write_job(request, worker.folder / str(worker.jobs))
        worker.jobs += 1
        return worker

    def _last_job(self, worker: _Worker) -> Path:
        return worker.folder / str(worker.jobs - 1)

    def _await(self, request: JobRequest, worker: _Worker, grace: float) -> Ending:
        """Wait for the worker's last job. Each stage of it has the whole of its time limit."""
        while self._meanwhile:
            self._meanwhile.pop(0)()
        folder, log = self._last_job(worker), worker.folder / "log"
        code, stamp, spent, limit = None, None, 0.0, request.timeout + grace
        while code is None and spent < limit:
            if time.monotonic() > self.deadline:
                self.retire(*(name for name, each in self._workers.items() if each is worker))
                raise OutOfTime
            started, pause = time.monotonic(), min(0.005 + spent / 50, 0.1)
            code = 0 if (folder / DONE).exists() else worker.process.wait(pause)
            spent += max(pause, time.monotonic() - started)
            with suppress(OSError):
                if (now := (folder / REPORT).stat().st_mtime_ns) != stamp and code is None:
                    stage, stamp, spent = _report_in(folder).stage, now, 0
                    limit = request.limit_for(stage) + (grace if stage == "start" else 0)
        ending = self._ending(folder, code, request, read_log(log, worker.log_read or 0))
        worker.log_read = log.stat().st_size if log.exists() else 0
        return ending

    def _new_folder(self) -> Path:
        self._space.prepare_host()
        return Path(tempfile.mkdtemp(dir=self._space.scratch))

    def _arguments(self, python: Python) -> list[str]:
        script = self._space.host.path(Path(launch.__file__).resolve())
        return ["-I" if python.isolated else "-B", "-X", "utf8", script]

    def _write_job(self, request: JobRequest, folder: Path) -> None:
        there = cache(self._space.host.path)

        def task(model: Path, feeds: Sequence[Feed]) -> Task:
            carry = dict(pair for f in feeds if isinstance(f, StepFeed) for pair in f.carry)
            chains = [f.chain if isinstance(f, StepFeed) else None for f in feeds]
            named = [{name: there(f[name]) for name in f} for f in feeds]
            return Task(there(model), named, request.lenient, carry, chains)

        tasks = [task(*each) for each in request.tasks]
        paths = list(map(there, request.python.paths))
        library = there(request.python.library) if request.python.library else None
        job = Job(paths, tasks, request.adapter, request.settings, request.program, library)
        job = replace(job, order=[*request.order], most_memory=self._most_memory)
        with files.replacing(folder / JOB) as file:
            file.write_text(json.dumps(asdict(job)), "utf-8")

    def _ending(self, folder: Path, code: int | None, request: JobRequest, log: str) -> Ending:
        if code == protocol.FILE_TROUBLE:
            raise MachineError(
                f"The worker could not read or write its files in {self._space.cache.root}: "
                f"{_last_words(log) or 'the disk is full'}.\nCheck free space and the virus "
                "scanner, then run the same command again to go on from here."
            )
        report = _report_in(folder) if (folder / REPORT).exists() else Report()
        if code == protocol.TOO_MUCH_MEMORY:
            why = (
                f"the model needs more than the {size(self._most_memory)} of memory that a worker "
                f"may take, which {limits.WORKER_MEMORY} sets in GB"
            )
            return Ending(report, code, request.timeout, why, why)
        timeout = request.limit_for(report.stage) if code is None else request.timeout
        if report.program_exit is not None and (notice := _FALL_BACK.search(log)):
            report.fell_back, report.error = True, one_line(notice[1], 300)
        said = "" if report.stage == "done" and not report.program_exit else report.error + log
        known = self._space.host_facts.limits
        met = [limit.reason for limit in known if all(sign in said for sign in limit.signs)]
        return Ending(report, code, timeout, "".join(met[:1]), _last_words(log) if said else "")


def _sandbox_of(python: Python) -> Python:
    """Leave out the folder that holds onnxruntime with one particular DLL."""
    return replace(python, paths=tuple(python.paths[-1:]), library=None)


def _report_in(folder: Path) -> Report:
    return _REPORT.validate_python(json.loads((folder / REPORT).read_bytes()))


def _last_words(log: str) -> str:
    fatal = re.search(r"(?:Windows fatal exception|Fatal Python error): (.*)", log)
    lines = [line for line in log.splitlines() if line.strip() and "vkd3d:" not in line]
    return one_line(fatal[1] if fatal else "".join(lines[-1:]), 200)
