"""Times two setups against each other, in turns, so that a busy machine slows both alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .._judge.timing import ROUNDS, Timing
from .evidence import examine
from .kit import Kit
from .pool import Feed, Runner
from .worker.protocol import Settings


@dataclass(frozen=True)
class Side:
    kit: Kit
    runner: Runner  # of a standing worker
    model: Path
    settings: Settings | None = None  # in place of those of the kit

    def seconds(self, feeds: Sequence[Feed], timeout: float) -> float | None:
        """For one run, in a new session that `feeds` have warmed up."""
        kit, timed = self.kit, replace(self.settings or self.kit.settings, timed=True)
        with self.runner([(self.model, feeds)], kit.setup.adapter.index, timeout, timed) as done:
            return None if examine(done[0], kit.wanted) else done[0].report.run_seconds


def duel(own: Side, baseline: Side, feeds: Sequence[Feed], timeout: float) -> Timing:
    sides, times = (own, baseline), (list[float](), list[float]())
    for number in range(ROUNDS):
        for turn in (1, 0) if number % 2 else (0, 1):
            if (seconds := sides[turn].seconds(feeds, timeout)) is None:
                return Timing(*map(tuple, times))
            times[turn].append(seconds)
    return Timing(*map(tuple, times))
