from ..._model.types import FLOATS
from ..fault import InRuntime, KnownFault, Sample
from ..rewrites.widening import INTEGERS_IN_FP64

FAULT = KnownFault(
    sentence="From opset 18, ReduceMean, ReduceL2, ReduceLogSum and ReduceLogSumExp raise on "
    "integers.",
    effect="error",
    owner=InRuntime("OperatorRegistration.cpp", "operatorRegistrationInformationTable"),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMean"),
    matches=lambda node, scope: scope.element_type(node.input[0]) not in (0, *FLOATS),
    rewrite=INTEGERS_IN_FP64,
    sample=Sample(
        """(int64[2, 4] x) => (int64[2, 1] y) <int64[1] axes = {1}> { y = ReduceMean(x, axes) }""",
        opset=18,
    ),
)
