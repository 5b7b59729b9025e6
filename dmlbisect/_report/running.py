"""Notes on how a model ran: on whose runtime, in which threads, and with how much memory."""

from collections.abc import Iterator, Sequence
from pathlib import PureWindowsPath

from .._application.session_options import SHARED, SessionOptions
from .._formats.result import Trial
from .._trial.raised import DEVICE_REMOVED, OUT_OF_MEMORY
from .._util import counted
from .._util.text import size

_STAGES = {
    "device": "before the model was loaded",
    "session": "while the session was made",
    "run": "during a run",
    "repeats": "during the repeats",
}
_EXHAUSTIONS = {
    DEVICE_REMOVED: "The device was removed {where}. Windows does that when one job holds the GPU "
    "for over two seconds, or when the driver fails.",
    OUT_OF_MEMORY: "Memory ran out {where}.",
}
_FORBIDDEN = (
    "onnxruntime forbids two runs at once on one DirectML session. Whatever the verdict, have the "
    "threads take turns."
)


def running_notes(trials: Sequence[Trial], options: SessionOptions) -> Iterator[str]:
    own = {
        (t.runtime_path, t.runtime_sha256): t for t in trials if t.runtime_path and t.provider_nodes
    }
    for trial in own.values():
        yield (
            f"onnxruntime {trial.onnxruntime} was your own "
            f"{PureWindowsPath(trial.runtime_path or '').name}, SHA-256 {trial.runtime_sha256}."
        )
    if options.has_threads and options.sessions == SHARED and not options.lock:
        yield _FORBIDDEN
    if options.together:
        yield "The program's other models are in neither the report nor repro.py."
    yield from _counts(trials)
    yield from _growth(trials)
    for trial in {t.error_kind: t for t in reversed(trials) if t.error_kind}.values():
        where = _STAGES.get(trial.error_stage or "", "at the start")
        if node := trial.error_node:
            where += ", in a fused graph" if "DmlFusedNode" in node else f", in the node {node!r}"
        yield _EXHAUSTIONS[str(trial.error_kind)].format(where=where)


def _counts(trials: Sequence[Trial]) -> Iterator[str]:
    bad = {trial.value for trial in trials if trial.in_repeats}
    if there := [trial for trial in trials if trial.value in bad]:
        failed = sum(trial.in_repeats for trial in there)
        yield (
            f"The fault comes by chance. Where it was seen, it came in {failed} of "
            f"{counted(len(there), 'trial')}."
        )
    if good := [t.repeats for t in trials if t.verdict == "good" and t.repeats]:
        least = "" if min(good) == max(good) else "at least "
        yield (
            f"A good trial rests on {least}{counted(min(good), 'repeat')}, so a rarer fault can be "
            "missed. For more, give --repeat."
        )


def _growth(trials: Sequence[Trial]) -> Iterator[str]:
    for whose, rates in (
        ("process's", [trial.memory_growth for trial in trials]),
        ("GPU's", [trial.gpu_memory_growth for trial in trials]),
    ):
        if rate := max(filter(None, rates), default=None):
            yield f"The {whose} memory kept growing to the end, by about {size(rate)} for each run."
