"""Works out the padding of a ConvTranspose that has auto_pad or output_shape."""

from dataclasses import dataclass

from ..._model.edit import drop_attribute, set_attribute
from ..nodes import Builder, NodeProto, Scope, graph, require
from ..rule import Rewrite
from ..scope import NotApplicable
from .parts import input_at, int64, joined, set_input, sizes_of


@dataclass(frozen=True)
class Spread:
    """One spatial axis of a ConvTranspose."""

    size: int | None
    kernel: int
    stride: int
    dilation: int
    extra: int  # its output_padding
    wanted: int | None  # its output_shape

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def surplus(self) -> int:
        """Return by how much the result without padding is longer than the one asked for."""
        if self.wanted is None:
            return max(self.reach + self.extra - self.stride, 0)
        if self.size is None:
            raise NotApplicable
        return (self.size - 1) * self.stride + self.reach + self.extra - self.wanted


def spreads_of(node: NodeProto, scope: Scope) -> list[Spread]:
    kernel = graph.attribute(node, "kernel_shape") or scope.shape(node.input[1])[2:]
    count = len(kernel)
    if not all(isinstance(size, int) for size in kernel):
        raise NotApplicable
    defaults = {"strides": 1, "dilations": 1, "output_padding": 0, "output_shape": None}
    given = (
        graph.attribute(node, name, [each] * count)[-count:] for name, each in defaults.items()
    )
    sizes = scope.sizes(node.input[0], count + 2)[2:]
    return [Spread(*each) for each in zip(sizes, kernel, *given, strict=True)]


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    mode, wanted = graph.attribute(node, "auto_pad", b""), graph.attribute(node, "output_shape")
    require(wanted or b"SAME" in mode)
    spreads, upper = spreads_of(node, scope), mode == b"SAME_UPPER"
    drop_attribute(node, "auto_pad")
    drop_attribute(node, "output_shape")
    if wanted and any(each.size is None for each in spreads):
        _cropped(node, spreads, upper, scope, new)
        return
    totals = [max(each.surplus, 0) for each in spreads]
    heads = [(total + (not upper)) // 2 for total in totals]
    set_attribute(node, "pads", heads + [a - b for a, b in zip(totals, heads, strict=True)])
    if any(extras := [each.extra + max(-each.surplus, 0) for each in spreads]):
        set_attribute(node, "output_padding", extras)
    new.words = "wrote the padding out as pads"
    new.add(node)


def _cropped(
    node: NodeProto, spreads: list[Spread], upper: bool, scope: Scope, new: Builder
) -> None:
    """Compute the node with no padding, and work out in the graph which part of that is wanted."""
    require(scope.opset >= 11)
    new.words = "wrote the padding out as a Slice"
    axes, bias = range(2, 2 + len(spreads)), input_at(node, 2)
    drop_attribute(node, "pads")
    set_input(node, 2, "")
    result, y = new.redirect(node), node.output[0]
    wanted = int64(new, [each.wanted for each in spreads])
    surplus = new.op("Sub", sizes_of(new, y, axes), wanted)
    lacks = new.op("Less", surplus, none := int64(new, 0))
    heads = new.op("Add", new.op("Where", lacks, none, surplus), int64(new, int(not upper)))
    heads = new.op("Div", heads, int64(new, 2))
    tails = new.op("Where", lacks, new.op("Neg", surplus), none)
    y = new.op("Pad", y, joined(new, int64(new, [0] * (len(axes) + 4)), tails))
    y = new.op("Slice", y, heads, new.op("Add", heads, wanted), int64(new, axes))
    if bias:
        y = new.op("Add", y, scope.with_axes(new, "Unsqueeze", bias, range(1, len(axes) + 1)))
    new.op("Identity", y, out=result)


WITH_PADS = Rewrite("wrote the padding out as pads, or as a Slice", _build)
