"""The fault that is being explained: its kind, and the setups that do and don't show it."""

from dataclasses import dataclass, replace

from .._cache.dlls import Dll
from .._core.errors import InputError
from .._core.version import Version
from .._judge.evidence import Ending, Verdict, hresult
from .._log.answer import AnswerRecord
from .._run.pin_choice import Choice, obtain
from .._run.workspace import Workspace


@dataclass(frozen=True)
class Setup:
    runtime: Version
    dll: Dll

    def __str__(self) -> str:
        return f"DirectML {self.dll.version} with onnxruntime {self.runtime}"


@dataclass(frozen=True)
class Fault:
    verdict: Verdict
    code: str | None  # its HRESULT
    bad: Setup
    good: Setup | None
    theirs: Setup  # the bad setup that is nearest to the user's, on which workarounds are tried

    def is_shown(self, verdict: Verdict, ending: Ending | None) -> bool:
        return verdict is self.verdict and self.code == _code(ending)


def _code(ending: Ending | None) -> str | None:
    return hresult(ending.report.error) if ending else None


def require_fault(answer: AnswerRecord) -> None:
    if answer.result.first_bad is None:
        raise InputError(
            f"That run found no bad release, so there is nothing to explain. "
            f"{answer.result.headline}\nNext: {answer.result.next_command}"
        )


def fault_of(space: Workspace, answer: AnswerRecord, choice: Choice) -> Fault:
    result = answer.result
    assert result.first_bad

    def setup(release: str, runtime: str = result.onnxruntime) -> Setup:
        wanted = replace(choice, version=Version.parse(release), release=answer.release(release))
        return Setup(Version.parse(runtime), obtain(space, wanted))

    first, fix = Version.parse(result.first_bad), Version.find(result.fixed_in or "")
    showing = [
        record
        for record, trial in zip(answer.trials, result.trials, strict=True)
        if trial.verdict == result.fault
        if first <= (release := Version.parse(trial.value)) and not (fix and fix <= release)
    ]
    at = result.first_bad, result.onnxruntime
    ending = next(record.ending for record in showing if (record.value, record.onnxruntime) == at)
    good = result.last_good or result.fixed_in
    return Fault(
        verdict=Verdict(result.fault),
        code=_code(ending),
        bad=setup(result.first_bad),
        good=setup(good) if good else None,
        theirs=setup(showing[0].value, showing[0].onnxruntime),  # a run tries theirs first
    )
