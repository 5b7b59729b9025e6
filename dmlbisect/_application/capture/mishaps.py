"""Works out from a recording where the program met an error or a crash."""

from collections.abc import Sequence
from dataclasses import dataclass

from .journal import Life
from .runs import Run

OUTSIDE = "outside any run"
# Hang-up, Ctrl-C, a kill and a request to end. Wine keeps only the last byte of Windows' Ctrl-C.
_INTERRUPTS = {129, 130, 137, 143, 0xC000013A, 0x3A}
_SIGNALS_OF_CRASHES = {132, 134, 135, 136, 139}
_WINDOWS_EXCEPTIONS = range(0x80000000, 0xF0000000)


@dataclass(frozen=True)
class Mishap:
    where: str  # in words
    error: str = ""  # empty for a crash
    follows_release: bool = False  # whether the newest session of its process had been released


def has_failed(exit_code: int | None) -> bool:
    return bool(exit_code) and exit_code not in _INTERRUPTS


def is_crash(exit_code: int | None) -> bool:
    if exit_code is None or not has_failed(exit_code):
        return False
    return exit_code in _SIGNALS_OF_CRASHES or exit_code in _WINDOWS_EXCEPTIONS


def mishap_of(
    own: Sequence[Life], runs: Sequence[Run], on_directml: Sequence[Life], exit_code: int | None
) -> Mishap | None:
    """Return what befell the sessions of one model. A program that ends well may cut a run off."""
    lives = {life.name: life for life in own}
    for run in runs if has_failed(exit_code) else ():
        if run.start and not run.end:
            follows = _follows_release(lives[run.session], run, on_directml)
            return Mishap(f"in run {run.place}", follows_release=follows)
    for life in own:
        if life.error or (has_failed(exit_code) and not life.was_opened):
            return Mishap("while the session was made", life.error)
    return next((Mishap(f"in run {run.place}", run.error) for run in runs if run.error), None)


def _follows_release(life: Life, run: Run, on_directml: Sequence[Life]) -> bool:
    earlier = [
        each for each in on_directml if each.process == life.process and each.made < run.time
    ]
    newest = max(earlier, key=lambda each: each.made, default=life)
    return newest is not life and newest.released is not None and newest.released < run.time
