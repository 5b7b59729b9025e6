"""One setup, one verdict."""

from dataclasses import replace

from .._env import history
from .._judge.verdict import Verdict
from .._report.words.remarks import reference_notes, trial_notes
from .._search.axes.ordered import require_fetched
from .._search.axes.rules import require_sense
from .._search.doubts import doubting_all, never_good, opinion_notes
from .._search.options import Options
from .._search.start import Study, open_study
from .._trial.log.result import Check
from .._trial.setup import Setup
from .._util.errors import InputError
from .._util.progress import Progress
from .._util.text import listed_briefly
from .._util.version import Version


def check(options: Options, progress: Progress) -> Check:
    """Tries --dml, else the one --dll, else the user's own DLL, else the wheel's own."""
    require_sense(options, lone=True)
    with open_study(options, progress, lone=True) as study:
        study = doubting_all(study)
        lab, releases = study.lab, study.releases
        if (file := releases.broken) and options.dml not in lab.catalog.versions:
            lab.not_run(setup := replace(study.home, directml=str(file.path)), file.reason)
        elif study.home.onnxruntime or study.named_dll() or releases.own:
            lab.settle(setup := study.held())
        else:
            raise InputError("The command has no DirectML.dll of its own.\nName one with --dml.")
        require_fetched(lab)
        doubtful = never_good(study)
        found = _conclude(study, setup)
        return replace(found, notes=(*opinion_notes(study, doubtful), *found.notes))


def _conclude(study: Study, setup: Setup) -> Check:
    scene = study.scene(setup)
    trial, sought = scene.trials[-1], scene.sought
    if trial.verdict == Verdict.GOOD.value and scene.reference and scene.reference.refused:
        names = listed_briefly([*map(repr, scene.reference.refused)])
        reason = f"the output {names} could not be judged, and the others agree"
        trial = replace(trial, verdict=Verdict.UNTESTABLE.value, reason=reason, undecided=True)
    verdict = Verdict(trial.verdict)
    notes = [*scene.input_notes, *trial_notes([trial], scene.axis)]
    notes += reference_notes(scene.reference, scene.host)
    found = Check(trial, 125, tuple(notes), scene.heading)
    if not verdict.is_failure:
        return replace(found, exit_code=0) if verdict is Verdict.GOOD else found
    runtime, release = Version.find(setup.onnxruntime), Version.find(setup.directml or "")
    shipped = history.series_of(runtime).directml if runtime else None
    if sought and verdict is not sought:
        why = f"This counts as untestable, since the fault sought is --fault {sought.value}."
    elif not sought and verdict is Verdict.ERROR and release and shipped and release < shipped:
        why = (
            f"onnxruntime {runtime} was made for DirectML {shipped}, so this may only be a "
            "feature that the older DLL lacks. It counts as bad with --fault error."
        )
    else:
        return replace(found, exit_code=1)
    return replace(found, notes=(why, *notes))
