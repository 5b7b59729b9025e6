"""`fix -- PROGRAM`, which records a program, cures its models, and runs it again with the cures."""

import os
from dataclasses import dataclass, field, replace

from ..._application.capture.capture import UserProgram
from ..._formats.application import Application
from ..._formats.cure import FixResult
from ..._formats.verdict import Verdict
from ..._search.options import RunOptions
from ..._util import InputError, Progress, files, listed_briefly
from ..._util.text import command_line
from ..fix.fix import Fixed, FixOptions, fix
from .check import judged
from .giving import Giving, can_be_given
from .observed import Observed, command_with, first_run, for_models_of_a_program, observed
from .originals import ModelFile

_MOST_RUNS = 4  # A cured program may get further, and meet another fault.


def fix_program(
    program: UserProgram, given: RunOptions, asked: FixOptions, applies: bool, progress: Progress
) -> tuple[Fixed, Application]:
    options = for_models_of_a_program(given)
    if asked.result or not asked.proof or asked.output:
        raise InputError(
            "--from, --no-proof and --output are for models.\n"
            "Leave them out, or `capture` the program and give them with that folder."
        )
    if problem := asked.problem(options):
        raise InputError(problem)
    progress.say("The program is run twice: as it is, and with its cure. Use it alike both times.")
    first = first_run(program, given.out, progress)
    giving = Giving(program, applies, progress)
    curing = _Curing(options, replace(asked, says_how_to_load=not applies), giving, progress)
    try:
        return curing.fixed, curing.starting_from(first)
    except BaseException:
        giving.take_back()
        raise


@dataclass
class _Curing:
    options: RunOptions
    asked: FixOptions
    giving: Giving
    progress: Progress
    fixed: Fixed = field(default_factory=list)

    def starting_from(self, first: Observed) -> Application:
        found = self._cured(first)
        verdict, sentence = first.verdict({m.name: _before(result) for m, result in found})
        so_far = Application(
            verdict_before=verdict.value,
            exit_code_before=first.exit_code,
            verdict=verdict.value,
            exit_code=first.exit_code,
            works=False,
            capture=str(first.folder) if first.models else None,
            headline=sentence,
        )
        run = first
        while not (obstacle := _obstacle_in(found)) and self._has_given(run, found):
            self.progress.say("\nRunning the program again, with its cure.")
            folder = first.folder / f".run-{so_far.runs + 1}"
            run = observed(self.giving.program, folder, self.giving.through_recorder, self.progress)
            verdict, sentence, failing = self._fared(run)
            if verdict is Verdict.GOOD and (unused := self._not_used_in(run)):
                verdict, sentence = Verdict.UNTESTABLE, f"It did not run {listed_briefly(unused)}."
            so_far = replace(so_far, verdict=verdict.value, exit_code=run.exit_code)
            so_far = replace(so_far, runs=so_far.runs + 1)
            if verdict is Verdict.GOOD:
                return self._proved(so_far, run)
            if not verdict.is_failure or so_far.runs == _MOST_RUNS or self._is_as_before(run):
                break
            found = self._cured(failing)
        if run is first and not obstacle:
            works = verdict is Verdict.GOOD
            ending = " Nothing needs a cure." if works else ""
            return replace(so_far, works=works, headline=sentence + ending)
        if run is not first:
            sentence = f"The cure is not proved in the program. With it: {sentence}"
        undone = " Its files are as they were." if self.giving.applies else ""
        self.giving.take_back()
        return replace(so_far, headline=f"{sentence}{obstacle}{undone}")

    def _fared(self, run: Observed) -> tuple[Verdict, str, Observed]:
        """Also return the models to cure next. An error or a crash on record needs no check."""
        recorded = {model: about.recorded for model, about in run.models.items()}
        if failures := {model: r.failure for model, r in recorded.items() if r and r.failure}:
            return *run.verdict({model.stem: how for model, how in failures.items()}), run.only(
                failures
            )
        checked, verdict, sentence = judged(run, self.options, self.progress)
        failing = (member.typed.model for member, each in checked if not each or each.exit_code)
        return verdict, sentence, run.only(failing)

    def _cured(self, run: Observed) -> Fixed:
        found = fix([*run.models], self.options, self.asked, self.progress) if run.models else []
        is_later = bool(self.fixed)
        self.fixed += [(m, r) for m, r in found if not (is_later and r and _needs_nothing(r))]
        return found

    def _has_given(self, run: Observed, found: Fixed) -> bool:
        cures = [(m.typed.model, r) for m, r in found if r and not _needs_nothing(r)]
        for model, result in cures:
            assert model
            self.giving.give(model, run.models[model], result)
        return bool(cures)

    def _not_used_in(self, run: Observed) -> list[str]:
        """Return the cured models that this run has not put to the test."""
        used = [about.recorded for about in run.models.values() if about.recorded]
        tried = {mark for each in used if each.runs for mark in (each.key, each.model_sha256)}
        return [
            *dict.fromkeys(name for mark, name in self.giving.marks.values() if mark not in tried)
        ]

    def _is_as_before(self, run: Observed) -> bool:
        """Tell whether the program put an original back, as one that checks its files does."""
        applied = {str(path): ModelFile(path).is_cured for path in self.giving.applied}
        lost = [
            about.source
            for about in run.models.values()
            if applied.get(about.source or "") is False
        ]
        for source in lost:
            self.progress.say(f"The program replaced {source}. Turn off its check of that file.")
        return bool(lost)

    def _proved(self, so_far: Application, run: Observed) -> Application:
        giving, program = self.giving, self.giving.program
        files.remove(run.folder)
        was = so_far.headline
        if so_far.verdict_before == Verdict.GOOD.value:
            was = "The program was right this time, but other inputs can meet a known fault."
        headline = f"{was} With the cure it was run again, and got the CPU's results."
        so_far = replace(so_far, applied=(*map(str, giving.applied),))
        if not giving.applies:
            has_files = any(r and r.model and not r.session for _, r in self.fixed)
            apply = command_with(program, self.options, "fix", "--apply") if has_files else None
            return replace(so_far, works=True, headline=f"Cured. {headline}", next_command=apply)
        if giving.applied:
            top = os.path.commonpath([path.parent for path in giving.applied])
            undo = command_line(["dmlbisect", "fix", "--undo", top])
            headline += (
                f" The cure is now in {listed_briefly(so_far.applied)}.\nTo take it back: {undo}"
            )
        if giving.through_recorder:
            opening = "The program needs the change below, which --apply can't make."
            return replace(so_far, headline=f"{opening} {headline}")
        return replace(so_far, works=True, headline=f"Cured. {headline}")


def _before(result: FixResult | None) -> str | None:
    return (result.not_reproduced or result.verdict_before) if result else None


def _needs_nothing(result: FixResult) -> bool:
    return result.cured and not (result.model or result.session)


def _obstacle_in(found: Fixed) -> str:
    """Say why the program is not run again, if that is so."""
    if names := [m.name for m, result in found if result and result.not_reproduced]:
        return f" A replay of {listed_briefly(names)} does not reproduce that, so no cure is shown."
    if names := [m.name for m, result in found if not (result and result.cured)]:
        return f" No cure is shown for {listed_briefly(names)}."
    if names := [m.name for m, result in found if result and not can_be_given(result)]:
        return (
            f" The cure of {listed_briefly(names)} takes the change below. Make it, and run this "
            "again to prove it in the program."
        )
    return ""
