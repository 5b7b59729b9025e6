"""The `check` command, which gives one setup one verdict."""

from collections.abc import Iterator
from dataclasses import replace

from .._env import history
from .._judge.verdict import Verdict
from .._report.notes import general_notes
from .._search.doubts import doubting_all, never_good, opinion_notes
from .._search.options import RunOptions
from .._search.search import Search
from .._trial.log.result import Check
from .._trial.setup import Setup
from .._util.errors import InputError
from .._util.progress import Progress
from .._util.version import Version
from .capture.session_file import as_captured
from .start import open_search


def check(options: RunOptions, progress: Progress) -> Check:
    """Try --dml, or else the one --dll, or else the user's own DLL, or else the wheel's own."""
    with open_search(as_captured(options, progress), progress, lone=True) as search:
        return checked(search)


def checked(search: Search) -> Check:
    options, releases = search.options, search.releases
    search = replace(search, prefix=search.prefix or None)  # A lone trial is its own result.
    if search.reference:
        search = replace(search, case=doubting_all(search.model_case))
    if (file := releases.broken) and options.dml not in releases.catalog.versions:
        search.skip(setup := replace(search.home, directml=str(file.path)), file.reason)
    elif not (search.home.onnxruntime or search.named_dll() or releases.own):
        raise InputError("The command has no DirectML.dll of its own.\nName one with --dml.")
    elif search.settle(setup := search.held()).is_failure and search.shares:
        search = search.restarted(shares=False)  # A failure counts only in a fresh process.
        search.settle(setup)
    search.require_fetched()
    trial = search.trials()[-1]
    verdict = Verdict(trial.verdict)
    excuses = list(_excuses(verdict, options.fault, setup))
    code = 0 if verdict is Verdict.GOOD else 1 if verdict.is_failure and not excuses else 125
    notes = (*opinion_notes(search, never_good(search)), *excuses, *general_notes(search, [trial]))
    return Check(trial, code, notes, search.axis.title)


def _excuses(verdict: Verdict, sought: Verdict | None, setup: Setup) -> Iterator[str]:
    """Say why a failure counts as untestable, if it does."""
    release = Version.find(setup.directml or "")
    shipped = history.series_of(setup.runtime).directml if setup.onnxruntime else None
    if sought and verdict.is_failure and verdict is not sought:
        yield f"This counts as untestable, since the fault sought is --fault {sought.value}."
    elif not sought and verdict is Verdict.ERROR and release and shipped and release < shipped:
        yield (
            f"{setup.runtime_name} was made for DirectML {shipped}, so this may only be a "
            "feature that the older DLL lacks. It counts as bad with --fault error."
        )
