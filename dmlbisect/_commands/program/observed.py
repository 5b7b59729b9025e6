"""Runs the user's program under the recorder, and sums up how it fared."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ..._application.capture.capture import UserProgram, capture_folder, record, sum_up
from ..._application.capture.mishaps import has_failed
from ..._application.session_file import SessionFile
from ..._env.providers import DIRECTML
from ..._formats.verdict import Verdict
from ..._search.options import RunOptions
from ..._trial.codes import named_exit
from ..._util import InputError, Progress, listed_briefly
from ..._util.text import command_line

_DID = {
    Verdict.CRASH: "crashes in",
    Verdict.HANG: "hangs in",
    Verdict.ERROR: "gets an error from",
    Verdict.WRONG: "gets wrong outputs from",
}


@dataclass(frozen=True)
class Observed:
    """One run of the program."""

    folder: Path
    models: dict[Path, SessionFile]  # those that it ran on DirectML
    exit_code: int | None
    why_nothing: str

    def only(self, models: Iterable[Path | None]) -> "Observed":
        wanted = {*models}
        return replace(self, models={m: each for m, each in self.models.items() if m in wanted})

    def verdict(self, of_models: Mapping[str, str | None]) -> tuple[Verdict, str]:
        """Sum up the verdicts of its models, which are given by name. Return a sentence too."""
        if not self.models:
            return Verdict.UNTESTABLE, self.why_nothing
        on_record = {
            m.stem: each.recorded.failure for m, each in self.models.items() if each.recorded
        }
        of_models = {name: own or on_record.get(name) for name, own in of_models.items()}
        for verdict, did in _DID.items():
            if names := [name for name, own in of_models.items() if own == verdict.value]:
                return verdict, f"The program {did} {listed_briefly(names)}."
        if names := [name for name, own in of_models.items() if own != Verdict.GOOD.value]:
            return Verdict.UNTESTABLE, f"There is no verdict on {listed_briefly(names)}."
        if names := [m.stem for m, each in self.models.items() if _fell_back(each)]:
            return Verdict.UNTESTABLE, (
                f"The program fell back to the CPU for {listed_briefly(names)}, and that was not "
                'reproduced. onnxruntime gives the reason in the "EP Error" that it printed.'
            )
        if names := [m.stem for m, each in self.models.items() if _is_unseen(each)]:
            return Verdict.UNTESTABLE, (
                f"No run of {listed_briefly(names)} could be recorded, so what the program got is "
                "not known."
            )
        if has_failed(self.exit_code):
            ending = named_exit(self.exit_code or 0)
            return Verdict.UNTESTABLE, (
                f"The program ended with {ending}, and that was not reproduced: each of its "
                "models is good."
            )
        return Verdict.GOOD, "The program gets the CPU's results from each of its models."


def _fell_back(about: SessionFile) -> bool:
    return bool(about.recorded and about.recorded.fell_back)


def _is_unseen(about: SessionFile) -> bool:
    return bool(about.recorded and not about.recorded.kept)


def for_models_of_a_program(options: RunOptions) -> RunOptions:
    if (
        options.names_inputs
        or options.command
        or options.session
        or options.provider is not DIRECTML
    ):
        raise InputError(
            "A program brings its own inputs, sessions and provider.\n"
            "Leave out those flags, or `capture` it and give them with that folder."
        )
    if options.dml or options.places.dlls or options.ort or options.adapter:
        raise InputError(
            "A program is judged on its own DLL, runtime and GPU.\n"
            "Leave out --dml, --dll, --ort and --adapter, or `capture` it and give them with that "
            "folder."
        )
    if problem := replace(options, model=Path(), searches=False).problem():
        raise InputError(problem)
    return replace(options, as_list=True, out=None)


def observed(
    program: UserProgram, folder: Path, cures: Mapping[str, Mapping[str, str]], progress: Progress
) -> Observed:
    with _output_as_progress():
        captured = record(program, folder, cures, progress)
    found, why = captured.found, captured.why_nothing
    on_directml = {m: about.recorded for m, about in found.models.items() if about.recorded}
    used = [model for model, each in on_directml.items() if each.runs or each.failure]
    if on_directml:
        why = "The program made sessions on DirectML, and ran none."
    elif found.models:
        why = "The program never asked for DirectML."
    if used and (idle := [model.stem for model in on_directml if model not in used]):
        progress.say(f"Not judged, since the program did not run them: {listed_briefly(idle)}.")
    return Observed(folder, {model: found.models[model] for model in used}, found.exit_code, why)


def first_run(program: UserProgram, out: Path | None, progress: Progress) -> Observed:
    """Make the recording that the user keeps."""
    with capture_folder(out, program.folder) as folder:
        run = observed(program, folder, {}, progress)
    if run.models:
        sum_up(run.models, folder, progress)
    return run


def command_with(program: UserProgram, options: RunOptions, *words: str) -> str:
    """Return one of our commands for the same program."""
    return command_line(["dmlbisect", *words, *options.words(words[0]), "--", *program.words])


@contextmanager
def _output_as_progress() -> Iterator[None]:
    """Have the program print to stderr, since stdout is for our result."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)
