"""Shrinks failures, and groups them by the choices that they can't do without."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .generate import Hunted, generate
from .sieve import Outcome, Sieve


@dataclass(frozen=True)
class Shrunk:
    name: str
    hunted: Hunted
    outcome: Outcome  # in a fresh process, with second opinions

    @property
    def kind(self) -> tuple[str, ...]:
        """Failures are of one kind if they end alike, with the same operators."""
        return self.outcome.verdict, self.outcome.place, *self.hunted.operators


def shrunk(sieve: Sieve, name: str, outcome: Outcome, is_new: Callable[[Hunted], bool]) -> Shrunk:
    """Undo each choice without which the model still fails alike, and still in an unknown way."""
    plain: set[str] = set()
    best = generate(name)
    assert best
    pending = list(_halves(sorted(best.choices, key=_order)))
    while pending:
        keys = [key for key in pending.pop(0) if key in best.choices]
        if keys and (tried := generate(name, plain | {*keys})) and is_new(tried):
            (found,) = sieve.outcomes([(tried.model, tried.feed)])
            if found.verdict == outcome.verdict:
                plain, best = plain | {*keys}, tried
                continue
        pending[:0] = _halves(keys) if len(keys) > 1 else []
    return Shrunk(name, best, sieve.judged(best.model, best.feed, sieve.newest, fresh=True))


def _order(key: str) -> tuple[bool, str]:
    return not key.endswith(": op"), key


def _halves(keys: list[str]) -> Iterator[list[str]]:
    yield from (keys[: len(keys) // 2], keys[len(keys) // 2 :])
