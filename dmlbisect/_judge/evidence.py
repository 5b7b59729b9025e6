"""Decides whether a trial shows anything of the DLL that was asked for, and how it ended."""

import re
from dataclasses import dataclass
from enum import Enum

from .._core.text import one_line
from .._worker.protocol import Adapter, Report


class Verdict(Enum):
    GOOD = "good"
    WRONG = "wrong"
    ERROR = "error"
    CRASH = "crash"
    HANG = "hang"
    UNTESTABLE = "untestable"

    @property
    def is_failure(self) -> bool:
        return self not in (Verdict.GOOD, Verdict.UNTESTABLE)


_HRESULTS = {
    "80004001": "not implemented",
    "80004005": "unspecified failure",
    "8007000E": "out of memory",
    "80070057": "invalid argument",
    "887A0004": "unsupported",
    "887A0005": "device removed",
    "887A0006": "device hung",
    "887A0007": "device reset",
    "887A0020": "driver internal error",
}
GPU_RESETS = ("887A0005", "887A0006", "887A0007")


@dataclass(frozen=True)
class Ending:
    """How a worker's process ended."""

    report: Report
    exit_code: int | None  # None: it passed its time limit
    timeout: float
    host_limit: str = ""  # the limit of the host that it met, if any
    last_words: str = ""  # the end of its log, if it died


def hresult(error: str) -> str | None:
    """Found by its digits, since the words around it are in the language of Windows."""
    codes = re.findall(r"(?:\b|0[xX])([8C][0-9A-F]{7})\b(?!:)", error)
    return next((code for code in codes if code in _HRESULTS), codes[-1] if codes else None)


def examine(ending: Ending, sha256: str, adapter: Adapter) -> tuple[Verdict, str] | None:
    """The verdict and its reason, or None if it is for the outputs to decide."""
    report = ending.report
    if lack := lack_of_evidence(ending, sha256, adapter):
        return Verdict.UNTESTABLE, lack
    if report.error:
        return Verdict.ERROR, how_it_failed(ending)
    if report.stage != "done":
        return Verdict.HANG if ending.exit_code is None else Verdict.CRASH, how_it_failed(ending)
    if not report.provider_nodes:
        return Verdict.UNTESTABLE, "no node ran on DirectML; the CPU did all the work"
    return None


def lack_of_evidence(ending: Ending, sha256: str, adapter: Adapter) -> str | None:
    """Why it is not shown that this DLL, and no other, made a device on this adapter."""
    report = ending.report
    if ending.host_limit:
        return f"a limit of the host: {ending.host_limit}"
    if others := [dll for dll in report.dlls if dll.sha256 != sha256]:
        other = f"{others[0].version or 'no version'}, {others[0].path}"
        return f"another DirectML.dll was loaded ({other})"
    if report.fell_back:
        return f"onnxruntime fell back to the CPU: {report.error}"
    if report.stage in ("start", "device"):
        what = "the DLL did not load" if report.stage == "start" else "DirectML made no device"
        what = "DirectML had not started" if ending.exit_code is None else what
        return f"{what}: {how_it_failed(ending)}"
    if not report.dlls:
        return "no DirectML.dll was loaded"
    if adapter.identity not in [seen.identity for seen in report.adapters]:
        return f"adapter {adapter.index} or its driver changed during the run"
    return None


def how_it_failed(ending: Ending) -> str:
    if error := ending.report.error:
        if (code := hresult(error)) and code in _HRESULTS:
            return f"raised {code} ({_HRESULTS[code]})"
        return f"raised: {one_line(error, 300)}"
    if ending.exit_code is None:
        return f"passed the time limit of {ending.timeout:.3g} s (--timeout)"
    code_text = (
        f"{ending.exit_code & 0xFFFFFFFF:08X}" if ending.exit_code > 255 else ending.exit_code
    )
    return f"died with exit code {code_text}" + (ending.last_words and f": {ending.last_words}")
