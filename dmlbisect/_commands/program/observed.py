"""Runs the user's program under the recorder, and sums up how it fared."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ..._application.capture.capture import UserProgram, record, sum_up
from ..._application.capture.mishaps import has_failed
from ..._application.session_file import SessionFile
from ..._env.providers import DIRECTML
from ..._formats.verdict import Verdict
from ..._search.options import RunOptions
from ..._trial.codes import named_exit
from ..._util import InputError, Progress, listed_briefly
from ..._util.text import command_line, flag_words, without_secrets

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

    def verdict(self, of_models: Mapping[str, str | None]) -> tuple[Verdict, str]:
        """Sum up the verdicts of its models, which are given by name. Return a sentence too."""
        if not self.models:
            return Verdict.UNTESTABLE, self.why_nothing
        for verdict, did in _DID.items():
            if names := [name for name, own in of_models.items() if own == verdict.value]:
                return verdict, f"The program {did} {listed_briefly(names)}."
        if names := [name for name, own in of_models.items() if own != Verdict.GOOD.value]:
            return Verdict.UNTESTABLE, f"There is no verdict on {listed_briefly(names)}."
        if has_failed(self.exit_code):
            ending = named_exit(self.exit_code or 0)
            return Verdict.UNTESTABLE, (
                f"The program ended with {ending}, and that was not reproduced: each of its "
                "models is good."
            )
        return Verdict.GOOD, "The program gets the CPU's results from each of its models."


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
    if found.models:
        why = "The program never asked for DirectML."
        if not folder.name.startswith("."):
            sum_up(found, folder, progress)
    models = {model: about for model, about in found.models.items() if about.recorded}
    return Observed(folder, models, found.exit_code, why)


def command_with(program: UserProgram, options: RunOptions, *words: str) -> str:
    """Return one of our commands for the same program."""
    places, tolerance = program.places, options.tolerance
    flags: Iterable[tuple[str, object]] = [
        *(("--source", source) for source in map(without_secrets, places.sources)),
        ("--rtol", tolerance and f"{tolerance.rtol:.15g}"),
        ("--atol", tolerance and f"{tolerance.atol:.15g}"),
    ]
    own = [*places.own_setup(), *flag_words(flags)]
    return command_line(["dmlbisect", *words, *own, "--", *program.words])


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
