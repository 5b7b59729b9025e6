"""Chooses what the trials are timed against, where slowness is sought."""

from collections.abc import Callable, Iterable

from ..._judge.verdict import Verdict
from ..._trial.setup import Setup
from ..start import Study


def choose_baseline(
    study: Study,
    setups: Iterable[Setup],
    good: Setup | None = None,
    attempt: Callable[[Setup], object] | None = None,
) -> None:
    """`good`, or else the fastest of `setups` whose outputs are right."""
    lab = study.lab
    if study.options.fault is not Verdict.SLOW or lab.baseline:
        return
    fastest = good
    for setup in () if good else setups:
        lab.baseline = fastest
        lab.settle(setup, attempt)
        timing = lab.done[-1][0].timing
        if lab.judgements()[-1].verdict is Verdict.GOOD and (not timing or timing.beats_baseline):
            fastest = setup
    lab.forget()
    lab.baseline = fastest
    if fastest:
        lab.space.progress.say(f"The baseline: {fastest.value(lab.axis)}")
