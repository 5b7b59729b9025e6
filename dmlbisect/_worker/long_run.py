"""Repeats a task after its plain runs, and reports what the repeats gave."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from . import sessions
from .memory import memory_in_use
from .opening import open_session
from .protocol import Job, Report, Task, Variant
from .repeats import Repeats, rounds_of
from .replay import Replay
from .state import next_state

_MOST_SAMPLES = 32


def repeat(session: Any, task: Task, job: Job, report: Report, save: Callable[[], None]) -> None:
    settings = job.settings
    # The task has each feed twice in a row, and a step once for each chain.
    places = [
        n
        for n, (feed, chain) in enumerate(zip(task.feeds, task.chains))
        if chain == 0 or (chain is None and (n == 0 or feed != task.feeds[n - 1]))
    ]
    arrays = {n: sessions.arrays_of(task.feeds[n]) for n in places}

    def one_round(own: Any) -> Iterator[dict[str, Any]]:
        state: dict[str, Any] = {}
        for n, feed in arrays.items():
            carried = {} if task.chains[n] is None else state
            outputs, _ = sessions.timed_run(own, {**feed, **carried}, settings)
            carried.update(next_state(outputs, task.carry))
            yield outputs

    def tick() -> None:
        report.repeats, samples = repeats.runs, report.memory
        if not samples or repeats.runs - samples[-1][0] >= repeats.runs / _MOST_SAMPLES:
            samples.append((repeats.runs, *memory_in_use(settings["adapter"])))
        save()

    def another() -> Any:
        return open_session(task.model, settings["adapter"], settings)

    repeats = Repeats(len(places), settings)
    save()
    try:
        if job.order:
            repeats.run(Replay(job.order, settings, another, one_round).rounds(), tick)
        else:
            repeats.run(rounds_of(one_round, session, another, settings), tick)
    finally:
        report.repeats = repeats.runs
    for place, variants in repeats.variants.items():
        for outputs, count in variants:
            files = sessions.saved(outputs, f"repeat-{len(report.variants)}")
            report.variants.append(Variant(places[place], count, files))
