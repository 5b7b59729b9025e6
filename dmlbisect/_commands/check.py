"""The `check` command, which gives each model one verdict under one setup."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .._formats.result import Check
from .._formats.verdict import Verdict
from .._judge.judgement import Judgement, judge
from .._model.inputs.read import Inputs
from .._report.notes import general_notes
from .._search.doubts import doubting_all, never_good, opinion_notes
from .._search.exit_codes import excuses, exit_code_for
from .._search.members import Member, members_of
from .._search.options import RunOptions
from .._search.probe import settled
from .._search.start import open_testbeds
from .._search.testbed import Testbed
from .._search.together import may_share
from .._trial.compute import DoesNotFinish
from .._trial.make_case import with_full_noise
from .._trial.runner import Outcome
from .._util import InputError, Progress

Checked = list[tuple[Member, Check | None]]


def check(paths: Sequence[Path], options: RunOptions, progress: Progress) -> Checked:
    """Try --dml, or else the one --dll, or else the user's own DLL, or else the wheel's own."""
    members, found = members_of(paths, replace(options, verb="check"), progress), {}
    with open_testbeds(members, progress) as opened:
        for (member, bed), shares in zip(opened, may_share([b for _, b in opened]), strict=True):
            with member.guarded(progress):
                found[member.name] = each = _checked(bed, shares)
                if member.name:
                    progress.say_in_passing(member.prefix + each.trial.verdict)
    return [(member, found.get(member.name)) for member in members]


def exit_code_of(found: Checked) -> int:
    """Return the code of a bad model, or else of an unreadable one, or else an untestable one."""
    codes = {check.exit_code if check else 2 for _, check in found}
    return next(code for code in (1, 2, 125, 0) if code in codes)


def _checked(bed: Testbed, shares: bool) -> Check:
    """Judge the model. A failure on guessed sizes counts only if a second size has one too."""
    first, is_run = _at_one_size(bed, shares)
    is_certain = not is_run or any(match.certain for match in bed.known)
    if first.exit_code != 1 or is_certain or not bed.at_next_size:
        return first
    try:
        inputs, case = bed.at_next_size()
    except (InputError, DoesNotFinish):
        return first
    second, _ = _at_one_size(replace(bed, inputs=inputs, case=case), shares)
    one, other = (_sizes(bed, each) for each in (bed.inputs, inputs))
    if second.exit_code:
        note = f"At a second size, {' '.join(other)}, the verdict is {second.trial.verdict}."
        return replace(first, notes=(note, *first.notes))
    again = replace(bed.options, shapes=(*bed.options.shapes, *one)).command_line("check")
    note = (
        f"The verdict is for {' '.join(other)}. At the size that was guessed first, it is "
        f"{first.trial.verdict}: {first.trial.reason}. If your program has that size: {again}"
    )
    return replace(second, notes=(note, *second.notes))


def _sizes(bed: Testbed, inputs: Inputs) -> list[str]:
    free = {
        w.name
        for w in bed.model_case.model.inputs
        if any(isinstance(n, str) for n in w.shape or ())
    }
    shapes = {name: shape for name, shape in inputs.shapes.items() if name in free - inputs.given}
    return [f"{name}={'x'.join(map(str, shape))}" for name, shape in shapes.items()]


def _at_one_size(bed: Testbed, shares: bool) -> tuple[Check, bool]:
    """Judge the model on its inputs, and tell whether it got as far as a run on them."""
    outcomes: list[Outcome] = []
    if bed.reference and bed.reference.is_rough:
        outcomes = _outcomes(bed, shares)
        if not bed.model_case.reference.settles(outcomes[-1].measurement):
            bed, outcomes = (
                replace(bed, case=with_full_noise(bed.space, bed.runner, bed.model_case)),
                [],
            )
    bed = replace(bed, case=doubting_all(bed.model_case)) if bed.reference else bed
    bed.require_fetched(outcomes := outcomes or _outcomes(bed, shares))
    judgements = judge([outcome.measurement for outcome in outcomes])
    trial, verdict = bed.described(outcomes[-1], judgements[-1]), judgements[-1].verdict
    about = verdict, bed.options.fault, outcomes[-1].record.setup
    excused, code = list(excuses(*about)), exit_code_for(*about)
    opinions = opinion_notes(bed, never_good(bed, judgements), outcomes, judgements)
    notes = (*opinions, *excused, *general_notes(bed, outcomes, [trial]))
    ending = outcomes[-1].record.ending
    found = Check(trial, code, notes, bed.axis.title, _next_command(bed, judgements[-1]))
    return found, bool(ending and ending.report.stage != "session")


def _next_command(bed: Testbed, judgement: Judgement) -> str | None:
    options = replace(bed.options, fault=None)
    if judgement.verdict.is_failure:
        return (
            replace(options, dml=None).command_line()
            if options.command
            else options.command_line("fix")
        )
    if judgement.close:
        return replace(options, dml=None).command_line()  # Another release may settle it.
    return None if judgement.outputs or judgement.verdict is Verdict.GOOD else "dmlbisect doctor"


def _outcomes(bed: Testbed, shares: bool) -> list[Outcome]:
    """Try the setup until its verdict counts. A failure counts only in a fresh process."""
    runner, releases, outcomes = bed.runner, bed.releases, list[Outcome]()
    if (file := releases.broken) and bed.options.dml not in releases.catalog.versions:
        setup = replace(bed.home, directml=str(file.path))
        return [runner.not_run(bed.case.folder, setup, file.reason)]
    if not (bed.home.onnxruntime or bed.named_dll() or releases.own):
        raise InputError("The command has no DirectML.dll of its own.\nName one with --dml.")
    setup = bed.held()
    if shares:
        last = runner.trial(
            replace(bed.model_case, expects_errors=True), setup, reuse=setup.process
        )
        outcomes += [] if last.judgement.verdict.is_failure else [last]
    while not settled([outcome.judgement.verdict for outcome in outcomes]):
        last = runner.trial(bed.case, setup)
        outcomes += filter(None, [last.earlier, last])
        if last.failed_in_repeats:  # It need not come again to count.
            break
    return outcomes
