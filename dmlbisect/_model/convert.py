"""Converts a model to an older IR version and opset, so that an older onnxruntime loads it.

onnx's own converter has no step down for Gelu, Split or GridSample. This one changes only what the
older opset can't express. The caller has to check on the CPU that the outputs stay equal.
"""

from collections.abc import Mapping, Sequence

import onnx
from onnx import ModelProto, NodeProto, defs
from onnx.defs import OpSchema

from . import graph
from .edit import drop_attribute, editable, replace_nodes, set_attribute
from .inputs.arrays import Array

_OLD_MODES = {b"linear": "bilinear", b"cubic": "bicubic"}  # GridSample used these before opset 20.
# The values that an attribute gained, each with the first opset that has it.
_NEW_VALUES = {b"wrap": 19, b"half_pixel_symmetric": 19}
_NEW_REDUCTIONS = {b"max": 18, b"min": 18}
_MOST_ROUNDS = 4  # An operator's definition may use other new operators.


class NotConvertible(Exception):
    """The older opset lacks something that the model uses, and the message names it."""


def converted(model: ModelProto, ir_version: int, opset: int) -> ModelProto:
    """Return a copy within the IR version and opset, or `model` itself if it is old enough."""
    present = graph.opset_of(model)
    if model.ir_version <= ir_version and present <= opset:
        return model
    copy = editable(model)
    copy.ir_version = min(copy.ir_version, ir_version)
    if present > opset:
        copy = _without_new_operators(copy, present, opset)
        fed = {value.name for value in copy.graph.input}
        constants = {n: value for n, value in graph.small_constants(copy).items() if n not in fed}
        replace_nodes(copy.graph, _Lowering(present, opset, constants).rewrite)
    used = {"", "ai.onnx", *(node.domain for node in graph.all_nodes(copy))}
    for imported in list(copy.opset_import):
        if graph.is_standard(imported):
            imported.version = min(imported.version, opset)
        elif imported.domain not in used:
            copy.opset_import.remove(imported)
    return copy


def _without_new_operators(model: ModelProto, present: int, opset: int) -> ModelProto:
    """Replace each operator that `opset` lacks with its definition in ONNX."""

    def is_new(node: NodeProto) -> bool:
        # GroupNormalization changed the shape of its weights in opset 21.
        changed = node.op_type == "GroupNormalization" and opset < 21 <= present
        known = graph.is_standard(node) and defs.has(node.op_type, present)
        return known and (changed or not defs.has(node.op_type, opset))

    for _ in range(_MOST_ROUNDS):
        if not (new := sorted({n.op_type for n in graph.all_nodes(model) if is_new(n)})):
            return model
        declared = {value.name for value in (*model.graph.input, *model.graph.value_info)}
        model.graph.value_info.extend(  # The inliner does not see the types of weights.
            onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
            for tensor in model.graph.initializer
            if tensor.name not in declared
        )
        try:
            model = onnx.inliner.inline_selected_functions(
                onnx.shape_inference.infer_shapes(model),
                [("", op) for op in new],
                inline_schema_functions=True,
            )
        except (RuntimeError, ValueError, onnx.shape_inference.InferenceError):
            break
    raise NotConvertible(f"opset {opset} has no {new[0]}")


class _Lowering:
    def __init__(self, present: int, opset: int, constants: Mapping[str, Array]) -> None:
        self._present, self._opset, self._constants = present, opset, constants

    def rewrite(self, node: NodeProto) -> Sequence[NodeProto] | None:
        if not (graph.is_standard(node) and defs.has(node.op_type, self._present)):
            return None
        newer, older = (defs.get_schema(node.op_type, v) for v in (self._present, self._opset))
        if newer.since_version == older.since_version:
            return None
        if node.op_type == "GridSample" and older.since_version < 20:
            mode = graph.attribute(node, "mode", b"linear")
            set_attribute(node, "mode", _OLD_MODES.get(mode, mode))
        if node.op_type == "Split" and "num_outputs" not in older.attributes:
            drop_attribute(node, "num_outputs")  # The check on the CPU catches unequal parts.
        if node.op_type == "DFT" and older.since_version < 20 and not any(node.input[2:]):
            set_attribute(node, "axis", -2)  # The default was 1.
        since = _NEW_REDUCTIONS if node.op_type.startswith("Scatter") else _NEW_VALUES
        for each in node.attribute:
            if self._opset < since.get(each.s, 0):
                raise self._lacks(node, f"{each.name} {each.s.decode()}")
        self._inputs_to_attributes(node, newer, older)
        for name in [a.name for a in node.attribute if a.name not in older.attributes]:
            known = newer.attributes.get(name)
            usual = known and known.default_value.type and known.default_value
            if not usual or graph.attribute(node, name) != onnx.helper.get_attribute_value(usual):
                raise self._lacks(node, f"attribute {name}")
            drop_attribute(node, name)
        return [node]

    def _inputs_to_attributes(self, node: NodeProto, newer: OpSchema, older: OpSchema) -> None:
        """Turn constant inputs, such as a reduction's axes, back into the attributes they were."""
        while len(node.input) > older.max_input:
            name, value = newer.inputs[len(node.input) - 1].name, node.input.pop()
            if value and not (name in older.attributes and value in self._constants):
                raise self._lacks(node, f"input {name}")
            if value and self._constants[value].size:
                is_list = older.attributes[name].type == OpSchema.AttrType.INTS
                array = self._constants[value]
                set_attribute(node, name, array.ravel().tolist() if is_list else array.item())
                drop_attribute(node, "noop_with_empty_axes")

    def _lacks(self, node: NodeProto, what: str) -> NotConvertible:
        return NotConvertible(f"in opset {self._opset}, {node.op_type} has no {what}")
