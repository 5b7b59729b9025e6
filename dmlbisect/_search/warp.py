"""Asks Windows' software device whether a failure is the driver's."""

import time
from contextlib import suppress
from dataclasses import replace

from .._formats.verdict import Verdict
from .._judge.verdict import verdict_on
from .._trial.adapter import warp_among
from .._trial.setup import Setup
from .._util import OutOfTime
from .testbed import Testbed

_MOST_SECONDS = 60


def opinion_of_warp(bed: Testbed, bad: Setup) -> str | None:
    """Return a sentence, if there is such a device, and it comes to a verdict in time."""
    if not (warp := warp_among(bed.adapters)) or bad.adapter.software or bad.own.has_repeats:
        return None
    with suppress(OutOfTime), bed.runner.until(time.monotonic() + _MOST_SECONDS):
        setup = replace(bad, adapter=warp)
        verdict = verdict_on(bed.runner, bed.model_case, setup, log="none").judgement.verdict
        if verdict is Verdict.GOOD:
            return (
                "It is good on WARP, Windows' software device, so the GPU's driver may be at fault."
            )
        if verdict in (Verdict.WRONG, Verdict.ERROR, Verdict.CRASH):
            return (
                f"It fails on WARP, Windows' software device, too ({verdict.value}). So the fault "
                "is DirectML's or onnxruntime's, and no driver will cure it."
            )
    return None
