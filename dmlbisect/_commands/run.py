"""The `run` command, which goes from models and their inputs to answers and reports."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from .._env.workspace import file_errors_explained
from .._formats.result import Result
from .._formats.verdict import Verdict
from .._report.summary import sum_up
from .._report.write import write_reports
from .._search.answer import Answer
from .._search.finding import Conclusion
from .._search.members import Member, members_of
from .._search.onward import full_answer
from .._search.options import RUN_FOLDERS, RunOptions
from .._search.search import Search
from .._search.start import open_testbeds
from .._search.testbed import Testbed
from .._search.together import good_for_all, may_share, try_each_release
from .._trial.log.folder import MODELS
from .._trial.log.several import open_several
from .._trial.setup import Setup
from .._util import Progress, files
from .overall import Overall, conclude_all, usual_folder


@dataclass(frozen=True)
class Runs:
    members: list[Member]
    results: dict[str, Result]  # by name, for the models that ran
    overall: Overall | None  # None if one file was named, whose run folder is then the only one

    @property
    def is_answered(self) -> bool:
        all_ran = len(self.results) == len(self.members)
        return all_ran and all(r.conclusion != "inconclusive" for r in self.results.values())


def run(paths: Sequence[Path], options: RunOptions, progress: Progress) -> Runs:
    members, out = members_of(paths, options, progress), None
    with file_errors_explained(), ExitStack() as stack:
        if members[0].name:
            usual = usual_folder(paths, options)
            out = stack.enter_context(open_several(options.out or usual, progress))
            for member in members:
                own = replace(member.options, is_one_of_several=len(members) > 1)
                member.options = replace(own, out=out / MODELS / member.name)
        opened = stack.enter_context(open_testbeds(members, progress))
        if RUN_FOLDERS.is_dir() and not options.out:
            files.keep_out_of_git(RUN_FOLDERS)
        answers = _answers(opened, progress)
        best = _best_for(answers) if out else None
        with progress.working("Writing the reports"):
            results = {name: _concluded(answer) for name, answer in answers.items()}
            if out:
                overall = conclude_all(out, members, answers, best, progress)
                return Runs(members, results, overall)
            folder = answers[""].search.case.folder
            if not folder.has_current_reports:
                write_reports([folder], folder.path, include_model=False)
            return Runs(members, results, None)


def _answers(opened: Sequence[tuple[Member, Testbed]], progress: Progress) -> dict[str, Answer]:
    searches = [
        (member, Search(**vars(bed), prefix=member.prefix, shares=shares))
        for (member, bed), shares in zip(opened, may_share([b for _, b in opened]), strict=True)
    ]

    def guarded(search: Search, step: Callable[[], object]) -> bool:
        with (member := next(m for m, own in searches if own is search)).guarded(progress):
            step()
        return not member.error

    try_each_release([search for _, search in searches], guarded)
    answers = {}
    for member, search in (pair for pair in searches if not pair[0].error):
        with member.guarded(progress):
            answers[member.name] = full_answer(search)
    return answers


def _best_for(answers: dict[str, Answer]) -> Setup | None:
    """A model that seemed healthy may be wrong on what the others need, and is searched then."""
    while True:
        counts = {name: len(answer.search.outcomes) for name, answer in answers.items()}
        best = good_for_all([*answers.values()])
        outdated = [
            name
            for name, answer in answers.items()
            if answer.conclusion is Conclusion.NO_FAULT
            if any(j.verdict is Verdict.WRONG for j in answer.search.judgements()[counts[name] :])
        ]
        if not outdated:
            return best
        answers |= {name: full_answer(answers[name].search) for name in outdated}


def _concluded(answer: Answer) -> Result:
    """Log a copy of the answer, which has the trials that other models' needs have added."""
    answer.search.case.folder.conclude(record := sum_up(replace(answer)))
    return record.result
