"""Runs the worker's job, and reports each stage that the job reaches."""

from __future__ import annotations

import dataclasses
import faulthandler
import itertools
import json
import os
import sys
import time
from pathlib import Path

from . import adapters, c_package, long_run, memory, modules, opening, sessions, warp, watch
from .disk import own_files
from .protocol import (
    DIRECTML,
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
from .repeats import has_repeats


def main() -> None:
    """Run the jobs in the folders 0, 1, 2 and so on, until the process is killed.

    It never ends by itself, since drivers are known to hang or crash while they unload.
    """
    faulthandler.enable()
    home = Path.cwd()
    for number in itertools.count():
        folder = home / str(number)
        while not (folder / JOB).exists():
            time.sleep(0.01)
        os.chdir(folder)
        _do_job()
        os.chdir(home)
        sys.stdout.flush()
        (folder / DONE).touch()


def _do_job() -> None:
    fields = json.loads(Path(JOB).read_text("utf-8"))
    tasks, settings = [Task(**task) for task in fields["tasks"]], fields["settings"]
    settings["adapter"] = fields["adapter"]
    order = [Action(**action) for action in fields["order"]]
    job = Job(fields["paths"], tasks, fields["adapter"], settings, None, fields["library"], order)
    memory.cap_at(fields["most_memory"])
    sys.path[:0] = [path for path in job.paths if path not in sys.path]
    report, backend = Report(), settings.get("backend", DIRECTML)
    on_directml = job.adapter is not None and backend == DIRECTML

    def reach(stage: Stage) -> None:
        report.stage = stage
        if on_directml:
            report.dlls = modules.loaded(modules.DIRECTML_DLL)
        with own_files():
            _save(report)

    try:
        modules.silence_dialogs()
        if job.adapter is not None or not job.tasks:
            report.adapters = adapters.list_adapters()
        reach("start")
        if job.paths:
            # NumPy only reads and writes files here, so its threads would be started for nothing.
            os.environ["OPENBLAS_NUM_THREADS"] = "1"
            import numpy  # noqa: F401
        if fields["program"]:
            watch.run(Program(**fields["program"]), report, lambda: reach("run"))
        if job.library:
            c_package.install(job.library)
            report.runtimes = modules.loaded(os.path.basename(job.library))
        elif on_directml and job.adapter is not None and warp.is_software(job.adapter):
            c_package.install(warp.library_of_the_package())
        if job.tasks or job.adapter is not None or job.library:
            report.onnxruntime = sessions.onnxruntime_version()
        if job.adapter is not None:
            # An empty session loads the DLL and makes the device. What fails after this step
            # is the model's doing, and the evidence is on disk before anything can crash.
            reach("device")
            sessions.open_empty(job.adapter, settings)
        for number, task in enumerate(job.tasks):
            started = time.monotonic()
            reach("session")
            session = sessions.open_model(task.model, job.adapter, job.settings)
            reach("run")
            opening.release_newer(job.adapter, settings)
            runs, times = _runs(session, task, settings, number)
            if job.adapter is not None:
                report.provider_nodes, on_cpu, report.copies = sessions.placement(session, backend)
                report.cpu_ops = [op for op, _ in on_cpu]
                if settings.get("names_nodes"):
                    report.cpu_names = [name for _, name in on_cpu]
            if settings.get("timed"):
                report.run_seconds = sessions.time_runs(session, task.feeds, times, settings)
            report.outputs.append(runs)
            report.seconds = report.seconds or time.monotonic() - started
            if has_repeats(settings):
                long_run.repeat(session, task, job, report, lambda: reach("repeats"))
            del session
        reach("done")
    except Exception as error:
        report.error = opening.describe(error)
        report.fell_back = isinstance(error, opening.FellBack)
        report.cannot_feed = isinstance(error, sessions.CannotFeed)
        reach(report.stage)


def _runs(
    session: object, task: Task, settings: Settings, number: int
) -> tuple[list[dict[str, str]], list[float]]:
    """Run each feed, and return the files of its outputs and how long it took."""
    runs, times = [], []
    states: dict[int, dict[str, object]] = {}
    for n, (feed, chain) in enumerate(itertools.zip_longest(task.feeds, task.chains)):
        state = {} if chain is None else states.setdefault(chain, {})
        try:
            saved, seconds = sessions.run(
                session, feed, settings, f"{number}-{n}", state, task.carry
            )
        except Exception:
            if not task.lenient:
                raise
            saved, seconds = {}, 0
        runs.append(saved)
        times.append(seconds)
    return runs, times


def _save(report: Report) -> None:
    partial = Path(f"{REPORT}.part")
    partial.write_text(json.dumps(dataclasses.asdict(report)), "utf-8")
    for pause in (0.05, 0.2, 1, 2):
        try:
            return os.replace(partial, REPORT)
        except PermissionError:  # a virus scanner may have the file open
            time.sleep(pause)
    return os.replace(partial, REPORT)
