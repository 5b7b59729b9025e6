"""Makes the reports of finished runs again, or the report on the results of kits."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from .._env.cache.cache import Cache
from .._env.cache.overwrite import write_carefully
from .._env.workspace import file_errors_explained
from .._formats.kit import KitResult, read_result
from .._kit.merged import KitReport, write_kit_report
from .._report.several import Overview, write_overview
from .._report.write import Put, Written, write_reports
from .._trial.log.folder import RunFolder
from .._trial.log.several import is_a_run, is_several
from .._util import InputError, Progress, files
from .._util.paths import usable

MERGED = Path("dmlbisect-report")


def report(
    paths: Sequence[Path],
    out: Path | None,
    progress: Progress,
    *,
    include_model: bool,
    cache: Path | None = None,
) -> Written | Overview | KitReport:
    def put_in(folder: Path) -> Put:
        """In a run folder the reports are ours."""
        careful = partial(write_carefully, Cache.at(cache).writable(), progress)
        return files.write if is_a_run(folder) else careful

    with file_errors_explained():
        if any(zips := [_results_in(path) for path in paths]):
            if not all(zips):
                raise InputError(
                    "Runs and the results of kits don't merge.\nMake a report of each."
                )
            found = [file for each in zips for file in each]
            return _of_results(found, out or MERGED, progress, put_in(out or MERGED))
        if len(paths) == 1 and is_several(paths[0]):
            place = usable(out or paths[0], room=40)
            return write_overview(
                paths[0], place, progress, include_model=include_model, put=put_in(place)
            )
        folders = list(
            {f.path: f for f in (RunFolder.read(path, progress) for path in paths)}.values()
        )
        out = out or (folders[0].path if len(folders) == 1 else MERGED)
        return write_reports(
            folders, usable(out, room=30), include_model=include_model, put=put_in(out)
        )


def _results_in(path: Path) -> list[Path]:
    """Return a file itself, or the zips under a folder that is no run's."""
    if not path.is_dir():
        return [path] if path.suffix.lower() == ".zip" else []
    found = () if is_a_run(path) else path.rglob("*")
    return sorted(f for f in found if f.suffix.lower() == ".zip" and f.name != "report.zip")


def _of_results(paths: Sequence[Path], out: Path, progress: Progress, put: Put) -> KitReport:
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
    return write_kit_report(results, unreadable, usable(out, room=30), put)
