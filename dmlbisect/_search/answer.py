"""What a search along an axis found, in words and with the step to take next."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from .._formats.difference import Tolerance
from .._formats.result import Trial
from .._formats.verdict import Verdict
from .._trial.setup import Setup
from .._util import listed, listed_briefly
from .axes import axis_named
from .finding import Conclusion, Finding
from .options import RunOptions
from .probe import believed
from .search import Search
from .trials import in_release_order, tally

DOES = {
    Verdict.WRONG: "gives wrong outputs",
    Verdict.ERROR: "raises an error",
    Verdict.OTHER_ERROR: "raises another error",
    Verdict.CRASH: "crashes",
    Verdict.HANG: "hangs",
    Verdict.SLOW: "is slow",
}
NextStep = RunOptions | Literal["fix", "explain", "pin", "report", "doctor"]


@dataclass(frozen=True)
class PrivateNote:
    text: str
    shared: str = ""  # what a report says in its place, if anything


@dataclass(frozen=True)
class Answer:
    search: Search
    setup: Setup  # what was held still while the axis varied
    finding: Finding[Any]
    sentence: str = ""
    notes: tuple[str | PrivateNote, ...] = ()
    next_step: NextStep = "report"
    fields: Mapping[str, Any] = field(default_factory=dict)  # more fields of the `Result`

    def with_notes(self, *notes: str | PrivateNote) -> "Answer":
        return replace(self, notes=(*notes, *self.notes))

    def with_fields(self, **fields: Any) -> "Answer":
        return replace(self, fields={**self.fields, **fields})

    @property
    def conclusion(self) -> Conclusion:
        """Return the finding's conclusion, but never no-fault while anything is unjudged."""
        found = self.finding.conclusion
        return Conclusion.INCONCLUSIVE if found is Conclusion.NO_FAULT and self._unjudged else found

    @property
    def headline(self) -> str:
        if not (unjudged := self._unjudged):
            return capitalised(self.sentence)
        words = f"{listed_briefly(unjudged)} could not be judged"
        if self.finding.conclusion is Conclusion.NO_FAULT:
            return f"There is no answer, since {words}. Otherwise, {self.sentence}"
        return f"{capitalised(self.sentence)} {capitalised(words)}."

    @property
    def under(self) -> str:
        return self.search.axis.under(self.setup)

    @cached_property
    def all_trials(self) -> list[Trial]:
        return self.search.trials()

    @property
    def trials(self) -> list[Trial]:
        """Return the trials under the answer's own setup."""
        return [trial for trial in self.all_trials if trial.under == self.under]

    @property
    def undecided(self) -> list[Trial]:
        """Return the undecided trials, less those that only lack a reference for an output."""
        # The search may have gone on since this answer took its trials.
        pairs = zip(self.all_trials, self.search.judgements(), strict=False)
        return [trial for trial, judgement in pairs if trial.undecided and not judgement.is_partial]

    @property
    def is_about_repeats(self) -> bool:
        """Tell whether the fault shows only under threads, or in a long run."""
        return bool(self.finding.fault) and any(trial.in_repeats for trial in self.trials)

    def trials_at(self, value: object) -> list[Trial]:
        return [trial for trial in self.trials if trial.value == str(value)]

    def values_that_are(self, verdict: Verdict | None) -> list[str]:
        """Return the values of which no trial says anything else."""
        seen: dict[str, list[Verdict]] = {}
        for t in self.trials:
            own = Verdict.OTHER_ERROR if t.other_error else Verdict(t.verdict)
            seen.setdefault(t.value, []).append(own)
        fault = self.finding.fault
        seen |= {t.value: [fault, fault] for t in self.trials if t.in_repeats and fault}
        return [v for v in in_release_order(seen) if set(believed(seen[v])) == {verdict}]

    def named(self, *values: object) -> str:
        return self.search.axis.named(*(self.trials_at(value)[0] for value in values))

    def does(self, fault: Verdict | None) -> str:
        if self.search.reference is None and fault in (None, Verdict.WRONG):
            return "fails the command"
        if fault is self.finding.fault and self.is_about_repeats:
            if self.setup.own.together:
                return "fails together with the program's other models"
            return "fails under threads" if self.setup.own.has_threads else "fails in a long run"
        return DOES[fault or Verdict.WRONG]

    @property
    def all_is_well(self) -> str:
        if self.search.options.fault is Verdict.SLOW:
            return "no run is clearly slower than the baseline"
        return "the outputs agree with the CPU" if self.search.reference else "the command succeeds"

    @property
    def flaky_words(self) -> str:
        def counts(value: object) -> str:
            trials = self.trials_at(value)
            parts = [f"{verdict} in {count}" for verdict, count in tally(trials).items()]
            return f"{self.named(value)} was {listed(parts)} of {len(trials)} trials"

        each = "; ".join(map(counts, self.finding.flaky))
        return f"the fault is flaky, so nothing can be blamed: {each}"

    def again(self, axis: str | None = None, **changes: Any) -> RunOptions:
        """Return the options that seek the same fault again, perhaps along another axis."""
        search, options = self.search, self.search.options
        new = axis_named(axis) if axis else options.axis
        # An axis that holds the DLL still has to choose among several --dll.
        several = search.releases.own or max(search.releases.given, default=None)
        dml = options.dml or (several if options.places.dlls[1:] else None)
        same, trusted = new == options.axis, search.reference and search.reference.directml
        kept = replace(
            options,
            axis=new,
            good=options.good if trusted or (same and new.needs_ends) else None,
            bad=options.bad if same and new.needs_ends else None,
            span=options.span if same else None,
            dml=None if new.varies_dll else dml,
            fault=options.fault or self.finding.fault,
        )
        return replace(kept, **changes)

    def settling(self) -> RunOptions | None:
        """Return the same question with a tolerance that settles its close calls or disputes."""
        unsure = [trial for trial in self.trials if trial.close]
        if not unsure and any(trial.verdict == Verdict.GOOD.value for trial in self.all_trials):
            # A change from good to disputed can be sought, whichever side is right.
            unsure = self.all_trials
        if not (limits := [trial.reject_atol for trial in unsure if trial.reject_atol]):
            return None
        return replace(self.search.options, tolerance=Tolerance(0, min(limits)))

    @property
    def _unjudged(self) -> list[str]:
        reference, undecided = self.search.reference, self.undecided
        names = [f"the output {name!r}" for name in reference.refused] if reference else []
        if undecided and undecided[0].reason not in self.sentence:
            names += dict.fromkeys(map(self.search.axis.named, undecided))
        return names


def capitalised(sentence: str) -> str:
    return sentence[0].upper() + sentence[1:]
