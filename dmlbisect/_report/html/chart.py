"""Lays out the chart of one output's error along the axis."""

import math
from dataclasses import dataclass

from ..._search.trials import error_size, in_release_order
from ..._trial.log.answer import OutputRecord
from ..run import ReportedRun

LEFT, TOP, BOTTOM, ZERO = 64, 44, 214, 236  # A row above TOP holds wrong shapes, NaN and Inf.
_STEP, _LEAST_WIDTH = 72, 760


@dataclass(frozen=True)
class Mark:
    x: float
    y: float | None  # None for a trial that gave no output
    release: str
    verdict: str
    size: str


@dataclass(frozen=True)
class Chart:
    width: int
    ticks: list[tuple[float, str]]
    band: float | None  # the top of the noise band
    marks: list[Mark]
    along: str


def chart_of(run: ReportedRun, output: OutputRecord) -> Chart:
    found: dict[str, list[tuple[str, float | None]]] = {}
    for n, (trial, error) in enumerate(zip(run.result.trials, output.errors, strict=True)):
        if trial.under == run.result.under:
            # A release that is wrong in another output may be good in this one.
            verdict = (
                "good" if trial.verdict == "wrong" and n not in output.wrong_in else trial.verdict
            )
            sized = error is not None and not (verdict == "wrong" and error <= output.floor / 100)
            found.setdefault(trial.value, []).append((verdict, error if sized else None))
    sizes = [size for each in found.values() for _, size in each if size] + [output.floor or 1]
    high = math.floor(math.log10(max(sizes))) + 1
    low = min(max(math.floor(math.log10(min(sizes))), high - 60), high - 2)

    def height(size: float | None) -> float:
        if not size:
            return TOP - 24 if size is None else ZERO
        return round(BOTTOM - max(0, math.log10(size) - low) / (high - low) * (BOTTOM - TOP), 1)

    width = max(_LEAST_WIDTH, LEFT + _STEP * len(found))
    marks = []
    for n, release in enumerate(in_release_order(found)):
        x = round(LEFT + (width - LEFT) * (n + 0.5) / len(found), 1)
        verdict, size = max(found[release], key=lambda each: (each[0] != "good", each[1] or 0))
        text = "" if size is None else error_size(size)
        y = height(size) if size is not None or verdict == "wrong" else None
        marks.append(Mark(x, y, _short(release), verdict, text))
    powers = range(high, low - 1, -math.ceil((high - low) / 8))
    ticks = [(round(TOP + (high - p) / (high - low) * (BOTTOM - TOP), 1), f"1e{p}") for p in powers]
    band = height(output.floor) if output.floor else None
    return Chart(width, [*ticks, (ZERO, "0")], band, marks, run.scrub(run.axis.title))


def _short(value: str) -> str:
    """Shorten a value so that it fits under a mark."""
    words = value.replace("optimisations", "opt.").replace("graph ", "").replace("commands", ".")
    return words[-14:]
