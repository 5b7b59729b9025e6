"""The main job: from a model and its inputs to an answer, and its reports."""

from dataclasses import replace

from .._report.summary import sum_up
from .._report.write import write_reports
from .._search.axes.dim import search_dimension
from .._search.axes.directml import bisect_directml
from .._search.axes.onward import with_next_axes, with_other_gpus
from .._search.axes.ort import bisect_runtimes
from .._search.axes.rules import require_sense
from .._search.axes.unordered import sweep_adapters, sweep_settings
from .._search.axes.wheel import cross_wheels
from .._search.doubts import doubting, never_good, opinion_notes
from .._search.options import Options
from .._search.start import Study, open_study
from .._trial.log.result import Result
from .._trial.setup import has_releases, heading_of
from .._util.progress import Progress


def run(options: Options, progress: Progress) -> Result:
    require_sense(options)
    with open_study(options, progress) as study:
        study, result = with_other_gpus(*_search_with_doubts(study))
        result, folder = with_next_axes(study, _with_bounds(study, result)), study.lab.folder
        with progress.working("Writing the reports"):
            folder.conclude(sum_up(study, result))
            write_reports([folder], folder.path, include_model=False)
        return result


def _search_with_doubts(study: Study) -> tuple[Study, Result]:
    searched, result = _search(study)
    doubtful = never_good(searched)
    if doubtful and (again := doubting(searched, doubtful)):
        searched, result = _search(replace(again, home=study.home))
    return searched, replace(result, notes=(*opinion_notes(searched, doubtful), *result.notes))


def _search(study: Study) -> tuple[Study, Result]:
    match study.options.axis:
        case "directml":
            return study, bisect_directml(study)
        case "ort":
            return study, bisect_runtimes(study, study.named_dll())
        case "wheel":
            return study, cross_wheels(study)
        case "adapter":
            return study, sweep_adapters(study, study.held())
        case "settings":
            return study, sweep_settings(study, study.held())
    return search_dimension(study)


def _with_bounds(study: Study, result: Result) -> Result:
    """Says what the verdicts are relative to."""
    span, baseline, notes = study.options.span, study.lab.baseline, []
    if span and has_releases(result.axis):
        notes.append(f"Only the releases in --range {span} were looked at.")
    if baseline:
        value = baseline.value(result.axis)
        notes.append(f"The baseline for time is {heading_of(result.axis)} {value}.")
    return replace(result, notes=(*notes, *result.notes))
