"""The fault that is being explained: its kind, and the setups that do and don't show it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .._core.errors import InputError
from .._core.version import Version
from .._judge.codes import hresult
from .._judge.evidence import Ending, Verdict
from .._log.answer import AnswerRecord
from .._log.records import TrialRecord
from .._log.setup import has_releases
from .._run.kit import Kit
from .._run.obtain import obtain
from .._run.workspace import Workspace
from .._worker.protocol import Adapter


@dataclass(frozen=True)
class Fault:
    verdict: Verdict
    code: str | None  # its HRESULT
    bad: Kit
    good: Kit | None
    theirs: Kit  # the bad setup that is nearest to the user's, on which workarounds are tried

    def is_shown(self, verdict: Verdict, ending: Ending | None) -> bool:
        return verdict is self.verdict and self.code == _code(ending)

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
        bad, theirs = moved(self.bad, adapter), moved(self.theirs, adapter)
        return replace(self, bad=bad, good=good, theirs=theirs)


def _code(ending: Ending | None) -> str | None:
    return hresult(ending.report.error) if ending else None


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


def fault_of(space: Workspace, answer: AnswerRecord) -> Fault:
    result, bad = answer.result, answer.bad
    assert bad

    def kit(trial: TrialRecord) -> Kit:
        if not (release := answer.release_in(trial)):
            return Kit(trial.setup, None)
        wheels_own = space.sandboxes.get(Version.parse(trial.setup.onnxruntime)).own_dll
        return Kit(trial.setup, obtain(space, Version.parse(release.version), release, wheels_own))

    theirs = bad
    if has_releases(result.axis) and result.first_bad:
        first, fix = Version.parse(result.first_bad), Version.find(result.fixed_in or "")
        theirs = next(  # a run tries theirs first
            record
            for record, trial in zip(answer.trials, result.trials, strict=True)
            if trial.verdict == result.fault
            if first <= (release := Version.parse(trial.value)) and not (fix and fix <= release)
        )
    # A smaller size is good with other inputs, and so says nothing of a candidate.
    good = answer.good if answer.good and answer.good.setup.size == bad.setup.size else None
    return Fault(
        Verdict(result.fault), _code(bad.ending), kit(bad), kit(good) if good else None, kit(theirs)
    )
