from ..fault import KnownFault, Perhaps, Sample
from ..rewrites.declarations import FREED, false_dimensions

FAULT = KnownFault(
    sentence="A node raises if its result has another size than the model declares for it.",
    effect="error",
    owner="model",
    error="MLOperatorAuthorImpl.cpp(2853) ... 80070057",
    operators=(),
    matches=lambda node, scope: (
        any(false_dimensions(node, scope)) and Perhaps("a free dimension has another size")
    ),
    rewrite=FREED,
    report="https://github.com/microsoft/onnxruntime/issues/6075",
    sample=Sample("""(float[N, 4] x, float[4, 6] w) => (float[8, 6] y) {
        t = Tanh(x)  y = MatMul(t, w) }"""),
)
