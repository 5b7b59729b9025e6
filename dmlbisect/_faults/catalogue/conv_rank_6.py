from ..fault import InRuntime, KnownFault, Sample

FAULT = KnownFault(
    sentence="A convolution raises in four or more dimensions.",
    effect="error",
    owner=InRuntime("helper/OperatorHelper.cpp", "InitializeKernel"),
    error="MLOperatorAuthorImpl.cpp(2818) ... 80070057",
    operators=("Conv", "ConvTranspose"),
    matches=lambda node, scope: len(scope.sizes(node.input[1], 0)) > 5,
    rewrite=None,
    sample=Sample(
        """(float[1, 2, 3, 3, 3, 3] x, float[3, 2, 1, 1, 1, 1] w) => (float[1, 3, 3, 3, 3, 3] y) {
        y = Conv(x, w) }"""
    ),
)
