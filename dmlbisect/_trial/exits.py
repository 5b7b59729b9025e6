"""Judges the user's own program by its exit code, as `git bisect run` does."""

from .._formats.verdict import Verdict
from .codes import hresult, named_exit, named_hresult
from .evidence import Ending, foreign_cause, how_it_failed, last_words

_SKIP = 125
_NO_DEVICE = ("887A0002", "887A0004", "80004001", "80004002", "C0262002")
_CRASHES = range(0x80000000, 0xFFFFFF00)  # higher exit codes are small negative numbers


def asks_to_stop(code: int | None) -> bool:
    return code is not None and code > 127 and code not in _CRASHES


def examine_program(ending: Ending, sha256: str, runtime: str | None = None) -> tuple[Verdict, str]:
    """Judge a run that had to load the DirectML.dll `sha256`, and perhaps the file `runtime`."""
    report, code = ending.report, ending.report.program_exit
    if foreign := foreign_cause(ending, sha256):
        return Verdict.UNTESTABLE, foreign
    if code is None and (ending.exit_code is not None or report.stage != "run"):
        return Verdict.UNTESTABLE, f"the command could not be run: it {how_it_failed(ending)}"
    how = how_it_failed(ending) if code is None else f"ended with {named_exit(code)}"
    how += last_words(ending) if code else ""
    if report.fell_back:
        if (raised := named_hresult(report.error)) and hresult(report.error) not in _NO_DEVICE:
            return Verdict.ERROR, f"raised {raised}, and onnxruntime fell back to the CPU"
        return Verdict.UNTESTABLE, f"onnxruntime fell back to the CPU: {report.error}"
    if not (report.dlls or report.unseen):
        return Verdict.UNTESTABLE, f"no DirectML.dll was seen in the command, which {how}"
    if runtime and not report.unseen and {dll.sha256 for dll in report.runtimes} != {runtime}:
        return (
            Verdict.UNTESTABLE,
            f"that onnxruntime was not the one seen in the command, which {how}",
        )
    if code is None:
        return Verdict.HANG, how
    if code == 0:
        return Verdict.GOOD, ""
    if code == _SKIP or asks_to_stop(code):
        return Verdict.UNTESTABLE, how
    if code in _CRASHES:
        return Verdict.CRASH, how
    if hresult(ending.last_words) in _NO_DEVICE:
        return Verdict.UNTESTABLE, how
    raised = named_hresult(ending.last_words)
    return (Verdict.ERROR, f"raised {raised}") if raised else (Verdict.WRONG, how)
