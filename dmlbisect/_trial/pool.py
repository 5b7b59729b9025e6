"""Runs one job in a fresh worker process."""

import dataclasses
import json
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from .._env import history
from .._env.cache.dlls import Dll
from .._env.sandbox.sandbox import Sandbox
from .._env.workspace import Workspace
from .._util import files
from .._util.errors import MachineError
from .._util.process import read_log
from .._util.text import one_line
from .codes import GPU_RESETS, hresult
from .evidence import Ending, how_it_failed
from .worker import launch
from .worker.protocol import (
    FILE_TROUBLE,
    JOB,
    REPORT,
    Adapter,
    Job,
    Program,
    Report,
    Settings,
    Task,
)

Feed = Mapping[str, Path]
Tasks = Sequence[tuple[Path, Sequence[Feed]]]
# `run_worker` for one Python: it takes tasks, an adapter, a time limit and settings.
Runner = Callable[
    [Tasks, int | None, float, Settings | None], AbstractContextManager[tuple[Ending, Path]]
]
# What onnxruntime's Python package prints before it goes on with the CPU.
_FALL_BACK = re.compile(r"EP Error:? (?!\*)(.{0,2000}?)Falling back to", re.DOTALL)
_REPORT, _ADAPTERS = TypeAdapter(Report), TypeAdapter(list[Adapter])


@dataclasses.dataclass(frozen=True)
class Python:
    program: Path
    paths: Sequence[Path] = ()  # go first on sys.path
    isolated: bool = True  # from PYTHONPATH and the user's site-packages


def bare_python(space: Workspace) -> Python:
    """A Python of the host that needs no package."""
    own = space.host.own_python(history.SERIES[-1].pythons)
    return Python(own[1] if own else Path(sys.executable))


def python_in(space: Workspace, sandbox: Sandbox, dll: Dll | None = None) -> Python:
    """The sandbox's Python, with `dll` or else with the wheel's own."""
    swapped = [space.sandboxes.swapped(sandbox, dll)] if dll else []
    return Python(sandbox.python, [*swapped, sandbox.site])


@contextmanager
def run_worker(
    space: Workspace,
    python: Python,
    tasks: Tasks,
    adapter: int | None,
    timeout: float,
    settings: Settings | None = None,
    program: Program | None = None,
) -> Iterator[tuple[Ending, Path]]:
    """Yields how the worker ended, and the folder that holds its outputs."""
    space.prepare_host()
    with tempfile.TemporaryDirectory(dir=space.scratch, ignore_cleanup_errors=True) as name:
        folder, log = Path(name), Path(name, "log")
        write_job(space, folder, python, tasks, adapter, settings, program)
        code = space.host.run(python.program, arguments(space, python), log, timeout)
        yield ending_of(space, folder, code, timeout, log), folder


def arguments(space: Workspace, python: Python) -> list[str]:
    script = space.host.path(Path(launch.__file__).resolve())
    return ["-I" if python.isolated else "-B", "-X", "utf8", script]


def write_job(
    space: Workspace,
    folder: Path,
    python: Python,
    tasks: Tasks,
    adapter: int | None,
    settings: Settings | None = None,
    program: Program | None = None,
) -> None:
    there = space.host.path
    job = Job(
        [there(path) for path in python.paths],
        [Task(there(m), [{n: there(p) for n, p in f.items()} for f in fs]) for m, fs in tasks],
        adapter,
        settings or Settings(),
        program,
    )
    with files.replacing(folder / JOB) as file:
        file.write_text(json.dumps(dataclasses.asdict(job)), "utf-8")


def ending_of(
    space: Workspace, folder: Path, code: int | None, timeout: float, log: Path, start: int = 0
) -> Ending:
    """The job's part of `log` begins at `start`."""
    file, text = folder / REPORT, read_log(log, start)
    if code == FILE_TROUBLE:
        raise MachineError(
            f"The worker could not read or write its files in {space.cache.root}: "
            f"{_last_words(text) or 'the disk is full'}.\nCheck free space and the virus scanner, "
            "then run the same command again to go on from here."
        )
    report = _REPORT.validate_python(json.loads(file.read_bytes())) if file.exists() else Report()
    if report.program_exit is not None and (notice := _FALL_BACK.search(text)):
        report.fell_back, report.error = True, one_line(notice[1], 300)
    said = "" if report.stage == "done" and not report.program_exit else report.error + text
    met = [x.reason for x in space.host_facts.limits if all(sign in said for sign in x.signs)]
    return Ending(report, code, timeout, "".join(met[:1]), _last_words(text) if said else "")


def let_gpu_rest(space: Workspace, ending: Ending) -> None:
    hung = ending.exit_code is None and ending.report.stage != "start"
    said = ending.report.error or ending.last_words
    if space.host_facts.rest and (hung or hresult(said) in GPU_RESETS):
        with space.progress.working("Letting the GPU recover"):
            time.sleep(space.host_facts.rest)


def list_adapters(space: Workspace, python: Python) -> list[Adapter]:
    return adapters_seen_by(partial(run_worker, space, python))


def known_adapters(space: Workspace, python: Python) -> list[Adapter]:
    """A host that brings its own device needs to be asked only once."""
    facts = space.host_facts
    if not facts.real_adapter:
        return list_adapters(space, python)
    file = space.cache.home / "adapters" / f"{files.text_digest(facts.build)[:16]}.json"
    with suppress(OSError, ValidationError):
        return _ADAPTERS.validate_json(file.read_bytes())
    if adapters := list_adapters(space, python):
        files.write(file, _ADAPTERS.dump_json(adapters))
    return adapters


def adapters_seen_by(runner: Runner) -> list[Adapter]:
    with patiently(runner, [], 120) as (ending, _):
        if ending.report.stage != "done" and not ending.report.adapters:
            raise MachineError(
                f"The worker could not list the GPUs: it {how_it_failed(ending)}.\n"
                "Run `dmlbisect cache clear`, then this command again."
            )
        return ending.report.adapters


@contextmanager
def patiently(
    runner: Runner,
    tasks: Tasks,
    timeout: float,
    adapter: int | None = None,
    settings: Settings | None = None,
) -> Iterator[tuple[Ending, Path]]:
    """Run a job that is no trial. A crash or a hang counts only if it happens again."""
    for last in (False, True):
        with runner(tasks, adapter, timeout, settings) as done:
            if last or not done[0].died:
                yield done
                return


def _last_words(log: str) -> str:
    fatal = re.search(r"(?:Windows fatal exception|Fatal Python error): (.*)", log)
    lines = [line for line in log.splitlines() if line.strip() and "vkd3d:" not in line]
    return one_line(fatal[1] if fatal else "".join(lines[-1:]), 200)
