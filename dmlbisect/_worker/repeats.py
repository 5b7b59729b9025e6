"""Runs a model again and again, in one thread or several. repro.py gets a copy of this."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

_USUAL_ROUNDS, _USUAL_SECONDS, _FEWEST_ROUNDS = 200, 10, 3  # for threads, with no --repeat
_MOST_VARIANTS = 6


def has_repeats(settings: dict[str, Any]) -> bool:
    return bool(settings.get("repeat") or settings.get("together") or has_threads(settings))


def has_threads(settings: dict[str, Any]) -> bool:
    return bool((settings.get("threads") or 1) > 1)


def rounds_of(
    one_round: Callable[[Any], Iterator[dict[str, Any]]],
    first: Any,
    another: Callable[[], Any],
    settings: dict[str, Any],
) -> list[Callable[[], Iterator[dict[str, Any]]]]:
    """Return the round of each thread. `one_round` runs a session on each feed in turn."""
    count, shares = settings.get("threads") or 1, settings.get("sessions") == "shared"
    sessions = [first, *(first if shares else another() for _ in range(count - 1))]
    return [functools.partial(one_round, session) for session in sessions]


class Sightings:
    """The distinct outputs that the runs of one feed gave, and how often each came.

    Past a few, only the lowest and the highest value of each element is kept. Whatever bounds
    hold those two, hold for every run.
    """

    def __init__(self) -> None:
        self._distinct: dict[bytes, list[Any]] = {}
        self._low: dict[str, Any] = {}
        self._high: dict[str, Any] = {}
        self._folded = 0

    def add(self, outputs: dict[str, Any]) -> None:
        import numpy as np

        digest = hashlib.sha256(ascii([(n, a.shape) for n, a in outputs.items()]).encode())
        for array in outputs.values():
            digest.update(array.tobytes())
        if (key := digest.digest()) in self._distinct:
            self._distinct[key][1] += 1
        elif len(self._distinct) < _MOST_VARIANTS or not self._can_fold(outputs):
            self._distinct[key] = [outputs, 1]
        else:
            self._low = {n: np.minimum(a, self._low.get(n, a)) for n, a in outputs.items()}
            self._high = {n: np.maximum(a, self._high.get(n, a)) for n, a in outputs.items()}
            self._folded += 1

    def __iter__(self) -> Iterator[tuple[dict[str, Any], int]]:
        yield from ((outputs, count) for outputs, count in self._distinct.values())
        if self._folded:  # It is not known how many runs are like either end.
            yield from ((self._low, 0), (self._high, 0))

    def _can_fold(self, outputs: dict[str, Any]) -> bool:
        like = self._low or outputs
        shapes = [{name: array.shape for name, array in each.items()} for each in (like, outputs)]
        return shapes[0] == shapes[1] and all(a.dtype.kind != "U" for a in outputs.values())


class Repeats:
    """A round yields the outputs for each of the model's `feeds`, and none for any other step."""

    def __init__(self, feeds: int, settings: dict[str, Any]) -> None:
        self.runs = 0
        self.variants: dict[int, Sightings] = {}  # by the feed's place in a round
        self._feeds = feeds
        self._asked = settings.get("repeat") or (None if has_threads(settings) else 1)
        self._errors: list[Exception] = []
        self._results = threading.Lock()
        self._gpu: Any = threading.Lock() if settings.get("lock") else contextlib.nullcontext()

    def run(self, rounds: list[Callable[[], Iterator[Any]]], tick: Callable[[], object]) -> None:
        """Repeat each round in a thread, or raise the first error. `tick` follows each advance."""
        start = threading.Barrier(len(rounds))
        threads = [
            threading.Thread(target=self._work, args=(each, start), daemon=True) for each in rounds
        ]
        for thread in threads:
            thread.start()
        seen = 0
        for thread in threads:
            # After an error, the other threads may wait for the GPU for ever.
            while thread.is_alive() and not self._errors:
                thread.join(0.1)
                if seen != self.runs:
                    seen = self.runs
                    tick()
        if self._errors:
            raise self._errors[0]

    def _work(self, one_round: Callable[[], Iterator[Any]], start: threading.Barrier) -> None:
        asked = self._asked
        start.wait()
        end = time.monotonic() + _USUAL_SECONDS
        try:
            for number in range(asked or _USUAL_ROUNDS):
                is_late = not asked and number >= _FEWEST_ROUNDS and time.monotonic() > end
                if is_late or self._errors:
                    break
                self._round(one_round())
        except Exception as error:
            self._errors.append(error)

    def _round(self, runs: Iterator[dict[str, Any]]) -> None:
        place = 0
        while not self._errors:
            with self._gpu:
                outputs = next(runs, None)
            if outputs is None:
                return
            with self._results:
                self.runs += 1
                if outputs:
                    self.variants.setdefault(place % self._feeds, Sightings()).add(outputs)
                    place += 1
