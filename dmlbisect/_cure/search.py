"""Goes from a model as it is to its cure: known rewrites, then found ones, then other setups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from .._application.steps import ModelState
from .._faults.fault import KnownFault
from .._faults.foresee import Foreseen
from .._faults.observed import Observations
from .._formats.remedy import Remedy
from .._formats.verdict import Verdict
from .._judge.judgement import Judgement
from .._judge.rollout import why_not_shared
from .._search.foreseen import RELEASE_FAULT, follows_release
from .._trial.remedies import with_remedy
from .._trial.setup import Setup
from .._util import OutOfTime
from .draft import Attempt, Draft, ModelToCure
from .known import foreseen_in, observations_for, only_equal_ones, with_known_rewrites
from .loop import RewriteLoop
from .placement import brought_back
from .proof import proved
from .ranges import Ranges
from .relief import good_size, relieved
from .remedies import RemedySearch
from .second_size import at_second_size, fails_as_it_is
from .too_old import too_old_words, with_fitting_dll


@dataclass
class CureSearch:
    to_cure: ModelToCure
    setup: Setup
    faults: Sequence[KnownFault]
    keeps_runtime: str  # why no other onnxruntime is to be tried, if none is
    note: Callable[[str], object]
    tries_setups: bool = True  # whether a cure may need more than the file
    is_for_this_dll: bool = False  # whether the DLL was named, so that a rewrite goes first
    brings_back: bool = False  # whether nodes that are left on the CPU are to go to DirectML
    too_old: str = ""  # a sentence, if the model is good with the DLL of its runtime
    has_tried_dlls: bool = False
    ran_out_of_time: bool = False
    guilty: dict[str, str] = field(default_factory=dict)  # the nodes that the search found
    shared: Setup | None = None  # set if shared buffers are a cure too, with the model as it is
    good_size: str = ""  # smaller sizes at which a model that has no cure is good, in words
    # The known faults that are left in a model which is good on these inputs.
    foreseen: list[Foreseen] = field(default_factory=list)
    ranges: Ranges = field(default_factory=Ranges)
    before: Attempt = field(init=False)
    after: Attempt = field(init=False)

    def run(self, deadline: float, first: Attempt | None = None) -> None:
        """Set `before` and `after`. The `first` verdict is reached whatever the deadline."""
        to_cure, whole, every_fault = self.to_cure, self.setup, self.faults
        self.setup = whole.alone  # What is wrong in one thread is cured first.
        self.before = self.after = first = first or to_cure.attempt(to_cure.unchanged, self.setup)
        self._say(f"The model as it is: {first.verdict_words}")
        if (ending := first.outcome.record.ending) and ending.report.stage in ("run", "done"):
            self.faults = [fault for fault in self.faults if not fault.is_in_session]
        if self.tries_setups and (fitting := with_fitting_dll(to_cure, first)):
            self._say(words := too_old_words(first, fitting))
            self.too_old = words
            if not (self.is_for_this_dll or first.judgement.verdict is Verdict.WRONG):
                self.setup, self.after = fitting.setup, fitting
        if self.tries_setups and follows_release(first.outcome):
            self.setup = with_remedy(self.setup, Remedy(keep_newest=True))
            self.after = to_cure.attempt(to_cure.unchanged, self.setup)
            self.note(RELEASE_FAULT)
            self._say(f"With the newest session kept: {self.after.verdict_words}")
        loop = RewriteLoop(to_cure, self.faults, deadline, timed=bool(first.judgement.differences))
        try:
            with to_cure.runner.until(deadline):
                if self.setup.directml == whole.directml:
                    self._search(loop, every_fault)
                if whole.own.has_repeats and self.after.is_good:
                    self._with_repeats(loop, whole)
        except OutOfTime:
            loop.ran_out_of_time = True
            self.after = (
                self.before if self.after.is_good and self.after.draft.unproved else self.after
            )
            if whole.own.has_repeats and self.after.is_good:
                unknown = Judgement(Verdict.UNTESTABLE, "its repeats were not run")
                self.after = replace(self.after, judgement=unknown)
        self.ran_out_of_time, self.guilty = loop.ran_out_of_time, loop.guilty
        self.has_tried_dlls = loop.has_tried_dlls

    def _search(self, loop: RewriteLoop, every_fault: Sequence[KnownFault]) -> None:
        to_cure, runs = self.to_cure, loop.timed
        observed = observations_for(to_cure, self.faults)
        known = with_known_rewrites(to_cure.unchanged, self.faults, observed, self.note)
        known = self.ranges.widened(to_cure, replace(self.after, draft=known))
        self._from_known(loop, known, observed)
        if self.after.is_good and self.after.draft.changes:
            cure, self.after = self.after, self.before  # It counts only once it is tried there.
            self._take(at_second_size(loop, cure, self._onward, self.note))
        if self.brings_back and (self.after.is_good or self.after.ran_on_the_cpu_alone):
            self.after = brought_back(loop, self.after, every_fault, self.note)
        if self.after.is_good:
            if cause := self.ranges.cause_of(self.after.draft):
                self.note(cause)
            self.foreseen = foreseen_in(to_cure, self.after, self.faults, observed)
        if self.after.is_good and runs and self.after is not self.before:
            if self.before.seconds is None:
                timed = to_cure.attempt(to_cure.unchanged, self.setup, timed=True)
                self.before = replace(self.before, outcome=timed.outcome)
            self._try_sharing()

    def _from_known(self, loop: RewriteLoop, known: Draft, observed: Observations) -> None:
        """Go on from the known rewrites. They are proved only once the provider shows a gain."""
        to_cure = self.to_cure
        if known.changes:
            tried = to_cure.attempt(known, self.setup, timed=loop.timed)
            self._say(f"With its known faults rewritten: {tried.verdict_words}")
            if known.unproved and tried.is_better_than(self.before):
                equal = only_equal_ones(to_cure, known, observed, self.note)
                if equal.digest != known.digest:
                    return self._from_known(loop, equal, observed)
                tried = replace(tried, draft=equal)
                known = equal
            self._take(tried)
        found = self._onward(loop, self.after)
        if known.unproved and (found.is_good or loop.met_difference):
            equal = only_equal_ones(to_cure, known, observed, self.note)
            if equal.digest != known.digest:
                self.after = self.before
                loop.forget()
                return self._from_known(loop, equal, observed)
        draft = proved(to_cure, found.draft) if found.is_good else found.draft
        if difference := draft.equality.difference:
            self.note(f"A changed model was good, and was dropped, since {difference}.")
        else:
            self.after = found if draft is found.draft else replace(found, draft=draft)
        return None

    def _onward(self, loop: RewriteLoop, attempt: Attempt) -> Attempt:
        """Return the best that more rewrites, and then other remedies, make of an attempt."""
        if attempt.outcome.exhaustion:
            attempt = relieved(loop, attempt) or attempt
            self.good_size = "" if attempt.is_good else good_size(loop.to_cure, attempt)
            if self.good_size:
                return attempt
        attempt = loop.cure(self.ranges.cured(loop.to_cure, attempt))
        if not (attempt.judgement.verdict.is_failure and self.tries_setups) or loop.ran_out_of_time:
            return attempt
        loop.timed = True
        return RemedySearch(loop, attempt, self.keeps_runtime, self.note).cheapest() or attempt

    def _with_repeats(self, loop: RewriteLoop, whole: Setup) -> None:
        """Try the good model under the user's threads, and find a cure if it fails there."""
        first, alone = self.before, self.after
        tried = self.to_cure.attempt(
            alone.draft, replace(alone.setup, own=alone.setup.own.over(whole.own)), timed=True
        )
        self._say(f"With {whole.own}: {tried.verdict_words}")
        self.before = tried if first is alone else replace(first, setup=whole)
        self.after = replace(tried, also_good_at=alone.also_good_at)
        if tried.judgement.verdict.is_failure and self.tries_setups:
            setups = RemedySearch(loop, tried, self.keeps_runtime, self.note)
            self.after = setups.cheapest() or tried

    def _take(self, tried: Attempt) -> None:
        """Go on from a trial, unless it spoils a model that was good."""
        is_spoilt = self.before.is_good and not tried.is_good
        if is_spoilt and not (tried.other_size and fails_as_it_is(self.to_cure, tried)):
            self.note(f"With its known patterns rewritten, it is {tried.verdict_words}.")
            tried = self.before
        self.after = tried

    def _try_sharing(self) -> None:
        """See whether shared buffers do as well, if the file is cured of what they spare."""
        spared = {fault.id for fault in self.faults if fault.spares_shared_buffers}
        changes, to_cure = {c.rule.fault for c in self.after.draft.changes}, self.to_cure
        if not changes & spared:
            return
        pairs = ModelState.of(to_cure.case.model, self.setup.own).pairs
        shared = with_remedy(self.setup, Remedy(shares_buffers=True))
        fits = changes <= spared and not why_not_shared(to_cure.case, pairs)
        if fits and to_cure.attempt(to_cure.unchanged, shared).is_good:
            self.shared = shared
            self.note("The original is good too if past and present are one buffer, as above.")
        elif not fits:
            self.note(
                "A program that binds past and present to one buffer, as onnxruntime-genai does, "
                "may not need the attention rewritten. For such a cure, give --buffers shared."
            )

    def _say(self, text: str) -> None:
        self.to_cure.space.progress.say(text)
