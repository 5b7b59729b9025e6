"""Chooses the nodes of an fp16 model that have to compute in fp32, from the sizes of its values."""

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property

from onnx import ModelProto, NodeProto

from . import flow, graph
from .edit import editable
from .suspects import LARGEST_HALF, squares_inside

ROOM = 4  # A value that is within so many times of an end of fp16's range counts as past it.
_SMALLEST_HALF = 2.0**-14  # fp16 loses digits below this.
# A mask passes these on its way to a Softmax.
_MASKING = {"Add", "Cast", "Clip", "Concat", "Expand", "Max", "Mul", "Sub", "Tile", "Where"}
_MASKING |= graph.SAME_VALUES

Ends = Mapping[str, tuple[float, float]]  # how far each value reaches above 0, and below it


class Regions:
    """Each region is the set of the first results of its nodes, all in the main graph."""

    def __init__(self, model: ModelProto, ends: Ends) -> None:
        body = editable(model).graph
        self._nodes, self._weights = [*body.node], {t.name: t for t in body.initializer}
        self._makers = {name: node for node in self._nodes for name in node.output if name}
        self._readers: dict[str, list[NodeProto]] = {}
        for node in self._nodes:
            for name in graph.reads(node):
                self._readers.setdefault(name, []).append(node)
        origins = flow.origins(self._nodes, self._weights)
        self._ends = {n: e for n, e in ends.items() if origins.get(n) is not flow.Origin.CONSTANT}

    @cached_property
    def first_overflow(self) -> str:
        """Describe the earliest value that fp16 can't hold, if there is one."""
        for node in self._nodes:
            if squares_inside(node) and (size := self._peak(node.input[0])) ** 2 > LARGEST_HALF:
                label = graph.label(node)
                return (
                    f"the tensor {node.input[0]!r} reaches {size:.3g}, and the {label} squares it"
                )
            for name in node.output:
                if (size := self._peak(name)) > LARGEST_HALF:
                    return f"the tensor {name!r}, from the {graph.label(node)}, reaches {size:.3g}"
        return ""

    def largest_in(self, name: str) -> float | None:
        """Return the largest size that a value's node has to hold in fp16, if it holds any."""
        node = self._makers[name]
        sizes = [self._peak(name)] if name in self._ends else []
        if squares_inside(node) and node.input[0] in self._ends:
            sizes.append(self._peak(node.input[0]) ** 2)
        return max(sizes, default=None)

    def too_large(self) -> set[str]:
        """Return the region around the values that overflow, or would with louder inputs."""
        limit = LARGEST_HALF / ROOM
        squaring = (node for node in self._nodes if squares_inside(node))
        inside = {node.output[0] for node in squaring if self._peak(node.input[0]) ** 2 > limit}
        return inside | self._around(name for name in self._ends if self._peak(name) > limit)

    def at_either_end(self) -> set[str]:
        """Also take the values that are tiny throughout, and the masks."""
        low, high = _SMALLEST_HALF * ROOM, LARGEST_HALF / ROOM
        peaks = {name: max(ends) for name, ends in self._ends.items()}
        return self.too_large() | self._around(
            n for n, p in peaks.items() if 0 < p < low or p > high
        )

    def _peak(self, name: str) -> float:
        """A mask may overflow to -Inf without harm."""
        above, below = self._ends.get(name, (0, 0))
        return above if name in self._masked else max(above, below)

    @cached_property
    def _masked(self) -> set[str]:
        """Return the values that are only added to the scores of a Softmax, and those sums."""
        found = set[str]()
        for node in reversed(self._nodes):
            for name in node.output:
                readers = [n for n in self._readers.get(name, []) if n.op_type != "Shape"]
                passing = (n for n in readers if n.op_type != "Softmax")
                is_passed = all(n.op_type in _MASKING and n.output[0] in found for n in passing)
                if readers and is_passed and node.op_type in _MASKING:
                    found.add(name)
        return found

    def _around(self, names: Iterable[str]) -> set[str]:
        """Return the nodes that make or read these values, or any value at a like place."""
        kinds = {self._kind(name) for name in names}
        like = [name for name in self._ends if self._kind(name) in kinds]
        makers = [self._makers[name] for name in like if name in self._makers]
        readers = [node for name in like for node in self._readers.get(name, [])]
        return {node.output[0] for node in (*makers, *readers) if node.op_type != "Shape"}

    def _kind(self, name: str) -> Hashable:
        """Return the operators next to a value, and the shapes of the weights that make it."""
        if not (node := self._makers.get(name)):
            return name
        before = [
            (*self._weights[n].dims,) if n in self._weights else self._makers.get(n, node).op_type
            for n in node.input
        ]
        after = sorted({reader.op_type for reader in self._readers.get(name, [])} - {"Shape"})
        return node.op_type, (*before,), (*after,)
