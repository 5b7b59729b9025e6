"""Notes on trials and on the reference, which hold on every axis."""

from collections.abc import Iterator, Sequence

from .._application.session_options import SessionOptions
from .._formats.result import Trial
from .._judge.judgement import notes_of
from .._judge.verdict import Outcome
from .._search.axis import Axis
from .._search.testbed import Testbed
from .._trial.log.records import ReferenceRecord
from .._trial.runner import UNOPTIMISED
from .._util import counted, listed
from .running import running_notes

_PROGRAM = (
    "The verdicts are the command's. Whether DirectML did its work can't be seen from outside, "
    "so have it exit with 125 if it falls back to the CPU."
)


def general_notes(
    bed: Testbed, outcomes: Sequence[Outcome], trials: Sequence[Trial]
) -> Iterator[str]:
    yield from bed.inputs.notes
    yield from session_notes(bed.options.session)
    yield from notes_of(outcome.judgement for outcome in outcomes)
    yield from _of_trials(trials, bed.axis)
    yield from running_notes(trials, bed.options.session)
    yield from reference_notes(bed.reference) if bed.reference else _of_program(trials)
    yield from filter(None, [bed.space.host_facts.caveat])


def session_notes(options: SessionOptions) -> Iterator[str]:
    if options:
        yield f"The provider's sessions had {options}."


def _of_trials(trials: Sequence[Trial], axis: Axis) -> Iterator[str]:
    if close := [trial for trial in trials if trial.close]:
        accept = max(trial.accept_atol or 0 for trial in close)
        reject = min(trial.reject_atol or 0 for trial in close)
        yield (
            f"Close call on {listed(dict.fromkeys(map(axis.named, close)))}: the "
            "difference is above the noise, and not plainly wrong. To settle it, give "
            f"--rtol 0 --atol {accept:g} to accept it, or --rtol 0 --atol {reject:g} to reject it."
        )
    if shared := [trial for trial in trials if trial.provider_nodes and trial.cpu_nodes]:
        most = max(shared, key=lambda trial: trial.cpu_nodes)
        yield (
            f"onnxruntime put up to {counted(most.cpu_nodes, 'node')} on the CPU "
            f"({', '.join(most.cpu_operators)}). The verdicts say nothing of those."
        )


def _of_program(trials: Sequence[Trial]) -> Iterator[str]:
    yield _PROGRAM
    if unseen := [t for t in trials if t.verdict != "untestable" and not t.dll_path]:
        yield (
            "The command's processes could not be looked into, so there is no proof of which DLL "
            f"they loaded for {listed(dict.fromkeys(trial.value for trial in unseen))}."
        )


def reference_notes(reference: ReferenceRecord) -> Iterator[str]:
    for name, why in reference.refused.items():
        yield f"The output {name!r} was not judged: it {why}."
    if reference.directml:
        yield (
            "The CPU lacks an operator of the model, so the reference is what DirectML "
            f"{reference.directml} gives with onnxruntime {reference.onnxruntime}. Where the "
            "answer says the CPU, it means that. A fault that this release has too can't be seen."
        )
    if reference.optimisation:
        how = "without" if reference.optimisation == UNOPTIMISED else "with only the basic"
        yield f"The CPU ran {how} optimisations, since with all of them it fails or is unsteady."
    if reference.fixed_random:
        yield (
            "A few nodes were added, so that both sides got the same values from random nodes such "
            f"as the {reference.fixed_random[0]}."
        )
    if reference.exact_products:
        yield (
            "The reference is not what your own CPU run gives: its 8-bit products were computed "
            "exactly, and not fused. With onnxruntime's defaults, a CPU may round them further, "
            "and one without VNNI overflows."
        )
    if reference.blank:
        yield "To judge the model, give --inputs on which its outputs vary, such as real ones."
