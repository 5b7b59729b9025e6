"""Notes on trials and on the reference, which hold on every axis."""

from collections.abc import Iterator, Sequence

from ..._env.host.host import HostFacts
from ..._env.providers import DIRECTML, Provider
from ..._trial.log.records import ReferenceRecord
from ..._trial.log.result import Trial
from ..._util.text import counted, listed
from ..._util.version import Version
from .trials import named

NEXT_AXIS = "The next axis to try"
_PROGRAM = (
    "The verdicts are the command's. Whether DirectML did its work can't be seen from outside, "
    "so have it exit with 125 if it falls back to the CPU."
)


def trial_notes(trials: Sequence[Trial], axis: str) -> Iterator[str]:
    if close := [trial for trial in trials if trial.close]:
        accept = max(trial.accept_atol or 0 for trial in close)
        reject = min(trial.reject_atol or 0 for trial in close)
        yield (
            f"Close call on {listed(dict.fromkeys(named(trial, axis) for trial in close))}: the "
            "difference is above the noise, and not plainly wrong. To settle it, give "
            f"--rtol 0 --atol {accept:g} to accept it, or --rtol 0 --atol {reject:g} to reject it."
        )
    if shared := [trial for trial in trials if trial.provider_nodes and trial.cpu_nodes]:
        most = max(shared, key=lambda trial: trial.cpu_nodes)
        yield (
            f"onnxruntime put up to {counted(most.cpu_nodes, 'node')} on the CPU "
            f"({', '.join(most.cpu_operators)}). The verdicts say nothing of those."
        )
    if unseen := [
        t for t in trials if axis == "directml" and t.verdict != "untestable" and not t.dll_path
    ]:
        yield (
            "The command's processes could not be looked into, so there is no proof of which DLL "
            f"they loaded for {listed(dict.fromkeys(trial.value for trial in unseen))}."
        )


def reference_notes(reference: ReferenceRecord | None, host: HostFacts) -> Iterator[str]:
    if reference is None:
        yield _PROGRAM
    for name, why in reference.refused.items() if reference else ():
        yield f"The output {name!r} was not judged: it {why}."
    yield from _of_reference(reference) if reference else ()
    if host.caveat:
        yield host.caveat


def _of_reference(reference: ReferenceRecord) -> Iterator[str]:
    if reference.directml:
        yield (
            "The CPU lacks an operator of the model, so the reference is what DirectML "
            f"{reference.directml} gives with onnxruntime {reference.onnxruntime}. Where the "
            "answer says the CPU, it means that. A fault that this release has too can't be seen."
        )
    if reference.optimisation:
        yield "The CPU ran without optimisations, since with them it fails or is unsteady."
    if reference.fixed_random:
        yield (
            "A few nodes were added, so that both sides got the same values from random nodes such "
            f"as the {reference.fixed_random[0]}."
        )
    if reference.noise_problem:
        yield (
            "The model's noise could not be measured, so its limits come from its precision: "
            f"with rounding errors added, onnxruntime {reference.noise_problem}"
        )


def install_line(wheel: Version, provider: Provider = DIRECTML) -> str:
    """For any shell. Wheels before 1.19 need NumPy 1, and most don't say so."""
    numpy = ' "numpy<2"' if wheel < Version.parse("1.19") else ""
    return f"pip install {provider.package}=={wheel}{numpy}"
