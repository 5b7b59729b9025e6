"""Operators that take or give indices."""

from collections.abc import Sequence

import numpy as np

from dmlbisect._model.inputs.arrays import Array

from ..sketch import Sketch, Value, need
from .book import OPERATORS


def _indices(s: Sketch, drawn: Array, sizes: int | Sequence[int], wide: bool = False) -> Value:
    if s.opset >= 11 and s.dice.chance("negative indices", 4):
        drawn = drawn - np.array(sizes)
    return s.given(drawn, "int64" if wide else s.dice.pick("index type", "int64", "int64", "int32"))


@OPERATORS.add("Gather", 6)
def gather(s: Sketch, op: str) -> None:
    x = s.data(op, 1)
    need(size := x.shape[axis := s.axis(x.rank)])
    shape = s.shape(s.dice.pick("indices' rank", 1, 0, 0, 1, 2, 2, 3))
    s.op(op, x, _indices(s, s.dice.numbers("at").integers(0, size, shape), size), axis=axis)


@OPERATORS.add("GatherElements ScatterElements", 4)
@OPERATORS.add("Scatter")
def elements(s: Sketch, op: str) -> None:
    x = s.data(op, 1)
    need(size := x.shape[axis := s.axis(x.rank)])
    shape = [max(n - s.dice.chance("smaller", 8), 1) for n in x.shape]
    reduction = _reduction(s) if op == "ScatterElements" else None
    if op == "GatherElements" or reduction:
        shape[axis] = s.dice.pick("count", 2, 1, 5)
        drawn = s.dice.numbers("at").integers(0, size, shape)
    else:  # Repeated indices have no defined result.
        shape[axis] = size
        every = s.dice.numbers("at").random(shape).argsort(axis)
        drawn = every.take(range(s.dice.number("count", 1, size)), axis)
    updates = None if op == "GatherElements" else s.operand(drawn.shape, x.dtype)
    s.op(op, x, _indices(s, drawn, size), updates, axis=axis, reduction=reduction)


def _reduction(s: Sketch) -> str | None:
    kinds = ["add", "mul"] * (s.opset >= 16) + ["max", "min"] * (s.opset >= 18)
    return s.dice.pick("reduction", None, None, None, *kinds)


@OPERATORS.add("GatherND", 4)
def gather_nd(s: Sketch, op: str) -> None:
    x = s.data(op, 1)
    batch = min(s.dice.pick("batch_dims", 0, 0, 1, 2), x.rank - 1) * (s.opset >= 12)
    need(all(sizes := x.shape[batch : batch + s.dice.number("depth", 1, x.rank - batch)]))
    shape = [*x.shape[:batch], *s.shape(s.dice.pick("indices' rank", 1, 0, 2, 3)), len(sizes)]
    drawn = s.dice.numbers("at").integers(0, sizes, shape)
    s.op(op, x, _indices(s, drawn, sizes, wide=True), batch_dims=batch or None)


@OPERATORS.add("ScatterND", 4)
def scatter_nd(s: Sketch, op: str) -> None:
    x = s.data(op, 1)
    need(all(sizes := x.shape[: s.dice.number("depth", 1, x.rank)]))
    outer = s.dice.pick("indices", (1,), (2,), (), (2, 1), (2, 2), (1, 2, 1), (3,), (1, 1, 2, 1))
    need(np.prod(outer) <= np.prod(sizes))
    flat = s.dice.numbers("at").choice(np.prod(sizes), outer, replace=False)
    drawn = np.stack(np.unravel_index(flat, sizes), -1)
    updates = s.operand([*outer, *x.shape[len(sizes) :]], x.dtype)
    s.op(op, x, _indices(s, drawn, sizes, wide=True), updates, reduction=_reduction(s))


@OPERATORS.add("OneHot", 2)
def one_hot(s: Sketch, op: str) -> None:
    shape, depth = s.shape(s.dice.pick("rank", 1, 2, 3, 0)), s.dice.pick("depth", 5, 1, 8)
    drawn = s.dice.numbers("at").integers(0, depth + 2 * s.dice.chance("beyond", 4), shape)
    values = s.given(s.dice.pick("values", (0, 1), (2, 5)), s.dice.pick("type", "float32", "int64"))
    zero = s.op("Mul", s.input([], "int64"), s.constant(0, "int64"))
    at = s.op("Add", _indices(s, drawn, depth, wide=True), zero)
    s.op(op, at, s.constant(depth, "int64"), values, axis=s.axis(len(shape) + 1))


@OPERATORS.add("ArgMax ArgMin", 3)
def extreme(s: Sketch, op: str) -> None:
    x = s.data(op, 1)
    need(x.shape[axis := s.axis(x.rank)])
    last = s.dice.pick("select_last_index", None, None, 1)
    s.op(op, x, axis=axis, keepdims=s.dice.pick("keepdims", None, 0), select_last_index=last)


@OPERATORS.add("TopK", 4)
def top(s: Sketch, op: str) -> None:
    x = s.data(op, 1)
    axis = s.axis(x.rank)
    k = s.dice.number("k", 1, x.shape[axis])
    s.ops(op, x, count=2, axis=axis, k=k, K=[k], largest=s.dice.pick("largest", None, 0))


@OPERATORS.add("NonZero", 2)
def nonzero(s: Sketch, op: str) -> None:
    s.op(op, s.data(op, 1, like="halves"))


@OPERATORS.add("ReverseSequence", 2)
def reverse(s: Sketch, op: str) -> None:
    x, batch = s.data(op, 2), s.dice.pick("batch_axis", 1, 0)
    lengths = s.dice.numbers("lengths").integers(1, max(x.shape[1 - batch], 1) + 1, x.shape[batch])
    s.op(op, x, s.given(lengths), batch_axis=batch, time_axis=1 - batch)
