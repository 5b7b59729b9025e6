"""The line that a finished run adds to the log: all that `report` and `pin` need of it."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field

from ..._env.cache.release import Release
from ..._formats.difference import Tolerance
from ..._formats.result import Result
from ..._formats.wrong_output import ErrorLocation, Limit
from ..._model.model import Arithmetic, Outline
from ..._util import Version
from ..setup import Setup
from .records import FORMAT, ReferenceRecord, TrialRecord


@dataclass(frozen=True)
class Wrong:
    """One output, as a bad setup gave it."""

    value: str
    words: str  # completes the sentence "The output ..."
    tensor: str | None  # None, like `location`, if it has another shape or type
    location: Annotated[ErrorLocation | None, Field(alias="damage")]  # as format 1 stores it
    second_run: bool = False  # whether the session's first run was nearer to the reference


@dataclass(frozen=True)
class OutputRecord:
    number: int  # the position of its set of inputs
    name: str
    dtype: str
    shape: tuple[int, ...]
    tensor: str  # the reference
    floor: float  # the error that is noise in a typical element
    limit: Limit
    limit_agrees: bool  # whether it gives the judge's verdict on every trial
    errors: tuple[float | None, ...]  # the largest in each trial
    wrong_in: tuple[int, ...]  # the positions of the trials in which it is wrong
    wrong: Wrong | None
    is_cache: bool = False  # whether its last rows may be unused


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
    trials: tuple[TrialRecord, ...]  # in the order of `result.trials`
    outputs: tuple[OutputRecord, ...]
    releases: tuple[Release, ...]  # every DLL that was fetched
    shared_notes: tuple[str, ...] | None = None  # the result's notes, without the private parts
    known_faults: tuple[str, ...] = ()  # the ids of those that the answer may be about
    layers: str = ""  # the key of the line with the model's layers, if they were measured
    kind: Literal["answer"] = "answer"
    format: int = FORMAT

    def upgraded(self) -> "AnswerRecord":
        """Fill in the fields that the first release lacked, from the words that it wrote."""
        if self.shared_notes is not None:
            return self
        dll = f": {self.result.recommended_dll}"
        notes = [n for n in self.result.notes if not n.startswith("The next axis to try")]
        notes = [f"{note.removesuffix(dll)}." if note.endswith(dll) else note for note in notes]
        outputs = [
            replace(o, wrong=replace(w, second_run="second run" in w.words))
            if (w := o.wrong)
            else o
            for o in self.outputs
        ]
        return replace(self, shared_notes=tuple(notes), outputs=tuple(outputs))

    def release_in(self, trial: TrialRecord) -> Release | None:
        return next((r for r in self.releases if r.sha256 == trial.dll_sha256), None)

    def trial_at(self, value: str | None, verdict: str | None) -> TrialRecord | None:
        """Return the first trial with this value and verdict, under the answer's setup."""
        wanted = value, verdict, self.result.under
        pairs = zip(self.trials, self.result.trials, strict=True)
        found = (
            r for r, t in pairs if (t.value, t.verdict, t.under) == wanted and not t.other_error
        )
        return next(found, None)

    @property
    def bad(self) -> TrialRecord | None:
        """Return the trial on the bad side of what was found."""
        result = self.result
        swept = result.bad_values if result.conclusion in ("differs", "never-worked") else ()
        return self.trial_at(result.first_bad or next(iter(swept), None), result.fault)

    @property
    def theirs(self) -> TrialRecord | None:
        """Return the bad trial that is nearest to the user's setup, which a run tries first."""
        result, bad = self.result, self.bad
        first, fix = (Version.find(text or "") for text in (result.first_bad, result.fixed_in))
        if not (first and bad):
            return bad
        return next(
            record
            for record, trial in zip(self.trials, result.trials, strict=True)
            if trial.verdict == result.fault and not trial.other_error
            if record.setup.size == bad.setup.size and (value := Version.find(trial.value))
            if first <= value and not (fix and fix <= value)
        )

    @property
    def shown(self) -> TrialRecord | None:
        """Return the bad trial that reports show: a side of the boundary, or else the user's."""
        return self.bad if self.good else self.theirs

    @property
    def good(self) -> TrialRecord | None:
        result = self.result
        swept = result.good_values if result.conclusion == "differs" else ()
        return self.trial_at(result.last_good or result.fixed_in or next(iter(swept), None), "good")

    @property
    def setup(self) -> Setup:
        """Return the bad setup, or else the first that was tried."""
        return (self.shown or self.trials[0]).setup
