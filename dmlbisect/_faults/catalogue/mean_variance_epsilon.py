from ..._model.inputs.vary import Extreme
from ..conditions import FINITE, NO_OVERFLOW, Condition
from ..fault import InRuntime, KnownFault, Perhaps, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, graph, require
from ..rewrites.parts import int64, typed

# For such a variance the rewrite gives 0, as ONNX defines it, and the CPU's own kernel gives NaN.
_SOME_VARIANCE = Condition(Extreme.SMALL, "no variance in {node} is 0, or is lost in rounding")


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(scope.opset >= 9)
    x, axes = node.input[0], graph.attribute(node, "axes", [0, 2, 3])

    def mean(value: str) -> str:
        if scope.opset < 18:
            return new.op("ReduceMean", value, axes=axes)
        return new.op("ReduceMean", value, int64(new, axes))

    centred = new.op("Sub", x, mean(x))
    spread = new.op("Sqrt", mean(new.op("Mul", centred, centred)))
    new.op("Div", centred, new.op("Add", spread, typed(new, scope, 1e-9, x)), out=node.output[0])


FAULT = KnownFault(
    sentence="MeanVarianceNormalization adds too much to the variance, so it is wrong for values "
    "that hardly vary.",
    effect="wrong",
    owner=InRuntime("DmlOperatorMeanVarianceNormalization.cpp", "DmlOperatorMeanVarNormalization"),
    operators=("MeanVarianceNormalization",),
    matches=lambda node, scope: scope.opset >= 9 and Perhaps("a variance is below about 0.001"),
    rewrite=Rewrite("wrote the normalisation out", _build, (FINITE, NO_OVERFLOW, _SOME_VARIANCE)),
    sample=Sample(
        """(float[1, 4] x) => (float[1, 4] y) { y = MeanVarianceNormalization <axes = [1]> (x) }""",
        values={"x": [[0.001, -0.002, 0.003, 0]]},
    ),
)
