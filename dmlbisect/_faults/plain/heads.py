"""The parts that all attention operators share. Their values have an axis of heads second."""

import numpy as np

from ..nodes import Builder, NodeProto, Scope, graph, require
from ..rewrites.parts import END, cast_like, in_fp32, int64, joined, sizes_of, sliced


def by_heads(new: Builder, x: str, heads: int) -> str:
    """Turn [batch, length, width] into [batch, heads, length, size]."""
    size = new.op("Div", sizes_of(new, x, [2]), int64(new, [heads]))
    split = new.op("Reshape", x, joined(new, int64(new, [0, 0, heads]), size))
    return new.op("Transpose", split, perm=[0, 2, 1, 3])


def without_heads(new: Builder, x: str, heads: int, out: str = "") -> str:
    width = new.op("Mul", sizes_of(new, x, [3]), int64(new, [heads]))
    turned = new.op("Transpose", x, perm=[0, 2, 1, 3])
    return new.op("Reshape", turned, joined(new, int64(new, [0, 0]), width), out=out)


def scores_of(node: NodeProto, new: Builder, queries: str, keys: str) -> str:
    """Return the scaled product in fp32. A scale of 0 stands for the usual one."""
    product = new.op(
        "MatMul", in_fp32(new, queries), new.op("Transpose", in_fp32(new, keys), perm=[0, 1, 3, 2])
    )
    if scale := graph.attribute(node, "scale"):
        return new.op("Mul", product, new.constant(scale))
    return new.op("Div", product, new.op("Sqrt", in_fp32(new, sizes_of(new, keys, [3]))))


def rotated(
    new: Builder, scope: Scope, x: str, positions: str, tables: list[str], interleaved: bool
) -> str:
    """Turn the first numbers of each head in pairs, and give fp32. `positions` has three axes."""
    half = scope.sizes(tables[0], 2)[-1]
    require(half, "the graph does not fix the width of its table of angles")
    assert half
    at = np.arange(2 * half)
    column, partner = (at // 2, at ^ 1) if interleaved else (at % half, (at + half) % (2 * half))
    cos, sin = (
        new.op(
            "Gather", in_fp32(new, new.op("Gather", table, positions)), int64(new, column), axis=3
        )
        for table in tables
    )
    sin = new.op("Mul", sin, new.constant(np.where(at < partner, -1, 1)))
    own, other = (new.op("Gather", in_fp32(new, x), int64(new, n), axis=3) for n in (at, partner))
    return new.op("Add", new.op("Mul", own, cos), new.op("Mul", other, sin))


def with_rest(new: Builder, scope: Scope, turned: str, x: str, table: str, size: int | None) -> str:
    """Return `x` with its `turned` part. It has no other if a head's `size` is known to fit."""
    width = 2 * (scope.sizes(table, 2)[-1] or 0)
    turned = cast_like(new, scope, turned, table)
    if size == width:
        return turned
    return new.op("Concat", turned, sliced(new, scope, x, ([width], [END]), [3]), axis=3)
