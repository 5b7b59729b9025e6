"""All that an answer is worded from."""

from dataclasses import dataclass
from pathlib import Path

from .._core.version import Version
from .._host.host import HostFacts
from .._judge.evidence import Verdict
from .._log.records import ReferenceRecord
from .._log.result import Trial
from .._search.question import Finding, Question
from .._search.runtimes import Outcome


@dataclass(frozen=True)
class Facts:
    question: Question
    outcome: Outcome
    trials: list[Trial]
    reference: ReferenceRecord
    host: HostFacts
    adapter: str
    driver: str
    run_dir: Path
    dll_paths: dict[Version, Path]
    arguments: list[str]  # of the command, without those that steer the search
    own_setup: list[str]  # those among them that `pin` needs too

    @property
    def finding(self) -> Finding:
        return self.outcome.finding

    @property
    def answering_trials(self) -> list[Trial]:
        """Those under the runtime that the answer names."""
        return [trial for trial in self.trials if trial.onnxruntime == str(self.outcome.runtime)]

    @property
    def own_is_bad(self) -> bool:
        """Whether the user has a DLL, and it was not shown good."""
        own = self.question.own
        return own is not None and self.outcome.first.verdicts.get(own) is not Verdict.GOOD

    @property
    def reproduced(self) -> bool | None:
        """Whether --bad, or else the user's DLL, failed. None if there is no such verdict."""
        anchor = self.question.anchor
        verdict = self.outcome.first.verdicts.get(anchor) if anchor else None
        if verdict is Verdict.GOOD:
            return False
        return True if verdict and verdict is self.outcome.first.fault else None
