"""The `explain` command."""

import math
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from ..._env.obtain import places_for
from ..._env.places import Places
from ..._env.providers import PROVIDERS
from ..._env.workspace import Workspace, open_workspace
from ..._report.write import write_reports
from ..._search.options import Options
from ..._search.reduce.fault import Fault, fault_of, require_fault
from ..._trial.case import Bench
from ..._trial.compute import reference_for
from ..._trial.finished import FinishedRun, adapter_for, reopen
from ..._trial.log.explanation import ExplanationRecord
from ..._trial.log.folder import SMALL_MODEL, RunFolder
from ..._trial.log.records import METHOD
from ..._trial.worker.protocol import Adapter
from ..._util.errors import InputError
from ..._util.progress import Progress
from .crew import Crew
from .shrinking import Shrinking
from .workarounds import Trier


def explain(
    run_dir: Path, places: Places, progress: Progress, *, budget: float | None, adapter: str | None
) -> tuple[RunFolder, ExplanationRecord]:
    """After Ctrl-C, the record's ending says so."""
    if budget is not None and not budget > 0:
        raise InputError(f"--budget {budget} is out of range.\nGive a number of seconds above 0.")
    started = time.monotonic()
    deadline = started + (budget or math.inf)
    require_fault(RunFolder.read(run_dir).answer())
    with RunFolder.open(run_dir, progress) as folder:
        run = reopen(folder)
        if run.model.path.is_relative_to(work := (folder.path / SMALL_MODEL).parent):
            raise InputError(
                f"The run's model is in {work}, which `explain` overwrites.\n"
                "Run it into another folder, with --out, and explain that."
            )
        places, provider = places_for(run.answer.asked.sources, places), run.answer.result.provider
        with open_workspace(places, progress, PROVIDERS[provider]) as space:
            space.prepare_host()
            fault = fault_of(space, run.answer, run.model)
            progress.say(f"Bad: {fault.bad}. Good: {fault.good or 'only the CPU'}.")
            with closing(Crew(space, fault, run.answer.reference)) as crew:
                with progress.working("Starting the workers"):
                    adapters = crew.adapters()
                fault = fault.on(adapter_for(adapters, adapter, fault.bad.runtime, run), adapters)
                bench = _bench(space, run, fault, adapters, crew)
                record = Shrinking(bench, run.answer, fault, crew, deadline).finish(started)
                if record.ending != "interrupted":
                    trier = Trier(bench, run.answer, fault, crew, deadline)
                    gpu = space.host_facts.real_adapter or bench.adapter.name
                    record = replace(record, tried_on=f"{fault.bad} on {gpu}")
                    record = _with_workarounds(record, trier)
            folder.append(record)
            write_reports([folder], folder.path, include_model=False)
            return folder, record


def _bench(
    space: Workspace, run: FinishedRun, fault: Fault, adapters: list[Adapter], crew: Crew
) -> Bench:
    answer, model = run.answer, run.model
    asked, runtime, gpu = answer.asked, fault.bad.runtime, fault.bad.setup.adapter
    options = Options(
        model.path, (), space.places, tolerance=asked.tolerance, timeout=asked.timeout
    )
    reference = answer.reference
    if reference.method != METHOD:
        source = crew.source(fault)
        reference = reference_for(space, run.folder, model, reference.inputs, source, asked.timeout)
    return Bench(space, run.folder, options, model, runtime, gpu, adapters, reference)


def _with_workarounds(record: ExplanationRecord, trier: Trier) -> ExplanationRecord:
    try:
        for workaround in trier.all(
            [[n.index for n in site] for site in record.sites or [record.guilty]]
        ):
            record = replace(record, workarounds=(*record.workarounds, workaround))
    except KeyboardInterrupt:
        return replace(record, ending="interrupted")
    return record
