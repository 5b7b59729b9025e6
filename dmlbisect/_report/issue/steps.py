"""The part of a report that says how to see the fault again."""

from collections.abc import Iterator
from enum import Enum

from ..._env import history
from ..._env.providers import DIRECTML, install_line
from ..._trial.setup import Setup
from ..._util import Version, listed
from ..._util.text import command_line, flag_words
from ..run import MODEL_NAME, ReportedRun, input_names, repeat
from . import explanation
from .blocks import Block, Code, Text


class Sharing(Enum):
    NOTHING = "nothing"  # No part of the model, its inputs or its outputs is shared.
    VALUES = "values"  # The model and inputs were asked for, and don't fit in the zip.
    ALL = "all"


def steps(run: ReportedRun, sharing: Sharing) -> Iterator[Block]:
    if run.answer.asked.command:
        yield Text(
            "The trials ran the reporter's own program, which is not included. With it as COMMAND, "
            "this repeats the search:"
        )
        yield Code(run.result.next_command)
        return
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
    sides = [side.setup for side in (run.answer.shown, run.answer.good) if side]
    converted = bool(result.converted_model and run.answer.good and not small)
    if converted:
        yield Text(
            f"{result.under} does not load {MODEL_NAME}. The run folder has a conversion that is "
            f"equal on the CPU, {result.converted_model}."
        )
    yield Code("\n".join(_lines(run, sides, result.converted_model if converted else None)))
    yield Text(" ".join(_remarks(run, sides)))
    outputs = run.explanation.small.outputs if small and run.explanation else run.answer.outputs
    if not all(output.limit_agrees for output in outputs):
        yield Text("The plain limits in repro.py don't give this run's verdict on every release.")
    yield Text("This repeats the search:")
    small = [] if run.answer.setup.size else small  # The small model has lost the dimension's name.
    yield Code(repeat(run.answer, small[0], small[1:], run.scrub) if small else result.next_command)


def _lines(run: ReportedRun, sides: list[Setup], model: str | None) -> Iterator[str]:
    """Yield the lines for the bad side, and then those for the good one."""
    answer, installed, tried = run.answer, None, [trial.setup for trial in run.answer.trials]
    trusted = answer.reference.directml
    for setup in [side for side in sides if side.size == sides[0].size] or [answer.setup]:
        if installed != (installed := setup.onnxruntime):
            yield install_line(Version.parse(installed), run.provider)
        flags: list[tuple[str, object]] = [
            ("--model", model),
            ("--good-dll", trusted and f"{trusted}/DirectML.dll"),
            ("--dll", f"{setup.directml}/DirectML.dll" if setup.directml and sides else None),
            ("--adapter", setup.adapter.index if run.axis.varies_gpu else None),
            (
                "--settings",
                setup.session_name if len({s.session_name for s in tried}) > 1 else None,
            ),
        ]
        yield command_line(["python", "repro.py", *flag_words(flags)], windows=True)


def _remarks(run: ReportedRun, sides: list[Setup]) -> Iterator[str]:
    if run.result.fault == "slow":
        yield "repro.py prints the time of one run. Compare the two."
    else:
        yield "repro.py exits with 1 on the fault and 0 without it."
    if run.provider is DIRECTML:
        oldest = min(Version.parse(setup.onnxruntime) for setup in sides or [run.answer.setup])
        python = history.series_of(oldest).pythons[-1]
        yield f"onnxruntime {oldest} needs Python 3.{python} or older."
        yield "Each DLL is bin/x64-win/DirectML.dll in that version of the NuGet package"
        yield "Microsoft.AI.DirectML."
