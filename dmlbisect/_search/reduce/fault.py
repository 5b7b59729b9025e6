"""The fault that is being explained: its kind, and the setups that do and don't show it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from onnx import ModelProto

from ..._env.obtain import obtain
from ..._env.runtime import limits_of
from ..._env.workspace import Workspace
from ..._judge.verdict import Verdict
from ..._model.convert import NotConvertible, converted
from ..._model.model import Model
from ..._model.randomness import with_fixed_randomness
from ..._trial.evidence import Ending
from ..._trial.kit import Kit
from ..._trial.log.answer import AnswerRecord
from ..._trial.log.records import TrialRecord
from ..._trial.raised import Raised
from ..._trial.setup import has_releases
from ..._trial.worker.protocol import Adapter
from ..._util.errors import InputError
from ..._util.version import Version


@dataclass(frozen=True)
class Fault:
    verdict: Verdict
    raised: Raised | None
    bad: Kit  # the bad setup that is nearest to the user's
    good: Kit | None
    boundary: Kit | None = None  # the bad side of the boundary with `good`, if it is not `bad`
    limits: tuple[int, int] | None = None  # the IR version and opset, if a runtime is too old

    @property
    def kits(self) -> list[Kit]:
        return [kit for kit in (self.bad, self.boundary, self.good) if kit]

    @property
    def identity(self) -> tuple[object, ...]:
        error = self.raised and (self.raised.code, self.raised.stage, self.raised.location)
        return self.verdict.value, error, *(kit.identity for kit in self.kits)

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
        return with_fixed_randomness(model)

    @property
    def baseline(self) -> Kit | None:
        """What a bad setup has to be timed against to show the fault."""
        return self.good if self.verdict is Verdict.SLOW else None

    def on(self, adapter: Adapter, adapters: Sequence[Adapter]) -> "Fault":
        """On this machine's GPUs. The good side is dropped if it is a GPU that is not here."""

        def moved(kit: Kit, to: Adapter) -> Kit:
            return replace(kit, setup=replace(kit.setup, adapter=to))

        good = self.good and moved(self.good, adapter)
        if self.good and (other := self.good.setup.adapter) != self.bad.setup.adapter:
            there = [each for each in adapters if each.name == other.name and each != adapter]
            good = moved(self.good, there[0]) if there else None
        boundary = moved(self.boundary, adapter) if self.boundary else None
        return replace(self, bad=moved(self.bad, adapter), good=good, boundary=boundary)


def require_fault(answer: AnswerRecord) -> None:
    result = answer.result
    if answer.asked.command:
        raise InputError(
            "That run tried a command, and only a model can be shrunk.\nRun the model itself: "
            "dmlbisect run MODEL --inputs inputs.npz"
        )
    if answer.bad is None or (result.fault == "slow" and answer.good is None):
        raise InputError(
            f"That run found no bad {'release' if has_releases(result.axis) else 'setup'}, so "
            f"there is nothing to explain. {result.headline}\nNext: {result.next_command}"
        )


def fault_of(space: Workspace, answer: AnswerRecord, model: Model) -> Fault:
    result, bad, theirs = answer.result, answer.bad, answer.theirs
    assert bad
    assert theirs

    def kit(trial: TrialRecord) -> Kit:
        if not (release := answer.release_in(trial)):
            return Kit(trial.setup, None)
        wheels_own = space.sandboxes.get(Version.parse(trial.setup.onnxruntime)).own_dll
        return Kit(trial.setup, obtain(space, Version.parse(release.version), release, wheels_own))

    # A smaller size is good with other inputs, and so says nothing of a candidate.
    good = answer.good if answer.good and answer.good.setup.size == bad.setup.size else None
    boundary = kit(bad) if good and bad.setup != theirs.setup else None
    runtimes = [Version.parse(side.setup.onnxruntime) for side in (theirs, good) if side]
    limits = limits_of(model, min(runtimes))
    raised = theirs.ending.raised if theirs.ending else None
    return Fault(
        Verdict(result.fault), raised, kit(theirs), kit(good) if good else None, boundary, limits
    )
