"""The one path of every trial, and of every other job that needs a worker."""

import math
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import TypeAdapter, ValidationError

from .._env.providers import DIRECTML
from .._env.sources.catalog import Catalog
from .._env.sources.source import Unavailable
from .._env.workspace import Workspace
from .._formats.verdict import Verdict
from .._judge.compare import Zone
from .._judge.judgement import Judgement, Measurement, judge
from .._judge.timing import ROUNDS, Timing
from .._model.model import Arithmetic
from .._model.unsigned import SESSION_CONFIG
from .._util import MachineError, TooManyResets, Version, files
from .._util.text import one_line
from .._worker.protocol import Adapter
from .adapter import devices_of
from .case import TestCase
from .codes import GPU_RESETS, hresult
from .evidence import Ending, examine, how_it_failed
from .feeds import Tasks
from .installations import Installations
from .log import keys
from .log.folder import RunFolder
from .log.records import TrialRecord
from .pool import SESSION_SECONDS, JobRequest, JobResult, Python, WorkerPool
from .program import ProgramCase
from .raised import Raised
from .setup import Setup
from .stages.measure import Stages

T = TypeVar("T")
AnyCase = TestCase | ProgramCase
# A reference is computed by the CPU of a runtime, or by a setup that the user gave as good.
ReferenceSource = Version | Setup
_LEAST_REFERENCE_TIMEOUT = 3600
_ADAPTERS = TypeAdapter(list[Adapter])


@dataclass(frozen=True)
class Outcome:
    record: TrialRecord
    measurement: Measurement
    replayed: bool = False  # whether it came from the log
    suspect: bool = False  # whether it failed in a worker that had run other models
    earlier: "Outcome | None" = None  # a first attempt that had to be repeated

    @property
    def judgement(self) -> Judgement:
        """Judge this trial alone, with no other setup to settle a close call."""
        return judge([self.measurement])[0]

    @property
    def error(self) -> Raised | None:
        failure, ending = self.measurement.failure, self.record.ending
        return ending.raised if ending and failure and failure[0] is Verdict.ERROR else None

    @property
    def exhaustion(self) -> str | None:
        return self.error.exhaustion if self.error else None

    @property
    def failed_in_repeats(self) -> bool:
        """Tell whether it failed only under threads or in a long run, and so perhaps by chance."""
        ending, found = self.record.ending, self.measurement.differences.values()
        if not (ending and self.record.setup.own.has_repeats and self.judgement.verdict.is_failure):
            return False
        wrong = [each.in_repeats for each in found if each.zone is Zone.BEYOND]
        return ending.report.stage == "repeats" or (bool(wrong) and all(wrong))

    @property
    def needs_repeat(self) -> bool:
        verdict, record = self.judgement.verdict, self.record
        if self.failed_in_repeats and not self.suspect:
            return False
        unclear = verdict is Verdict.UNTESTABLE and record.timing
        died = verdict in (Verdict.CRASH, Verdict.HANG) or (record.ending and record.ending.died)
        return bool(self.suspect or unclear or died)


def _repeated(attempt: Callable[[], T], needs_repeat: Callable[[T], bool]) -> list[T]:
    """Make a second attempt after a mishap, since a crash or a hang counts only if it repeats."""
    first = attempt()
    return [first, attempt()] if needs_repeat(first) else [first]


class Runner:
    def __init__(
        self, space: Workspace, catalog: Catalog | None = None, session_timeout: float | None = None
    ) -> None:
        self._space, self._installations = space, Installations(space, catalog)
        self.dll, self.provide = self._installations.dll, self._installations.provide
        self.sha256, self.dlls_used = self._installations.sha256, self._installations.dlls
        self.not_fetched = self._installations.not_fetched
        self._session_timeout = session_timeout or SESSION_SECONDS
        self.most_resets, self._resets = math.inf, Counter[int | None]()  # for each GPU
        self._pool = WorkerPool(space)
        space.on_close(self._pool.close)
        self._logged: dict[RunFolder, dict[tuple[str, Setup], Iterator[TrialRecord]]] = {}
        self._reference_workers: dict[ReferenceSource, ReferenceSource] = {}

    def trial(
        self,
        case: AnyCase,
        setup: Setup,
        *,
        baseline: Setup | None = None,
        reuse: Setup | None = None,
        log: Literal["replay", "write", "none"] = "replay",
        upcoming: Sequence[Setup] = (),
    ) -> Outcome:
        """Run `case` under `setup`, or take the next such trial from the log.

        It gets a fresh process, or else the reused worker of the setup `reuse`, which takes case
        after case. It is also timed against a `baseline`. Meanwhile the DLLs of the `upcoming`
        setups are downloaded, and their processes started.
        """
        try:
            key = self._key(case, setup, baseline)
        except Unavailable as problem:
            return self.not_run(case.folder, setup, str(problem))
        key = files.text_digest(key, "reused") if reuse else key
        logged = self._logged.setdefault(case.folder, {}) if log == "replay" else {}
        if log == "replay" and (key, setup) not in logged:
            logged[key, setup] = iter(case.replayable(key, setup, self._session_timeout))

        def attempt() -> Outcome:
            if log == "replay" and (record := next(logged[key, setup], None)):
                return replace(self._outcome(case, record, reuse, is_logged=True), replayed=True)
            self._installations.prefetch(upcoming)
            alike = any(each.onnxruntime == setup.onnxruntime for each in upcoming)
            if alike and isinstance(case, TestCase):
                self._pool.meanwhile(partial(self._keep_spares, setup))
            with self._space.progress.working(f"Trying {setup}"):
                return self._new_trial(case, setup, baseline, key if log != "none" else "", reuse)

        *earlier, outcome = _repeated(attempt, lambda each: each.needs_repeat)
        return replace(outcome, earlier=next(iter(earlier), None))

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

    def not_run(self, folder: RunFolder, setup: Setup, why: str) -> Outcome:
        record = TrialRecord("", setup, self._space.host_facts.build, None, None, why)
        folder.append(record)
        return Outcome(record, Measurement("", (Verdict.UNTESTABLE, why)))

    def stages(self, case: TestCase, tried: ReferenceSource, reuse: Setup | None = None) -> Stages:
        """Return the means to judge in stages what a setup gave, or else the CPU of a runtime."""
        record, variants = case.reference.record, self._space.variants(case.model)
        runtime, level = Version.parse(record.onnxruntime), record.optimisation

        def on_cpu(tasks: Tasks) -> AbstractContextManager[JobResult]:
            return self.run_reference(runtime, tasks, case.model.arithmetic, level)

        if not isinstance(tried, Setup):
            return Stages(case, variants, case.file or case.model.path, on_cpu, on_cpu)

        def on_tried(tasks: Tasks) -> AbstractContextManager[JobResult]:
            return self._run(self._request(tried.alone, tasks, case.timeout), reuse)

        return Stages(case, variants, case.tasks(self._space, tried)[0][0], on_tried, on_cpu)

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
    ) -> AbstractContextManager[JobResult]:
        """Run tasks that the caller judges. An error is expected, and keeps a reused worker.

        With `once`, so is a crash, which is then not repeated.
        """
        request = replace(self._request(setup.alone, tasks, timeout), expects_errors=True)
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
        worker = self._reference_workers.get(source)
        if isinstance(source, Setup):
            request, worker = self._request(source, tasks, limit), source if worker else None
        else:
            config = SESSION_CONFIG if arithmetic.quantised else {}
            settings = {"config": config, "optimisation": level}
            python = self._installations.python(worker or source)
            request = JobRequest(python, tasks, limit, None, settings)
        return self._run(replace(request, expects_errors=True, lenient=lenient), worker)

    def reuse_for_references(self, source: ReferenceSource, worker: Setup | None = None) -> None:
        """Compute the references of `source` in one worker, which may be that of a good setup.

        It must not be a bad setup's: an output that is left unwritten could hold the CPU's values.
        """
        self._reference_workers[source] = worker or source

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
        space = self._space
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
        parts = case.key_parts(own, other, self._space.host_facts.build)
        return files.text_digest(*parts, *keys.environment_text())

    def _new_trial(
        self, case: AnyCase, setup: Setup, baseline: Setup | None, key: str, reuse: Setup | None
    ) -> Outcome:
        """Run a trial, and log it unless its `key` is empty."""
        space, spare = self._space, ("spare", setup)
        if isinstance(case, ProgramCase):
            program = case.program(self._installations, setup)
            python = self._installations.python(None)
            request = JobRequest(python, (), case.timeout, program=program)
        else:
            request = self._request(setup, case.tasks(space, setup), case.timeout, timed=case.timed)
            request = replace(request, expects_errors=case.expects_errors)
        worker = reuse or (spare if spare in self._pool else None)
        with self._attempt(request, worker) as result:
            if not reuse:
                self._pool.retire(spare)
            host, sha256 = space.host_facts.build, self.sha256(setup)
            ending = result.ending
            ending = case.judged_part(ending) if isinstance(case, TestCase) else ending
            record = TrialRecord(key, setup, host, sha256, ending)
            case.require_valid(record)
            if baseline and isinstance(case, TestCase) and not self.failure(result.ending, setup):
                others = replace(case, file=None).tasks(space, baseline)
                timing = self.time_against(setup, request.tasks, baseline, others, case.timeout)
                record = replace(record, timing=timing)
                if not reuse:
                    self.retire(setup, baseline)
            if result.suspect:
                return Outcome(record, case.measure(record, result.folder), suspect=True)
            if not key:
                return self._outcome(case, record, reuse, at=result.folder)
            record = replace(record, ending=case.folder.keep_outputs(ending, result.folder))
        case.folder.append(record)
        return self._outcome(case, record, reuse, is_logged=True)

    def _outcome(
        self,
        case: AnyCase,
        record: TrialRecord,
        reuse: Setup | None,
        *,
        at: Path | None = None,
        is_logged: bool = False,
    ) -> Outcome:
        """Measure a trial, in stages if its outputs are not plainly good."""
        ending, setup = record.ending, record.setup
        if not (ending and isinstance(case, TestCase)) or self.failure(ending, setup):
            return Outcome(record, case.measure(record, at))
        if case.reference.lacks_stages(ending, at):
            working = self._space.progress.working("Judging the outputs in stages")
            with working, self.stages(case, setup, reuse) as stages:
                stages.follow(ending, at)
                found = case.reference.stages_record(ending, at, stages.evidence)
            (case.folder.append if is_logged else case.folder.records.append)(found)
        return Outcome(record, case.measure(record, at))

    def _request(
        self, setup: Setup, tasks: Tasks, timeout: float, timed: bool = False
    ) -> JobRequest:
        python, settings = self._installations.python(setup), setup.session | {"timed": timed}
        request = JobRequest(python, tasks, timeout, setup.adapter.index, settings)
        return replace(request, session_timeout=self._session_timeout)

    @contextmanager
    def _run(self, request: JobRequest, worker: Hashable = None) -> Iterator[JobResult]:
        with ExitStack() as stack:
            yield _repeated(
                lambda: stack.enter_context(self._attempt(request, worker)),
                lambda result: result.suspect or result.ending.died,
            )[-1]

    @contextmanager
    def _attempt(self, request: JobRequest, worker: Hashable) -> Iterator[JobResult]:
        """Run the job once, and let the GPU recover if the job hung or reset it."""
        if request.adapter is not None and self._resets[request.adapter] >= self.most_resets:
            raise TooManyResets
        with self._pool.run(request, worker) as result:
            ending, rest = result.ending, self._space.host_facts.rest
            hung = ending.exit_code is None and ending.report.stage != "start"
            was_reset = hung or hresult(ending.report.error or ending.last_words) in GPU_RESETS
            self._resets[request.adapter] += was_reset
            if rest and was_reset:
                with self._space.progress.working("Letting the GPU recover"):
                    time.sleep(rest)
            yield result
