from ..fault import InRuntime, KnownFault, Perhaps, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, TensorProto, helper, require
from ..rewrites.parts import input_at, sizes_of


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    index = "".join(node.output[1:2])
    used = index and (scope.is_output(index) or scope.readers(index))
    return used and not input_at(node, 7) and Perhaps("its memory was used before")


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(any(node.output[1:2]) and not input_at(node, 7))
    index, node.output[1] = node.output[1], new.name()
    new.add(node)
    zero = helper.make_tensor("zero", TensorProto.INT32, [1], [0])
    new.op("ConstantOfShape", sizes_of(new, node.input[0], [0]), out=index, value=zero)


FAULT = KnownFault(
    sentence="EmbedLayerNormalization with no mask leaves its mask index unwritten.",
    effect="wrong",
    owner=InRuntime("DmlOperatorEmbedLayerNormalization.cpp", "DmlOperatorEmbedLayerNormalization"),
    operators=("EmbedLayerNormalization",),
    matches=_matches,
    rewrite=Rewrite("replaced the mask index with zeros", _build),
    sample=Sample(
        """(int32[N, 5] x, float[99, 8] words, float[5, 8] places, float[8] w)
        => (float[N, 5, 8] y, int32[N] index) {
        a = Abs(x)  ids = Abs(a)
        y, index = com.microsoft.EmbedLayerNormalization(ids, , words, places, , w, w) }"""
    ),
    second_opinion="the specification, as the result is whatever the memory held",
    first_runtime="1.14.0",
)
