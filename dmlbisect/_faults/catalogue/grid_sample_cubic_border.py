from ..._model.edit import drop_attribute, set_attribute
from ..._model.suspects import is_cubic_at_the_border
from ..conditions import FINITE, NO_OVERFLOW, NOT_EMPTY
from ..fault import InRuntime, KnownFault, Perhaps, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, TensorProto, graph, require
from ..rewrites.parts import int64, sizes_of

_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16)
_RIM = 3  # No tap lies further outside, once a place is within a pixel of the image.


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Repeat the edge of the image, and sample that larger image."""
    require(is_cubic_at_the_border(node) and (kind := scope.element_type(node.input[0])) in _FLOATS)
    x, grid = (new.op("Cast", name, to=TensorProto.FLOAT) for name in node.input)
    sizes, one = new.op("Cast", sizes_of(new, x, [3, 2]), to=TensorProto.FLOAT), new.constant(1)
    last, half = new.op("Sub", sizes, one), new.constant(0.5)
    span = last if graph.attribute(node, "align_corners") else sizes
    place = new.op("Mul", new.op("Add", new.op("Mul", grid, span), last), half)
    near = new.op("Min", new.op("Max", place, new.constant(-1)), sizes)
    middle = new.op("Mul", last, half)
    reach = new.op("Add", middle, new.constant(_RIM))
    node.input[0] = new.op("Pad", x, int64(new, [0, 0, _RIM, _RIM] * 2), mode="edge")
    node.input[1] = new.op("Div", new.op("Sub", near, middle), reach)
    drop_attribute(node, "padding_mode")
    set_attribute(node, "align_corners", 1)
    result = new.redirect(node)
    new.op("Cast", node.output[0], out=result, to=kind)


FAULT = KnownFault(
    sentence="A cubic GridSample with border padding is wrong near the edge of the image.",
    effect="wrong",
    owner=InRuntime("Shaders/grid_sample.hlsl", "DenormalizeInput"),
    operators=("GridSample",),
    matches=lambda node, scope: (
        is_cubic_at_the_border(node) and Perhaps("a place lies beyond the outermost pixels")
    ),
    rewrite=Rewrite(
        "padded the image with its edge first", _build, (FINITE, NO_OVERFLOW, NOT_EMPTY)
    ),
    sample=Sample(
        """(float[1, 2, 4, 4] x, float[1, 3, 3, 2] grid) => (float[1, 2, 3, 3] y) {
        y = GridSample <mode = "bicubic", padding_mode = "border"> (x, grid) }""",
        opset=16,
    ),
    second_opinion="PyTorch",
    first_runtime="1.17.0",
)
