"""What every answer has, whatever its axis."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..._env.host.host import HostFacts
from ..._judge.verdict import Verdict
from ..._search.question import Conclusion
from ..._search.repeats import believed
from ..._trial.log.records import ReferenceRecord
from ..._trial.log.result import Result, Trial
from ..._trial.setup import Setup, heading_of
from ..._util.text import command_line, listed, listed_briefly, without_flags
from .remarks import reference_notes, trial_notes
from .trials import in_release_order, named, tally

DOES = {
    Verdict.WRONG: "gives wrong outputs",
    Verdict.ERROR: "raises an error",
    Verdict.OTHER_ERROR: "raises another error",
    Verdict.CRASH: "crashes",
    Verdict.HANG: "hangs",
    Verdict.SLOW: "is slow",
}


@dataclass(frozen=True)
class Scene:
    axis: str
    setup: Setup  # but for the axis, that of the answer
    trials: list[Trial]
    reference: ReferenceRecord | None  # None for the user's own program
    host: HostFacts
    run_dir: Path
    arguments: list[str]  # of the command, without those that steer the search
    steering: list[str]  # --axis, and what goes with it
    sought: Verdict | None
    own_setup: list[str]  # those among the arguments that `pin` needs too
    input_notes: list[str]

    @property
    def under(self) -> str:
        return self.setup.rest(self.axis)

    @property
    def heading(self) -> str:
        return heading_of(self.axis)

    @property
    def answering_trials(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.under == self.under]

    @property
    def undecided(self) -> list[Trial]:
        """The trials whose outputs could be called neither good nor wrong."""
        return [trial for trial in self.trials if trial.undecided]

    def seeking(self, fault: Verdict | None) -> "Scene":
        """Return the scene whose suggested commands look for the `fault` that was found."""
        return replace(self, sought=self.sought or fault)

    def trials_at(self, value: object) -> list[Trial]:
        return [trial for trial in self.answering_trials if trial.value == str(value)]

    def name(self, value: object) -> str:
        return named(self.trials_at(value)[0], self.axis)

    def does(self, fault: Verdict | None) -> str:
        if self.reference is None and fault in (None, Verdict.WRONG):
            return "fails the command"
        return DOES[fault or Verdict.WRONG]

    @property
    def all_is_well(self) -> str:
        if self.sought is Verdict.SLOW:
            return "no run is clearly slower than the baseline"
        return "the outputs agree with the CPU" if self.reference else "the command succeeds"

    def values_that_are(self, verdict: Verdict | None) -> list[str]:
        """Those of which no trial says anything else."""
        return [
            value
            for value in in_release_order(trial.value for trial in self.answering_trials)
            if set(believed([*map(_as_searched, self.trials_at(value))])) == {verdict}
        ]

    def flaky_words(self, values: Iterable[object]) -> str:
        def counts(value: object) -> str:
            trials = self.trials_at(value)
            parts = [f"{verdict} in {count}" for verdict, count in tally(trials).items()]
            return f"{self.name(value)} was {listed(parts)} of {len(trials)} trials"

        return f"the fault is flaky, so nothing can be blamed: {'; '.join(map(counts, values))}"

    def again(self, *more: str) -> list[str]:
        """The same search, without its ends. The flags in `more` replace those that it had."""
        fault = ["--fault", self.sought.value] if self.sought else []
        words = [*self.arguments, *self.steering, *fault]
        return ["run", *without_flags(words, *(w for w in more if w.startswith("--"))), *more]

    def settling(self) -> list[str] | None:
        """The search that settles the close calls, if there are any."""
        close = [trial.reject_atol for trial in self.answering_trials if trial.reject_atol]
        return self.again("--rtol", "0", "--atol", f"{min(close):g}") if close else None

    def explain(self) -> list[str]:
        if self.reference is None:
            return self.report()
        return ["explain", str(self.run_dir), *without_flags(self.own_setup, "--python", "--dir")]

    def report(self) -> list[str]:
        return ["report", str(self.run_dir)]

    def _with_unjudged(self, conclusion: Conclusion, sentence: str) -> tuple[Conclusion, str]:
        """The headline says what could not be judged, and then does not clear the model."""
        cleared = conclusion is Conclusion.NO_FAULT
        unjudged = (
            [f"the output {name!r}" for name in self.reference.refused] if self.reference else []
        )
        if self.undecided and self.undecided[0].reason not in sentence:
            unjudged += dict.fromkeys(named(trial, self.axis) for trial in self.undecided)
        if not unjudged:
            return conclusion, sentence
        words = f"{listed_briefly(unjudged)} could not be judged"
        if cleared:
            return (
                Conclusion.INCONCLUSIVE,
                f"there is no answer, since {words}. Otherwise, {sentence}",
            )
        return conclusion, f"{sentence} {words[0].upper()}{words[1:]}."

    def result(
        self,
        conclusion: Conclusion,
        fault: Verdict | None,
        sentence: str,
        notes: Iterable[str],
        next_words: Sequence[str],
        flaky: Iterable[object] = (),
        **fields: Any,
    ) -> Result:
        reference, adapter = self.reference, self.setup.adapter
        conclusion, sentence = self._with_unjudged(conclusion, sentence)
        remarks = [*self.input_notes, *trial_notes(self.answering_trials, self.axis)]
        return Result(
            axis=self.axis,
            provider=self.setup.provider,
            under=self.under,
            fault=fault.value if fault else None,
            onnxruntime=self.setup.onnxruntime or None,
            conclusion=conclusion.value,
            good_values=tuple(self.values_that_are(Verdict.GOOD)),
            bad_values=tuple(self.values_that_are(fault)),
            headline=sentence[0].upper() + sentence[1:],
            notes=(*notes, *remarks, *reference_notes(reference, self.host)),
            next_command=command_line(["dmlbisect", *next_words]),
            counts={str(value): tally(self.trials_at(value)) for value in flaky},
            reference_onnxruntime=reference.onnxruntime if reference else None,
            host=self.host.name,
            adapter=self.host.real_adapter or adapter.name,
            driver=adapter.driver,
            model_sha256=reference.model_sha256 if reference else None,
            run_dir=str(self.run_dir),
            trials=tuple(self.trials),
            **fields,
        )


def _as_searched(trial: Trial) -> Verdict:
    return Verdict.OTHER_ERROR if trial.other_error else Verdict(trial.verdict)
