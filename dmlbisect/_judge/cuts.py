"""Chooses the values at which a model is cut into stages, and makes the cut model."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice

from onnx import ModelProto, NodeProto, TensorProto, helper

from .._faults.neighbours import ACTIVATIONS
from .._formats.tensor import Tensor, open_tensor, pieces
from .._model import flow, graph
from .._model.edit import Builder, copied, editable, outputs_holding, reading, set_nodes
from .._model.model import EPSILON
from .._model.perturb import PERIODIC
from .._model.sums import PRODUCTS
from .._model.types import FLOATS, element_types, is_quantised_op
from .._model.value_sizes import value_bytes
from .._trial.feeds import Feed
from .noise import sizes_of

MOST_BYTES = 1 << 28  # of the values at the cuts, in one run or in several together
_MOST_CUTS = 512
# A small change in an input of these operators can change the result by any amount.
_STEPS = {
    *("Ceil", "Floor", "Hardmax", "Mod", "Round", "Shrink", "Sign", "ThresholdedRelu"),
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "NonZero"),
    *("ArgMax", "ArgMin", "NonMaxSuppression", "TopK", "Unique", "MaxRoiPool", "OneHot"),
}
_DYNAMIC_QUANTISERS = ("DynamicQuantizeLinear", "DynamicQuantizeLSTM", "DynamicQuantizeMatMul")
_FLOATS = (TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)
_QUANTISED = (TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16, TensorProto.UINT16)
_LAYERS = {*PRODUCTS, "DynamicQuantizeMatMul", "MatMulIntegerToFloat"}
_SUMS = ("Add", "Sub", "Sum")
_SUMS_INSIDE = ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
# onnxruntime fuses these into a product that follows, so a cut goes before them.
_FUSED_IN = ("Cast", "Pad", "Reshape", "Transpose")
# A sum with a result of these is part of a layer, a norm or a GELU, which is fused as one.
_FUSED_WITH_A_CONSTANT = {*_LAYERS, "ConvInteger", "Div", "Erf", "MatMulInteger", "Tanh"}
_FUSED_WITH_DATA = {"Pow", "ReduceMean"}
_LARGE_ANGLE = 32


class Cuts:
    """The ways to cut one model. Only values of its main graph can be cut."""

    def __init__(self, model: ModelProto) -> None:
        self.model = editable(model)
        self._nodes = body = list(self.model.graph.node)
        self._types = element_types(self.model)
        self._origins = flow.origins(body, {t.name: t for t in self.model.graph.initializer})
        self.makers = {name: node for node in body for name in node.output if name}
        self._reads = {name: graph.reads(node) for name, node in self.makers.items()}
        self._readers: dict[str, list[NodeProto]] = {}
        for node in body:
            for name in graph.reads(node):
                self._readers.setdefault(name, []).append(node)

    @cached_property
    def amplified(self) -> list[str]:
        """Return the values in which the model may turn one rounding step into a large change."""
        names = []
        for node in self._nodes:
            if node.op_type == "QuantizeLinear" or is_quantised_op(node):
                names.append(node.output[0])  # A cut before it would undo an 8-bit operator.
            elif node.op_type in _DYNAMIC_QUANTISERS or self._jumps(node):
                names += self._float_operands(node)
        return self._usable(names)

    @cached_property
    def layers(self) -> list[str]:
        """Return the inputs of the layers with weights, and the terms of the sums between them."""
        names = []
        for node in self._nodes:
            if node.op_type in _LAYERS and not all(map(self.is_data, node.input[1:2])):
                names.append(self._before_fusion(node.input[0]))
            elif node.op_type in _SUMS_INSIDE:
                names += node.input[:2]
            elif node.op_type in _SUMS and not self._is_fused(node):
                names += node.input
        return [name for name in self._usable(names) if self.is_quiet(name)]

    @cached_property
    def _cancelling(self) -> list[str]:
        """Return the terms of differences, which may leave little more than their last digits."""
        return [
            name
            for node in self._nodes
            if node.op_type == "Sub"
            or (node.op_type in _SUMS and not all(map(self.is_data, node.input)))
            for name in node.input
        ]

    def chosen(self, outputs: Iterable[str], feed: Feed) -> tuple[list[str], int]:
        """Return as many cuts before `outputs` as fit the limits, and about how large they are."""
        before = self.behind(outputs)
        amplified = [name for name in self.amplified if name in before]
        layers = [name for name in self.layers if name in before and name not in amplified]
        sizes = self._sizes(feed)
        amplified = thinned(amplified, sizes, _MOST_CUTS, MOST_BYTES)
        room = MOST_BYTES - sum(sizes[name] for name in amplified)
        names = self._usable(amplified + thinned(layers, sizes, _MOST_CUTS, room))
        return names, sum(sizes[name] for name in names)

    def every(self, feed: Feed) -> list[str]:
        """Return a cut after each node, as far as the limits allow."""
        return thinned(self._usable(self.makers), self._sizes(feed), _MOST_CUTS, MOST_BYTES)

    def _sizes(self, feed: Feed) -> dict[str, int]:
        return value_bytes(self.model, {name: open_tensor(f).shape for name, f in feed.items()})

    def behind(self, names: Iterable[str], cuts: Collection[str] = ()) -> set[str]:
        """Return the values that `names` are computed from, as far back as the nearest `cuts`."""
        found: set[str] = set()
        waiting = [read for name in self._whole(names) for read in self._reads.get(name, ())]
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += [] if name in cuts else self._reads.get(name, [])
        return found

    def stage(self, name: str, cuts: Collection[str]) -> set[str]:
        """Return the values that are computed in the stage that ends in `name`."""
        inner = self.behind([name], cuts).difference(cuts)
        return inner.union(self._whole([name])) & self.makers.keys()

    def is_data(self, name: str) -> bool:
        return name in self._origins and self._origins[name] is flow.Origin.DATA

    def is_quiet(self, name: str) -> bool:
        """Tell that DirectML is not known to get the value wrong once it is an output."""
        readers = [node.op_type for node in self._readers[name]]
        is_fused = len(readers) == 1 and readers[0] in (*ACTIVATIONS, "QuantizeLinear")
        return not is_fused and "Concat" not in readers

    def epsilon_of(self, name: str, cuts: Collection[str]) -> float:
        """Return the step of the coarsest float type in the stage that ends in `name`."""
        stage = self.stage(name, cuts)
        return max((EPSILON.get(self._types.get(each, 0), 0) for each in stage), default=0)

    def has_products(self, name: str, cuts: Collection[str]) -> bool:
        nodes = graph.nested(self.makers[each] for each in self.stage(name, cuts))
        return any(node.op_type in PRODUCTS for node in nodes)

    def can_jump(self, name: str, cuts: Collection[str] = ()) -> bool:
        """Tell whether an amplifier in the stage of `name` reads a value that may be rounded."""
        stage = self.stage(name, cuts)
        for node in (self.makers[each] for each in stage):
            is_inside = any(map(self._jumps, islice(graph.nested([node]), 1, None)))
            rounded = (n for n in self._float_operands(node) if n in stage or self._is_half(n))
            operands = filter(self.is_data, rounded)
            if is_inside or (self._jumps(node) and any(operands)):
                return True
        return False

    def is_small_angle(self, name: str, tensor: Tensor) -> bool:
        """Tell whether a value is amplified only as an angle, and is too small for that."""
        readers = [node for node in self._readers[name] if self._jumps(node)]
        is_angle = bool(readers) and all(node.op_type in PERIODIC for node in readers)
        return is_angle and all(sizes_of(each).max() < _LARGE_ANGLE for (each,) in pieces(tensor))

    def cut_model(self, values: Mapping[str, Tensor]) -> ModelProto:
        """Return a model that outputs each of `values`, and goes on from an input in its place."""
        model, given = copied(self.model), {name: given_name(name) for name in values}
        # A GPU may go on with more digits than it outputs. The cast gets a rounding error in draws.
        new = Builder("dmlbisect/cut")
        halves = filter(self._is_half, given.keys() & {*self.amplified, *self._cancelling})
        cast = {n: new.op("Cast", given[n], to=TensorProto.FLOAT16) for n in sorted(halves)}
        for node in model.graph.node:
            if not given.keys().isdisjoint(graph.reads(node)):
                node.CopyFrom(reading(node, given | cast))
        set_nodes(model.graph, [*new.take(), *model.graph.node])
        outputs = {value.name for value in model.graph.output}
        for name, tensor in values.items():
            kind, shape = helper.np_dtype_to_tensor_dtype(tensor.dtype), [None] * len(tensor.shape)
            model.graph.input.append(helper.make_tensor_value_info(given[name], kind, shape))
            if name not in outputs:
                model.graph.output.append(helper.make_tensor_value_info(name, kind, None))
        return model

    def _whole(self, names: Iterable[str]) -> list[str]:
        """Put its output in place of each item of a sequence or a map."""
        names = [*names]
        items = [name for name in names if name not in self.makers]
        return names + (outputs_holding(self.model, items) if items else [])

    def _jumps(self, node: NodeProto) -> bool:
        op = node.op_type
        if not self._float_operands(node):
            return False
        if op in ("Cast", "CastLike"):
            return self._types.get(node.output[0]) not in FLOATS
        if op == "GridSample":
            return bool(graph.attribute(node, "mode") == b"nearest")
        return op in _STEPS or op in PERIODIC or (op == "MaxPool" and any(node.output[1:]))

    def _float_operands(self, node: NodeProto) -> list[str]:
        return [name for name in node.input if self._types.get(name) in FLOATS]

    def _is_half(self, name: str) -> bool:
        return self._types.get(name) == TensorProto.FLOAT16

    def _is_fused(self, node: NodeProto) -> bool:
        """Tell whether a cut before a sum would keep onnxruntime from fusing it."""
        sources = {op for name in node.input if self.is_data(name) for op in self._sources(name)}
        is_constant = (self._origins.get(name) is flow.Origin.CONSTANT for name in node.input)
        fusing = _FUSED_WITH_DATA | (_FUSED_WITH_A_CONSTANT if any(is_constant) else set())
        return not sources.isdisjoint(fusing)

    def _sources(self, name: str, depth: int = 2) -> set[str]:
        """Return the operators that compute a value, looking through casts and scaling."""
        if not (node := self.makers.get(name)):
            return set()
        if node.op_type not in ("Cast", "Mul") or not depth:
            return {node.op_type}
        return {op for each in node.input for op in self._sources(each, depth - 1)}

    def _before_fusion(self, name: str) -> str:
        while (node := self.makers.get(name)) and node.op_type in _FUSED_IN:
            name = node.input[0]
        return self._argument_of_gelu(name) or name

    def _argument_of_gelu(self, name: str) -> str | None:
        """Return x if the value is x times 1 + Tanh(...). As an output, that GELU is not fused."""
        factors = self._factors(name)
        terms = {
            each: self.makers[each].input for each in factors if self._sources(each) == {"Add"}
        }
        gates = [each for each in terms if any(self._sources(t) == {"Tanh"} for t in terms[each])]
        others = [each for each in factors if each not in gates]
        return others[0] if len(gates) == len(others) == 1 else None

    def _factors(self, name: str, depth: int = 2) -> list[str]:
        node = self.makers.get(name)
        if not (node and node.op_type == "Mul" and depth):
            return [name]
        return [
            f for each in filter(self.is_data, node.input) for f in self._factors(each, depth - 1)
        ]

    def _usable(self, names: Iterable[str]) -> list[str]:
        """Keep the computed values that can be an output, in the order of the graph."""
        wanted = {*names}
        return [
            name
            for name, node in self.makers.items()
            if name in wanted and name in self._readers and self.is_data(name)
            if self._types.get(name) in (*_FLOATS, *_QUANTISED)
            if node.op_type != "DequantizeLinear"
        ]


def given_name(name: str) -> str:
    """Return the name of the input that stands in for a value behind its cut."""
    return f"{name}/given"


def thinned(names: Sequence[str], sizes: Mapping[str, int], most: int, room: int) -> list[str]:
    """Keep at most so many values and bytes. They are evenly spread, and the last is among them."""
    fitting = [name for name in names if sizes[name] <= room]
    for step in range(1, len(fitting) + 1):
        kept = fitting[(len(fitting) - 1) % step :: step]
        if len(kept) <= most and sum(sizes[name] for name in kept) <= room:
            return kept
    return []
