from ..fault import InRuntime, KnownFault, Sample
from ..nodes import graph

FAULT = KnownFault(
    sentence="A recurrent layer raises if one of its activations is Affine.",
    effect="error",
    owner=InRuntime("DmlOperatorRecurrentNeuralNetwork.cpp", "InitActivationDescs"),
    error="80070057",
    operators=("GRU", "LSTM", "RNN"),
    matches=lambda node, scope: "affine" in str(graph.attribute(node, "activations")).lower(),
    rewrite=None,
    sample=Sample("""(float[1, 2, 4] x, float[1, 2, 4] w, float[1, 2, 2] r) => (float[1, 1, 2, 2] y)
        { y = RNN <hidden_size = 2, activations = ["Affine"], activation_alpha = [0.5],
            activation_beta = [0.25]> (x, w, r) }"""),
    second_opinion="NumPy",
)
