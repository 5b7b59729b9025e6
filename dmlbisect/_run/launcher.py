"""Runs one job in a fresh worker process."""

import dataclasses
import json
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydantic import TypeAdapter

from .._core.errors import MachineError
from .._core.process import read_log
from .._core.text import one_line
from .._judge.evidence import Ending, how_it_failed
from .._worker import launch
from .._worker.protocol import JOB, REPORT, Adapter, Job, Report, Task
from .workspace import Workspace

Feed = Mapping[str, Path]
_REPORT = TypeAdapter(Report)


@dataclasses.dataclass(frozen=True)
class Python:
    program: Path
    paths: Sequence[Path] = ()  # go first on sys.path
    isolated: bool = True  # from PYTHONPATH and the user's site-packages


@contextmanager
def run_worker(
    space: Workspace,
    python: Python,
    tasks: Sequence[tuple[Path, Sequence[Feed]]],
    adapter: int | None,
    timeout: float,
) -> Iterator[tuple[Ending, Path]]:
    """Yields how the worker ended, and the folder that holds its outputs."""
    limits, there = space.host_facts.limits, space.host.path
    job = Job(
        [there(path) for path in python.paths],
        [Task(there(m), [{n: there(p) for n, p in f.items()} for f in fs]) for m, fs in tasks],
        adapter,
    )
    with tempfile.TemporaryDirectory(dir=space.scratch, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / JOB).write_text(json.dumps(dataclasses.asdict(job)), "utf-8")
        script = there(Path(launch.__file__).resolve())
        arguments = ["-I" if python.isolated else "-B", "-X", "utf8", script]
        code = space.host.run(python.program, arguments, folder / "log", timeout)
        file, log = folder / REPORT, read_log(folder / "log")
        report = (
            _REPORT.validate_python(json.loads(file.read_bytes())) if file.exists() else Report()
        )
        said = "" if report.stage == "done" else report.error + log
        met = next((x.reason for x in limits if all(sign in said for sign in x.signs)), "")
        yield Ending(report, code, timeout, met, _last_words(log) if said else ""), folder


def list_adapters(space: Workspace, python: Python) -> list[Adapter]:
    with run_worker(space, python, [], None, timeout=120) as (ending, _):
        if ending.report.stage != "done":
            raise MachineError(
                f"The worker could not list the GPUs: it {how_it_failed(ending)}.\n"
                "Run `dmlbisect cache clear`, then this command again."
            )
        return ending.report.adapters


def _last_words(log: str) -> str:
    fatal = re.search(r"(?:Windows fatal exception|Fatal Python error): (.*)", log)
    lines = [line for line in log.splitlines() if line.strip() and "vkd3d:" not in line]
    return one_line(fatal[1] if fatal else "".join(lines[-1:]), 200)
