"""No dead ends: the user's other GPUs before "no fault", and then the axes that are left."""

from collections.abc import Iterator
from dataclasses import replace

from ..._env.providers import DIRECTML
from ..._judge.verdict import Verdict
from ..._model.inputs.resize import free_sizes
from ..._report.words.remarks import NEXT_AXIS
from ..._trial.adapter import distinct
from ..._trial.lab import Lab
from ..._trial.log.answer import AnswerRecord
from ..._trial.log.folder import RunFolder
from ..._trial.log.result import Result
from ..._trial.trial import ModelRig
from ..._util.text import command_line, flag_words, listed, without_flags
from ..start import Study, default_folder
from .unordered import sweep_adapters

_TO_COMMAND = (
    "If your program shows a fault that these trials don't, make it the trial with --command. "
    "For a slowdown, give --fault slow."
)


def with_other_gpus(study: Study, result: Result) -> tuple[Study, Result]:
    """If the setup that was good goes wrong on another GPU, that is the answer."""
    lab, bench = study.lab, study.bench
    if not bench or result.axis == "adapter" or study.options.fault is Verdict.SLOW:
        return study, result
    if result.conclusion != "no-fault" or len(distinct(bench.adapters)) < 2:
        return study, result
    # A search tries the user's own first.
    setup = next(s for s, verdicts in lab.verdicts().items() if Verdict.GOOD in verdicts)
    other = replace(study, lab=Lab(lab.space, lab.folder, ModelRig(bench), lab.catalog, "adapter"))
    found = sweep_adapters(other, setup)
    if found.fault:
        note = f"On adapter {setup.adapter.index} alone: {result.headline}"
        return other, replace(found, notes=(note, *found.notes))
    each = {t.adapter: t.verdict for t in found.trials if t.value != str(setup.adapter.index)}
    words = listed(f"{verdict} on {name}" for name, verdict in each.items())
    return study, replace(result, notes=(f"With {found.under}, it is {words}.", *result.notes))


def with_next_axes(study: Study, result: Result) -> Result:
    if result.conclusion not in ("no-fault", "never-worked"):
        return result
    if study.bench is None:
        note = "With the model itself, `dmlbisect run MODEL --axis ort` looks at onnxruntime next."
        return replace(result, notes=(*result.notes, note))
    steps = [(what, command_line(["dmlbisect", *words])) for what, words in _steps(study, result)]
    notes = [
        f"{NEXT_AXIS}{', after that,' * bool(n)} is {s[0]}: {s[1]}" for n, s in enumerate(steps)
    ]
    if result.conclusion == "no-fault" and study.options.provider is DIRECTML:
        notes.append(_TO_COMMAND)
    # A fault is to be explained first, and a close call or another kind of failure settled.
    pending = result.fault or result.next_command.startswith("dmlbisect run")
    line = steps[0][1] if steps and not pending else result.next_command
    return replace(result, notes=(*result.notes, *notes), next_command=line)


def _steps(study: Study, result: Result) -> Iterator[tuple[str, list[str]]]:
    options, bench, failing = study.options, study.model_bench, result.conclusion == "never-worked"
    if options.provider is not DIRECTML:
        return
    # The other axes try one DLL, so with several --dll the command has to choose.
    given, several = study.releases.given, len(options.places.dlls) > 1
    chosen = options.dml or study.releases.own or max(given, default=None)
    held: list[tuple[str, object]] = [("--dml", chosen if several else options.dml)]
    axes: dict[str, tuple[str, list[tuple[str, object]]]] = {"directml": ("the DLL", [])}
    axes |= {"ort": ("onnxruntime's releases", held if several else [])}
    if failing and len(distinct(bench.adapters)) > 1:
        axes["adapter"] = "your other GPUs", [*held]
    sizes = (
        free_sizes(bench.model, study.inputs.sets[0]) if options.fault is not Verdict.SLOW else {}
    )
    for name, size in sizes.items():
        if size > (1 if failing else 0) and name.isprintable():
            span = f"1:{size if failing else max(4 * size, 64)}"
            axes[f"dim:{name}"] = f"other sizes of {name!r}", [("--range", span), *held]
    fault = [("--fault", options.fault.value if options.fault else result.fault)]
    for axis, (what, flags) in axes.items():
        if axis not in (result.axis, *_answered(study)) and not _has_result(study, axis):
            words = without_flags(options.words(), "--ort") if axis == "ort" else options.words()
            yield what, ["run", *words, *flag_words([("--axis", axis), *flags, *fault])]


def _answered(study: Study) -> list[str]:
    """The axes that this run folder has an answer for."""
    subject = study.model_bench.reference.model_sha256
    answers = [r for r in study.lab.folder.records if isinstance(r, AnswerRecord)]
    return [answer.result.axis for answer in answers if answer.result.model_sha256 == subject]


def _has_result(study: Study, axis: str) -> bool:
    folder = default_folder(
        replace(study.options, axis=axis), study.model_bench.model, study.inputs
    )
    return not study.options.out and RunFolder.has_result(folder)
