from ..fault import InRuntime, KnownFault, Perhaps, Rewrite, Sample
from ..kernels import is_registered
from ..nodes import NodeProto, ObservedScope


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    """Match each node of the branch, so that all are removed together."""
    if scope.cut_off.isdisjoint(node.output):
        return False
    fused = scope.is_fixed(node.output[0]) and is_registered(node, scope)
    return fused or Perhaps("it runs on DirectML, and the session fixes the free dimensions")


FAULT = KnownFault(
    sentence="With fixed shapes, a model raises if a branch from its inputs leads to no output.",
    effect="error",
    owner=InRuntime(
        "src/DmlGraphFusionTransformer.cpp", "DmlGraphFusionTransformer::ApplyImplHelper"
    ),
    error="DmlGraphFusionHelper.cpp(588) ... 80070057",
    operators=(),
    matches=_matches,
    fits=lambda scope: scope.is_main and scope.cut_off,
    rewrite=Rewrite("removed the node", lambda node, scope, new: None),
    sample=Sample("(float[2, 4] x) => (float[2, 4] y) { unused = Tanh(x)  y = Relu(x) }"),
)
