"""RotaryEmbedding in plain operators."""

from ..nodes import Builder, NodeProto, Scope, graph, require
from ..rewrites.parts import counting, int64, joined, sizes_of, up_to
from .heads import rotated, with_rest


def rotary_embedding(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(scope.opset >= 11)
    x, given, *tables = node.input
    rank, width = scope.rank(x), 2 * (scope.sizes(tables[0], 2)[-1] or 0)
    heads, part = (graph.attribute(node, name, 0) for name in ("num_heads", "rotary_embedding_dim"))
    require(width and part in (0, width), "the graph does not fix the width of its table of angles")
    if rank == 3:
        size = new.op("Div", sizes_of(new, x, [2]), int64(new, [heads])) if part else None
        shape = joined(new, int64(new, [0, 0, -1]), size or int64(new, [width]))
        x = new.op("Transpose", new.op("Reshape", x, shape), perm=[0, 2, 1, 3])
    positions = _positions(new, scope, given, sizes_of(new, x, [2]))
    turned = rotated(new, scope, x, positions, tables, graph.attribute(node, "interleaved") == 1)
    is_whole = not part and (rank == 3 or scope.sizes(node.input[0])[3] == width)
    y = with_rest(new, scope, turned, x, tables[0], width if is_whole else None)
    if rank == 3:
        y = new.op("Transpose", y, perm=[0, 2, 1, 3])
    new.op("Reshape", y, new.op("Shape", node.input[0]), out=node.output[0])


def _positions(new: Builder, scope: Scope, given: str, length: str) -> str:
    """Return each token's position. With fewer than two axes, the input is that of the first."""
    if scope.rank(given) == 2:
        return scope.with_axes(new, "Unsqueeze", given, [1])
    first = up_to(new, new.op("Reshape", given, int64(new, [1, 1, -1])), int64(new, [1]), 2)
    return new.op("Add", first, counting(new, scope, length))
