"""Builds the public result of a run from its answer."""

from collections.abc import Iterator

from .._formats.result import Interval, Result
from .._formats.verdict import Verdict
from .._search.answer import Answer, NextStep
from .._search.finding import Conclusion
from .._search.options import RunOptions
from .._search.search import Search
from .._search.testbed import UNSEEN_GPU
from .._search.trials import tally
from .._util.text import command_line, flag_words
from .notes import general_notes


def result_of(answer: Answer) -> tuple[Result, tuple[str, ...]]:
    """Return the result, and its notes as a report may share them."""
    search, finding, setup = answer.search, answer.finding, answer.setup
    reference, host = search.reference, search.space.host_facts
    first, *others = (_command(step, search) for step in _steps(answer))
    notes = [
        *_bounds(search),
        *answer.notes,
        *general_notes(search, search.outcomes, answer.trials),
    ]
    result = Result(
        axis=search.axis.name,
        provider=setup.provider,
        under=answer.under,
        fault=finding.fault.value if finding.fault else None,
        onnxruntime=setup.loaded_release or None,
        conclusion=answer.conclusion.value,
        good_values=tuple(answer.values_that_are(Verdict.GOOD)),
        bad_values=tuple(answer.values_that_are(finding.fault)),
        headline=answer.headline,
        notes=tuple(note if isinstance(note, str) else note.text for note in notes),
        next_command=first,
        other_commands=(*others,),
        counts={str(value): tally(answer.trials_at(value)) for value in finding.flaky},
        reference_onnxruntime=reference.onnxruntime if reference else None,
        host=host.name,
        adapter=(host.real_adapter or setup.adapter.name) if reference else UNSEEN_GPU,
        driver=setup.adapter.driver if reference else "unknown",
        model_sha256=reference.model_sha256 if reference else None,
        run_dir=str(search.case.folder.path),
        intervals=tuple(Interval(fault=s.fault.value, **s.ends()) for s in finding.stretches),
        session_options=tuple(search.options.session.flags),
        trials=tuple(answer.all_trials),
        **(finding.stretch.ends() if finding.stretch else {}),
        **answer.fields,
    )
    return result, tuple(filter(None, (n if isinstance(n, str) else n.shared for n in notes)))


def _bounds(search: Search) -> Iterator[str]:
    """Say what the verdicts are relative to."""
    if search.options.span and search.axis.has_releases:
        yield f"Only the releases in --range {search.options.span} were looked at."
    if search.baseline:
        yield f"The baseline for time is {search.axis.title} {search.axis.value(search.baseline)}."


def _steps(answer: Answer) -> list[NextStep]:
    """Put `fix` first where it can cure the fault, unless `explain` has yet to find a boundary."""
    step = answer.next_step
    fixable = is_fixable(answer.finding.fault, answer.search.options.command)
    if step in ("pin", "explain") and fixable and answer.is_about_repeats:
        return ["fix"]
    if step == "pin" and fixable:
        return ["fix", "pin", "explain"]
    if step == "explain" and fixable:
        return [step, "fix"] if answer.conclusion is Conclusion.INCONCLUSIVE else ["fix", step]
    return [step]


def is_fixable(fault: Verdict | None, command: str | None) -> bool:
    return fault not in (None, Verdict.SLOW) and not command


def _command(step: NextStep, search: Search) -> str:
    """Spell out the next step, or else `report` if the tool would refuse that step."""
    if isinstance(step, RunOptions):
        return _command("report", search) if step.problem() else step.command_line()
    folder, places = str(search.case.folder.path), search.options.places
    arguments = {
        "fix": [folder, *flag_words([("--cache", places.cache)])],
        "explain": [folder, *flag_words([("--cache", places.cache)])],
        "pin": [folder, *places.own_setup()],
        "report": [folder],
        "doctor": [],
    }
    name = "report" if step == "explain" and not search.reference else step
    return command_line(["dmlbisect", name, *arguments[name]])
