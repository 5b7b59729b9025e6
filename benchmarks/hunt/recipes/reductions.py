"""Reductions and normalisations."""

from ..sketch import FLOATS, Sketch, Value, need
from .book import OPERATORS


@OPERATORS.add("ReduceMax ReduceMean ReduceSum", 4)
@OPERATORS.add("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMin ReduceProd", 2)
@OPERATORS.add("ReduceSumSquare", 2)
def reduce(s: Sketch, op: str) -> None:
    x = s.data(op, like={"ReduceLogSum": "positive", "ReduceProd": "normal"}.get(op, ""))
    need(x.is_float or "Log" not in op)
    axes = s.axes(x.rank) if x.rank and not s.dice.chance("no axes", 6) else None
    noop = s.dice.pick("noop_with_empty_axes", None, None, 0, 1)
    s.op(op, x, axes=axes, keepdims=s.dice.pick("keepdims", None, 0), noop_with_empty_axes=noop)


@OPERATORS.add("CumSum", 3)
def running_sum(s: Sketch, op: str) -> None:
    x, flags = s.data(op, 1), {n: s.dice.pick(n, None, None, 1) for n in ("exclusive", "reverse")}
    s.op(op, x, s.given(s.axis(x.rank), s.dice.pick("axis type", "int64", "int32")), **flags)


@OPERATORS.add("Softmax", 5)
@OPERATORS.add("Hardmax LogSoftmax LpNormalization", 2)
def along_an_axis(s: Sketch, op: str) -> None:
    x = s.data(op, 1)
    axis = None if x.rank > 1 and s.dice.chance("default axis", 5) else s.axis(x.rank)
    s.op(op, x, axis=axis, p=s.dice.pick("p", None, 1))


def _epsilon(s: Sketch) -> float | None:
    return s.dice.pick("epsilon", None, 1e-6, 1e-12, 1e-3)


@OPERATORS.add("BatchNormalization InstanceNormalization", 4)
def by_channel(s: Sketch, op: str) -> Value:
    return normalised(s, op, s.data(op, 2 if op[0] == "B" else 3, 5))


def normalised(s: Sketch, op: str, x: Value) -> Value:
    kinds = ("normal", "normal", "normal", "positive")[: 4 if op[0] == "B" else 2]
    weights = (s.weight(x.shape[1:2], x.dtype, like) for like in kinds)
    return s.op(op, x, *weights, epsilon=_epsilon(s))


@OPERATORS.add("LayerNormalization", 8)
def by_layer(s: Sketch, op: str) -> None:
    x = s.data(op, 1)
    axis = s.axis(x.rank) if s.dice.chance("other axis", 3) else -1
    shape = x.shape[-1:] if s.dice.chance("short scale", 12) else x.shape[axis:]
    scale = s.weight(shape, x.dtype)
    bias = s.weight(shape, x.dtype) if s.dice.pick("bias", False, True, True) else None
    count = s.dice.pick("outputs", *[1] * 9, 3)
    s.ops(op, x, scale, bias, count=count, axis=axis, epsilon=_epsilon(s))


@OPERATORS.add("GroupNormalization", 2)
def by_group(s: Sketch, op: str) -> None:
    x = s.data(op, 3, 5)
    groups = s.dice.pick("groups", *(n for n in (1, 2, 3, 4) if x.shape[1] % n == 0))
    weights = (s.weight(x.shape[1:2], x.dtype) for _ in range(2))
    s.contrib(op, x, *weights, domain="", num_groups=groups)


@OPERATORS.add("MeanVarianceNormalization", 2)
def mean_variance(s: Sketch, op: str) -> None:
    x = s.data(op, 1, 5, FLOATS)
    axes = sorted(axis % x.rank for axis in s.axes(x.rank))
    s.contrib(op, x, domain="", axes=None if x.rank == 4 and s.dice.chance("default") else axes)


@OPERATORS.add("LRN", 2)
def local_response(s: Sketch, op: str) -> None:
    numbers = {name: s.dice.pick(name, None, 0.5, 2.0) for name in ("alpha", "beta", "bias")}
    s.op(op, s.data(op, 4, 4), size=s.dice.pick("size", 3, 1, 5), **numbers)
