"""Tells which of a program's runs are the most likely to have gone wrong."""

import math
from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum

from .runs import MOST_FEEDS, Run, Shapes, peak_of

_MOST_OF_A_KIND = 8  # of runs that failed, and of those with NaN
_FURTHER = 1.25  # A value is extreme if it passes all earlier ones by this factor.


class Note(IntEnum):
    """Why a run is notable, from the least to the most."""

    PLAIN = 0
    NEW_SHAPE = 1
    EXTREME = 2
    NOT_FINITE = 3
    FIRST_SHAPE = 4
    FAILED = 5


@dataclass
class Notable:
    """It is shown the runs of one session, in their order."""

    _shapes: Counter[Shapes] = field(default_factory=Counter)
    _counts: Counter[Note] = field(default_factory=Counter)
    _spans: dict[str, tuple[float, float]] = field(default_factory=dict)  # of each tensor's peak

    def of(self, run: Run) -> Note:
        notes = {Note.PLAIN}
        if run.has_failed:
            notes |= self._one_of(Note.FAILED)
        if run.is_kept:
            self._shapes[run.shapes] += 1
            # The second of a shape is kept too, since the first is often a warm-up.
            if self._shapes[run.shapes] <= 2 and len(self._shapes) <= MOST_FEEDS:
                notes.add(Note.FIRST_SHAPE)
            if self._shapes[run.shapes] == 1:
                notes.add(Note.NEW_SHAPE)
            for name, array in [*run.feed().items(), *run.outputs().items()]:
                notes |= self._of_peak(name, peak_of(array))
        return max(notes)

    def _of_peak(self, name: str, peak: float) -> set[Note]:
        if math.isinf(peak):
            return self._one_of(Note.NOT_FINITE)
        low, high = self._spans.setdefault(name, (peak, peak))
        if low / _FURTHER <= peak <= high * _FURTHER:
            return set()
        self._spans[name] = min(low, peak), max(high, peak)
        return {Note.EXTREME}

    def _one_of(self, note: Note) -> set[Note]:
        self._counts[note] += 1
        return {note} if self._counts[note] <= _MOST_OF_A_KIND else set()
