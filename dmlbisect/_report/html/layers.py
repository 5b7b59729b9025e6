"""Lays out a model layer by layer: a strip for all the layers, and a table of those that matter."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..._formats.difference import Zone
from ..._model.ranges import ROOM
from ..._model.suspects import LARGEST_HALF
from ..._trial.log.layers import Layer, LayersRecord
from ..._util import counted
from ..._util.text import shortened
from ..issue.blocks import Table
from ..run import ReportedRun

LEFT, WIDTH, TRACK = 64, 760, 100  # the margin, the strip's width, and the height of each track
_MOST_COLUMNS, _WIDEST_COLUMN = 174, 40
_MOST_ROWS, _ROWS_OF_A_KIND, _MOST_OPERATORS = 24, 8, 5
_ERRORS, _HEADROOMS = (-3, 4), (-1, 5)  # the ends of the tracks, as powers of ten
_VERDICTS = {
    Zone.WITHIN: "good",
    Zone.BETWEEN: "close call",
    Zone.UNJUDGED: "not judged",
    Zone.BEYOND: "wrong",
    None: "not judged",
}


@dataclass(frozen=True)
class Column:
    """One layer, or the worst of several neighbours. Heights are from the top of a track."""

    x: float
    verdict: str
    error: float
    headroom: float | None
    is_tight: bool
    on_cpu: bool
    title: str


@dataclass(frozen=True)
class Strip:
    summary: str
    count: int
    in_a_column: int
    step: float
    columns: list[Column]
    error_ticks: list[tuple[float, str]]
    headroom_ticks: list[tuple[float, str]]  # none for a model with no fp16
    notable: Table
    every: Table | None  # None if `notable` has all the layers


def strip_of(run: ReportedRun, record: LayersRecord) -> Strip:
    layers, device = record.layers, run.provider.name
    has_halves = any(layer.peak is not None for layer in layers)
    header = ["", "Ends in", "Nodes", "Verdict", "Own error", "Allowed"]
    header += ["Headroom in fp16", "Ran on"] if has_halves else ["Ran on"]
    rows = [_row(n, each, run, has_halves=has_halves) for n, each in enumerate(layers, 1)]
    each = math.ceil(len(layers) / _MOST_COLUMNS)
    starts = range(0, len(layers), each)
    step = round(min((WIDTH - LEFT) / len(starts), _WIDEST_COLUMN), 2)
    is_short = len(layers) <= _MOST_ROWS
    return Strip(
        summary=run.scrub(" ".join(_summary(record, device))),
        count=len(layers),
        in_a_column=each,
        step=step,
        columns=[
            _column(round(LEFT + n * step, 2), start + 1, layers[start : start + each])
            for n, start in enumerate(starts)
        ],
        error_ticks=_ticks(_ERRORS, -2, 0, 2, 4),
        headroom_ticks=_ticks(_HEADROOMS, 0, 2, 4) if has_halves else [],
        notable=Table(header, rows if is_short else [rows[n] for n in _notable(layers)]),
        every=None if is_short else Table(header, rows),
    )


def _summary(record: LayersRecord, device: str) -> list[str]:
    layers = record.layers
    wrong = [n for n, layer in enumerate(layers) if layer.zone is Zone.BEYOND]
    lines = [f"The model was cut into {counted(len(layers), 'layer')}, and run on {record.under}."]
    past = sum(_headroom(layer) < 1 for layer in layers)
    if wrong:
        first = f"layer {wrong[0] + 1}, which ends in {layers[wrong[0]].name!r}"
        lines += [f"{len(wrong)} of them went wrong, first {first}."]
    elif record.is_wrong and past:
        lines += ["None is wrong on its own, since an overflow at a cut happens on the CPU too."]
    elif record.is_wrong:
        lines += [
            "None is wrong on its own, though the whole model is. So a cut undoes the fault, or "
            "it builds up over layers or runs."
        ]
    else:
        lines += ["None is wrong on its own."]
    if past:
        lines += [f"{past} of them left the range of fp16."]
    if slow := sum(bool(layer.on_cpu) for layer in layers):
        return [*lines, f"{slow} of them had work on the CPU."]
    return [*lines, f"All ran on {device}."]


def _notable(layers: Sequence[Layer]) -> list[int]:
    """Return the first few of each kind of trouble, and the layers that come nearest to one."""
    numbers = range(len(layers))
    kinds = (
        [n for n in numbers if layers[n].zone is Zone.BEYOND],
        [n for n in numbers if _headroom(layers[n]) < ROOM],
        [n for n in numbers if layers[n].on_cpu],
        [max(numbers, key=lambda n: _excess(layers[n]))],
        sorted((n for n in numbers if layers[n].peak), key=lambda n: _headroom(layers[n]))[:1],
    )
    return sorted({n for kind in kinds for n in kind[:_ROWS_OF_A_KIND]})


def _row(number: int, layer: Layer, run: ReportedRun, *, has_halves: bool) -> list[str]:
    error = "NaN, Inf or shape" if layer.error is None else f"{layer.error:.2g}"
    cells = [str(number), shortened(run.scrub(layer.name), 120), _counts(layer.operators)]
    cells += [_VERDICTS[layer.zone], error, f"{layer.allowance:.2g}"]
    where = f"CPU: {_counts(layer.on_cpu)}" if layer.on_cpu else run.provider.name
    return [*cells, _headroom_words(layer), where] if has_halves else [*cells, where]


def _counts(operators: Sequence[str]) -> str:
    counts = [op if n == 1 else f"{n} {op}" for op, n in Counter(operators).items()]
    return ", ".join(counts[:_MOST_OPERATORS]) + (", ..." if counts[_MOST_OPERATORS:] else "")


def _headroom_words(layer: Layer) -> str:
    if not layer.peak:
        return "no fp16" if layer.peak is None else "all zeros"
    if (times := _headroom(layer)) < 1:
        return f"overflows: reaches {layer.peak:.3g}"
    return f"{float(f'{times:.2g}'):g} times"


def _column(x: float, first: int, layers: Sequence[Layer]) -> Column:
    worst = max(layers, key=lambda each: Zone.BETWEEN if each.zone is None else each.zone)
    headroom, last = min(map(_headroom, layers)), first + len(layers) - 1
    return Column(
        x=x,
        verdict=_VERDICTS[worst.zone],
        error=_height(_ERRORS, max(map(_excess, layers))),
        headroom=_height(_HEADROOMS, headroom) if math.isfinite(headroom) else None,
        is_tight=headroom < ROOM,
        on_cpu=any(layer.on_cpu for layer in layers),
        title=f"Layers {first} to {last}" if layers[1:] else f"Layer {first}",
    )


def _excess(layer: Layer) -> float:
    """Return a layer's error in allowances."""
    if layer.error == 0:
        return 0
    return layer.error / layer.allowance if layer.error and layer.allowance else math.inf


def _headroom(layer: Layer) -> float:
    return LARGEST_HALF / layer.peak if layer.peak else math.inf


def _height(ends: tuple[int, int], size: float) -> float:
    low, high = ends
    power = math.log10(min(max(size, 10.0**low), 10.0**high))
    return round(TRACK * (high - power) / (high - low), 1)


def _ticks(ends: tuple[int, int], *powers: int) -> list[tuple[float, str]]:
    return [(_height(ends, 10.0**power), f"{10.0**power:g}") for power in powers]
