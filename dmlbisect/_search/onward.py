"""What follows a search that found no cause: other GPUs, fixed shapes, and the other axes."""

from dataclasses import replace

from .._application.session_file import order_of
from .._application.session_options import SessionOptions
from .._env.providers import DIRECTML
from .._formats.verdict import Verdict
from .._judge.overflow import overflow_notes
from .._model.inputs.arrays import npz_bytes
from .._model.inputs.resize import free_sizes
from .._trial.adapter import distinct
from .._trial.log.answer import AnswerRecord
from .._trial.log.folder import FIRST_INPUTS, RunFolder
from .._util import files, listed
from .answer import DOES, Answer, PrivateNote
from .axes import AXES, axis_named
from .axes.adapter import AdapterAxis
from .axis import Axis
from .finding import Conclusion
from .options import RunOptions
from .search import Search
from .searching import searchable

_TO_COMMAND = (
    "If your program shows a fault that these trials don't, make it the trial with --command. "
    "For a slowdown, give --fault slow."
)
_TO_RUNTIME = "The same command with --axis ort looks at onnxruntime next."
_BY_THREADS = (
    "The model runs in one thread and fails in several, which is onnxruntime's affair more often "
    "than the DLL's. So its releases were searched. For the DLL's, give --axis directml."
)


def full_answer(search: Search) -> Answer:
    if search.reference and search.model_case.witness and order_of(search.model_case.model.path):
        search.settle(search.held())
        if with_others := search.together(search.judgements()):
            search = with_others.restarted(shares=False)
    if by_runtime := _search_for_threads(search):
        return _searched(by_runtime).with_notes(_BY_THREADS)
    answer = _searched(search)
    if search.shares and answer.conclusion is Conclusion.FLAKY:
        search.say("A fresh process disagrees with the shared one, so each trial gets its own.")
        answer = _searched(search.restarted(shares=False))
    return _with_next_axes(_with_fixed_dims(_with_other_gpus(answer)))


def _search_for_threads(search: Search) -> Search | None:
    """Return a search among runtimes, if the flags leave that open and only threads fail."""
    options = search.options
    named = options.good or options.bad or options.span or options.ort or options.places.dlls[1:]
    is_open = options.provider is DIRECTML and not (named or options.names_axis or search.is_native)
    if not (is_open and options.session.has_threads):
        return None
    search.attempt(search.held())
    if not search.outcomes[-1].failed_in_repeats:
        return None
    axis = axis_named("ort")
    return search.restarted(axis=axis, options=replace(options, axis=axis))


def _searched(search: Search) -> Answer:
    """Search, and name an fp16 overflow that no setup escapes."""
    answer = searchable(search.axis).search(search)
    done = answer.search
    if not (done.reference and answer.conclusion is Conclusion.NEVER_WORKED):
        return answer
    own = (each for each in done.outcomes if each.record.setup.size is None)
    wrong = [each for each in own if each.judgement.verdict is Verdict.WRONG][:1]
    return answer.with_notes(
        *(n for each in wrong for n in overflow_notes(done.runner, done.model_case, each))
    )


def _with_other_gpus(answer: Answer) -> Answer:
    """Try the good setup on the other GPUs, and make a failure there the answer."""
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


def _with_fixed_dims(answer: Answer) -> Answer:
    """Try the good setup with its free dimensions fixed, since only then is the graph fused."""
    search = answer.search
    cleared = answer.conclusion is Conclusion.NO_FAULT and search.options.fault is not Verdict.SLOW
    if not (cleared and search.reference and search.options.provider is DIRECTML):
        return answer
    case, sets = search.model_case, search.inputs.sets
    own = next(s for s, verdicts in search.verdicts().items() if Verdict.GOOD in verdicts)
    sizes = free_sizes(case.model, sets[0])
    if own.size is not None or not sizes.keys() - dict(own.own.free_dims).keys():
        return answer
    setup = replace(own, own=own.own.fixing(sizes))
    options = answer.again(session=setup.own)
    other = replace(search, outcomes=[*search.outcomes])
    if any(free_sizes(case.model, each) != sizes for each in sets):
        first = case.folder.path / FIRST_INPUTS
        files.write(first, npz_bytes(sets[0]))
        options = replace(options, inputs=(str(first),), shapes=(), seed=None)
        other = replace(search, outcomes=[], case=case.with_first_set())
    words = f"With {SessionOptions().fixing(sizes)} in the session"
    search.say(f"{words}, which lets DirectML fuse the graph:")
    if other.settle(setup) is not Verdict.GOOD:
        other.probe({setup: setup}).confirm([setup])
    trial = other.trials()[-1]
    answer = answer.with_fields(fixed_dims=sizes, fixed_dims_verdict=trial.verdict)
    if not (verdict := Verdict(trial.verdict)).is_failure:
        why = f" ({trial.reason})" if trial.reason else " too"
        return answer.with_notes(f"{words}, {setup.provider_name} is {trial.verdict}{why}.")
    more = f"But {words[0].lower()}{words[1:]}, the model {DOES[verdict]} on {setup.provider_name}."
    why = "DirectML fuses a graph only if its shapes are fixed, as many applications fix them."
    answer = replace(answer, sentence=f"{answer.sentence} {more}", next_step=options)
    return answer.with_notes(f"{why} The reason there: {trial.reason}.")


def _with_next_axes(answer: Answer) -> Answer:
    search = answer.search
    if answer.conclusion not in (Conclusion.NO_FAULT, Conclusion.NEVER_WORKED):
        return answer
    if not search.reference:
        is_left = not search.axis.varies_runtime
        return replace(answer, notes=(*answer.notes, _TO_RUNTIME)) if is_left else answer
    offered = (lead for usage in AXES for lead in searchable(axis_named(usage)).leads(answer))
    leads = [(what, o) for what, o in offered if not (o.problem() or _is_answered(search, o.axis))]
    # Where a good DLL stands in for the CPU, no other axis has a reference.
    leads = [] if search.reference.directml else leads
    notes: list[str | PrivateNote] = [
        PrivateNote(
            f"The next axis to try{', after that,' if n else ''} is {what}: {run.command_line()}"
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
