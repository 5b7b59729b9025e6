"""Writes the report on the results of kits: an issue, a table of GPUs, and the policy."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._formats.kit import KitResult
from .._report.html import page
from .._report.issue import markdown
from .._report.issue.blocks import Block, Field, Heading, Issue, Points, Table, Text
from .._report.write import Put
from .._util import counted, listed_briefly
from .issues import failures_on, faults_on, issue_on
from .layout import POLICY
from .policy import USES, Merged, merged, policy_of, policy_text
from .public import Public
from .words import ids_of

_MOST_ISSUES = 200
_USE_WORDS = {
    "directml": "DirectML as it is",
    "setting": "DirectML with a setting",
    "other-dll": "another DirectML.dll",
    "cured-model": "a cured model",
    "unknown": "not known",
    "cpu": "not DirectML",
}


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
    issues: list[str]  # one for each fault, the first of which is `markdown`


def write_kit_report(
    sent: Mapping[Path, KitResult], unreadable: list[str], out: Path, put: Put
) -> KitReport:
    public = Public([Path.cwd()])  # The result of an earlier release may hold a path of ours.
    results = {path: public.result(result) for path, result in sent.items()}
    gpus = merged(results.values())
    gpus_in_order = sorted(gpus, key=lambda each: (-USES.index(each.use), -each.results))
    failing = sum(bool(failures_on(each)) for each in gpus)
    stopped = Counter(result.running for result in results.values() if result.running)
    headline = (
        f"{counted(len(results), 'result')} from {counted(len(gpus), 'kind')} of GPU and driver: "
        f"a model fails on {failing or 'none'}."
    )
    blocks: list[Block] = [Heading("GPUs and drivers"), Text(headline), _table(gpus_in_order)]
    if stopped:
        steps = [f"{step} ({counted(count, 'result')})" for step, count in stopped.most_common()]
        blocks += [Heading("Checks that were stopped before their end, by step"), Points(steps)]
    if loads := Counter(each.application for each in results.values() if each.application):
        lines = [f"{text} ({counted(count, 'result')})" for text, count in loads.most_common()]
        blocks += [Heading("The installed application"), Points(lines)]
    systems = {id(gpu): result.windows for result in results.values() for gpu in result.gpus}
    issues = [
        issue_on(fault, gpus, systems[id(fault.sightings[0][0].gpu)], [] if n else blocks)
        for n, fault in enumerate(faults_on(gpus)[:_MOST_ISSUES])
    ]
    overview = Issue("DirectML on several GPUs", headline, "", [Field("", "Results", blocks)])
    first, link = (issues[0], markdown.link(issues[0])) if issues else (overview, "")
    names = ["report.md", *(f"issues/{n}/report.md" for n in range(2, len(issues) + 1))]
    for name, issue in zip(names, [first, *issues[1:]], strict=True):
        put(out / name, markdown.render(issue).encode())
    put(out / "report.html", page.render([], first, link, with_values=False).encode())
    put(out / POLICY, policy_text(policy_of(gpus)))
    cured = {
        (gpu.vendor_id, gpu.device_id, gpu.driver): str(path)
        for path, result in results.items()
        for gpu in result.gpus
        if any(each.cure for each in gpu.models)
    }
    paths = str(out / "report.md"), str(out / "report.html"), str(out / POLICY)
    return KitReport(
        *paths,
        link or None,
        headline,
        len(results),
        unreadable,
        [*cured.values()],
        [str(out / name) for name in names[: len(issues)]],
    )


def _table(gpus: Sequence[Merged]) -> Table:
    rows = [
        [
            *(each.gpu.name, ids_of(each.gpu), each.gpu.driver, str(each.results)),
            listed_briefly([f"{n}: {f.verdict}" for n, f in failures_on(each).items()]) or "none",
            _USE_WORDS[each.use],
        ]
        for each in gpus
    ]
    return Table(["GPU", "Vendor and device", "Driver", "Results", "Failures", "Use"], rows)
