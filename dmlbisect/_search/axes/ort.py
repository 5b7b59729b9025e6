"""--axis ort: the releases of onnxruntime, with one DLL or with each wheel's own."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ..._env import history
from ..._env.providers import CPU, DIRECTML, how_to_move, move_lines
from ..._env.runtime import every_runtime, too_new
from ..._env.sources.source import Unavailable
from ..._formats.verdict import Verdict
from ..._judge.judgement import Judgement
from ..._judge.verdict import verdict_on
from ..._trial.case import TestCase
from ..._trial.log.answer import AnswerRecord
from ..._trial.program import ProgramCase
from ..._trial.setup import Setup
from ..._util import InputError, MachineError, Version, listed
from ..answer import Answer
from ..bisect import solve
from ..finding import Conclusion
from ..options import RunOptions
from ..question import Question
from ..release_axis import ReleaseAxis, answer_among_releases, mismatch_notes, question_of
from ..search import Search
from ..trials import in_release_order


class RuntimeAxis(ReleaseAxis):
    heading, varies_runtime = "onnxruntime", True

    def value(self, setup: Setup) -> str:
        return setup.onnxruntime

    def under(self, setup: Setup) -> str:
        return setup.provider_name

    def search(self, search: Search) -> Answer:
        if isinstance(program := search.case, ProgramCase):
            return self.bisect(replace(search, case_for=program.able_to_run), search.named_dll())
        cpu = CpuTrials(search)
        return cpu.noted_in(self.bisect(replace(search, case_for=cpu.case_for), search.named_dll()))

    def bisect(self, search: Search, dll: str | None) -> Answer:
        question, home = _question(search, dll), replace(search.home, directml=dll)
        setups = {release: replace(home, onnxruntime=str(release)) for release in question.releases}
        good = setups[question.good] if question.good else None
        search = search.with_baseline((setups[r] for r in reversed(question.window)), good)
        finding = solve(question, search.probe(setups))
        shown = setups[finding.stretch.first_bad] if finding.stretch else home
        answer = answer_among_releases(search, shown, question, finding, oldest=Version(()))
        cause = f"features that {answer.under} lacks: they were made for a newer DLL."
        notes = [*mismatch_notes(answer, question, cause)]
        if search.is_native and search.reference:
            notes += [
                "Each release but your own ran as a Python package, and not through the C API."
            ]
        return self._with_advice(answer.with_notes(*notes))

    def leads(self, answer: Answer) -> Iterator[tuple[str, RunOptions]]:
        yield "onnxruntime's releases", answer.again(self.name, ort=None)

    def repeat(self, record: AnswerRecord, options: RunOptions) -> RunOptions:
        return replace(super().repeat(record, options), ort=record.result.reference_onnxruntime)

    def _with_advice(self, answer: Answer) -> Answer:
        finding, stretch = answer.finding, answer.finding.stretch
        if finding.conclusion is Conclusion.NEVER_WORKED:
            return answer.with_notes("So none of these releases of onnxruntime brought the fault.")
        if finding.conclusion not in (Conclusion.REGRESSION, Conclusion.FIXED) or not stretch:
            return answer
        release, ends = max(finding.good), (stretch.last_good, stretch.first_bad)
        lines = move_lines(stretch.first_bad, release, answer.search.options.provider)
        line = (
            how_to_move(release, native=True)
            if answer.search.is_native
            else ", and then ".join(lines)
        )
        answer = answer.with_notes(
            f"Use onnxruntime {release}, the newest shown good with {answer.under}: {line}"
        )
        loaded = (trial.dll_version for end in ends for trial in answer.trials_at(end))
        if len(dlls := list(dict.fromkeys(filter(None, loaded)))) < 2:
            return answer
        note = f"The DLL changed there too, from {dlls[0]} to {dlls[1]}, and may be at fault."
        if not answer.search.reference:
            return answer.with_notes(f"{note} To hold it still, give --dml {dlls[1]}.")
        if answer.is_about_repeats:
            dll = str(answer.search.offer_dll_of(stretch.first_bad))
            crossed = replace(answer.setup, onnxruntime=str(stretch.last_good), directml=dll)
            if answer.search.settle(crossed) is Verdict.GOOD:
                return answer.with_notes(f"The DLL is not to blame: {crossed.software} are good.")
        return replace(
            answer.with_notes(note), next_step=answer.again("wheel", good=ends[0], bad=ends[1])
        )


@dataclass(frozen=True)
class CpuTrials:
    """Tries a release on the CPU first, so that what it can't do at all is not held against it."""

    search: Search
    _judgements: dict[str, Judgement] = field(default_factory=dict)  # by release

    def case_for(self, setup: Setup) -> TestCase:
        runner, case, name = self.search.runner, self.search.model_case, setup.onnxruntime
        if problem := too_new(case.model, setup.runtime):
            raise Unavailable(problem)
        try:
            self.search.space.sandboxes.get(setup.runtime)
        except MachineError as error:
            why = runner.not_fetched[setup.runtime_name] = str(error).splitlines()[0]
            raise Unavailable(f"could not be downloaded: {why}") from None
        record = case.reference.record
        if record.directml or setup.provider == CPU.key or name == record.onnxruntime:
            return case
        if name not in self._judgements:
            on_cpu = replace(setup.alone, provider=CPU.key, directml=None)
            self._judgements[name] = verdict_on(runner, case, on_cpu).judgement
        found = self._judgements[name]
        if found.verdict.is_failure and found.verdict is not Verdict.WRONG:
            raise Unavailable(f"even on the CPU it {found.reason}")
        return case

    def noted_in(self, answer: Answer) -> Answer:
        """Add to `answer` which releases have a CPU that differs from the reference."""
        wrong = (name for name, each in self._judgements.items() if each.verdict is Verdict.WRONG)
        if differing := tuple(in_release_order(wrong)):
            answer = answer.with_notes(
                f"The CPU's own results differ between releases: under {listed(differing)}, "
                f"{self._judgements[differing[0]].reason}. That is a finding about onnxruntime, "
                "and says nothing of which side is right."
            )
        if not (record := self.search.model_case.reference.record).directml:
            fixed = f"the CPU under onnxruntime {record.onnxruntime}"
            answer = answer.with_notes(f"The reference for every release is {fixed}.")
        return answer.with_fields(cpu_differs=differing)


def _question(search: Search, dll: str | None) -> Question:
    options, space, installed = search.options, search.space, search.installed
    low = options.good or (Version.parse(options.span.low) if options.span else None)
    offered = every_runtime(space, low, options.bad if options.good else None)
    for flag, version in (("--good", options.good), ("--bad", options.bad)):
        if version and version not in offered:
            raise InputError(
                f"{flag} {version}: {space.provider.at(version).package} has no such release.\n"
                f"Choose one of {', '.join(map(str, every_runtime(space, None, None)))}."
            )
    known = history.WHEEL_RELEASES if space.provider is DIRECTML else ()
    own = installed.onnxruntime if installed and installed.exact else None
    newer = [r for r in offered if dll and history.series_of(r).directml > Version.parse(dll)]
    question = replace(question_of(options, offered, known, own), mismatched=frozenset(newer))
    if options.session.has_threads and space.provider is DIRECTML:
        question = replace(question, likely=(history.LAST_SAFE_WITH_THREADS,))
    # With no setup of the user's, the fault sought is that of the last onnxruntime-directml.
    last = history.LAST_DIRECTML_WHEEL
    later = space.provider is DIRECTML and last in question.window[:-1]
    return replace(question, usual=last) if later else question
