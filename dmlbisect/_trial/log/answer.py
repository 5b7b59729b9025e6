"""The line that a finished run adds to the log: all that `report` and `pin` need of it."""

from dataclasses import dataclass
from typing import Literal

from ..._env.cache.release import Release
from ..._judge.compare import Tolerance
from ..._judge.limit import Limit
from ..._judge.location import ErrorLocation
from ..._model.model import Arithmetic, Outline
from ..._util.version import Version
from ..setup import Setup, has_releases
from .records import FORMAT, ReferenceRecord, TrialRecord
from .result import Result


@dataclass(frozen=True)
class Wrong:
    """One output, as a bad setup gave it."""

    value: str
    words: str  # completes the sentence "The output ..."
    tensor: str | None  # None, like `damage`, if it has another shape or type
    damage: ErrorLocation | None


@dataclass(frozen=True)
class OutputRecord:
    number: int  # of the set of inputs
    name: str
    dtype: str
    shape: tuple[int, ...]
    tensor: str  # the CPU's
    floor: float  # the error that is noise in a typical element
    limit: Limit
    limit_agrees: bool  # whether it gives the judge's verdict on every trial
    errors: tuple[float | None, ...]  # the largest in each trial
    wrong_in: tuple[int, ...]  # trials, by position
    wrong: Wrong | None


@dataclass(frozen=True)
class Asked:
    sources: tuple[str, ...]  # without credentials
    tolerance: Tolerance | None
    fault: str | None
    timeout: float
    span: str | None = None  # --range
    command: str | None = None
    good: str | None = None
    bad: str | None = None


@dataclass(frozen=True)
class Surroundings:
    system: str
    host: str
    tool: str
    private: dict[str, str]  # names and folders that no report may show, and what stands for each


@dataclass(frozen=True)
class AnswerRecord:
    result: Result
    asked: Asked
    surroundings: Surroundings
    outline: Outline
    arithmetic: Arithmetic
    reference: ReferenceRecord
    trials: tuple[TrialRecord, ...]  # as in `result`
    outputs: tuple[OutputRecord, ...]
    releases: tuple[Release, ...]  # each that was fetched
    kind: Literal["answer"] = "answer"
    format: int = FORMAT

    def release_in(self, trial: TrialRecord) -> Release | None:
        return next((r for r in self.releases if r.sha256 == trial.dll_sha256), None)

    def trial_at(self, value: str | None, verdict: str | None) -> TrialRecord | None:
        """The first that has this value and verdict, under the setup that the answer is about."""
        wanted = value, verdict, self.result.under
        pairs = zip(self.trials, self.result.trials, strict=True)
        found = (
            r for r, t in pairs if (t.value, t.verdict, t.under) == wanted and not t.other_error
        )
        return next(found, None)

    @property
    def bad(self) -> TrialRecord | None:
        """The bad side of what was found."""
        result = self.result
        swept = result.bad_values if result.conclusion in ("differs", "never-worked") else ()
        return self.trial_at(result.first_bad or next(iter(swept), None), result.fault)

    @property
    def theirs(self) -> TrialRecord | None:
        """The trial with the fault that is nearest to the user's setup, which a run tries first."""
        result = self.result
        if not (has_releases(result.axis) and result.first_bad):
            return self.bad
        first, fix = Version.parse(result.first_bad), Version.find(result.fixed_in or "")
        return next(
            record
            for record, trial in zip(self.trials, result.trials, strict=True)
            if trial.verdict == result.fault and not trial.other_error
            if first <= (release := Version.parse(trial.value)) and not (fix and fix <= release)
        )

    @property
    def shown(self) -> TrialRecord | None:
        """The bad trial that reports show: one side of the boundary, or else the user's."""
        return self.bad if self.good else self.theirs

    @property
    def good(self) -> TrialRecord | None:
        result = self.result
        swept = result.good_values if result.conclusion == "differs" else ()
        return self.trial_at(result.last_good or result.fixed_in or next(iter(swept), None), "good")

    @property
    def setup(self) -> Setup:
        """The bad one, or else the first."""
        return (self.shown or self.trials[0]).setup
