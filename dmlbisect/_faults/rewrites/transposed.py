"""Works out the padding of a ConvTranspose that has auto_pad or output_shape."""

from dataclasses import dataclass

from onnx import NodeProto

from ..._model import graph
from ..._model.edit import Builder, drop_attribute, set_attribute
from ..rule import Rewrite
from ..scope import NotApplicable, Scope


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
    """With output_shape, the input can have only a few sizes, and so its own is taken as fixed."""
    spreads, upper = spreads_of(node, scope), graph.attribute(node, "auto_pad") == b"SAME_UPPER"
    totals = [max(each.surplus, 0) for each in spreads]
    heads = [(total + (not upper)) // 2 for total in totals]
    set_attribute(node, "pads", heads + [a - b for a, b in zip(totals, heads, strict=True)])
    if any(extras := [each.extra + max(-each.surplus, 0) for each in spreads]):
        set_attribute(node, "output_padding", extras)
    drop_attribute(node, "auto_pad")
    drop_attribute(node, "output_shape")
    new.add(node)


WITH_PADS = Rewrite("wrote the padding out as pads", _build)
