"""Decides whether a trial shows anything of the DLL that was asked for, and how it ended."""

from dataclasses import dataclass

from .._env.providers import PROVIDERS
from .._formats.verdict import Verdict
from .._util import Version, counted
from .._util.text import one_line
from .._worker.protocol import Report
from .codes import named_exit
from .raised import Raised
from .setup import Setup


@dataclass(frozen=True)
class Ending:
    """How a worker's process ended."""

    report: Report
    exit_code: int | None  # None if the worker passed its time limit
    timeout: float
    host_limit: str = ""  # the limit of the host that it met, if any
    last_words: str = ""  # the end of its log, if it died

    @property
    def raised(self) -> Raised | None:
        return Raised.by(self.report)

    @property
    def died(self) -> bool:
        """Tell whether the worker crashed or hung, which may not happen again."""
        return self.report.stage != "done" and not self.report.error


def examine(ending: Ending, setup: Setup, sha256: str | None) -> tuple[Verdict, str] | None:
    """Return a verdict and its reason, or None if the outputs have to decide."""
    report, provider = ending.report, PROVIDERS[setup.provider].name
    if lack := lack_of_evidence(ending, setup, sha256):
        return Verdict.UNTESTABLE, lack
    if report.error:
        return Verdict.ERROR, how_it_failed(ending)
    if report.stage != "done":
        return Verdict.HANG if ending.exit_code is None else Verdict.CRASH, how_it_failed(ending)
    if not report.provider_nodes:
        return Verdict.UNTESTABLE, f"no node ran on {provider}; the CPU did all the work"
    return None


def lack_of_evidence(ending: Ending, setup: Setup, sha256: str | None) -> str | None:
    """Say why it is not shown that the DLL `sha256`, and no other, made a device on the adapter."""
    report, adapter = ending.report, setup.adapter
    provider = PROVIDERS[setup.provider].name
    if foreign := foreign_cause(ending, sha256):
        return foreign
    if report.fell_back:
        return f"onnxruntime fell back to the CPU: {report.error}"
    if report.cannot_feed:
        return one_line(report.error)
    if report.stage in ("start", "device"):
        what = f"{provider} made no device"
        if ending.exit_code is None:
            what = f"{provider} had not started"
        elif report.stage == "start":
            what = f"{'the DLL' if sha256 else 'onnxruntime'} did not load"
        return f"{what}: {how_it_failed(ending)}"
    if own := setup.library:
        if [dll.sha256 for dll in report.runtimes] != [own.sha256]:
            return f"another onnxruntime than {own.path} was loaded ({report.onnxruntime})"
    elif setup.onnxruntime and Version.of_wheel(report.onnxruntime) != setup.runtime:
        return f"another onnxruntime was loaded ({report.onnxruntime})"
    if sha256 is None:
        return None
    if not report.dlls:
        return "no DirectML.dll was loaded"
    if adapter.identity not in [seen.identity for seen in report.adapters]:
        return f"adapter {adapter.index} or its driver changed during the run"
    return None


def foreign_cause(ending: Ending, sha256: str | None) -> str | None:
    """Name a limit of the host, or another DLL, that keeps a trial from being about its DLL."""
    if ending.host_limit:
        return f"a limit of the host: {ending.host_limit}"
    if others := [dll for dll in ending.report.dlls if dll.sha256 != sha256]:
        other = f"{others[0].version or 'no version'}, {others[0].path}"
        return f"another DirectML.dll was loaded ({other})"
    return None


def how_it_failed(ending: Ending) -> str:
    if (report := ending.report).stage == "repeats":
        done = f", after {counted(report.repeats, 'run')}" if report.repeats else ""
        return f"ran when first tried, and in its repeats {_how(ending)}{done}"
    return _how(ending)


def _how(ending: Ending) -> str:
    if raised := ending.raised:
        return str(raised)
    if ending.exit_code is None:
        if ending.report.stage == "session" and ending.report.adapters:
            return (
                f"made no session in the time limit of {ending.timeout:.3g} s (--session-timeout)"
            )
        return f"passed the time limit of {ending.timeout:.3g} s (--timeout)"
    return f"died with {named_exit(ending.exit_code)}{last_words(ending)}"


def last_words(ending: Ending) -> str:
    return ending.last_words and f": {ending.last_words}"
