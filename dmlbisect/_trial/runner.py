"""The one path of every trial, and of every other job that needs a worker."""

import math
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from .._env.providers import DIRECTML
from .._env.sources.catalog import Catalog
from .._env.sources.source import Unavailable
from .._env.workspace import Workspace
from .._formats.verdict import Verdict
from .._model.model import Arithmetic
from .._model.unsigned import SESSION_CONFIG
from .._util import MachineError, TooManyResets, Version, files
from .._util.text import one_line
from .._worker.protocol import Action, Adapter, Report
from .adapter import devices_of
from .case import TestCase
from .codes import GPU_RESETS, hresult
from .evaluator import Evaluator
from .evidence import Ending, examine, how_it_failed
from .feeds import Tasks
from .installations import Installations
from .log import keys
from .log.folder import RunFolder
from .log.records import TrialRecord
from .pool import SESSION_SECONDS, JobRequest, JobResult, Python, WorkerPool
from .program import ProgramCase
from .setup import ReferenceSource, Setup
from .timing import ROUNDS, Timing
from .together import actions_around

AnyCase = TestCase | ProgramCase
Logging = Literal["replay", "write", "none"]
RunTasks = Callable[[Tasks], AbstractContextManager[JobResult]]

UNOPTIMISED = "ORT_DISABLE_ALL"
_NO_SPINNING = {"session.intra_op.allow_spinning": "0"}  # Idle threads would keep a core busy.
_LEAST_REFERENCE_TIMEOUT = 3600
_ADAPTERS = TypeAdapter(list[Adapter])


@dataclass(frozen=True)
class TrialRun:
    """One attempt at a trial, not yet judged."""

    record: TrialRecord
    folder: RunFolder
    again: RunTasks  # runs other tasks under the same setup, in the same process if that lives
    at: Path | None = None  # the folder of its outputs, if the run folder does not hold them
    is_replayed: bool = False
    is_suspect: bool = False  # whether it failed in a worker that had run other models

    @property
    def is_logged(self) -> bool:
        return self.at is None

    @property
    def report(self) -> Report:
        return self.record.ending.report if self.record.ending else Report()

    def files_of(self, outputs: Mapping[str, str]) -> dict[str, Path]:
        at, path_of = self.at, self.folder.tensor_path
        return {name: at / each if at else path_of(each) for name, each in outputs.items()}

    def digest_of(self, output: str) -> str:
        return files.digest(self.at / output) if self.at else output


class Runner:
    def __init__(
        self, space: Workspace, catalog: Catalog | None = None, session_timeout: float | None = None
    ) -> None:
        self.space, self._installations = space, Installations(space, catalog)
        self.dll, self.provide = self._installations.dll, self._installations.provide
        self.sha256, self.dlls_used = self._installations.sha256, self._installations.dlls
        self.not_fetched = self._installations.not_fetched
        self._session_timeout = session_timeout or SESSION_SECONDS
        self.most_resets, self._resets = math.inf, Counter[int | None]()  # for each GPU
        self._pool = WorkerPool(space)
        space.on_close(self._pool.close)
        self.evaluator = Evaluator(space.scratch)
        space.on_close(self.evaluator.close)
        self._logged: dict[RunFolder, dict[tuple[str, Setup], Iterator[TrialRecord]]] = {}
        self._reference_workers: dict[ReferenceSource, ReferenceSource] = {}

    @contextmanager
    def trial(
        self,
        case: AnyCase,
        setup: Setup,
        baseline: Setup | None,
        reuse: Setup | None,
        log: Logging,
        upcoming: Sequence[Setup],
    ) -> Iterator[TrialRun]:
        """Run `case` under `setup` once, or take the next such trial from the log.

        It gets a fresh process, or else the reused worker of the setup `reuse`, which takes case
        after case. It is also timed against a `baseline`. Meanwhile the DLLs of the `upcoming`
        setups are downloaded, and their processes started. Raise `Unavailable` with no DLL.
        """
        key = self._key(case, setup, baseline)
        key = files.text_digest(key, "reused") if reuse else key
        worker = reuse or ("trial", setup)

        def again(tasks: Tasks) -> AbstractContextManager[JobResult]:
            return self._run(self._request(setup.alone, tasks, case.timeout), worker)

        with ExitStack() as stack:
            if log == "replay" and (record := self._replayed(case, setup, key)):
                run = TrialRun(record, case.folder, again, is_replayed=True)
            else:
                self._installations.prefetch(upcoming)
                alike = any(each.onnxruntime == setup.onnxruntime for each in upcoming)
                if alike and isinstance(case, TestCase):
                    self._pool.meanwhile(partial(self._keep_spares, setup))
                with self.space.progress.working(f"Trying {setup}"):
                    result = stack.enter_context(self._started(case, setup, reuse))
                    record = self._recorded(case, setup, baseline, key, result)
                    if baseline and not reuse:
                        self.retire(setup, baseline)
                run = TrialRun(record, case.folder, again, result.folder, is_suspect=result.suspect)
                if log != "none" and not result.suspect:
                    run = self._logged_run(run, result.folder)
            if not reuse:
                stack.callback(self._pool.retire, worker)
            yield run

    def conditions(self, setup: Setup) -> str:
        """Spell out all that the outputs of a trial under `setup` depend on, but for its case."""
        own = keys.conditions_text(setup, self.sha256(setup))
        return files.text_digest(own, self.space.host_facts.build, *keys.environment_text())

    @contextmanager
    def beside_reference(self, first: Callable[[], Setup], tasks: Tasks) -> Iterator[None]:
        """Begin the `first` setup's trial of `tasks` beside the first job that the block starts."""

        def start() -> None:
            with suppress(Unavailable):  # The trial itself will say why.
                self._pool.start_early(self._request(first(), tasks, 0))

        self._pool.meanwhile(start)
        try:
            yield
        finally:
            self._pool.cancel_meanwhile()

    @contextmanager
    def until(self, deadline: float) -> Iterator[None]:
        """Have any job in the block raise `OutOfTime` at that time, however far it is."""
        self._pool.deadline = deadline
        try:
            yield
        finally:
            self._pool.deadline = math.inf

    def rewind(self, folder: RunFolder) -> None:
        """Have the next trials come from the start of the folder's log again."""
        self._logged.pop(folder, None)

    def execute(
        self,
        setup: Setup,
        tasks: Tasks = (),
        timeout: float = 120,
        *,
        reuse: bool = False,
        once: bool = False,
        names_nodes: bool = False,
    ) -> AbstractContextManager[JobResult]:
        """Run tasks that the caller judges. An error is expected, and keeps a reused worker.

        With `once`, so is a crash, which is then not repeated.
        """
        request = replace(self._request(setup.alone, tasks, timeout), expects_errors=True)
        request = replace(request, settings={**request.settings, "names_nodes": names_nodes})
        return (self._attempt if once else self._run)(request, setup if reuse else None)

    def failure(self, ending: Ending, setup: Setup) -> tuple[Verdict, str] | None:
        return examine(ending, setup, self.sha256(setup))

    def run_reference(
        self,
        source: ReferenceSource,
        tasks: Tasks,
        arithmetic: Arithmetic,
        level: str | None = None,
        timeout: float | None = None,
        *,
        lenient: bool = False,
    ) -> AbstractContextManager[JobResult]:
        """Run tasks as a reference is run. `level` is the CPU's optimisation level.

        With `lenient`, the feeds may be invalid: a run that raises gives no outputs, and `timeout`
        holds however short it is.
        """
        limit = timeout if lenient and timeout else max(timeout or 0, _LEAST_REFERENCE_TIMEOUT)
        worker = self._reference_workers.get(source, source)
        if isinstance(source, Setup):
            request = self._request(source, tasks, limit)
        else:
            config = _NO_SPINNING | (SESSION_CONFIG if arithmetic.quantised else {})
            settings = {"config": config, "optimisation": level}
            python = self._installations.python(worker)
            request = JobRequest(python, tasks, limit, None, settings)
        return self._run(replace(request, expects_errors=True, lenient=lenient), worker)

    def compute_references_in(self, source: Version, worker: Setup) -> None:
        """Have the reused worker of a good setup serve as the CPU of `source` too.

        It must not be a bad setup's: an output that is left unwritten could hold the CPU's values.
        """
        self._reference_workers[source] = worker

    def warm_up(self, setup: Setup, *, spare: bool = False) -> None:
        """Start the setup's reused worker now, or a `spare` one for its next fresh trial."""
        self._pool.submit(self._request(setup, (), 120), ("spare", setup) if spare else setup)

    def retire(self, *setups: ReferenceSource) -> None:
        """End the reused workers of `setups`, so that their next jobs get fresh processes."""
        self._pool.retire(*setups, *(("baseline", setup) for setup in setups))

    def time_against(
        self, setup: Setup, tasks: Tasks, baseline: Setup, baseline_tasks: Tasks, timeout: float
    ) -> Timing:
        """Time two setups in turns, so that a busy machine slows both alike."""
        sides = (setup, tasks, setup), (baseline, baseline_tasks, ("baseline", baseline))
        times = list[float](), list[float]()
        for turn in (side for n in range(ROUNDS) for side in (n % 2, 1 - n % 2)):
            whose, work, worker = sides[turn]
            with self._run(self._request(whose.alone, work, timeout, timed=True), worker) as result:
                seconds = result.ending.report.run_seconds
                if seconds is None or self.failure(result.ending, whose):
                    break
            times[turn].append(seconds)
        return Timing(*map(tuple, times))

    def adapters(self, runtime: Version | None = None) -> list[Adapter]:
        """List the GPUs. A host that brings its own device is asked only once."""
        space = self.space
        if space.provider is not DIRECTML:
            return devices_of(space.provider)
        build = files.text_digest(space.host_facts.build)[:16]
        file = space.cache.home / "adapters" / f"{build}.json"
        with suppress(OSError, ValidationError):
            return _ADAPTERS.validate_json(file.read_bytes())
        found = self.adapters_seen_by(self._installations.python(runtime))
        if found and space.host_facts.real_adapter:
            files.write(file, _ADAPTERS.dump_json(found))
        return found

    def adapters_seen_by(self, python: Python | None = None) -> list[Adapter]:
        with self._run(JobRequest(python or self._installations.python(None))) as result:
            if (report := result.ending.report).stage == "done" or report.adapters:
                return report.adapters
        raise MachineError(
            f"The worker could not list the GPUs: it {how_it_failed(result.ending)}.\n"
            "Run `dmlbisect cache clear`, then this command again."
        )

    def version_of(self, library: Path) -> str:
        """Load an application's onnxruntime DLL, and return its release. Raise `Unavailable`."""
        python = replace(self._installations.python(None), library=library)
        with self._run(JobRequest(python)) as result:
            if (report := result.ending.report).stage == "done" and report.onnxruntime:
                return report.onnxruntime
        raise Unavailable(one_line(report.error) or f"it {how_it_failed(result.ending)}")

    def _keep_spares(self, setup: Setup) -> None:
        self._pool.keep_spares(self._installations.python(setup))

    def _key(self, case: AnyCase, setup: Setup, baseline: Setup | None) -> str:
        own, other = (
            keys.conditions_text(each, self.sha256(each)) if each else None
            for each in (setup, baseline)
        )
        parts = [
            *case.key_parts(own, other, self.space.host_facts.build),
            *self._order(case, setup),
        ]
        return files.text_digest(*parts, *keys.environment_text())

    def _order(self, case: AnyCase, setup: Setup) -> Sequence[Action]:
        if not (isinstance(case, TestCase) and setup.own.together):
            return ()
        return [*actions_around(case.model.path, self.space.host.path)]

    def _replayed(self, case: AnyCase, setup: Setup, key: str) -> TrialRecord | None:
        logged = self._logged.setdefault(case.folder, {})
        if (key, setup) not in logged:
            logged[key, setup] = iter(case.replayable(key, setup, self._session_timeout))
        return next(logged[key, setup], None)

    def _started(
        self, case: AnyCase, setup: Setup, reuse: Setup | None
    ) -> AbstractContextManager[JobResult]:
        """Run the job of a trial. A process of its own stays until the trial has been judged."""
        if isinstance(case, ProgramCase):
            program = case.program(self._installations, setup)
            python = self._installations.python(None)
            return self._attempt(JobRequest(python, (), case.timeout, program=program), None)
        request = self._request(setup, case.tasks(self.space, setup), case.timeout, case.timed)
        request = replace(
            request, expects_errors=case.expects_errors, order=self._order(case, setup)
        )
        if reuse:
            return self._attempt(request, reuse)
        own = "trial", setup
        self._pool.rename(("spare", setup), own)
        return self._attempt(request, own if own in self._pool else None, then=own)

    def _recorded(
        self, case: AnyCase, setup: Setup, baseline: Setup | None, key: str, result: JobResult
    ) -> TrialRecord:
        space, ending = self.space, result.ending
        ending = case.judged_part(ending) if isinstance(case, TestCase) else ending
        record = TrialRecord(key, setup, space.host_facts.build, self.sha256(setup), ending)
        case.require_valid(record)
        if not (baseline and isinstance(case, TestCase)) or self.failure(result.ending, setup):
            return record
        own, others = case.tasks(space, setup), replace(case, file=None).tasks(space, baseline)
        return replace(record, timing=self.time_against(setup, own, baseline, others, case.timeout))

    def _logged_run(self, run: TrialRun, at: Path) -> TrialRun:
        assert run.record.ending
        record = replace(run.record, ending=run.folder.keep_outputs(run.record.ending, at))
        run.folder.append(record)
        return replace(run, record=record, at=None)

    def _request(
        self, setup: Setup, tasks: Tasks, timeout: float, timed: bool = False
    ) -> JobRequest:
        python, settings = self._installations.python(setup), setup.session | {"timed": timed}
        request = JobRequest(python, tasks, timeout, setup.adapter.index, settings)
        return replace(request, session_timeout=self._session_timeout)

    @contextmanager
    def _run(self, request: JobRequest, worker: Hashable = None) -> Iterator[JobResult]:
        with ExitStack() as stack:
            result = stack.enter_context(self._attempt(request, worker))
            if result.suspect or result.ending.died:  # That counts only if it comes again.
                result = stack.enter_context(self._attempt(request, worker))
            yield result

    @contextmanager
    def _attempt(
        self, request: JobRequest, worker: Hashable, then: Hashable = None
    ) -> Iterator[JobResult]:
        """Run the job once, and let the GPU recover if the job hung or reset it."""
        if request.adapter is not None and self._resets[request.adapter] >= self.most_resets:
            raise TooManyResets
        with self._pool.run(request, worker, then) as result:
            ending, rest = result.ending, self.space.host_facts.rest
            hung = ending.exit_code is None and ending.report.stage != "start"
            was_reset = hung or hresult(ending.report.error or ending.last_words) in GPU_RESETS
            self._resets[request.adapter] += was_reset
            if rest and was_reset:
                with self.space.progress.working("Letting the GPU recover"):
                    time.sleep(rest)
            yield result
