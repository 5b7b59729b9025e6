"""The tables of a report."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..._formats.result import Trial
from ..._formats.tensor import element
from ..._formats.wrong_output import Extent
from ..._search.axes import DEFAULT_AXIS
from ..._search.trials import error_size, in_release_order, verdict_summary
from ..._trial.log.answer import OutputRecord
from ..run import ReportedRun
from .blocks import Table
from .changes import change_in


def matrix(runs: Sequence[ReportedRun]) -> Table:
    """Give each value of the axis a row, and each run and rest of the setup a column."""
    axis = runs[0].axis
    columns: dict[str, list[Trial]] = {}
    for run in sorted(runs, key=lambda run: (len(run.label), run.label)):
        for trial in run.result.trials:
            where = f"{run.label}: {trial.adapter}, driver {trial.driver}, " if run.label else ""
            where = f"{run.label}: " if run.label and axis.varies_gpu else where
            columns.setdefault(where + trial.under, []).append(trial)

    def cell(trials: list[Trial]) -> str:
        errors = [trial.max_abs_error for trial in trials if trial.max_abs_error is not None]
        size = f", max error {error_size(max(errors))}" if errors else ""
        times = [f", {t.slowdown:.3g} times the baseline's time" for t in trials if t.slowdown]
        size += "".join(times[:1])
        return verdict_summary(trials) + size if trials else "not tried"

    values = in_release_order(axis.label(trial) for each in columns.values() for trial in each)
    rows = [
        [value, *(cell([t for t in each if axis.label(t) == value]) for each in columns.values())]
        for value in values
    ]
    return Table([axis.title, *columns], rows)


def failures(runs: Sequence[ReportedRun]) -> Table:
    """Say why trials gave no outputs, with the releases that share a reason together."""
    found: dict[tuple[str, str], list[str]] = {}
    for run in runs:
        for trial in run.result.trials:
            if trial.verdict not in ("good", "wrong", "slow") or _failed_command(run, trial):
                setup = _after(run, trial.under)
                found.setdefault((setup, trial.reason), []).append(trial.value)
    rows = [[", ".join(in_release_order(values)), *key] for key, values in found.items()]
    return Table([runs[0].axis.title, "Under", "What happened"], rows)


def _failed_command(run: ReportedRun, trial: Trial) -> bool:
    return bool(run.answer.asked.command) and trial.verdict == "wrong"


def places(runs: Sequence[ReportedRun]) -> Table:
    rows = [
        [
            run.name_of(output),
            f"{output.dtype}{list(output.shape)}",
            _after(run, output.wrong.value),
            *place_of(output),
        ]
        for run in runs
        for output in run.wrong_outputs
        if output.wrong
    ]
    heading = runs[0].axis.title
    return Table(["Output", "Type", heading, "Wrong elements", "Worst, with their errors"], rows)


def place_of(output: OutputRecord) -> tuple[str, str]:
    """Say which elements are wrong, and which are worst."""
    assert output.wrong
    if not (location := output.wrong.location):
        return f"it {output.wrong.words}", "-"
    narrow = [
        f"axis {axis} {_span(span)}"
        for axis, (span, size) in enumerate(zip(location.spans, output.shape, strict=True))
        if span.count < size
    ]
    where = f"{location.count} of {int(np.prod(output.shape))}" + "".join(f"; {n}" for n in narrow)
    worst = [
        f"{list(spot.index)} {'NaN or Inf' if spot.error is None else error_size(spot.error)}"
        for spot in location.worst
    ]
    return where + ("; on the second run" if output.wrong.second_run else ""), "; ".join(worst)


def values(run: ReportedRun, outputs: Sequence[OutputRecord]) -> Table:
    """List the values of the worst elements, which are private."""

    def rows(output: OutputRecord) -> Iterator[list[str]]:
        wrong, has = output.wrong, run.folder.has
        if wrong and wrong.tensor and wrong.location and has([output.tensor, wrong.tensor]):
            arrays = run.folder.tensor(output.tensor), run.folder.tensor(wrong.tensor)
            for spot in wrong.location.worst:
                pair = [run.scrub(str(element(array, spot.index))) for array in arrays]
                yield [run.name_of(output), str(list(spot.index)), *pair]

    found = [row for output in outputs for row in rows(output)]
    return Table(["Output", "Element", "CPU", run.provider.name], found)


def suspects(run: ReportedRun) -> Table:
    result = run.result
    roles = dict.fromkeys(result.suspects, "suspect")
    roles |= {result.fixed_in: "good again"} if result.fixed_in else {}
    rows = [[release, role, change_in(release)] for release, role in roles.items()]
    rows = rows if result.axis == DEFAULT_AXIS else []
    return Table(["DirectML", "Role", "What it changed"], rows)


def environments(runs: Sequence[ReportedRun]) -> Table:
    def column(run: ReportedRun) -> list[str]:
        result, around = run.result, run.answer.surroundings
        index = "" if run.answer.asked.command else f" (index {run.answer.setup.adapter.index})"
        adapter = result.adapter + index
        runtimes = result.onnxruntime or "unknown", result.reference_onnxruntime or "none"
        return [around.system, around.host, adapter, result.driver, *runtimes, around.tool]

    names = ["OS", "Host", "Adapter", "Driver", "onnxruntime", "CPU reference", "dmlbisect"]
    rows = [list(row) for row in zip(names, *map(column, runs), strict=True)]
    return Table(["Part", *(run.label or "Version" for run in runs)], rows)


def loaded_dlls(runs: Sequence[ReportedRun]) -> Table:
    rows: dict[tuple[str, ...], None] = {}
    trials = [trial for run in runs for trial in run.result.trials if trial.dll_sha256]
    for value in in_release_order(trial.value for trial in trials):
        for t in (trial for trial in trials if trial.value == value):
            nodes = f"{t.provider_nodes} / {t.cpu_nodes}" if t.provider_nodes + t.cpu_nodes else "-"
            rows[value, t.dll_version or "?", t.dll_sha256 or "", nodes] = None
    return Table([runs[0].axis.title, "Loaded", "SHA-256", "Nodes on DirectML / CPU"], list(rows))


def _span(span: Extent) -> str:
    if span.count == 1:
        return f"only at {span.first}"
    whole = span.count == span.last - span.first + 1
    return ("" if whole else f"at {span.count} places ") + f"from {span.first} to {span.last}"


def _after(run: ReportedRun, text: str) -> str:
    return f"{run.label}, {text}" if run.label else text
