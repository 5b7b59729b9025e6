"""Writes the report on the results of kits: an issue, a table of GPUs, and the policy."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._formats.kit import KitResult, ModelFinding
from .._report.html import page
from .._report.issue import markdown
from .._report.issue.blocks import Block, Field, Heading, Issue, Points, Table, Text
from .._report.issue.form import FAULT_WORDS, form_fields
from .._util import counted, files, listed, listed_briefly
from .policy import POLICY, USES, Merged, merged, policy_of, write_policy
from .words import finding_lines, ids_of

_USE_WORDS = {
    "directml": "DirectML as it is",
    "setting": "DirectML with a setting",
    "other-dll": "another DirectML.dll",
    "cured-model": "a cured model",
    "unknown": "not known",
    "cpu": "not DirectML",
}
_MOST_DETAILS = 10
_TO_REPRODUCE = (
    "Run the model on that GPU with the DirectML provider, and compare its outputs with the CPU "
    "provider's. Each verdict is from a fresh process, with the loaded DLL and the placement of "
    "the nodes on record. The model is not part of this report."
)


@dataclass(frozen=True)
class KitReport:
    markdown: str
    html: str
    policy: str
    link: str | None  # to a filled-in issue form, if a GPU fails
    headline: str
    results: int
    unreadable: list[str]
    with_cure: list[str]  # for each failing GPU that has one: a result that holds a cured model


def write_kit_report(
    results: Mapping[Path, KitResult], unreadable: list[str], out: Path
) -> KitReport:
    gpus = merged(results.values())
    gpus_in_order = sorted(gpus, key=lambda each: (-USES.index(each.use), -each.results))
    failing = sorted((each for each in gpus if _failures(each)), key=lambda each: -each.results)
    stopped = Counter(result.running for result in results.values() if result.running)
    headline = (
        f"{counted(len(results), 'result')} from {counted(len(gpus), 'kind')} of GPU and driver: "
        f"a model fails on {len(failing) or 'none'}."
    )
    blocks = [*_details(failing), Heading("GPUs and drivers"), _table(gpus_in_order)]
    if stopped:
        steps = [f"{step} ({counted(count, 'result')})" for step, count in stopped.most_common()]
        blocks += [Heading("Checks that were stopped before their end, by step"), Points(steps)]
    if loads := Counter(each.application for each in results.values() if each.application):
        lines = [f"{text} ({counted(count, 'result')})" for text, count in loads.most_common()]
        blocks += [Heading("The installed application"), Points(lines)]
    issue = Issue("DirectML on several GPUs", headline, "", [Field("", "Results", blocks)])
    if failing:
        issue = _issue(failing[0], results, headline, blocks)
    link = markdown.link(issue) if failing else ""
    files.write(out / "report.md", markdown.render(issue).encode())
    files.write(out / "report.html", page.render([], issue, link, with_values=False).encode())
    write_policy(out, policy_of(gpus))
    cured = {
        (gpu.vendor_id, gpu.device_id, gpu.driver): str(path)
        for path, result in results.items()
        for gpu in result.gpus
        if any(each.cure for each in gpu.models)
    }
    paths = str(out / "report.md"), str(out / "report.html"), str(out / POLICY)
    return KitReport(*paths, link or None, headline, len(results), unreadable, [*cured.values()])


def _failures(gpu: Merged) -> dict[str, ModelFinding]:
    """Return the failure of each model that tells most."""
    found = {name: [f for f in each if f.fails] for name, each in gpu.models.items()}
    return {
        name: max(each, key=lambda f: (bool(f.cure), bool(f.guilty), len(f.tried)))
        for name, each in found.items()
        if each
    }


def _issue(
    gpu: Merged, results: Mapping[Path, KitResult], headline: str, blocks: list[Block]
) -> Issue:
    finding = next(iter(_failures(gpu).values()))
    system = next(r.windows for r in results.values() if any(g is gpu.gpu for g in r.gpus))
    operators = [*dict.fromkeys(node.op_type for node in finding.guilty)]
    source = f" from {listed(operators)}" if 0 < len(operators) < 5 else ""
    title = f"[DirectML] {FAULT_WORDS[finding.verdict]}{source} on {gpu.gpu.label}"
    library = f"DirectML {finding.directml}"
    fields = form_fields(
        blocks, [Text(_TO_REPRODUCE)], system, finding.onnxruntime, "DirectML", library
    )
    return Issue(title, headline, "", fields)


def _details(failing: Sequence[Merged]) -> Iterator[Block]:
    for gpu in failing[:_MOST_DETAILS]:
        for name, finding in [*_failures(gpu).items()][:_MOST_DETAILS]:
            loaded = (
                [f"DirectML.dll had the SHA-256 {finding.dll_sha256}."]
                if finding.dll_sha256
                else []
            )
            yield Text(f"The model {name} on {gpu.gpu.label}:")
            yield Points([*finding_lines(finding), *loaded])


def _table(gpus: Sequence[Merged]) -> Table:
    rows = [
        [
            *(each.gpu.name, ids_of(each.gpu), each.gpu.driver, str(each.results)),
            listed_briefly([f"{n}: {f.verdict}" for n, f in _failures(each).items()]) or "none",
            _USE_WORDS[each.use],
        ]
        for each in gpus
    ]
    return Table(["GPU", "Vendor and device", "Driver", "Results", "Failures", "Use"], rows)
