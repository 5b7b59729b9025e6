"""Trials as the user sees them."""

from collections import Counter
from collections.abc import Iterable, Sequence

from .._env.host.host import HostFacts
from .._formats.result import Trial
from .._judge.growth import growth_per_run
from .._judge.verdict import Outcome
from .._trial.raised import Raised
from .._util import Version
from .._worker.protocol import Report
from .axis import Axis


def trial_of(outcome: Outcome, axis: Axis, host: HostFacts, other_error: bool) -> Trial:
    record, judgement = outcome.record, outcome.judgement
    setup, timing = record.setup, record.timing
    report = record.ending.report if record.ending else Report()
    # If a foreign DLL got in, that is the one to show.
    dll = min(report.dlls, key=lambda loaded: loaded.sha256 == record.dll_sha256, default=None)
    found, accept, reject = judgement.differences.values(), judgement.accept, judgement.reject
    raised, runtime = Raised.by(report), next(iter(report.runtimes), None)
    return Trial(
        value=axis.value(setup),
        verdict=judgement.verdict.value,
        reason=judgement.reason,
        under=axis.under(setup),
        onnxruntime=setup.loaded_release or None,
        dll_version=dll.version if dll else None,
        dll_sha256=dll.sha256 if dll else None,
        dll_path=dll.path if dll else None,
        adapter=host.real_adapter or setup.adapter.name,
        vendor=setup.adapter.vendor if setup.adapter.vendor_id and not host.real_adapter else None,
        driver=setup.adapter.driver,
        provider_nodes=report.provider_nodes,
        cpu_nodes=len(report.cpu_ops),
        cpu_operators=tuple(dict.fromkeys(report.cpu_ops)),
        copies=report.copies,
        max_abs_error=_largest([difference.max_abs_error for difference in found]),
        relative_error=_largest([difference.relative_error for difference in found]),
        close=accept is not None,
        accept_atol=accept.atol if accept else None,
        reject_atol=reject.atol if reject else None,
        seconds=timing.seconds if timing else None,
        slowdown=timing.slowdown if timing else None,
        undecided=judgement.undecided,
        error_code=raised.code if raised else None,
        error_stage=raised.stage if raised else None,
        error_node=raised.node if raised else None,
        error_location=raised.location if raised else None,
        other_error=other_error,
        error_kind=raised.exhaustion if raised else None,
        runtime_path=(setup.library or runtime).path if runtime else None,
        runtime_sha256=runtime.sha256 if runtime else None,
        repeats=report.repeats,
        in_repeats=outcome.failed_in_repeats,
        memory_growth=growth_per_run([(runs, used) for runs, used, _ in report.memory]),
        gpu_memory_growth=growth_per_run([(runs, used) for runs, _, used in report.memory]),
    )


def reason_after(trial: Trial, earlier: Iterable[Trial], axis: Axis) -> str:
    """Return the trial's reason. An error is spelt out only for the first trial that has it."""
    same = (
        t for t in earlier if t.verdict == trial.verdict == "error" and t.reason == trial.reason
    )
    if first := next(same, None):
        return f"the same as {'before' if first.value == trial.value else axis.named(first)}"
    return trial.reason


def progress_line(trial: Trial, axis: Axis, times: int) -> str:
    """Return a trial's line of progress, which leaves the reason to the result."""
    return f"{axis.named(trial)}{', once more' if times > 1 else ''}: {trial.verdict}"


def error_size(error: float | None) -> str:
    return "-" if error is None else f"{error:.2g}"


def tally(trials: Sequence[Trial]) -> dict[str, int]:
    return dict(Counter(trial.verdict for trial in trials))


def verdict_summary(trials: Sequence[Trial]) -> str:
    return ", ".join(v + (f" x{n}" if n > 1 else "") for v, n in tally(trials).items())


def in_release_order(values: Iterable[str]) -> list[str]:
    """Sort and drop repeats. What is no release or number comes first, in its own order."""
    return sorted(dict.fromkeys(values), key=lambda text: Version.find(text) or Version(()))


def _largest(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return min(max(known), 1e308) if known else None  # JSON has no Infinity.
