"""Tells the faults in the results of kits apart, and makes an issue of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .._faults.catalogue import FAULTS
from .._faults.fault import OWNERS, KnownFault
from .._formats.kit import ModelFinding
from .._report.issue.blocks import Block, Code, Issue, Points, Text
from .._report.issue.form import FAULT_WORDS, form_fields
from .._util import listed, listed_briefly
from .policy import Merged
from .words import finding_lines

_MOST_DETAILS = 10
_KNOWN = {fault.id: fault for fault in FAULTS}
_BY_HAND = (
    "Run the model on that GPU with the DirectML provider, and compare its outputs with the CPU "
    "provider's. Each verdict is from a fresh process, with the loaded DLL and the placement of "
    "the nodes on record. The model is not part of this report."
)


@dataclass
class SeenFault:
    known: KnownFault | None
    sightings: list[tuple[Merged, str, ModelFinding]] = field(default_factory=list)


def failures_on(gpu: Merged) -> dict[str, ModelFinding]:
    """Return the failure of each model that tells most."""
    found = {name: [f for f in each if f and f.fails] for name, each in gpu.models.items()}
    return {
        name: max(each, key=lambda f: (bool(f.cure), bool(f.guilty), len(f.tried)))
        for name, each in found.items()
        if each
    }


def faults_on(gpus: Sequence[Merged]) -> list[SeenFault]:
    """Only the catalogue shows that two models have one fault. That seen most often comes first."""
    found: dict[object, SeenFault] = {}
    for gpu in sorted(gpus, key=lambda each: -each.results):
        for name, finding in failures_on(gpu).items():
            matches: Sequence[KnownFault | None] = _known_in(finding)
            for known in matches or [None]:
                key = known.id if known else (name, finding.verdict, *_operators(finding))
                found.setdefault(key, SeenFault(known)).sightings.append((gpu, name, finding))
    return sorted(found.values(), key=lambda each: -sum(s[0].results for s in each.sightings))


def issue_on(fault: SeenFault, gpus: Sequence[Merged], system: str, more: Sequence[Block]) -> Issue:
    gpu, name, finding = fault.sightings[0]
    operators = _operators(finding) or [*(fault.known.operators if fault.known else ())]
    title = FAULT_WORDS[finding.verdict]
    title += f" from {listed(operators)}" if 0 < len(operators) < 5 else ""
    good = [other.gpu.label for other in gpus if _is_good_on(other, name, finding)]
    failing = listed_briefly([*dict.fromkeys(each.gpu.label for each, _, _ in fault.sightings)])
    if known := fault.known:
        title += f" ({known.id})"
        headline = (
            f"This is the known fault {known.id}. {known.sentence} {OWNERS[known.ownership[0]]}"
        )
    elif good:
        title += f" on {gpu.gpu.label}"
        headline = f"The model fails on {failing}, and is good on {listed_briefly(good)}."
    else:
        headline = f"The model fails on {failing}. No other GPU was good, so none is blamed."
    blocks, how = [*_details(fault), *more], [*_reproducer(fault)]
    library = f"DirectML {finding.directml}"
    fields = form_fields(blocks, how, system, finding.onnxruntime, "DirectML", library)
    return Issue(f"[DirectML] {title}", headline, "", fields)


def _known_in(finding: ModelFinding) -> list[KnownFault]:
    """A result of an earlier release names a known fault only in its cure."""
    cured = [change.fault for change in finding.cure.changes] if finding.cure else []
    alike = [name for name in cured if name in _KNOWN and _KNOWN[name].effect == finding.verdict]
    return [_KNOWN[name] for name in dict.fromkeys(finding.known or alike) if name in _KNOWN]


def _operators(finding: ModelFinding) -> list[str]:
    return [*dict.fromkeys(node.op_type for node in finding.guilty)]


def _is_good_on(gpu: Merged, name: str, bad: ModelFinding) -> bool:
    """Tell whether the model was only ever good there, and once with the very same software."""
    findings = [each for each in gpu.models[name] if each]
    same = any((f.onnxruntime, f.directml) == (bad.onnxruntime, bad.directml) for f in findings)
    return same and all(each.verdict == "good" for each in findings)


def _details(fault: SeenFault) -> Iterator[Block]:
    for gpu, name, finding in fault.sightings[:_MOST_DETAILS]:
        loaded = (
            [f"DirectML.dll had the SHA-256 {finding.dll_sha256}."] if finding.dll_sha256 else []
        )
        yield Text(f"The model {name} on {gpu.gpu.label}:")
        yield Points([*finding_lines(finding), *loaded])


def _reproducer(fault: SeenFault) -> Iterator[Block]:
    if not fault.known:
        yield Text(_BY_HAND)
        return
    yield Text("This small model, in ONNX's text form, has the same fault:")
    yield Code(fault.known.sample.whole_text)
    yield Text("This runs it on DirectML and on the CPU, and compares the outputs:")
    yield Code(f"dmlbisect selftest {fault.known.id}")
