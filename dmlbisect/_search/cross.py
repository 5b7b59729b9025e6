"""Blames the DLL or the runtime, from trials that cross those of a good and a bad wheel."""

from dataclasses import dataclass

from .._formats.verdict import Verdict


@dataclass(frozen=True)
class Blame:
    culprit: str  # "directml", "onnxruntime" or "both"
    words: str
    # Whether to hold the other part at the bad wheel's version, while this one is bisected.
    dll_under_new: bool = False
    runtime_under_new: bool = False


def blame(fault: Verdict, new_dll_alone: Verdict, new_runtime_alone: Verdict) -> Blame | None:
    """Name the part at fault, from the good wheel's verdicts with each part of the bad one."""
    dll, runtime = (
        True if verdict is fault else False if verdict is Verdict.GOOD else None
        for verdict in (new_dll_alone, new_runtime_alone)
    )
    match dll, runtime:
        case True, True:
            return Blame("both", "Both are at fault, each on its own")
        case False, False:
            return Blame("both", "Both are at fault, and only together", True, True)
        case (True, _) | (None, False):
            return Blame("directml", "The DLL is at fault", dll_under_new=dll is None)
        case (_, True) | (False, None):
            return Blame("onnxruntime", "onnxruntime is at fault", runtime_under_new=not runtime)
    return None
