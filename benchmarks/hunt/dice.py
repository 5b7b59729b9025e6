"""The random choices behind one model. Each has a label, by which it can be undone."""

import random
from collections import Counter
from collections.abc import Collection
from typing import TypeVar

import numpy as np

T = TypeVar("T")


class Dice:
    """A choice depends on the seed and its own label alone, so undoing one leaves the others."""

    def __init__(self, seed: str, plain: Collection[str] = ()) -> None:
        self._seed, self._plain, self._counts = seed, plain, Counter[str]()
        self.prefix = ""
        self.taken: dict[str, object] = {}  # each choice that is not the plainest

    def pick(self, label: str, *choices: T) -> T:
        """The first choice is the plainest. A repeated one is likelier."""
        key = self._key(label)
        if key in self._plain:
            return choices[0]
        choice = random.Random(f"{self._seed}/{key}").choice(choices)
        if choice != choices[0]:
            self.taken[key] = choice
        return choice

    def chance(self, label: str, one_in: int = 2) -> bool:
        return self.pick(label, *[False] * (one_in - 1), True)

    def number(self, label: str, least: int, most: int) -> int:
        return self.pick(label, *list(range(least, max(least, most) + 1)))

    def each(self, label: str, count: int, *choices: T) -> list[T]:
        """Choose for `count` axes. Exporters mostly write the same number for all."""
        if self.chance(f"uneven {label}", 3):
            return [self.pick(label, *choices) for _ in range(count)]
        return [self.pick(label, *choices)] * count

    def numbers(self, label: str) -> np.random.Generator:
        return np.random.default_rng(list(f"{self._seed}/{self._key(label)}".encode()))

    def _key(self, label: str) -> str:
        self._counts[label := self.prefix + label] += 1
        return label if (count := self._counts[label]) == 1 else f"{label} {count}"
