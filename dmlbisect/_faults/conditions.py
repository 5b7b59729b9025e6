"""The only conditions that a rewrite may have: extreme values, an empty input, or padding."""

from dataclasses import dataclass

from .._model.inputs.vary import Extreme


@dataclass(frozen=True)
class Condition:
    extreme: Extreme | None  # the kind of input on which the rewritten node may differ, if drawn
    words: str  # They follow "equal where", and have {node} in them.

    def of(self, node: str) -> str:
        return self.words.format(node=node)


FINITE = Condition(Extreme.NOT_FINITE, "no input of {node} holds NaN or Inf")
NO_OVERFLOW = Condition(Extreme.LARGE, "nothing overflows in {node}")
NO_UNDERFLOW = Condition(Extreme.SMALL, "nothing underflows in {node}")
NOT_EMPTY = Condition(Extreme.EMPTY, "no input of {node} is empty")
NO_PADDING = Condition(None, "{node} gets no padded prompt, whose rows of padding alone may differ")
BY_EXTREME = {each.extreme: each for each in (FINITE, NO_OVERFLOW, NO_UNDERFLOW, NOT_EMPTY)}


def within_bits(bits: int) -> Condition:
    """Return the condition of computing integers in a float type with so many bits of them."""
    words = f"no integer in {{node}}, sums and products included, overflows its type or {bits} bits"
    return Condition(Extreme.LARGE, words)
