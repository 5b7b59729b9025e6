"""The fault that is being explained: its kind, and the setups that do and don't show it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from onnx import ModelProto

from .._env.obtain import obtain
from .._env.runtime import limits_of
from .._env.workspace import Workspace
from .._formats.verdict import Verdict
from .._model.caches import caches_in
from .._model.convert import NotConvertible, converted
from .._model.edit import with_fixed_dims, with_outputs
from .._model.inputs.arrays import Arrays
from .._model.model import Model
from .._model.randomness import with_fixed_randomness
from .._search.axes import axis_named
from .._trial.evidence import Ending
from .._trial.log.answer import AnswerRecord
from .._trial.log.records import TrialRecord
from .._trial.raised import Raised
from .._trial.runner import Runner
from .._trial.setup import Setup
from .._util import InputError, Version
from .._worker.protocol import Adapter
from .case import Case, case_of


@dataclass(frozen=True)
class Fault:
    verdict: Verdict
    raised: Raised | None
    bad: Setup  # the bad setup that is nearest to the user's
    good: Setup | None
    boundary: Setup | None = None  # the bad side of the boundary with `good`, if it is not `bad`
    limits: tuple[int, int] | None = None  # the IR version and opset, if a runtime is too old

    @property
    def setups(self) -> list[Setup]:
        return [setup for setup in (self.bad, self.boundary, self.good) if setup]

    def baseline_for(self, setup: Setup) -> Setup | None:
        """Return the setup that `setup` has to be timed against to show the fault, if any."""
        return self.good if self.verdict is Verdict.SLOW and setup != self.good else None

    def expected_on(self, setup: Setup) -> Verdict:
        return Verdict.GOOD if setup == self.good else self.verdict

    def seen_as(self, verdict: Verdict, ending: Ending | None) -> Verdict:
        """Return `verdict`, unless it is an error that is not this one."""
        raised = ending.raised if ending and verdict is Verdict.ERROR else None
        other = raised and self.raised and not raised.is_same(self.raised)
        return Verdict.OTHER_ERROR if other else verdict

    def is_shown(self, verdict: Verdict, ending: Ending | None) -> bool:
        return self.seen_as(verdict, ending) is self.verdict

    def runnable(self, model: ModelProto) -> ModelProto:
        """Return `model` in a form that all the setups load, and with fixed random values."""
        with suppress(NotConvertible):
            model = converted(model, *self.limits) if self.limits else model
        if self.bad.own.shares_buffers:  # A cache that is no output can't be bound to its past.
            made = {name for node in model.graph.node for name in node.output}
            model = with_outputs(model, made.intersection(caches_in(model)))
        return with_fixed_randomness(model)

    def case_of(self, model: ModelProto, feed: Arrays) -> Case:
        """Make a case with the session's fixed sizes in its graph, as a cut loses their names."""
        return case_of(with_fixed_dims(model, dict(self.bad.own.free_dims)), feed)

    def on(self, adapter: Adapter, adapters: Sequence[Adapter]) -> "Fault":
        """Move to this machine's GPUs. The good side is dropped if it is a GPU that is not here."""
        bad, good, boundary = (
            s and replace(s, adapter=adapter) for s in (self.bad, self.good, self.boundary)
        )
        if self.good and (other := self.good.adapter) != self.bad.adapter:
            there = [each for each in adapters if each.name == other.name and each != adapter]
            good = replace(self.good, adapter=there[0]) if there else None
        assert bad
        return replace(self, bad=bad, good=good, boundary=boundary)


def require_fault(answer: AnswerRecord) -> None:
    result = answer.result
    if answer.asked.command:
        raise InputError(
            "That run tried a command, and only a model can be shrunk.\nRun the model itself: "
            "dmlbisect run MODEL --inputs inputs.npz"
        )
    if result.fault and any(trial.in_repeats for trial in result.trials):
        raise InputError(
            "That fault shows only under threads or in a long run, so no node is guilty.\n"
            f"Next: {result.next_command}"
        )
    if answer.bad is None or (result.fault == "slow" and answer.good is None):
        noun = "release" if axis_named(result.axis).has_releases else "setup"
        raise InputError(
            f"That run found no bad {noun}, so there is nothing to explain. {result.headline}\n"
            f"Next: {result.next_command}"
        )


def fault_of(space: Workspace, runner: Runner, answer: AnswerRecord, model: Model) -> Fault:
    """Return the fault of a finished run, and give `runner` the very DLLs that showed it."""
    bad, theirs = answer.bad, answer.theirs
    assert bad
    assert theirs

    def ready(trial: TrialRecord) -> Setup:
        if not (release := answer.release_in(trial)):
            return trial.setup.alone
        setup = replace(trial.setup.alone, directml=release.version)
        wheels_own = space.sandboxes.get(setup.runtime).own_dll
        dll = obtain(space, Version.parse(release.version), release, wheels_own)
        runner.provide(setup, dll)
        return setup

    # A smaller size is good with other inputs, and so says nothing of a candidate.
    good = ready(answer.good) if answer.good and answer.good.setup.size == bad.setup.size else None
    boundary = ready(bad) if good and bad.setup != theirs.setup else None
    limits = limits_of(model, min(setup.runtime for setup in (theirs.setup, good) if setup))
    raised = theirs.ending.raised if theirs.ending else None
    return Fault(Verdict(answer.result.fault), raised, ready(theirs), good, boundary, limits)
