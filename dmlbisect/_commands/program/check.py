"""`check -- PROGRAM`, which records a program and judges what it got."""

from ..._application.capture.capture import UserProgram
from ..._formats.application import Application
from ..._formats.verdict import Verdict
from ..._search.options import RunOptions
from ..._util import Progress
from ..check import Checked, check
from .observed import Observed, command_with, first_run, for_models_of_a_program


def check_program(
    program: UserProgram, given: RunOptions, progress: Progress
) -> tuple[Checked, Application]:
    options = for_models_of_a_program(given)
    run = first_run(program, given.out, progress)
    checked, verdict, sentence = judged(run, options, progress)
    is_curable = any(each and each.exit_code == 1 for _, each in checked)
    return checked, Application(
        verdict_before=verdict.value,
        exit_code_before=run.exit_code,
        verdict=verdict.value,
        exit_code=run.exit_code,
        works=verdict is Verdict.GOOD,
        capture=str(run.folder) if run.models else None,
        headline=sentence,
        next_command=command_with(program, options, "fix") if is_curable else None,
    )


def judged(run: Observed, options: RunOptions, progress: Progress) -> tuple[Checked, Verdict, str]:
    checked = check([*run.models], options, progress) if run.models else []
    verdicts = {
        m.name: (each.not_reproduced or each.trial.verdict) if each else None for m, each in checked
    }
    verdict, sentence = run.verdict(verdicts)
    if any(each and each.not_reproduced for _, each in checked):
        sentence += " A replay does not reproduce that."
    return checked, verdict, sentence


def exit_code_for_program(application: Application) -> int:
    return 0 if application.works else 1 if Verdict(application.verdict).is_failure else 125
