"""Judges whether a setup is slower than the baseline. docs/verdicts.md explains the numbers."""

import statistics
from dataclasses import dataclass

from .._formats.verdict import Verdict

ROUNDS = 7  # A setup loses every round to an equally fast one only once in 128 times.
_SLOW = 1.25  # A slow setup takes this many times as long in the median round.
_CLEARLY = 1.1  # A slow setup also takes over this many times as long in every round.


@dataclass(frozen=True)
class Timing:
    """The seconds of one warm run in each round. Rounds are missing if either side failed."""

    own: tuple[float, ...]
    baseline: tuple[float, ...]

    @property
    def ratios(self) -> list[float]:
        return [max(a, 1e-9) / max(b, 1e-9) for a, b in zip(self.own, self.baseline, strict=False)]

    @property
    def seconds(self) -> float | None:
        return statistics.median(self.own) if self.own else None

    @property
    def slowdown(self) -> float | None:
        return statistics.median(self.ratios) if self.ratios else None

    @property
    def beats_baseline(self) -> bool:
        return len(self.ratios) == ROUNDS and max(self.ratios) < 1 / _CLEARLY


def judge_timing(timing: Timing) -> tuple[Verdict, str]:
    ratios, slowdown = timing.ratios, timing.slowdown
    if len(ratios) < ROUNDS or not slowdown or not timing.seconds:
        return Verdict.UNTESTABLE, "this setup or the baseline failed while being timed"
    words = f"takes {slowdown:.3g} times as long as the baseline, {timing.seconds * 1000:.3g} ms"
    if slowdown < _SLOW:
        return Verdict.GOOD, words
    if min(ratios) > _CLEARLY:
        return Verdict.SLOW, words
    spread = f"{min(ratios):.2g} to {max(ratios):.2g}"
    return Verdict.UNTESTABLE, f"too noisy to call: {spread} times the baseline's time"
