"""Trials as the user sees them."""

from collections import Counter
from collections.abc import Iterable, Sequence

from .._core.version import Version
from .._judge.verdict import Judgement, Measured
from .._log.records import TrialRecord
from .._log.result import Trial
from .._worker.protocol import Report


def trial_of(record: TrialRecord, measured: Measured, judgement: Judgement, adapter: str) -> Trial:
    report = record.ending.report if record.ending else Report()
    # If a foreign DLL got in, that is the one to show.
    dll = min(report.dlls, key=lambda loaded: loaded.sha256 == record.dll_sha256, default=None)
    found, close = measured.differences.values(), judgement.close
    return Trial(
        value=record.value,
        verdict=judgement.verdict.value,
        reason=judgement.reason,
        onnxruntime=record.onnxruntime,
        dll_version=dll.version if dll else None,
        dll_sha256=dll.sha256 if dll else None,
        dll_path=dll.path if dll else None,
        adapter=adapter,
        driver=record.adapter.driver,
        provider_nodes=report.provider_nodes,
        cpu_nodes=len(report.cpu_ops),
        cpu_operators=tuple(dict.fromkeys(report.cpu_ops)),
        max_abs_error=_largest([difference.max_abs_error for difference in found]),
        relative_error=_largest([difference.relative_error for difference in found]),
        close=close is not None,
        accept_atol=close.accept.atol if close else None,
        reject_atol=close.reject.atol if close else None,
    )


def progress_line(trial: Trial) -> str:
    detail = trial.reason or f"off by up to {error_size(trial.max_abs_error)}"
    return f"DirectML {trial.value}: {trial.verdict}, {detail}"


def error_size(error: float | None) -> str:
    return "-" if error is None else f"{error:.2g}"


def tally(trials: Sequence[Trial]) -> dict[str, int]:
    return dict(Counter(trial.verdict for trial in trials))


def verdict_summary(trials: Sequence[Trial]) -> str:
    return ", ".join(v + (f" x{n}" if n > 1 else "") for v, n in tally(trials).items())


def in_release_order(values: Iterable[str]) -> list[str]:
    """Without repeats. Files that are no release come first."""
    return sorted(dict.fromkeys(values), key=lambda text: Version.find(text) or Version(()))


def _largest(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return min(max(known), 1e308) if known else None  # JSON has no Infinity
