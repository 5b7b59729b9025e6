"""Makes the reports of finished runs again."""

from collections.abc import Sequence
from pathlib import Path

from .._env.workspace import file_errors_explained
from .._report.several import Overview, write_overview
from .._report.write import Written, write_reports
from .._trial.log.folder import RunFolder
from .._trial.log.several import is_several
from .._util import Progress
from .._util.paths import usable

MERGED = Path("dmlbisect-report")


def report(
    paths: Sequence[Path], out: Path | None, progress: Progress, *, include_model: bool
) -> Written | Overview:
    with file_errors_explained():
        if len(paths) == 1 and is_several(paths[0]):
            place = usable(out or paths[0], room=40)
            return write_overview(paths[0], place, progress, include_model=include_model)
        folders = list(
            {f.path: f for f in (RunFolder.read(path, progress) for path in paths)}.values()
        )
        out = out or (folders[0].path if len(folders) == 1 else MERGED)
        return write_reports(folders, usable(out, room=30), include_model=include_model)
