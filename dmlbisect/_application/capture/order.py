"""Puts the sessions of a process in the order in which it made, ran and released them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..session_file import Event
from .journal import Life
from .runs import Run

_MOST_SESSIONS = 16
_FIRST_RUNS = 2  # of each session, beside its last


@dataclass(frozen=True)
class Use:
    """One session of a model, with its runs."""

    model: Path
    life: Life
    runs: Sequence[Run]


def order_around(model: Path, uses: Sequence[Use]) -> tuple[Event, ...]:
    """Return the events of the model's last process, or none if that had no other model."""
    if not (own := [use for use in uses if use.model == model]):
        return ()
    last = max(own, key=lambda use: use.life.made).life
    near = [use for use in uses if use.life.process == last.process]
    near = sorted(near, key=lambda use: abs(use.life.made - last.made))[:_MOST_SESSIONS]
    if all(use.model == model for use in near):
        return ()
    near.sort(key=lambda use: use.life.made)
    threads = {thread: n for n, thread in enumerate({t: 0 for u in near for t in u.life.threads})}
    timed = (pair for n, use in enumerate(near) for pair in _events(model, n, use, threads))
    events = [event for _, event in sorted(timed, key=lambda pair: pair[0])]
    while events[-1].does == "release":
        events.pop()
    return (*events,)


def _events(
    model: Path, number: int, use: Use, threads: Mapping[int, int]
) -> Iterator[tuple[int, Event]]:
    other = None if use.model == model else Path(os.path.relpath(use.model, model.parent))
    own_threads = tuple(threads[thread] for thread in use.life.threads)
    yield use.life.made, Event("make", number, other.as_posix() if other else None, own_threads)
    times = [run.time for run in use.runs if run.is_kept]
    yield from ((time, Event("run", number)) for time in {*times[:_FIRST_RUNS], *times[-1:]})
    if use.life.released:
        yield use.life.released, Event("release", number)
