"""--axis wheel: crosses the DLLs and runtimes of two wheels, and bisects the part at fault."""

from collections.abc import Iterator
from dataclasses import replace

from ..._env.runtime import choose_runtime
from ..._formats.result import Trial
from ..._formats.verdict import Verdict
from ..._trial.log.answer import AnswerRecord
from ..._trial.setup import Setup
from ..._util import Version, listed
from ..answer import Answer, capitalised
from ..axis import Rule, SearchFlags
from ..cross import Blame, blame
from ..finding import Conclusion, Finding
from ..options import RunOptions
from ..search import Search
from ..searching import SearchAxis
from ..sweep import fault_among
from . import DEFAULT_AXIS
from .directml import DirectMLAxis
from .ort import CpuTrials, RuntimeAxis


class WheelAxis(SearchAxis):
    heading, varies_dll, varies_runtime, needs_ends = "Setup", True, True, True

    def value(self, setup: Setup) -> str:
        return setup.software

    def under(self, setup: Setup) -> str:
        return "both wheels"

    def named(self, *trials: Trial) -> str:
        return listed(trial.value for trial in trials)

    def rules(self, options: SearchFlags) -> Iterator[Rule]:
        yield (
            options.span or not (options.good and options.bad),
            "--axis wheel needs two releases of onnxruntime-directml, and takes no --range",
            "Give them as in: --good 1.16.3 --bad 1.17.3",
        )

    def search(self, search: Search) -> Answer:
        options, cpu = search.options, CpuTrials(search)
        old = _as_shipped(search, "--good", options.good)
        new = _as_shipped(search, "--bad", options.bad)
        mixed = replace(old, directml=new.directml), replace(new, directml=old.directml)
        corners = {self.value(corner): corner for corner in (new, old, *mixed)}
        search = replace(search, case_for=cpu.case_for).with_baseline((), old)
        probe, fault = search.probe(corners), fault_among([search.settle(new)], options.fault)
        if not (fault and search.settle(old) is Verdict.GOOD):
            return _without_blame(Answer(search, new, Finding(Conclusion.INCONCLUSIVE, fault)))
        decisive = [value for value in corners if probe.verdict(value) in (fault, Verdict.GOOD)]
        doubt, known = probe.confirm(decisive), probe.known()
        dll_alone, runtime_alone = (known[self.value(corner)] for corner in mixed)
        # A new runtime often can't drive an old DLL, which says nothing of the user's error.
        mismatch = runtime_alone is Verdict.ERROR and old.directml != new.directml
        found = blame(fault, dll_alone, Verdict.UNTESTABLE if mismatch else runtime_alone)
        if doubt or not found:
            return _without_blame(
                Answer(search, new, doubt or Finding(Conclusion.INCONCLUSIVE, fault))
            )
        *others, answer = _bisect(
            replace(search, options=replace(options, fault=fault)), found, old, new
        )
        table = "; ".join(f"{value}: {known[value].value}" for value in corners)
        notes = [f"As for onnxruntime: {other.headline}" for other in others]
        answer = replace(answer, sentence=f"{found.words}. {capitalised(answer.sentence)}")
        answer = cpu.noted_in(answer).with_notes(f"The wheels, crossed: {table}.", *notes)
        return answer.with_fields(blamed=found.culprit)

    def repeat(self, record: AnswerRecord, options: RunOptions) -> RunOptions:
        """Name both wheels again. A good one that was not stored is the reference's."""
        good = record.asked.good or record.reference.onnxruntime
        bad = record.asked.bad or record.trials[0].setup.onnxruntime
        return replace(options, good=Version.parse(good), bad=Version.parse(bad), ort=None)


def _as_shipped(search: Search, flag: str, wheel: Version | None) -> Setup:
    runtime = choose_runtime(search.space, search.model_case.model, str(wheel), None, flag).version
    return replace(
        search.home, onnxruntime=str(runtime), directml=str(search.offer_dll_of(runtime))
    )


def _bisect(search: Search, found: Blame, old: Setup, new: Setup) -> Iterator[Answer]:
    """Bisect each part that is at fault, with the DLL last."""
    if found.culprit != "directml":
        runtimes, held = RuntimeAxis("ort"), new if found.runtime_under_new else old
        yield runtimes.bisect(replace(search, axis=runtimes), held.directml)
    if found.culprit != "onnxruntime":
        dlls, held = DirectMLAxis("directml"), new if found.dll_under_new else old
        good, bad = (Version.parse(setup.directml or "") for setup in (old, new))
        options = replace(search.options, axis=dlls, good=good, bad=bad, ort=held.onnxruntime)
        yield dlls.search(
            replace(search, axis=dlls, options=options, home=replace(held, directml=None))
        )


def _without_blame(answer: Answer) -> Answer:
    answer.search.require_fetched(answer.search.outcomes)
    if answer.finding.flaky:
        return replace(answer, sentence=f"{answer.flaky_words}.")
    if answer.trials[0].verdict == Verdict.GOOD.value:
        words = f"not reproduced: {answer.all_is_well} with the bad wheel, {answer.setup.software}."
        answer = replace(answer, finding=Finding(Conclusion.NO_FAULT), sentence=words)
        return answer.with_fields(reproduced=False)
    each = {t.value: f"{t.verdict}{t.reason and f' ({t.reason})'}" for t in answer.trials}
    words = f"neither can be blamed: {'; '.join(f'{k} is {v}' for k, v in each.items())}."
    return replace(
        answer, sentence=words, next_step=answer.settling() or answer.again(DEFAULT_AXIS)
    )
