"""Opens a finished run again, and explains its fault."""

import math
import time
from dataclasses import replace
from pathlib import Path

from ..._env.obtain import places_for
from ..._env.places import Places
from ..._env.providers import PROVIDERS
from ..._env.workspace import Workspace, open_workspace
from ..._judge.make_case import adapter_for, provided, reopen_case
from ..._reduce.fault import Fault, fault_of, require_fault
from ..._reduce.predicate import Problem
from ..._reduce.reduction import Reduction
from ..._report.write import write_reports
from ..._trial.case import TestCase
from ..._trial.log.answer import AnswerRecord
from ..._trial.log.explanation import ExplanationRecord
from ..._trial.log.folder import SMALL_MODEL, RunFolder
from ..._trial.runner import Runner
from ..._trial.setup import Setup
from ..._util import InputError, Progress, Version
from .workarounds import workarounds


def explain(
    run_dir: Path, places: Places, progress: Progress, *, budget: float | None, adapter: str | None
) -> tuple[RunFolder, ExplanationRecord]:
    """Explain the fault of a run. After Ctrl-C, the record has the ending "interrupted"."""
    if budget is not None and not budget > 0:
        raise InputError(f"--budget {budget} is out of range.\nGive a number of seconds above 0.")
    started = time.monotonic()
    require_fault(RunFolder.read(run_dir).answer())
    with RunFolder.open(run_dir, progress) as folder:
        answer, case = folder.answer(), reopen_case(folder)
        if case.model.path.is_relative_to(work := (folder.path / SMALL_MODEL).parent):
            raise InputError(
                f"The run's model is in {work}, which `explain` overwrites.\n"
                "Run it into another folder, with --out, and explain that."
            )
        places, provider = places_for(answer.asked.sources, places), answer.result.provider
        with open_workspace(places, progress, PROVIDERS[provider]) as space:
            space.prepare_host()
            runner = Runner(space)
            fault = fault_of(space, runner, answer, case.model)
            progress.say(f"Bad: {fault.bad}. Good: {fault.good or 'only the CPU'}.")
            adapters = runner.adapters(fault.bad.runtime)
            gpu = adapter_for(space, adapters, adapter, fault.bad.runtime, answer.setup.adapter)
            fault, deadline = fault.on(gpu, adapters), started + (budget or math.inf)
            problem = _problem(space, runner, case, answer, fault, deadline)
            record = Reduction(problem, answer).finish(started)
            if record.ending != "interrupted":
                name = space.host_facts.real_adapter or gpu.name
                record = replace(record, tried_on=f"{fault.bad} on {name}")
                try:
                    for found in workarounds(problem, adapters):
                        record = replace(record, workarounds=(*record.workarounds, found))
                except KeyboardInterrupt:
                    record = replace(record, ending="interrupted")
            folder.append(record)
            write_reports([folder], folder.path, include_model=False)
            return folder, record


def _problem(
    space: Workspace,
    runner: Runner,
    case: TestCase,
    answer: AnswerRecord,
    fault: Fault,
    deadline: float,
) -> Problem:
    """Start the workers side by side, since a start takes seconds."""
    record, good = answer.reference, fault.good
    runtime = Version.parse(record.onnxruntime)
    for setup in fault.setups:
        runner.warm_up(setup)
    # The reference's own runtime is used, since an older one's CPU may be wrong.
    if good and record.directml:
        case = replace(case, source=good)
    elif record.directml and isinstance(case.source, Setup):
        case = replace(case, source=provided(runner, case.source, answer))
    elif good and good.runtime == runtime:
        runner.compute_references_in(runtime, good)
    return Problem(space, runner, case, fault, deadline)
