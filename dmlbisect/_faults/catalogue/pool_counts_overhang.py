import numpy as np

from ..._model.edit import drop_attribute, renamed
from ..._model.suspects import has_disputed_divisor
from ..conditions import NOT_EMPTY
from ..fault import KnownFault, Perhaps, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, graph, require
from ..pools import add_without_surplus, geometry_of
from ..rewrites.parts import int64


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    """Match a last window with an overhang. Before opset 19, the CPU counts that too."""
    if scope.opset < 19 or not has_disputed_divisor(node):
        return False
    geometry, unsure = geometry_of(node), False
    sizes = scope.sizes(node.input[0], len(geometry) + 2)[2:]
    for size, (reach, stride, before, after) in zip(sizes, geometry, strict=False):
        if size is None:
            unsure |= stride > 1
            continue
        steps, rest = divmod(size + before + after - reach, stride)
        if rest and (steps + 1) * stride < size + before:
            return True
    return unsure and Perhaps("the size of its input leaves such a window")


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Pad before the pool, with a Max that keeps onnxruntime from folding the Pad in again."""
    require(scope.opset >= 19 and has_disputed_divisor(node))
    require(b"SAME" not in graph.attribute(node, "auto_pad", b""))
    original = renamed(node, {})
    _, _, before, after = np.array(geometry_of(node)).T
    if before.any() or after.any():
        padded = new.op("Pad", node.input[0], int64(new, [0, 0, *before, 0, 0, *after]))
        node.input[0] = new.op("Max", padded, padded)
    drop_attribute(node, "pads")
    drop_attribute(node, "count_include_pad")
    add_without_surplus(node, original, new)


FAULT = KnownFault(
    sentence="With ceil_mode and count_include_pad, AveragePool also counts the part of its last "
    "window that is beyond the padding.",
    effect="wrong",
    owner="unspecified",
    operators=("AveragePool",),
    matches=_matches,
    rewrite=Rewrite("padded the input first, and dropped count_include_pad", _build, (NOT_EMPTY,)),
    sample=Sample(
        """(float[1, 2, 5, 5] x) => (float[1, 2, 3, 3] y) {
        y = AveragePool <kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1,
            count_include_pad = 1> (x) }""",
        opset=19,
    ),
    second_opinion="PyTorch, whose exporter writes this",
    first_runtime="1.21.0",
)
