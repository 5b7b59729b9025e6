"""The report on several models: their matrix, and one issue for each distinct fault."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._formats.result import Result
from .._search.axes import axis_named
from .._search.trials import in_release_order
from .._trial.log.folder import RunFolder
from .._trial.log.several import ModelEntry, folders_in, read_several
from .._util import Progress, files, listed
from .html import page
from .issue import markdown
from .issue.blocks import Block, Field, Heading, Issue, Points, Table
from .privacy import Scrubber, private_here
from .run import runs_of
from .write import Put, Written, write_reports


@dataclass(frozen=True)
class Filed:
    """One distinct fault, with the reports of the first model that shows it."""

    models: list[str]
    reports: Written


@dataclass(frozen=True)
class Overview:
    markdown: str
    html: str
    issues: list[Filed]


def matrices(results: Mapping[str, Result]) -> Iterator[tuple[str, Table]]:
    """Yield a table for each setup that was held still. Like neighbours share a column."""
    found: dict[tuple[str, str], dict[str, dict[str, list[str]]]] = {}
    for name, result in results.items():
        for trial in result.trials:
            cells = found.setdefault((result.axis, trial.under), {}).setdefault(name, {})
            cells.setdefault(trial.value, []).append(trial.verdict)
    for (axis, under), rows in found.items():
        values = in_release_order(value for cells in rows.values() for value in cells)
        columns = {
            value: ["/".join(dict.fromkeys(cells.get(value, "-"))) for cells in rows.values()]
            for value in values
        }
        merges = axis_named(axis).has_releases
        groups = itertools.groupby(values, lambda v: columns[v] if merges else v)  # noqa: B023
        spans = [list(group) for _, group in groups]
        header = [" to ".join(dict.fromkeys((span[0], span[-1]))) for span in spans]
        body = [[name, *(columns[span[0]][n] for span in spans)] for n, name in enumerate(rows)]
        yield f"{axis_named(axis).title}, with {under}", Table(["Model", *header], body)


def write_overview(
    run: Path, out: Path, progress: Progress, *, include_model: bool, put: Put = files.write
) -> Overview:
    record, folders = read_several(run), folders_in(run, progress)
    groups: dict[object, list[str]] = {}
    for entry in record.entries:
        if entry.name in folders and folders[entry.name].answer().result.fault:
            groups.setdefault(_fault_of(entry, folders[entry.name]), []).append(entry.name)
    for stale in (out / "issues").glob("*/report.*") if out.resolve() == run.resolve() else ():
        files.remove(stale)
    issues = []
    for number, names in enumerate(groups.values(), 1):
        lead = min((folders[name] for name in names), key=lambda folder: not folder.explanation())
        place = out / "issues" / str(number)
        issues.append(
            Filed(names, write_reports([lead], place, include_model=include_model, put=put))
        )
    results = {name: runs_of([folder])[0].result for name, folder in folders.items()}
    privates = [folder.answer().surroundings.private for folder in folders.values()]
    scrub = Scrubber([private_here({"<folder>": Path.cwd()}), *privates])
    blocks = list(_blocks(record.entries, results, issues, scrub))
    issue = Issue("Several models on DirectML", record.headline, "", [Field("", "Models", blocks)])
    put(out / "report.md", markdown.render(issue).encode())
    put(out / "report.html", page.render([], issue, "", with_values=False).encode())
    return Overview(str(out / "report.md"), str(out / "report.html"), issues)


def _fault_of(entry: ModelEntry, folder: RunFolder) -> object:
    """Return what is equal for one fault. Like boundaries alone do not make two faults one."""
    answer, explained = folder.answer(), folder.explanation()
    result, ending = answer.result, answer.theirs and answer.theirs.ending
    raised = ending.raised if ending and result.fault == "error" else None
    cause: object = entry.known_faults or entry.name
    if explained and not entry.known_faults:
        cause = tuple(node.op_type for node in explained.guilty)
    elif raised and raised.location and not entry.known_faults:
        cause = raised.operator
    error = raised and (raised.code, raised.stage, raised.location)
    return result.axis, result.fault, result.last_good, result.fixed_in, error, cause


def _blocks(
    entries: Sequence[ModelEntry],
    results: Mapping[str, Result],
    issues: Sequence[Filed],
    scrub: Scrubber,
) -> Iterator[Block]:
    for heading, table in matrices({scrub(name): result for name, result in results.items()}):
        yield from (Heading(heading), table)
    findings = (
        f"{e.name}: {results[e.name].headline if e.name in results else e.error}" for e in entries
    )
    yield from (Heading("Each model"), Points([*map(scrub, findings)]))
    if issues:
        rows = [
            [f"issues/{number}/report.md", scrub(listed(issue.models))]
            for number, issue in enumerate(issues, 1)
        ]
        yield from (Heading("One issue for each fault"), Table(["Issue", "Models"], rows))
