from ..._model.inputs.arrays import Array
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, TensorProto, graph, require
from ..rewrites.parts import END, input_at, int64


def _watches(node: NodeProto, scope: ObservedScope) -> list[str]:
    safe = graph.attribute(node, "mode") == b"reflect"
    return [] if safe else scope.from_data(input_at(node, 1))


def _keeps_the_last(node: NodeProto, pads: Array, scope: Scope) -> bool:
    """Tell whether only the last element is left of each cropped axis, as DirectML needs."""
    if graph.attribute(node, "mode") != b"edge" or input_at(node, 3):
        return False
    axes = zip(scope.sizes(node.input[0], len(pads) // 2), pads, strict=False)
    return all(start >= 0 or size == 1 - start for size, start in axes)


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    """Match a Pad that crops. Before opset 11 such a node runs on the CPU."""
    if (mode := graph.attribute(node, "mode")) == b"reflect":
        return False
    given, sides = scope.values_met(input_at(node, 1)), 2 if mode == b"wrap" else 1
    cropping = (pads for pads in given if min(pads[: sides * len(pads) // 2], default=0) < 0)
    return not all(_keeps_the_last(node, pads, scope) for pads in cropping)


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Pad first where the order does not matter, since DirectML does not pad an empty slice."""
    require(given := input_at(node, 1))
    below = new.op("Less", given, int64(new, 0))
    crops = new.op("Reshape", new.op("Where", below, given, int64(new, END)), int64(new, [2, -1]))
    starts, ends = (new.op("Gather", crops, int64(new, row)) for row in range(2))
    starts = new.op(
        "Where", new.op("Less", starts, int64(new, 0)), new.op("Neg", starts), int64(new, 0)
    )
    axes = [new.op("Cast", name, to=TensorProto.INT64) for name in node.input[3:] if name]
    node.input[1] = new.op("Where", below, int64(new, 0), given)
    if graph.attribute(node, "mode") in (b"reflect", b"wrap"):
        node.input[0] = new.op("Slice", node.input[0], starts, ends, *axes)
        new.add_marked(node)
    else:
        result = new.redirect(node)
        new.op("Slice", node.output[0], starts, ends, *axes, out=result)


FAULT = KnownFault(
    sentence="A Pad is wrong if it crops the start of an axis with a negative number, or either "
    "end where it wraps. One that reflects is right.",
    effect="wrong",
    owner=InRuntime("DmlOperatorPadding.cpp", "DmlOperatorPadding"),
    operators=("Pad",),
    matches=_matches,
    watches=_watches,
    only_if="a pad is negative",
    rewrite=Rewrite("cropped with a Slice in place of the negative pads", _build),
    keeps_pattern=True,
    sample=Sample("""(float[5, 8] x) => (float[7, 8] y) <int64[4] pads = {2, -1, 0, 1}> {
        y = Pad(x, pads) }"""),
)
