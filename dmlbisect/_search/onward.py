"""What follows a search that found no cause: the user's other GPUs, and then the other axes."""

from dataclasses import replace

from .._env.providers import DIRECTML
from .._judge.verdict import Verdict
from .._trial.adapter import distinct
from .._trial.log.answer import AnswerRecord
from .._trial.log.folder import RunFolder
from .._util.text import listed
from .answer import Answer, PrivateNote
from .axes import AXES, axis_named
from .axes.adapter import AdapterAxis
from .axis import Axis
from .finding import Conclusion
from .options import RunOptions
from .search import Search

_TO_COMMAND = (
    "If your program shows a fault that these trials don't, make it the trial with --command. "
    "For a slowdown, give --fault slow."
)
_TO_MODEL = "With the model itself, `dmlbisect run MODEL --axis ort` looks at onnxruntime next."


def with_other_gpus(answer: Answer) -> Answer:
    """If the setup that was good goes wrong on another GPU, make that the answer."""
    search, axis = answer.search, AdapterAxis("adapter")
    if not search.reference or search.axis.varies_gpu or search.options.fault is Verdict.SLOW:
        return answer
    if answer.conclusion is not Conclusion.NO_FAULT or len(distinct(search.adapters)) < 2:
        return answer
    # The first good setup is the user's own, since a search starts there.
    setup = next(s for s, verdicts in search.verdicts().items() if Verdict.GOOD in verdicts)
    found, index = axis.search(search.restarted(axis=axis), setup), str(setup.adapter.index)
    if found.finding.fault:
        return found.with_notes(f"On adapter {index} alone: {answer.headline}")
    each = {trial.adapter: trial.verdict for trial in found.trials if trial.value != index}
    words = listed(f"{verdict} on {name}" for name, verdict in each.items())
    return answer.with_notes(f"With {found.under}, it is {words}.")


def with_next_axes(answer: Answer) -> Answer:
    search = answer.search
    if answer.conclusion not in (Conclusion.NO_FAULT, Conclusion.NEVER_WORKED):
        return answer
    if not search.reference:
        return replace(answer, notes=(*answer.notes, _TO_MODEL))
    offered = (lead for usage in AXES for lead in axis_named(usage).leads(answer))
    leads = [(what, o) for what, o in offered if not (o.problem() or _is_answered(search, o.axis))]
    # Where a good DLL stands in for the CPU, no other axis has a reference.
    leads = [] if search.reference.directml else leads
    notes: list[str | PrivateNote] = [
        PrivateNote(
            f"The next axis to try{', after that,' * bool(n)} is {what}: {run.command_line()}"
        )
        for n, (what, run) in enumerate(leads)
    ]
    if answer.conclusion is Conclusion.NO_FAULT and search.options.provider is DIRECTML:
        notes.append(_TO_COMMAND)
    # A fault is to be explained first, and a close call or another kind of failure settled.
    pending = answer.finding.fault or isinstance(answer.next_step, RunOptions)
    step = leads[0][1] if leads and not pending else answer.next_step
    return replace(answer, notes=(*answer.notes, *notes), next_step=step)


def _is_answered(search: Search, axis: Axis) -> bool:
    case, options = search.model_case, replace(search.options, axis=axis)
    earlier = [r.result for r in case.folder.records if isinstance(r, AnswerRecord)]
    done = [result.axis for result in earlier if result.model_sha256 == case.model.sha256]
    usual = not options.out and RunFolder.has_result(
        options.usual_folder(case.model, search.inputs)
    )
    return usual or axis.name in (search.axis.name, *done)
