"""Puts a kit's result into words."""

from collections.abc import Iterator

from .._formats.kit import GpuFinding, KitResult, ModelFinding, Tried
from .._util import counted, listed_briefly
from .policy import remedy_of


def headline(result: KitResult, *, is_survey: bool = False) -> str:
    """Sum the result up in one sentence for the customer."""
    findings = [(gpu, each) for gpu in result.gpus for each in gpu.models]
    failing = [(gpu, each) for gpu, each in findings if each.fails]
    names = listed_briefly([*dict.fromkeys(gpu.name for gpu, _ in failing or findings)])
    if result.running:
        return f"The check was stopped before its end, at this step: {result.running}."
    if is_survey:
        shown = len({each.model for _, each in failing})
        return f"Of {counted(len(result.models), 'known fault')}, {shown} showed on {names}."
    if failing:
        is_cured = all(
            each.cure or _has_good_file(each) or remedy_of([each]) for _, each in failing
        )
        return (
            f"A fault was found on {names}, and {'so was a' if is_cured else 'no'} way around it."
        )
    complete = len(findings) == len(result.gpus) * len(result.models)
    if findings and complete and all(each.verdict == "good" for _, each in findings):
        return f"No fault was found: {names} gave the right results."
    return "The check could not tell whether the graphics card gives the right results."


def _has_good_file(finding: ModelFinding) -> bool:
    return bool(finding.carried and finding.carried.verdict == "good")


def remedy_words(tried: Tried) -> str:
    return f"DirectML {tried.directml}" if tried.directml else str(tried.setting)


def finding_lines(finding: ModelFinding) -> Iterator[str]:
    reason = f": {finding.reason}" if finding.reason else ""
    software = f"DirectML {finding.directml or '?'} and onnxruntime {finding.onnxruntime or '?'}"
    yield f"With {software}: {finding.verdict}{reason}."
    if finding.session:
        yield f"The session had {finding.session}."
    if finding.known:
        yield f"This matches the known fault {listed_briefly(finding.known)}."
    if finding.carried:
        yield f"With the cured model that the kit carried: {finding.carried.verdict}."
    yield from (f"With {remedy_words(each)}: {each.verdict}." for each in finding.tried)
    if finding.guilty:
        nodes = listed_briefly([f"{node.name} ({node.op_type})" for node in finding.guilty])
        yield f"The guilty nodes: {nodes}."
    for change in finding.cure.changes if finding.cure else ():
        yield f"The cure: at {counted(len(change.nodes), 'node')}, {change.rewrite}."
    yield from finding.notes


def ids_of(gpu: GpuFinding) -> str:
    return f"{gpu.vendor_id:04X}:{gpu.device_id:04X}"


def in_words(result: KitResult) -> str:
    """Return all that the result holds, for the customer to read before it is sent."""
    lines = [result.headline, "", f"{result.windows}, dmlbisect {result.tool}"]
    lines += filter(None, [result.application])
    for gpu in result.gpus:
        default = ", which the application takes" if gpu.is_default else ""
        lines += ["", f"{gpu.label}, {ids_of(gpu)}{default}"]
        for finding in gpu.models:
            lines += [f"  {finding.model}", *(f"    {line}" for line in finding_lines(finding))]
    return "\n".join(lines) + "\n"
