from ..fault import InRuntime, KnownFault, Sample
from ..rewrites.ranks import AT_RANK_THREE

FAULT = KnownFault(
    sentence="Trilu raises if its input has five or more axes.",
    effect="error",
    owner=InRuntime("DmlOperatorTrilu.cpp", "DmlOperatorTrilu"),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("Trilu",),
    matches=lambda node, scope: scope.rank(node.input[0]) > 4,
    rewrite=AT_RANK_THREE,
    sample=Sample(
        "(float[2, 2, 2, 3, 3] x) => (float[2, 2, 2, 3, 3] y) { y = Trilu(x) }", opset=14
    ),
    report="https://github.com/microsoft/onnxruntime/issues/26529",
)
