"""The main axis: the releases of DirectML."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..._env import history
from ..._env.providers import how_to_move
from ..._env.runtime import limits_of, made_for
from ..._faults.catalogue import fault_named
from ..._formats.result import OutputInterval
from ..._formats.verdict import Verdict
from ..._judge.conversion import obstacle_to, save_converted
from ..._trial.installations import oldest_dll
from ..._trial.log.answer import AnswerRecord
from ..._trial.reference import Output
from ..._trial.setup import Setup
from ..._util import MachineError, Version, listed, listed_briefly
from ..answer import Answer, PrivateNote
from ..bisect import is_worth_trying
from ..finding import Conclusion, Finding
from ..options import RunOptions
from ..question import Question
from ..release_axis import ReleaseAxis, answer_among_releases, mismatch_notes, question_of
from ..search import Search
from ..step_back import NoOlderRuntime, solve_with_step_back
from ..stretches import between

_UNKNOWN = Version(())  # the runtime of a program that has none, or hides it


class DirectMLAxis(ReleaseAxis):
    heading, varies_dll = "DirectML", True

    def value(self, setup: Setup) -> str:
        return str(setup.directml)

    def under(self, setup: Setup) -> str:
        return setup.runtime_name

    def search(self, search: Search) -> Answer:
        options, home, question = search.options, search.home, _question(search)
        runtime, obstacles = Version.find(home.onnxruntime) or _UNKNOWN, dict[Version, str]()

        def setups(runtime: Version) -> dict[Version, Setup]:
            under = replace(home, onnxruntime=str(runtime))
            return {r: replace(under, directml=str(r)) for r in search.releases.catalog.versions}

        def find(question: Question, output: str | None = None) -> Finding[Version]:
            older = partial(_runtime_for, search, obstacles) if question.steps_back else None
            return solve_with_step_back(
                question, runtime, lambda r: search.probe(setups(r), output), older
            )

        own = setups(runtime)
        good = own[options.good] if options.good else None
        search = search.with_baseline((own[r] for r in reversed(question.window)), good)
        for file in search.releases.unusable:
            search.skip(replace(home, directml=str(file.path)), file.reason)
        finding, whole = find(question), _question(search, with_oldest=True)
        if finding.conclusion is Conclusion.FIXED and whole != question:
            finding = find(question := whole)  # The fault may have begun among the oldest.
        asked = replace(question, fault=Verdict.WRONG)
        outputs = {output: find(asked, output.label) for output in _outputs_apart(search)}
        converted = [
            r for r, why in obstacles.items() if not why and limits_of(search.model_case.model, r)
        ]
        answer = _in_words(search, question, finding, outputs, converted)
        return answer.with_notes(*_left_out(answer, question, whole))

    def leads(self, answer: Answer) -> Iterator[tuple[str, RunOptions]]:
        yield "the DLL", answer.again(self.name)

    def repeat(self, record: AnswerRecord, options: RunOptions) -> RunOptions:
        options, trusted = super().repeat(record, options), record.reference.directml
        return replace(options, good=Version.parse(trusted), span=None) if trusted else options


def releases_in_order(search: Search) -> list[Version]:
    """Return all releases that the search may try, in the order in which it would."""
    question = _question(search)
    return list(dict.fromkeys([*filter(None, [question.anchor]), *reversed(question.window)]))


def may_need(search: Search, release: Version) -> bool:
    setups = {r: replace(search.home, directml=str(r)) for r in search.releases.catalog.versions}
    return is_worth_trying(_question(search), search.probe(setups).trials(), release)


def _question(search: Search, *, with_oldest: bool = False) -> Question:
    """Ask about the releases. Those before 1.8.0 need an old runtime, and so wait to be named."""
    releases, home, options = search.releases, search.home, search.options
    offered, known = releases.catalog.versions, list(history.DIRECTML_RELEASES)
    question = question_of(options, offered, known, releases.own)
    low, high = search.space.host_facts.oldest_directml, history.SERIES[-1].oldest_directml
    named = [options.good, options.bad, releases.own, *releases.given, question.releases[-1]]
    asked = with_oldest or options.everything or options.span or oldest_dll(home) < high
    if not (asked or any(release and release < high for release in named)):
        offered, known = ([r for r in each if r >= high] for each in (offered, known))
        question = question_of(options, offered, known, releases.own)
    faults = [fault_named(match.fault) for match in search.known if match.certain]
    likely = tuple(Version.parse(fault.last_good) for fault in faults if fault.last_good)
    shipped = history.series_of(home.runtime).directml if home.onnxruntime else releases.own
    too_old = frozenset(r for r in question.releases if Version.parse(low) <= r < high)
    is_held = options.ort or options.command or options.fault is Verdict.SLOW
    is_directed = options.good or options.bad or options.span or options.fault or releases.given
    is_brief = (releases.own or options.is_one_of_several) and not (is_directed or options.command)
    question = replace(question, is_brief=bool(is_brief), steps_back=not is_held)
    return replace(question.under(shipped or _UNKNOWN), too_old=too_old, likely=likely)


def _left_out(answer: Answer, question: Question, whole: Question) -> Iterator[str]:
    """Name the releases that were not tried, where one of them could change the answer."""
    finding, stretch = answer.finding, answer.finding.stretch
    is_cleared = finding.conclusion is Conclusion.NO_FAULT
    if is_cleared and question.is_brief and {*question.window} - {*finding.verdicts}:
        yield "The other releases were not tried, since these are good. To try them, give --all."
        return
    oldest = [r for r in whole.window if r in whole.too_old and r not in question.releases]
    if oldest and not (stretch and stretch.last_good):
        yield (
            "Releases that need onnxruntime 1.13 and Python 3.10, and so were left out: "
            f"{listed(oldest)}. To try them too, give --all."
        )
    if stretch and question.likely and not question.good:
        inside = between(stretch.first_bad, stretch.last_bad, question.releases)
        if skipped := {*inside} - {*finding.verdicts, *(finding.original or finding).verdicts}:
            yield (
                "The boundary is that of a known fault, so these later releases were not tried: "
                f"{listed(sorted(skipped))}. To try them too, give --all."
            )


def _runtime_for(search: Search, obstacles: dict[Version, str], release: Version) -> Version:
    """Return the newest runtime that fits the DLL `release`, once it is ready to run the model."""
    space = search.space
    try:
        if not (older := made_for(space, release)):
            where = "in the cache" if space.places.offline else "on the package index"
            raise NoOlderRuntime(f"no onnxruntime for DirectML {release} is {where}")
        if older not in obstacles:
            why = f"onnxruntime may be too new for DirectML {release}."
            search.say(f"{why} Stepping back to onnxruntime {older}.")
            obstacles[older] = obstacle_to(search.space, search.runner, search.model_case, older)
        if obstacles[older]:
            raise NoOlderRuntime(obstacles[older])
        space.sandboxes.get(older)
    except MachineError as error:
        raise NoOlderRuntime(str(error).splitlines()[0]) from None
    return older


def _outputs_apart(search: Search) -> list[Output]:
    """Return the wrong outputs, if one of them is good in a trial that is not good as a whole."""
    judgements = search.judgements()
    first = next((each for each in judgements if each.verdict is Verdict.WRONG), None)
    if not (search.reference and first and search.options.fault in (None, Verdict.WRONG)):
        return []
    outputs = search.model_case.reference.outputs()
    wrong = [output for output in outputs if first.outputs.get(output.label) is Verdict.WRONG]
    mixed = (j.outputs for j in judgements if j.outputs and j.verdict is not Verdict.GOOD)
    return wrong if any(each.get(o.label) is Verdict.GOOD for each in mixed for o in wrong) else []


def _in_words(
    search: Search,
    question: Question,
    finding: Finding[Version],
    outputs: Mapping[Output, Finding[Version]],
    converted_for: Sequence[Version],
) -> Answer:
    home, older, first = search.home, finding.older_runtime, finding.original or finding
    setup = replace(home, onnxruntime=str(older)) if older else home
    file = save_converted(search.space, search.model_case, older) if older else None
    intervals, more = dict(_output_intervals(outputs, home)), ""
    if older and finding.fault and first.fault is finding.fault:
        model = " and your own model" if file else ""
        more = f" The fault is there with {home.runtime_name}{model} too."
    answer = answer_among_releases(
        search,
        setup,
        question,
        finding,
        oldest=oldest_dll(setup),
        addition=" and a converted model" if file else "",
        more=more + "".join(_output_words(intervals, setup)),
    )
    cause = "features that such old DLLs lack."
    if home.onnxruntime:
        shipped = history.series_of(home.runtime).directml
        cause = f"{cause[:-1]}: {home.runtime_name} was made for {shipped}."
        cause += f" So the answer comes from {answer.under}." if older else ""
    notes = [
        _conversion_note(runtime, file if runtime == older else None) for runtime in converted_for
    ]
    answer = answer.with_notes(*notes, *mismatch_notes(answer, question, cause))
    answer = answer.with_fields(
        output_intervals=(*intervals.values(),), converted_model=file and str(file)
    )
    if not answer.fields.get("recommended"):
        return answer
    return _with_recommendation(answer, question, converted=bool(file))


def _with_recommendation(answer: Answer, question: Question, *, converted: bool) -> Answer:
    """Recommend the newest good release, unless only a converted model runs with it."""
    search, finding, home = answer.search, answer.finding, answer.search.home
    release = str(max(finding.good))
    dll = search.runner.dll(replace(answer.setup, directml=release))
    keeps_runtime = Verdict.GOOD in search.verdicts().get(replace(home, directml=release), [])[-1:]
    usable = keeps_runtime or not converted
    path = str(dll.path) if dll and usable else None
    answer = answer.with_fields(recommended=release if usable else None, recommended_dll=path)
    if finding.conclusion not in (Conclusion.REGRESSION, Conclusion.FIXED):
        return answer
    if not usable:
        return answer.with_notes(
            f"No pin is recommended: DirectML {release} is not good with your own model and "
            f"{home.runtime_name}, and {answer.under} does not load your model."
        )
    if (older := finding.older_runtime) and not keeps_runtime:
        answer = answer.with_notes(
            f"onnxruntime has to go back too: under {home.onnxruntime}, DirectML {release} is not "
            f"good. {how_to_move(older, native=search.is_native)}"
        )
    own_is_bad = question.own and question.own not in (finding.original or finding).good
    if own_is_bad and keeps_runtime and search.reference:
        answer = replace(answer, next_step="pin")
    use = f"Use DirectML {release}, the newest release shown good"
    return answer.with_notes(PrivateNote(f"{use}: {path}", f"{use}."))


def _conversion_note(runtime: Version, file: Path | None) -> str:
    series = history.series_of(runtime)
    return (
        f"onnxruntime {runtime} reads up to IR version {series.max_ir} and opset "
        f"{series.max_opset}, so it ran a conversion of the model that is equal on the CPU"
        + (f": {file}" if file else ".")
    )


def _output_intervals(
    outputs: Mapping[Output, Finding[Version]], home: Setup
) -> Iterator[tuple[str, OutputInterval]]:
    for output, found in outputs.items():
        if stretch := found.stretch:
            about = {"output": output.name, "conclusion": found.conclusion.value}
            about["onnxruntime"] = str(found.older_runtime or home.onnxruntime)
            yield output.label, OutputInterval(**about, **stretch.ends())


def _output_words(intervals: Mapping[str, OutputInterval], setup: Setup) -> Iterator[str]:
    """Give the boundary of each output that has one, with outputs that share it together."""
    groups: dict[str, list[str]] = {}
    for label, each in intervals.items():
        words = "no release that could be tested is good"
        if each.last_good:
            words = f"{each.last_good} is the last good release and {each.first_bad} is bad"
        elif each.fixed_in:
            words = f"{each.first_bad} is bad"
        words += f", and {each.fixed_in} is good" if each.fixed_in else ""
        if each.onnxruntime != setup.onnxruntime:
            words += f" (with onnxruntime {each.onnxruntime})"
        groups.setdefault(words, []).append(label)
    return (f" For {listed_briefly(labels)}, {words}." for words, labels in groups.items())
