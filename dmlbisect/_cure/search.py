"""Goes from a model as it is to its cure: known rewrites, then found ones, then other setups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from .._application.session_options import SHARED
from .._application.steps import ModelState
from .._faults.fault import KnownFault
from .._faults.observed import Observations
from .._formats.verdict import Verdict
from .._judge.judgement import Judgement
from .._trial.rollout import why_not_shared
from .._trial.setup import Setup
from .._util import OutOfTime
from .draft import Attempt, ModelToCure
from .known import left_in, observations_for, with_known_rewrites
from .loop import RewriteLoop
from .relief import good_size, relieved
from .second_size import at_second_size
from .setups import OtherSetups


@dataclass
class CureSearch:
    to_cure: ModelToCure
    setup: Setup
    faults: Sequence[KnownFault]
    keeps_runtime: str  # why no other onnxruntime is to be tried, if none is
    note: Callable[[str], object]
    tries_setups: bool = True  # whether a cure may need more than the file
    ran_out_of_time: bool = False
    guilty: dict[str, str] = field(default_factory=dict)  # the nodes that the search found
    shared: Setup | None = None  # set if shared buffers are a cure too, with the model as it is
    good_size: str = ""  # smaller sizes at which a model that has no cure is good, in words
    before: Attempt = field(init=False)
    after: Attempt = field(init=False)

    def run(self, deadline: float) -> None:
        """Set `before` and `after`. The first verdict is measured whatever the deadline."""
        to_cure, faults, whole = self.to_cure, self.faults, self.setup
        self.setup = whole.alone  # What is wrong in one thread is cured first.
        to_cure.runner.warm_up(self.setup, spare=True)
        observed = observations_for(to_cure, faults)
        is_known = bool(left_in(to_cure.unchanged.model, faults, observed))
        first = to_cure.attempt(
            to_cure.unchanged, self.setup, timed=is_known, doubting=not is_known
        )
        self.before = self.after = first
        self._say(f"The model as it is: {first.verdict_words}")
        if (ending := first.outcome.record.ending) and ending.report.stage in ("run", "done"):
            self.faults = faults = [fault for fault in faults if not fault.is_in_session]
        loop = RewriteLoop(to_cure, faults, deadline, timed=not first.outcome.measurement.failure)
        try:
            with to_cure.runner.until(deadline):
                self._search(loop, observed if is_known else None)
                if whole.own.has_repeats and self.after.is_good:
                    self._with_repeats(loop, whole)
        except OutOfTime:
            loop.ran_out_of_time = True
            if whole.own.has_repeats and self.after.is_good:
                unknown = Judgement(Verdict.UNTESTABLE, "its repeats were not run")
                self.after = replace(self.after, judgement=unknown)
        self.ran_out_of_time, self.guilty = loop.ran_out_of_time, loop.guilty

    def _search(self, loop: RewriteLoop, observed: Observations | None) -> None:
        to_cure, runs = self.to_cure, loop.timed
        if observed is not None:
            to_cure.runner.warm_up(self.setup, spare=True)
            draft = with_known_rewrites(to_cure, self.faults, observed, self.note)
            if draft.changes:
                tried = to_cure.attempt(draft, self.setup, timed=runs)
                self._say(f"With its known faults rewritten: {tried.verdict_words}")
                self._take(tried)
            elif not self.before.is_good:  # Now the second opinions count.
                self.before = self.after = to_cure.attempt(draft, self.setup, timed=True)
        if self.after.outcome.exhaustion:
            self.after = relieved(to_cure, self.after) or self.after
            self.good_size = "" if self.after.is_good else good_size(to_cure, self.after)
            if self.good_size:
                return
        self.after = loop.cure(self.after)
        if (
            self.after.judgement.verdict.is_failure
            and self.tries_setups
            and not loop.ran_out_of_time
        ):
            loop.timed = True
            setups = OtherSetups(loop, self.after, self.keeps_runtime, self.note)
            self.after = setups.cheapest() or self.after
        if self.after.is_good and self.after.draft.changes:
            cure, self.after = self.after, self.before  # It counts only once it is tried there.
            self._take(at_second_size(loop, cure, self.note))
        if self.after.is_good and runs and self.after is not self.before:
            if self.before.seconds is None:
                self.before = to_cure.attempt(
                    to_cure.unchanged, self.setup, timed=True, doubting=False
                )
            self._try_sharing()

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
            setups = OtherSetups(loop, tried, self.keeps_runtime, self.note)
            self.after = setups.cheapest() or tried

    def _take(self, tried: Attempt) -> None:
        """Go on from a trial, unless it spoils a model that was good."""
        if self.before.is_good and not tried.is_good:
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
        shared = replace(self.setup, own=replace(self.setup.own, buffers=SHARED))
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
