from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, graph
from ..rewrites.attributes import without
from ..rewrites.ranks import IN_TWO_DIMENSIONS


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    pads = any(graph.attribute(node, "output_padding", ()))
    rewrite = IN_TWO_DIMENSIONS if pads else without("output_padding")
    new.words = rewrite.words
    rewrite.build(node, scope, new)


FAULT = KnownFault(
    sentence="A 1-D ConvTranspose raises if it has output_padding, even of 0.",
    effect="error",
    owner=InRuntime("helper/OperatorHelper.cpp", "InitializeKernel"),
    error="MLOperatorAuthorImpl.cpp(2818) ... 80070057",
    operators=("ConvTranspose",),
    # onnxruntime's InitializeKernel demands at least two numbers in that attribute.
    matches=lambda node, scope: len(graph.attribute(node, "output_padding", ())) == 1,
    rewrite=Rewrite("dropped an output_padding of 0, or computed the node in 2-D", _build),
    sample=Sample("""(float[1, 4, N] x, float[4, 2, 3] w) => (float[1, 2, M] y) {
        y = ConvTranspose <strides = [2], pads = [1, 1], output_padding = [1]> (x, w) }"""),
    fixed_in_runtime="1.30.0",
    report="https://github.com/hexgrad/kokoro/issues/79",
)
