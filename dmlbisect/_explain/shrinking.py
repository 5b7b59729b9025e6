"""Shrinks the run's model, saving each improvement, and confirms the last."""

import time

from .._core import files
from .._core.errors import NoAnswer
from .._core.text import counted
from .._log.answer import AnswerRecord, OutputRecord
from .._log.explanation import ExplanationRecord, GuiltyNode, Stop, subject_of
from .._log.folder import SMALL_MODEL
from .._run.bench import Bench
from .._shrink import weights
from .._shrink.case import Case, Node, case_of
from .._shrink.disguise import with_plain_names
from .._shrink.search import Shrinker
from . import small
from .crew import Crew
from .fault import Fault
from .gate import Gate, OutOfTime


class Shrinking:
    def __init__(
        self, bench: Bench, answer: AnswerRecord, fault: Fault, crew: Crew, deadline: float
    ) -> None:
        self._bench, self._answer, self._fault, self._crew = bench, answer, fault, crew
        self._run_dir = bench.folder.path
        self._work = (self._run_dir / SMALL_MODEL).parent
        self._work.mkdir(exist_ok=True)
        self._gate = Gate(bench, fault, crew, self._work, deadline)
        self._proto = weights.load_light(bench.model, self._work)
        self._steps: list[Case] = []  # each shows the fault, and is smaller than the one before
        self._plain: Case | None = None  # the last of them, without the user's names

    def finish(self, started: float) -> ExplanationRecord:
        outputs: tuple[OutputRecord, ...] = ()
        try:
            ending = self._shrink()
            best = self._steps[-1]
            case, outputs = self._confirm()
            ending = ending if case is best else "unsteady"
        except KeyboardInterrupt:
            if not self._steps or self._is_behind():
                raise
            case, ending = self._steps[-1], "interrupted"
        if small.save(case, self._run_dir, final=True):
            files.remove(self._work / weights.NAME)
        return ExplanationRecord(
            about=subject_of(self._answer),
            ending=ending,
            guilty=tuple(self._guilty(case, node) for node in case.nodes),
            nodes_before=len(self._proto.graph.node),
            candidates=len(self._gate.seen),
            shrink_seconds=round(time.monotonic() - started, 1),
            small=small.describe(case, self._run_dir, case is not self._plain, outputs),
        )

    def _shrink(self) -> Stop:
        number, whole = self._whole()
        self._improved(whole)
        self._crew.prepare_fresh(self._fault)
        wrong = [o.name for o in self._answer.outputs if o.wrong and o.number == number]
        ending: Stop = "minimal"
        try:
            shrinker = Shrinker(whole, self._gate, self._improved)
            shrinker.shrink([name for name in wrong if name in whole.outputs])
        except OutOfTime:
            ending = "budget"
        plain = with_plain_names(self._steps[-1])
        if not self._gate.refusal(plain, in_any_case=True):
            self._plain = plain
            self._improved(plain)
        return ending

    def _whole(self) -> tuple[int, Case]:
        """The first set of inputs that shows the fault: its number, and the model with it."""
        wrong = {output.number for output in self._answer.outputs if output.wrong}
        refusal, load = "", self._bench.folder.array
        for number, tensors in enumerate(self._answer.reference.inputs):
            if number in wrong or not wrong:
                case = case_of(self._proto, {name: load(t) for name, t in tensors.items()})
                if not (refusal := self._gate.refusal(case, in_any_case=True)):
                    return number, case
        raise NoAnswer(
            f"The run's fault does not show here: with the whole model, {refusal}.\n"
            "Explain it on the machine of the run, or make a new run on this one."
        )

    def _improved(self, case: Case) -> None:
        self._steps.append(case)
        if not self._is_behind():
            small.save(case, self._run_dir)
        if len(self._steps) == 1 or len(case.nodes) < len(self._steps[-2].nodes):
            self._bench.space.progress.say(f"Down to {counted(len(case.nodes), 'node')}.")

    def _is_behind(self) -> bool:
        """Whether this only repeats the steps of an earlier command, whose model is still saved."""
        return self._gate.replaying and (self._run_dir / SMALL_MODEL).exists()

    def _confirm(self) -> tuple[Case, tuple[OutputRecord, ...]]:
        """A standing worker can show a fault that a fresh one does not. Then this goes back."""
        count = len(self._steps)
        for at in dict.fromkeys(max(0, count - 2**n) for n in range(count.bit_length() + 1)):
            case = self._steps[at]
            small.save(case, self._run_dir, final=True)
            if outputs := small.confirm(self._bench, self._fault, self._crew, case):
                return case, outputs
        raise NoAnswer(
            f"The fault does not show again in a fresh process with {self._fault.bad}.\n"
            "Run `dmlbisect run` into a new folder, to see whether it is flaky."
        )

    def _guilty(self, case: Case, node: Node) -> GuiltyNode:
        theirs = self._proto.graph.node[node.origin]
        after = dict.fromkeys(case.makers[n].origin for n in node.reads if n in case.makers)
        return GuiltyNode(theirs.name, theirs.op_type, node.origin, (*theirs.output,), (*after,))
