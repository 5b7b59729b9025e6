"""Chooses the values at which a model is cut into stages, and makes the cut model."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from onnx import ModelProto, NodeProto, TensorProto, helper

from ..._faults.neighbours import ACTIVATIONS
from ..._model import flow, graph
from ..._model.edit import copied, editable, reading
from ..._model.inputs.arrays import Array
from ..._model.perturb import PERIODIC, PRODUCTS
from ..._model.types import FLOATS, element_types, is_quantised_op

# A small change in an input of these operators can change the result by any amount.
_STEPS = {
    *("Ceil", "Floor", "Hardmax", "Mod", "Round", "Shrink", "Sign", "ThresholdedRelu"),
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "NonZero"),
    *("ArgMax", "ArgMin", "NonMaxSuppression", "TopK", "Unique", "MaxRoiPool", "OneHot"),
    *("DynamicQuantizeLinear", "DynamicQuantizeLSTM", "DynamicQuantizeMatMul"),
}
_FLOATS = (TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)
_QUANTISED = (TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16, TensorProto.UINT16)
# onnxruntime fuses these into a product that follows, so a cut goes before them.
_FUSED_IN = ("Cast", "Pad", "Reshape", "Transpose")
_LARGE_ANGLE = 32
_MOST_LAYERS, _MOST_TERMS, _MOST_LAST = 128, 16, 48


class Cuts:
    """The ways to cut one model. Only values of its main graph can be cut."""

    def __init__(self, model: ModelProto) -> None:
        self.model = editable(model)
        self._nodes = body = list(self.model.graph.node)
        self._types = element_types(self.model)
        self._origins = flow.origins(body, {t.name: t for t in self.model.graph.initializer})
        self.makers = {name: node for node in body for name in node.output if name}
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
            elif self._amplifies(node):
                names += [name for name in node.input if self._types.get(name) in FLOATS]
        return self._usable(names)

    @cached_property
    def ways(self) -> list[list[str]]:
        """Return the sets of cuts to try. A later one is likelier to change what is fused."""
        weighted = (
            node
            for node in self._nodes
            if node.op_type in PRODUCTS and not all(map(self._is_data, node.input[1:2]))
        )
        layers = thinned(
            self._quiet(self._before_fusion(n.input[0]) for n in weighted), _MOST_LAYERS
        )
        sums = (node for node in self._nodes if node.op_type in ("Add", "Sub", "Sum"))
        terms = self._quiet(name for node in sums for name in node.input)[-_MOST_TERMS:]
        last = self._quiet(self.makers)[-_MOST_LAST:]
        extras: list[list[str]] = [[], layers, terms, layers + last]
        return [self._usable([*self.amplified, *each]) for each in extras]

    def upstream(self, output: str, cuts: Sequence[str]) -> list[str]:
        """Return those of `cuts` that an output is computed from."""
        outputs = (value.name for value in self.model.graph.output)
        # The items of a sequence or a map have its name, and an ending.
        whole = [output] if output in self.makers else filter(output.startswith, outputs)
        nodes = flow.needed_among(self._nodes, whole)
        read = {name for node in nodes for name in graph.reads(node)}
        return [name for name in cuts if name in read]

    def can_jump(self, name: str) -> bool:
        """Tell whether rounding in a value can change a result by more than a quantiser's step."""
        readers = (node for node in self._readers[name] if "Quantize" not in node.op_type)
        return any(map(self._amplifies, readers))

    def is_idle(self, name: str, sizes: Iterable[float]) -> bool:
        """Tell whether a value is amplified only as an angle, and is too small for that."""
        readers = [node for node in self._readers.get(name, ()) if self._amplifies(node)]
        is_angle = bool(readers) and all(node.op_type in PERIODIC for node in readers)
        return is_angle and all(size < _LARGE_ANGLE for size in sizes)

    def cut_model(self, values: Mapping[str, Array]) -> ModelProto:
        """Return a model that outputs each of `values`, and goes on from an input in its place."""
        model, given = copied(self.model), {name: given_name(name) for name in values}
        for node in model.graph.node:
            node.CopyFrom(reading(node, given))
        outputs = {value.name for value in model.graph.output}
        for name, array in values.items():
            kind, shape = helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim
            model.graph.input.append(helper.make_tensor_value_info(given[name], kind, shape))
            if name not in outputs:
                model.graph.output.append(helper.make_tensor_value_info(name, kind, None))
        return model

    def _amplifies(self, node: NodeProto) -> bool:
        op = node.op_type
        if op in ("Cast", "CastLike"):
            return self._types.get(node.output[0]) not in FLOATS
        if op == "GridSample":
            return bool(graph.attribute(node, "mode") == b"nearest")
        return op in _STEPS or op in PERIODIC or (op == "MaxPool" and any(node.output[1:]))

    def _is_data(self, name: str) -> bool:
        return name in self._origins and self._origins[name] is flow.Origin.DATA

    def _before_fusion(self, name: str) -> str:
        while (node := self.makers.get(name)) and node.op_type in _FUSED_IN:
            name = node.input[0]
        return name

    def _usable(self, names: Iterable[str]) -> list[str]:
        """Keep the computed values that can be an output, in the order of the graph."""
        wanted = {*names}
        return [
            name
            for name, node in self.makers.items()
            if name in wanted and name in self._readers and self._is_data(name)
            if self._types.get(name) in (*_FLOATS, *_QUANTISED)
            if node.op_type != "DequantizeLinear"
        ]

    def _quiet(self, names: Iterable[str]) -> list[str]:
        """Leave out the values that DirectML is known to get wrong once they are outputs."""

        def is_quiet(name: str) -> bool:
            readers = [node.op_type for node in self._readers[name]]
            fused = len(readers) == 1 and readers[0] in (*ACTIVATIONS, "QuantizeLinear")
            return not fused and "Concat" not in readers

        return [name for name in self._usable(names) if is_quiet(name)]


def given_name(name: str) -> str:
    """Return the name of the input that stands in for a value behind its cut."""
    return f"{name}/given"


def thinned(names: Sequence[str], most: int) -> list[str]:
    """Keep at most so many of the names, evenly spread, and the last among them."""
    return [*names[:: -max(1, -(-len(names) // max(most, 1)))]][::-1] if most else []
