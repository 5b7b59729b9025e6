"""The `explain` command."""

import math
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from onnx import ModelProto

from .._core import files
from .._core.errors import InputError, NoAnswer
from .._core.progress import Progress
from .._core.text import counted
from .._log.answer import AnswerRecord, OutputRecord
from .._log.explanation import ExplanationRecord, GuiltyNode, Stop, subject_of
from .._log.folder import SMALL_MODEL, RunFolder
from .._report.write import write_reports
from .._run.bench import Bench
from .._run.finished import FinishedRun, adapter_for, reopen
from .._run.launcher import Python, list_adapters
from .._run.options import Options, Places
from .._run.pin_choice import Choice
from .._run.workspace import Workspace, open_workspace
from .._shrink import weights
from .._shrink.case import Case, case_of
from .._shrink.disguise import with_plain_names
from .._shrink.search import Shrinker
from .._worker.protocol import Adapter
from . import small
from .fault import Fault, fault_of, require_fault
from .gate import Gate, OutOfTime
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
        choice = Choice.among(run.folder, run.answer)
        with open_workspace(choice.places(places), progress) as space:
            fault = fault_of(space, run.answer, choice)
            bench, adapters = _bench(space, run, fault, adapter)
            record = _shrink(bench, run.answer, fault, started, deadline)
            try:
                if record.small.outputs:
                    trier, found = Trier(bench, run.answer, fault, deadline), record.workarounds
                    for workaround in trier.all(adapters, [node.index for node in record.guilty]):
                        found = (*found, workaround)
                        record = replace(record, workarounds=found, tried_on=str(fault.theirs))
            except KeyboardInterrupt:
                record = replace(record, ending="interrupted")
            folder.append(record)
            write_reports([folder], folder.path, include_model=False)
            return folder, record


def _bench(
    space: Workspace, run: FinishedRun, fault: Fault, asked: str | None
) -> tuple[Bench, list[Adapter]]:
    answer, runtime = run.answer, fault.bad.runtime
    assert space.host_facts  # which sets the host up
    adapters = list_adapters(space, Python(space.sandboxes.get(runtime).python))
    options = Options.parse(run.model.path, (), space.places, timeout=answer.asked.timeout)
    options = replace(options, tolerance=answer.asked.tolerance)
    adapter = adapter_for(adapters, asked, runtime, run)
    return Bench(
        space, run.folder, options, run.model, runtime, adapter, answer.reference
    ), adapters


def _shrink(
    bench: Bench, answer: AnswerRecord, fault: Fault, started: float, deadline: float
) -> ExplanationRecord:
    folder, say = bench.folder, bench.space.progress.say
    work, earlier = (folder.path / SMALL_MODEL).parent, folder.explanation()
    work.mkdir(exist_ok=True)
    say(f"Bad: {fault.bad}. Good: {fault.good or 'only the CPU'}.")
    with closing(Gate(bench, fault, work, deadline)) as gate:
        gate.start()
        proto = weights.load_light(bench.model, work)
        steps: list[Case] = []

        def improved(case: Case) -> None:
            if not steps or len(case.nodes) < len(steps[-1].nodes):
                say(f"{counted(len(case.nodes), 'node')} show the fault.")
            steps.append(case)
            if not (gate.replaying and earlier):  # never trade a saved model for a larger one
                small.save(case, folder.path)

        ending: Stop = "minimal"
        plain = None
        try:
            try:
                number, whole = _whole_case(bench, answer, gate, proto)
                improved(whole)
                wrong = [o.name for o in answer.outputs if o.wrong and o.number == number]
                Shrinker(whole, gate, improved).shrink([n for n in wrong if n in whole.outputs])
            except OutOfTime:
                ending = "budget"
            plain = with_plain_names(steps[-1])
            plain = None if gate.refusal(plain, in_any_case=True) else plain
        except KeyboardInterrupt:
            if not steps or (gate.replaying and earlier):
                raise
            ending, plain = "interrupted", None

    case = plain or steps[-1]
    outputs: tuple[OutputRecord, ...] = ()
    stands_alone = small.save(case, folder.path, final=True)
    if ending != "interrupted":
        # A long-lived worker can show a fault that a fresh one does not. Then go back.
        back = [steps[max(0, len(steps) - 2**n)] for n in range(len(steps).bit_length() + 1)]
        tries = list({id(each): each for each in [case, *back]}.values())
        try:
            for case in tries:
                stands_alone = small.save(case, folder.path, final=True)
                if outputs := small.confirm(bench, fault, case):
                    break
            else:
                raise NoAnswer(
                    f"The fault does not show again in a fresh process with {fault.bad}.\n"
                    "Run `dmlbisect run` into a new folder, to see whether it is flaky."
                )
            ending = ending if case is tries[0] else "unsteady"
        except KeyboardInterrupt:
            ending = "interrupted"
    if stands_alone:
        files.remove(work / weights.NAME)
    nodes = proto.graph.node
    return ExplanationRecord(
        about=subject_of(answer),
        ending=ending,
        guilty=tuple(
            GuiltyNode(
                nodes[node.origin].name,
                nodes[node.origin].op_type,
                node.origin,
                tuple(nodes[node.origin].output),
                tuple({case.makers[n].origin: None for n in node.reads if n in case.makers}),
            )
            for node in case.nodes
        ),
        nodes_before=len(nodes),
        candidates=len(gate.seen),
        shrink_seconds=round(time.monotonic() - started, 1),
        small=small.describe(case, folder.path, case is not plain, outputs),
    )


def _whole_case(
    bench: Bench, answer: AnswerRecord, gate: Gate, proto: ModelProto
) -> tuple[int, Case]:
    """The user's model with the first set of inputs that shows the fault, and that set's number."""
    wrong = {output.number for output in answer.outputs if output.wrong}
    refusal = ""
    for number, tensors in enumerate(answer.reference.inputs):
        if number in wrong or not wrong:
            case = case_of(proto, {name: bench.folder.array(t) for name, t in tensors.items()})
            if not (refusal := gate.refusal(case, in_any_case=True)):
                return number, case
    raise NoAnswer(
        f"The run's fault does not show here: with the whole model, {refusal}.\n"
        "Explain it on the machine of the run, or make a new run on this one."
    )
