"""Collects the recipes."""

from collections.abc import Callable
from typing import TypeVar

from ..sketch import Sketch

Recipe = Callable[[Sketch, str], object]  # It gets the name under which it was drawn.
R = TypeVar("R", bound=Recipe)


class Book(dict[str, Recipe]):
    def __init__(self) -> None:
        super().__init__()
        self.lots: list[str] = []  # each name, as often as it is to be drawn

    def add(self, names: str, weight: int = 1) -> Callable[[R], R]:
        """The weight grows with how often exporters write a thing, and with its options."""

        def register(recipe: R) -> R:
            self.update(dict.fromkeys(names.split(), recipe))
            self.lots += names.split() * weight
            return recipe

        return register


OPERATORS, PATTERNS, FORMS = Book(), Book(), Book()
