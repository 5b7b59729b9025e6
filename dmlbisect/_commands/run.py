"""The `run` command, which goes from a model and its inputs to an answer and its reports."""

from .._report.summary import sum_up
from .._report.write import write_reports
from .._search.onward import full_answer
from .._search.options import RunOptions
from .._trial.log.result import Result
from .._util.progress import Progress
from .capture.session_file import as_captured
from .start import open_search


def run(options: RunOptions, progress: Progress) -> Result:
    with open_search(as_captured(options, progress), progress) as search:
        answer = full_answer(search)
        with progress.working("Writing the reports"):
            search.case.folder.conclude(record := sum_up(answer))
            write_reports([search.case.folder], search.case.folder.path, include_model=False)
        return record.result
