"""Shrinks the run's model, saving each improvement, and confirms the last."""

import time
from collections.abc import Iterable, Sequence

from .._model import weights
from .._trial.log.answer import AnswerRecord, OutputRecord
from .._trial.log.explanation import ExplanationRecord, GuiltyNode, Stop, subject_of
from .._trial.log.folder import SMALL_MODEL
from .._util import NoAnswer, OutOfTime, counted, files
from . import small
from .anonymise import with_plain_names
from .case import Case, Node
from .cause import Cause, Tracer
from .predicate import FaultPredicate, Problem


class Reduction:
    def __init__(self, problem: Problem, answer: AnswerRecord) -> None:
        self._problem, self._answer, self._fault = problem, answer, problem.fault
        self._run_dir = problem.case.folder.path
        self._work = (self._run_dir / SMALL_MODEL).parent
        self._work.mkdir(exist_ok=True)
        self._predicate = FaultPredicate(problem, self._work)
        self._proto = weights.without_comments(weights.moved_to(problem.case.model, self._work))
        self._steps: list[Case] = []  # each shows the fault, and is smaller than the one before
        self._plain: Case | None = None  # the last of them, without the user's names
        self._cause = Cause()

    def finish(self, started: float) -> ExplanationRecord:
        confirmed = small.Confirmed()
        try:
            ending = self._shrink()
            best = self._steps[-1]
            case, confirmed = self._confirm()
            ending = ending if case is best else "unsteady"
        except KeyboardInterrupt:
            if not self._steps or self._is_behind():
                raise
            case, ending = self._steps[-1], "interrupted"
        if small.save(case, self._fault, self._run_dir, final=True):
            files.remove(self._work / weights.NAME)
        # The cause is that of the smallest model, and says nothing of a larger one.
        cause, own = self._cause, {node.origin for node in case.own_nodes}
        if not any(site.origins == own for site in cause.sites):
            cause = Cause()
        return ExplanationRecord(
            about=subject_of(self._answer),
            ending=ending,
            guilty=self._guilty(case, cause.culprit.nodes if cause.culprit else case.own_nodes),
            nodes_before=len(self._proto.graph.node),
            candidates=len(self._predicate.seen),
            shrink_seconds=round(time.monotonic() - started, 1),
            small=small.describe(case, self._run_dir, case is not self._plain, confirmed.outputs),
            stand_ins=len(case.nodes) - len(case.own_nodes),
            proven=cause.culprit is not None,
            sites=tuple(self._guilty(case, site.nodes) for site in cause.sites),
            rest=cause.rest.value if cause.rest else None,
            others=tuple(
                tuple(self._named(node.origin) for node in site.nodes) for site in cause.others
            ),
            needs=tuple(cause.needs),
            opinion=confirmed.opinion,
            newest_runtime=confirmed.newest_runtime,
        )

    def _shrink(self) -> Stop:
        number, whole = self._whole()
        self._improved(whole)
        for setup in self._fault.setups:
            self._problem.runner.warm_up(setup, spare=True)
        wrong = [o.name for o in self._wrong_outputs() if o.number == number]
        wrong = [name for name in wrong if name in whole.outputs]
        ending: Stop = "minimal"
        try:
            Tracer(whole, wrong, self._predicate, self._fault).find(self._cause, self._improved)
        except OutOfTime:
            ending = "budget"
        plain = with_plain_names(self._steps[-1])
        is_bound = self._fault.bad.own.shares_buffers  # That goes by the names.
        if not (is_bound or self._predicate.examined(plain, in_any_case=True).refusal):
            self._plain = plain
            self._improved(plain)
        return ending

    def _wrong_outputs(self) -> list[OutputRecord]:
        """Return the outputs that are wrong on the user's setup."""
        at = next(n for n, t in enumerate(self._answer.trials) if t is self._answer.theirs)
        return [output for output in self._answer.outputs if at in output.wrong_in]

    def _whole(self) -> tuple[int, Case]:
        """Return the number of the first set of inputs that shows the fault, and its case."""
        wrong = {output.number for output in self._wrong_outputs()}
        refusal, load = "", self._problem.case.folder.array
        for again in (False, True):
            for number, tensors in enumerate(self._answer.reference.inputs):
                if number in wrong or not wrong:
                    feed = {name: load(tensor) for name, tensor in tensors.items()}
                    whole = self._fault.case_of(self._proto, feed)
                    found = self._predicate.examined(whole, in_any_case=True, again=again)
                    if not (refusal := found.refusal):
                        return number, whole
        raise NoAnswer(
            f"The run's fault does not show here: with the whole model, {refusal}.\n"
            "Explain it on the machine of the run, or make a new run on this one."
        )

    def _improved(self, case: Case) -> None:
        if self._steps and case is self._steps[-1]:
            return
        self._steps.append(case)
        if not self._is_behind():
            small.save(case, self._fault, self._run_dir)
        before, say = len(self._steps[-2:][0].own_nodes), self._problem.space.progress.say
        if (now := len(case.own_nodes)) > before:
            say("Curing those nodes does not end the fault, so the search goes on without them.")
        if len(self._steps) == 1 or now != before:
            say(f"Down to {counted(now, 'node')}.")

    def _is_behind(self) -> bool:
        """Tell whether this only repeats the steps of an earlier command, whose model is saved."""
        return self._predicate.replaying and (self._run_dir / SMALL_MODEL).exists()

    def _confirm(self) -> tuple[Case, small.Confirmed]:
        """Return the smallest step that fresh processes confirm, as a reused worker can mislead."""
        count = len(self._steps)
        for at in dict.fromkeys(max(0, count - 2**n) for n in range(count.bit_length() + 1)):
            case = self._steps[at]
            small.save(case, self._fault, self._run_dir, final=True)
            if confirmed := small.confirm(self._problem, case):
                return case, confirmed
        raise NoAnswer(
            f"The fault does not show again in a fresh process with {self._fault.bad}.\n"
            "Run `dmlbisect run` into a new folder, to see whether it is flaky."
        )

    def _guilty(self, case: Case, site: Sequence[Node]) -> tuple[GuiltyNode, ...]:
        """Describe the user's nodes in `site`, one for each of the case's own nodes."""
        origins = {node: there.origin for node, there in zip(case.own_nodes, site, strict=True)}
        return tuple(
            self._named(
                at, (origins[case.makers[n]] for n in node.reads if case.makers.get(n) in origins)
            )
            for node, at in origins.items()
        )

    def _named(self, origin: int, after: Iterable[int] = ()) -> GuiltyNode:
        node = self._proto.graph.node[origin]
        return GuiltyNode(
            node.name, node.op_type, origin, (*node.output,), (*dict.fromkeys(after),)
        )
