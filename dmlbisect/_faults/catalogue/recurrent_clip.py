from ..fault import InRuntime, KnownFault, Perhaps, Sample
from ..nodes import NodeProto, ObservedScope, graph
from ..rewrites.recurrence import AS_A_SCAN


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    return graph.attribute(node, "clip") and Perhaps("a gate reaches the threshold")


FAULT = KnownFault(
    sentence="A GRU or an RNN ignores clip.",
    effect="wrong",
    owner=InRuntime("DmlOperatorRecurrentNeuralNetwork.cpp", "QueryRecurrentNeuralNetwork"),
    operators=("GRU", "RNN"),
    matches=_matches,
    rewrite=AS_A_SCAN,
    sample=Sample("""(float[3, 2, 4] x, float[1, 3, 4] w, float[1, 3, 3] r)
        => (float[3, 1, 2, 3] y) {
        y = RNN <hidden_size = 3, clip = 0.5> (x, w, r) }"""),
    second_opinion="NumPy",
)
