"""Makes the reports of finished runs again, or the report on the results of kits."""

from collections.abc import Sequence
from pathlib import Path

from .._env.workspace import file_errors_explained
from .._formats.kit import KitResult, read_result
from .._kit.merged import KitReport, write_kit_report
from .._report.several import Overview, write_overview
from .._report.write import Written, write_reports
from .._trial.log.folder import RunFolder
from .._trial.log.several import is_a_run, is_several
from .._util import InputError, Progress
from .._util.paths import usable

MERGED = Path("dmlbisect-report")


def report(
    paths: Sequence[Path], out: Path | None, progress: Progress, *, include_model: bool
) -> Written | Overview | KitReport:
    with file_errors_explained():
        if any(zips := [_results_in(path) for path in paths]):
            if not all(zips):
                raise InputError(
                    "Runs and the results of kits don't merge.\nMake a report of each."
                )
            return _of_results([file for each in zips for file in each], out or MERGED, progress)
        if len(paths) == 1 and is_several(paths[0]):
            place = usable(out or paths[0], room=40)
            return write_overview(paths[0], place, progress, include_model=include_model)
        folders = list(
            {f.path: f for f in (RunFolder.read(path, progress) for path in paths)}.values()
        )
        out = out or (folders[0].path if len(folders) == 1 else MERGED)
        return write_reports(folders, usable(out, room=30), include_model=include_model)


def _results_in(path: Path) -> list[Path]:
    """Return a file itself, or the zips under a folder that is no run's."""
    if not path.is_dir():
        return [path] if path.suffix.lower() == ".zip" else []
    found = () if is_a_run(path) else path.rglob("*")
    return sorted(f for f in found if f.suffix.lower() == ".zip" and f.name != "report.zip")


def _of_results(paths: Sequence[Path], out: Path, progress: Progress) -> KitReport:
    """Leave out a result that can't be read, unless none can."""
    results, errors = dict[Path, KitResult](), list[InputError]()
    for path in dict.fromkeys(paths):
        try:
            results[path] = read_result(path)
        except InputError as error:
            errors.append(error)
    if not results:
        raise errors[0]
    unreadable = [str(error).splitlines()[0] for error in errors]
    for line in unreadable:
        progress.say(f"Left out: {line}")
    return write_kit_report(results, unreadable, usable(out, room=30))
