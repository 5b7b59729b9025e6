import numpy as np

from ..conditions import FINITE, NO_OVERFLOW, NO_UNDERFLOW
from ..fault import InRuntime, KnownFault, Perhaps, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, TensorProto, graph, require
from ..rewrites.parts import int64


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Divide by the norm in fp32, and give 0 for a vector of zeros, as the CPU does."""
    x, axes = node.input[0], [graph.attribute(node, "axis", -1) % scope.rank(node.input[0])]
    op = "ReduceL1" if graph.attribute(node, "p", 2) == 1 else "ReduceL2"
    require((kind := scope.element_type(x)) in (TensorProto.FLOAT, TensorProto.FLOAT16))
    wide = new.op("Cast", x, to=TensorProto.FLOAT)
    norm = new.op(op, wide, axes=axes) if scope.opset < 18 else new.op(op, wide, int64(new, axes))
    y = new.op("Div", wide, new.op("Max", norm, new.constant(np.finfo("f").tiny)))
    new.op("Cast", y, out=node.output[0], to=kind)


FAULT = KnownFault(
    sentence="LpNormalization adds an epsilon of its own, so a short vector comes out too short.",
    effect="wrong",
    owner=InRuntime("DmlOperatorLpNormalization.cpp", "DmlOperatorLpNormalization"),
    operators=("LpNormalization",),
    matches=lambda node, scope: Perhaps("a vector's length is below about 0.1"),
    rewrite=Rewrite(
        "wrote the node as a division by the norm", _build, (FINITE, NO_OVERFLOW, NO_UNDERFLOW)
    ),
    sample=Sample(
        "(float[2, 2] x) => (float[2, 2] y) { y = LpNormalization(x) }",
        values={"x": [[0.001, 0.002], [3.0, 4.0]]},
    ),
)
