"""The `check` command, which gives each model one verdict under one setup."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .._formats.result import Check
from .._formats.verdict import Verdict
from .._judge.judgement import Judgement
from .._judge.overflow import overflow_notes
from .._judge.verdict import Outcome, not_run, verdict_on
from .._report.notes import general_notes
from .._search.exit_codes import excuses, exit_code_for
from .._search.foreseen import RELEASE_FAULT, faults_matching, follows_release, real_work_on_cpu
from .._search.members import Member, members_of
from .._search.options import RunOptions
from .._search.start import open_testbeds
from .._search.testbed import Testbed
from .._search.together import may_share
from .._search.warp import opinion_of_warp
from .._util import InputError, Progress

Checked = list[tuple[Member, Check | None]]


def check(paths: Sequence[Path], options: RunOptions, progress: Progress) -> Checked:
    """Try --dml, or else the one --dll, or else the user's own DLL, or else the wheel's own."""
    members, found = members_of(paths, replace(options, searches=False), progress), {}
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
    outcome = _outcome(bed, shares)
    if with_others := bed.together([outcome.judgement]):
        return _checked(with_others, shares=False)
    bed.require_fetched([outcome])
    trial, judgement = bed.described(outcome), outcome.judgement
    about = judgement.verdict, bed.options.fault, outcome.record.setup
    notes = [*excuses(*about), *general_notes(bed, [outcome], [trial])]
    on_cpu = real_work_on_cpu(bed.model_case.model, outcome) if bed.reference else []
    if bed.reference:
        known = faults_matching(bed.runner, bed.model_case, outcome)
        named = [f"This matches the known fault {each.id}: {each.sentence}" for each in known]
        named = [RELEASE_FAULT] if follows_release(outcome) else named
        if judgement.verdict.is_failure:
            named += filter(None, [opinion_of_warp(bed, outcome.record.setup)])
        notes = [*named, *overflow_notes(bed.runner, bed.model_case, outcome), *notes]
    next_command = _next_command(bed, judgement, any(each.fixable for each in on_cpu))
    unseen = judgement.witnessed.value if judgement.witnessed else None
    return Check(
        trial, exit_code_for(*about), (*notes,), bed.axis.title, next_command, unseen, (*on_cpu,)
    )


def _outcome(bed: Testbed, shares: bool) -> Outcome:
    """Try the setup. A failure counts only in a fresh process."""
    runner, releases = bed.runner, bed.releases
    if (file := releases.broken) and bed.options.dml not in releases.catalog.versions:
        setup = replace(bed.home, directml=str(file.path))
        return not_run(runner, bed.case.folder, setup, file.reason)
    if not (bed.home.onnxruntime or bed.named_dll() or releases.own):
        raise InputError("The command has no DirectML.dll of its own.\nName one with --dml.")
    setup = bed.held()
    if shares:
        case = replace(bed.model_case, expects_errors=True)
        shared = verdict_on(runner, case, setup, reuse=setup.process, log="write")
        if not shared.judgement.verdict.is_failure:
            return shared
    return verdict_on(runner, bed.case, setup, log="write")


def _next_command(bed: Testbed, judgement: Judgement, can_move_work: bool) -> str | None:
    options = replace(bed.options, fault=None)
    if judgement.verdict.is_failure:
        return (
            replace(options, dml=None).command_line()
            if options.command
            else options.command_line("fix")
        )
    if can_move_work and not judgement.undecided:
        return options.command_line("fix")
    return None if judgement.outputs or judgement.verdict is Verdict.GOOD else "dmlbisect doctor"
