from ..conditions import FINITE, NOT_EMPTY
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, TensorProto, graph, require
from ..rewrites.parts import input_at, int64, joined, sizes_of
from ..rewrites.spectra import axes_met, dft_axis


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    if length := input_at(node, 1):
        return any((each == 1).all() for each in scope.values_met(length))
    return any(scope.shape(node.input[0])[axis] == 1 for axis in axes_met(node, scope))


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Give the sample itself where the length is 1. A real one gets an imaginary part of 0."""
    x, length, rank = node.input[0], input_at(node, 1), scope.rank(node.input[0])
    require(not (graph.attribute(node, "inverse") and graph.attribute(node, "onesided")))
    axis, one = dft_axis(node, scope, new), int64(new, [1])
    first = new.op("Slice", x, int64(new, [0]), one, axis)
    lacking = new.op("Sub", int64(new, [2]), sizes_of(new, x, [rank - 1]))
    first = new.op("Pad", first, joined(new, int64(new, [0] * (2 * rank - 1)), lacking))
    count = new.op("Gather", new.op("Shape", x), axis)
    count = new.op("Cast", length, to=TensorProto.INT64) if length else count
    result = new.redirect(node)
    new.op("Where", new.op("Equal", count, one), first, node.output[0], out=result)


FAULT = KnownFault(
    sentence="A DFT of length 1 leaves its result unwritten.",
    effect="wrong",
    owner=InRuntime("DmlDFT.h", "GpuDFTOperator::PrepareStockhamFFTParams"),
    operators=("DFT",),
    matches=_matches,
    rewrite=Rewrite("took the DFT's input where its length is 1", _build, (FINITE, NOT_EMPTY)),
    keeps_pattern=True,
    sample=Sample("(float[3, 1, 2] x) => (float[3, 1, 2] y) { y = DFT(x) }", opset=17),
    first_runtime="1.13.0",
)
