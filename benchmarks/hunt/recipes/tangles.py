"""Graphs whose values are read several times, where DirectML's compiler shares their memory."""

from typing import Any

from ..sketch import FLOATS, Sketch, Value, need
from .book import PATTERNS

_MOVES = ("Concat", "Concat", "Concat", "Split", "Split", "Slice", "Transpose", "Reshape", "Pad")
_ON_EACH = ("Relu", "Sigmoid", "Neg", "Tanh", "Abs", "Add", "Mul", "Sub", "Add", "Mul")
_OTHERS = ("Conv", "Softmax", "MaxPool", "ReduceMean")


@PATTERNS.add("tangle", 12)
def tangle(s: Sketch, _: str) -> None:
    x = s.input([s.dice.pick("batch", 1, 1, 2), 4, 4, 4], s.dice.pick("type", *FLOATS))
    values = [x, s.op("Tanh", x)]
    for number in range(6):
        s.dice.prefix = f"knot {number}: "
        if op := s.dice.pick("op", "", "", *_MOVES, *_ON_EACH, *_OTHERS):
            back = min(s.dice.pick("reads back", 1, 1, 1, 2, 2, 3, 4), len(values))
            values += _knot(s, op, values[-back], values)
    s.dice.prefix = ""


def _knot(s: Sketch, op: str, x: Value, values: list[Value]) -> list[Value]:
    axis = s.dice.pick("axis", 1, 1, 3, 2)
    half, loose = x.shape[axis] // 2, axis if op == "Concat" else None
    like = [v for v in values if all(v.shape[n] == x.shape[n] for n in {0, 1, 2, 3} - {loose})]
    if op in ("Add", "Concat", "Mul", "Sub"):
        other = like[s.dice.number("other", 0, len(like) - 1)]
        pair = [x, s.input(x.shape, x.dtype) if s.dice.chance("new operand", 4) else other]
        return [s.op(op, *pair[:: s.dice.pick("order", 1, -1)], axis=axis)]
    if op in ("Slice", "Split"):
        need(half)
        if op == "Slice":
            start = s.dice.pick("start", 0, half)
            return [s.op(op, x, starts=[start], ends=[start + half], axes=[axis])]
        return s.ops(op, x, count=2, axis=axis, split=[half, x.shape[axis] - half])
    if op == "Conv":
        return [s.op(op, x, s.weight([4, x.shape[1], 1, 1], x.dtype))]
    options: dict[str, dict[str, Any]] = {
        "MaxPool": {"kernel_shape": [3, 3], "pads": [1] * 4},
        "Pad": {"pads": [0, 0, 1, 1] * 2},
        "ReduceMean": {"axes": [axis]},
        "Reshape": {"shape": [x.shape[0], *x.shape[:0:-1]]},
        "Softmax": {"axis": 3},
        "Transpose": {"perm": [0, 3, 1, 2]},
    }
    return [s.op(op, x, **options.get(op, {}))]
