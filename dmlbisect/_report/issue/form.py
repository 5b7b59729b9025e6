"""What a report says, in the fields of onnxruntime's General issue form."""

from collections.abc import Iterator, Sequence

from ..._env.providers import CPU
from ..._faults.catalogue import FAULTS
from ..._faults.fault import OWNERS
from ..._formats.result import Result
from ..._search.axes import DEFAULT_AXIS
from ..._search.axis import Axis
from ..._trial.raised import Raised
from ..._util import counted, listed
from ..._util.text import one_line
from ..privacy import is_a_path
from ..run import ReportedRun
from . import explanation, tables
from .blocks import Block, Code, Field, Heading, Issue, Points, Table, Text
from .steps import Sharing, steps

FAULT_WORDS = {"wrong": "Wrong outputs", "error": "An error", "crash": "A crash", "hang": "A hang"}
FAULT_WORDS["slow"] = "A slowdown"


def issue_of(runs: Sequence[ReportedRun], sharing: Sharing) -> Issue:
    lead = runs[0]
    result, system = lead.result, lead.answer.surroundings.system
    provider = "Default CPU" if lead.provider is CPU else lead.provider.name
    dll = lead.answer.release_in(lead.answer.shown or lead.answer.trials[0])

    fields = form_fields(
        list(_description(runs, sharing)),
        [
            *steps(lead, sharing),
            *explanation.small_model(lead, with_user_data=sharing is not Sharing.NOTHING),
        ],
        system,
        _runtime(lead) or "unknown",
        provider,
        f"DirectML {dll.version}" if dll else "That of the wheel",
        api="C" if lead.answer.setup.library else "Python",
    )
    title = f"[{provider}] {_title(result, lead.axis, _operators(lead))}"
    return Issue(title, result.headline, _cure(lead), fields)


def form_fields(
    description: Sequence[Block],
    how: Sequence[Block],
    system: str,
    runtime: str,
    provider: str,
    library: str,
    api: str = "Other / Unknown",
) -> list[Field]:
    def short(id: str, label: str, text: str, dropdown: bool = False) -> Field:
        return Field(id, label, [Text(text)], dropdown)

    return [
        Field("issue-descript", "Describe the issue", description),
        Field("reproducibility", "To reproduce", how),
        short("platform", "Platform", system.partition(" ")[0], dropdown=True),
        short("os-dist", "OS Version", system),
        short("ort-installation", "ONNX Runtime Installation", "Released Package", dropdown=True),
        short("ort-version", "ONNX Runtime Version or Commit ID", runtime),
        short("inf-api", "ONNX Runtime API", api, dropdown=True),
        short("arch", "Architecture", "X64", dropdown=True),
        short("ep", "Execution Provider", provider, dropdown=True),
        short("ep-version", "Execution Provider Library Version", library),
    ]


def _runtime(run: ReportedRun) -> str:
    """Return the onnxruntime of the finding, which the steps install too."""
    return (run.answer.shown or run.answer).setup.loaded_release


def _operators(run: ReportedRun) -> list[str]:
    """Return the guilty operators, or else the one that onnxruntime's error names."""
    if (found := run.explanation) and found.ending == "minimal" and found.guilty:
        names = list(dict.fromkeys(node.op_type for node in found.guilty))
        return [*map(run.scrub, names)] if len(names) < 5 else []
    raised = _raised(run)
    named = raised.operator if raised else None
    return [run.scrub(named)] if named and not named.startswith("DmlFused") else []


def _raised(run: ReportedRun) -> Raised | None:
    ending = run.answer.theirs.ending if run.answer.theirs else None
    return ending.raised if ending and run.result.fault == "error" else None


def _cure(run: ReportedRun) -> str:
    if cure := run.folder.cure():
        return run.scrub(f"Cure: {cure.sentence}")
    workarounds = run.explanation.workarounds if run.explanation else ()
    working = [w.name for w in sorted(workarounds, key=lambda w: not w.model) if w.works]
    return run.scrub(f"Cure: The outputs are good with {working[0]}.") if working else ""


def _title(result: Result, axis: Axis, operators: Sequence[str]) -> str:
    fault = FAULT_WORDS.get(result.fault or "", "")
    fault += f" from {listed(operators)}" if operators else ""
    fix = f", good again in {result.fixed_in}" if result.fixed_in else ""
    name = "" if axis.name == DEFAULT_AXIS else f"{axis.title} "
    noun = "release" if axis.has_releases else "setup"
    if result.conclusion == "regression":
        names = result.suspects
        some = listed(names) if len(names) < 5 else f"{names[0]} to {names[-1]}"
        since = f"one of {name}{some}" if len(names) > 1 else name + some
        start = "since" if axis.has_releases else "from"
        return f"{fault} {start} {since} ({result.last_good} is good{fix})"
    bad, good = (
        listed(next(axis.named(t) for t in result.trials if t.value == v) for v in each[:1])
        for each in (result.bad_values, result.good_values)
    )
    return {
        "fixed": f"{fault} in {name}{result.first_bad}{fix}",
        "differs": f"{fault} with {bad}, and not with {good}",
        "never-worked": f"{fault} in every {noun} that could be tested",
        "flaky": f"{fault} in some runs of {name}{listed(result.counts)}",
        "no-fault": f"No difference from the CPU in any {noun}",
    }.get(result.conclusion, f"An inconclusive search for a bad {noun}")


def _description(runs: Sequence[ReportedRun], sharing: Sharing) -> Iterator[Block]:
    lead = runs[0]
    if len(runs) > 1:
        yield Points([f"{run.label}, {run.result.adapter}: {run.result.headline}" for run in runs])
        if any(run.answer.reference.inputs != lead.answer.reference.inputs for run in runs):
            yield Text("The runs had different inputs, so their errors can't be compared.")
    yield from _section("Releases" if lead.axis.has_releases else "Trials", tables.matrix(runs))
    yield Text("Max error is the largest finite difference from the CPU. x2 means two trials.")
    if raised := _raised(lead):
        yield from (Heading("onnxruntime's message"), Code(lead.scrub(one_line(raised.text, 2000))))
    yield from _known_faults(lead)
    yield from explanation.blocks(lead)
    yield from _section("Trials without outputs", tables.failures(runs))
    yield from _section("Where the outputs are wrong", tables.places(runs))
    if sharing is not Sharing.NOTHING:
        yield from _section("Values of the worst elements", tables.values(lead, lead.wrong_outputs))
    yield from _section("What changed at the boundary", tables.suspects(lead))
    labelled = [f"{r.label}: {n}" if r.label else n for r in runs for n in r.result.notes]
    if labelled:
        yield from (Heading("Notes"), Points(labelled))
    if not lead.answer.asked.command:
        yield from (Heading("Model"), Points(list(_model(lead))))
    yield from _section("Environment", tables.environments(runs))
    yield from _section("Each DLL, as loaded in the process", tables.loaded_dlls(runs))


def _known_faults(run: ReportedRun) -> Iterator[Block]:
    """Point at the cause of each known fault that the model has, and that has the effect seen."""
    for fault in (fault for fault in FAULTS if fault.id in run.answer.known_faults):
        owner, source = fault.ownership
        yield Heading(f"The model has the pattern of a known fault, {fault.id}")
        yield Text(f"{fault.sentence} {OWNERS[owner]}")
        yield from [Code(source)] if source else []


def _section(heading: str, table: Table) -> list[Block]:
    return [Heading(heading), table] if table.rows else []


def _model(run: ReportedRun) -> Iterator[str]:
    outline, scrub = run.answer.outline, run.scrub
    opsets = ", ".join(f"{domain} {version}" for domain, version in outline.opsets.items())
    nodes = counted(sum(outline.operators.values()), "node")
    name = "" if is_a_path(outline.name) else f" {outline.name!r}"
    yield scrub(f"Graph{name}: IR version {outline.ir_version}, opset {opsets}, {nodes}")
    yield "Operators: " + ", ".join(f"{op} {n}" for op, n in outline.operators.items())
    yield scrub(f"Inputs: {', '.join(outline.inputs) or 'none'}")
    outputs = [o for o in run.answer.outputs if o.number == 0]
    yield scrub("Outputs: " + ", ".join(f"{o.name!r} {o.dtype}{list(o.shape)}" for o in outputs))
    yield f"SHA-256: {run.result.model_sha256}"
