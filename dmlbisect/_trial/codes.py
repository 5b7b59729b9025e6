"""Describes HRESULTs and exit codes in words."""

import re
import signal

_HRESULTS = {
    "80004001": "not implemented",
    "80004002": "no such interface",
    "80004003": "invalid pointer",
    "80004005": "unspecified failure",
    "8000FFFF": "unexpected failure",
    "80070005": "access denied",
    "8007000E": "out of memory",
    "80070057": "invalid argument",
    "8007007E": "a DLL was not found",
    "8007007F": "a DLL lacks a function",
    "8007023E": "unhandled exception",
    "887A0001": "invalid call",
    "887A0002": "not found",
    "887A0004": "unsupported",
    "887A0005": "device removed",
    "887A0006": "device hung",
    "887A0007": "device reset",
    "887A0020": "driver internal error",
    "887A002D": "the debug layer is not installed",
    "C0262002": "invalid display adapter",
}
GPU_RESETS = ("887A0005", "887A0006", "887A0007", "887A0020")
NO_MEMORY = "8007000E"
_EXITS = {
    0x80000003: "breakpoint",
    0xC0000005: "access violation",
    0xC0000017: "out of memory",
    0xC000001D: "illegal instruction",
    0xC000007B: "a DLL is for another architecture",
    0xC0000094: "division by zero",
    0xC00000FD: "stack overflow",
    0xC0000135: "a DLL was not found",
    0xC0000139: "a DLL lacks a function",
    0xC000013A: "Ctrl-C",
    0xC0000142: "a DLL failed to initialise",
    0xC0000374: "heap corruption",
    0xC0000409: "fail-fast or abort",
    0xC06D007E: "a delay-loaded DLL was not found",
    0xC06D007F: "a delay-loaded DLL lacks a function",
    0xE0434352: "unhandled .NET exception",
    0xE06D7363: "unhandled C++ exception",
}


def hresult(error: str) -> str | None:
    """Find the HRESULT in an error by its digits, since Windows translates the text around it."""
    pairs = re.findall(r"(?:\b([8C][0-9A-F]{7})|0[xX]([8Cc][0-9A-Fa-f]{7}))\b(?!:)", error)
    codes = ["".join(pair).upper() for pair in pairs]
    return next((code for code in codes if code in _HRESULTS), codes[-1] if codes else None)


def named_hresult(error: str) -> str | None:
    code = hresult(error)
    return f"{code} ({_HRESULTS[code]})" if code in _HRESULTS else None


def named_exit(code: int) -> str:
    if -signal.NSIG < code < 0:
        return f"signal {-code} ({signal.strsignal(-code)})"
    if 0 <= code < 256:
        return f"exit code {code}"
    code &= 0xFFFFFFFF
    words = _EXITS.get(code) or _HRESULTS.get(f"{code:08X}")
    return f"exit code {code:08X}" + (f" ({words})" if words else "")
