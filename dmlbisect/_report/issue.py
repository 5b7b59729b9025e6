"""What a report says, in the fields of onnxruntime's General issue form."""

from collections.abc import Iterator, Sequence
from enum import Enum

from .._answer.notes import install_line
from .._core import history
from .._core.text import counted, listed
from .._core.version import Version
from .._log.result import Result
from . import explanation, tables
from .blocks import Block, Code, Field, Heading, Issue, Points, Table, Text
from .run import MODEL_NAME, Run, input_names, repeat

_FAULTS = {"wrong": "Wrong outputs", "error": "An error", "crash": "A crash", "hang": "A hang"}


class Sharing(Enum):
    NOTHING = "nothing"  # of the model, its inputs and its outputs
    VALUES = "values"  # all was asked for, but the model and inputs don't fit in the zip
    ALL = "all"


def issue_of(runs: Sequence[Run], sharing: Sharing) -> Issue:
    lead = runs[0]
    result, system = lead.result, lead.answer.surroundings.system

    def short(id: str, label: str, text: str, dropdown: bool = False) -> Field:
        return Field(id, label, [Text(text)], dropdown)

    fields = [
        Field("issue-descript", "Describe the issue", list(_description(runs, sharing))),
        Field("reproducibility", "To reproduce", list(_steps(lead, sharing))),
        short("platform", "Platform", system.split()[0], dropdown=True),
        short("os-dist", "OS Version", system),
        short("ort-installation", "ONNX Runtime Installation", "Released Package", dropdown=True),
        short("ort-version", "ONNX Runtime Version or Commit ID", result.onnxruntime),
        short("inf-api", "ONNX Runtime API", "Python", dropdown=True),
        short("arch", "Architecture", "X64", dropdown=True),
        short("ep", "Execution Provider", "DirectML", dropdown=True),
        short(
            "ep-version",
            "Execution Provider Library Version",
            f"DirectML {result.first_bad or result.trials[0].value}",
        ),
    ]
    return Issue(f"[DirectML] {_title(result)}", result.headline, fields)


def _title(result: Result) -> str:
    fault = _FAULTS.get(result.fault or "", "")
    fix = f", good again in {result.fixed_in}" if result.fixed_in else ""
    if result.conclusion == "regression":
        names = result.suspects
        some = listed(names) if len(names) < 5 else f"{names[0]} to {names[-1]}"
        since = f"one of {some}" if len(names) > 1 else some
        return f"{fault} since {since} ({result.last_good} is good{fix})"
    return {
        "fixed": f"{fault} in {result.first_bad}{fix}",
        "never-worked": f"{fault} in every release that could be tested",
        "flaky": f"{fault} in some runs of {listed(result.counts)}",
        "no-fault": "No difference from the CPU in any release",
    }.get(result.conclusion, "An inconclusive search for a bad release")


def _description(runs: Sequence[Run], sharing: Sharing) -> Iterator[Block]:
    lead = runs[0]
    if len(runs) > 1:
        yield Points([f"{run.label}, {run.result.adapter}: {run.result.headline}" for run in runs])
        if any(run.answer.reference.inputs != lead.answer.reference.inputs for run in runs):
            yield Text("The runs had different inputs, so their errors can't be compared.")
    yield from _section("Releases", tables.releases(runs))
    yield Text("Max error is the largest finite difference from the CPU. x2 means two trials.")
    yield from explanation.blocks(lead, with_user_data=sharing is not Sharing.NOTHING)
    yield from _section("Trials without outputs", tables.failures(runs))
    yield from _section("Where the outputs are wrong", tables.places(runs))
    if sharing is not Sharing.NOTHING:
        yield from _section("Values of the worst elements", tables.values(lead))
    yield from _section("What changed at the boundary", tables.suspects(lead))
    labelled = [f"{run.label}: " * bool(run.label) + n for run in runs for n in run.result.notes]
    if labelled:
        yield from (Heading("Notes"), Points(labelled))
    yield from (Heading("Model"), Points(list(_model(lead))))
    yield from _section("Environment", tables.environments(runs))
    yield from _section("Each DLL, as loaded in the process", tables.loaded_dlls(runs))


def _section(heading: str, table: Table) -> list[Block]:
    return [Heading(heading), table] if table.rows else []


def _model(run: Run) -> Iterator[str]:
    outline, scrub = run.answer.outline, run.scrub
    opsets = ", ".join(f"{domain} {version}" for domain, version in outline.opsets.items())
    nodes = counted(sum(outline.operators.values()), "node")
    yield scrub(f"Graph {outline.name!r}: IR version {outline.ir_version}, opset {opsets}, {nodes}")
    yield "Operators: " + ", ".join(f"{op} {n}" for op, n in outline.operators.items())
    yield scrub(f"Inputs: {', '.join(outline.inputs) or 'none'}")
    outputs = [o for o in run.answer.outputs if o.number == 0]
    yield scrub("Outputs: " + ", ".join(f"{o.name!r} {o.dtype}{list(o.shape)}" for o in outputs))
    yield f"SHA-256: {run.result.model_sha256}"


def _steps(run: Run, sharing: Sharing) -> Iterator[Block]:
    result, names = run.result, input_names(run.answer)
    files = listed([MODEL_NAME, *names])
    small = [
        p.name for p in explanation.small_files(run, with_user_data=sharing is not Sharing.NOTHING)
    ]
    if small:
        whole = f" The whole case is {files}, for --model." if sharing is Sharing.ALL else ""
        yield Text(f"The attached report.zip holds {listed(small)}, which repro.py runs.{whole}")
    elif sharing is Sharing.ALL:
        yield Text(f"The attached report.zip holds {files}, and repro.py.")
    else:
        why = "are not included" if sharing is Sharing.NOTHING else "are too large to attach"
        yield Text(
            f"This can't be reproduced as it is: the model and its inputs {why}. The command "
            '"dmlbisect explain" looks for a small model with none of their data. With '
            f"{files} beside it, repro.py from report.zip runs as follows."
        )
    runtime, good = Version.parse(result.onnxruntime), result.last_good or result.fixed_in
    lines = [f"python repro.py --dll {v}/DirectML.dll" for v in (result.first_bad, good) if v]
    yield Code("\n".join([install_line(runtime), *(lines or ["python repro.py"])]))
    yield Text(
        "repro.py exits with 1 on the fault and 0 without it. That wheel exists for Python "
        f"3.{history.series_of(runtime).pythons[-1]}. Each DLL is "
        "bin/x64-win/DirectML.dll in that version of the NuGet package Microsoft.AI.DirectML."
    )
    outputs = run.explanation.small.outputs if small and run.explanation else run.answer.outputs
    if not all(output.limit_agrees for output in outputs):
        yield Text("The plain limits in repro.py don't give this run's verdict on every release.")
    yield Text("This repeats the search:")
    yield Code(repeat(run.answer, small[0], small[1:]) if small else result.next_command)
