import numpy as np

from ..fault import InRuntime, KnownFault, Perhaps, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, graph, require


def _detects(node: NodeProto) -> bool:
    return any(graph.attribute(node, f"detect_{sign}", 1) for sign in ("negative", "positive"))


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    return not _detects(node) and Perhaps("its input holds an Inf")


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(not _detects(node))
    new.op("Less", node.input[0], node.input[0], out=node.output[0])


FAULT = KnownFault(
    sentence="An IsInf that is to detect neither sign detects both.",
    effect="wrong",
    owner=InRuntime("DmlOperatorElementWise.cpp", "DmlOperatorElementwiseIsInf"),
    operators=("IsInf",),
    matches=_matches,
    rewrite=Rewrite("replaced the node with a comparison that is never true", _build),
    sample=Sample(
        """(float[3] x) => (bool[3] y) {
        y = IsInf <detect_negative = 0, detect_positive = 0> (x) }""",
        values={"x": [1, np.inf, -np.inf]},
    ),
)
