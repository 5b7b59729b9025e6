"""Finds fp16 overflows and known faults of the CPU, either of which can explain a difference."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial

from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from . import graph
from .edit import Builder, editable, replace_nodes
from .precision import widen
from .types import FLOATS, HALVES, element_types

LARGEST_HALF = 65504
_SQUARING = ("Norm", "ReduceL2", "ReduceSumSquare")  # Operators named so square their input.


def known_cpu_faults(model: ModelProto) -> dict[str, str]:
    """Describe the known fault of onnxruntime's CPU that affects each output, if one does."""
    body = model.graph
    vectors = {v.name for v in (*body.input, *body.value_info) if _is_vector(v)}
    vectors |= {tensor.name for tensor in body.initializer if len(tensor.dims) == 1}
    faults = dict[str, Callable[[NodeProto], bool]](_CPU_FAULTS)
    faults["a FusedMatMul with transA and a vector"] = partial(_is_turned, vectors)
    return {
        name: f"the CPU is known to be wrong for {what}, and the output depends on the {node}"
        for what, matches in faults.items()
        for name, node in graph.nearest(model.graph, matches).items()
    }


def has_disputed_divisor(node: NodeProto) -> bool:
    """Tell whether onnx.reference may count a window's overhang, which PyTorch does not."""
    flags = (graph.attribute(node, name) for name in ("ceil_mode", "count_include_pad"))
    return node.op_type == "AveragePool" and all(flags)


def is_cubic_at_the_border(node: NodeProto) -> bool:
    cubic = node.op_type == "GridSample" and b"cubic" in graph.attribute(node, "mode", b"")
    return cubic and graph.attribute(node, "padding_mode") == b"border"


def misleads_the_evaluator(model: ModelProto) -> bool:
    """Tell whether onnx.reference is known to be wrong where the CPU is right."""
    recent = graph.opset_of(model) >= 19
    return any(
        is_cubic_at_the_border(node)
        or (recent and has_disputed_divisor(node))
        or _is_clipped_or_cut_short(node)
        for node in graph.all_nodes(model)
    )


def _is_clipped_or_cut_short(node: NodeProto) -> bool:
    """onnx.reference ignores the `clip` and the `sequence_lens` of a recurrent node."""
    is_recurrent = node.op_type in ("GRU", "LSTM", "RNN")
    return is_recurrent and bool(graph.attribute(node, "clip") or any(node.input[4:5]))


def with_nan_cast_to_zero(model: ModelProto) -> ModelProto | None:
    """Return a copy whose casts make 0 of a NaN, as GPUs do, or None if none casts a float.

    ONNX does not define that integer, and an x64 CPU gives the lowest one.
    """
    whole = (TensorProto.INT32, TensorProto.INT64)
    types, new = element_types(copy := editable(model)), Builder("dmlbisect/nan")

    def guarded(node: NodeProto) -> list[NodeProto] | None:
        to = graph.attribute(node, "to") if node.op_type == "Cast" else None
        if to not in whole or types.get(node.input[0]) not in FLOATS:
            return None
        is_nan = new.op("IsNaN", new.op("Cast", node.input[0], to=TensorProto.FLOAT))
        zero, plain = (new.op("Cast", name, to=to) for name in (new.constant(0), node.input[0]))
        new.op("Where", is_nan, zero, plain, out=node.output[0])
        return new.take()

    return copy if graph.opset_of(copy) >= 9 and replace_nodes(copy.graph, guarded) else None


def squares_inside(node: NodeProto) -> bool:
    return any(part in node.op_type for part in _SQUARING) and "Batch" not in node.op_type


def _is_vector(value: ValueInfoProto) -> bool:
    return len(value.type.tensor_type.shape.dim) == 1


def _is_turned(vectors: Collection[str], node: NodeProto) -> bool:
    """Match a FusedMatMul with transA and a vector, whose matrix the CPU does not transpose."""
    turned = node.op_type == "FusedMatMul" and graph.attribute(node, "transA")
    return bool(turned) and node.input[0] not in vectors and node.input[1] in vectors


def _is_max_roi(node: NodeProto) -> bool:
    return node.op_type == "RoiAlign" and graph.attribute(node, "mode") == b"max"


def _is_badly_padded_pool(node: NodeProto) -> bool:
    """Match a pool for which the CPU ignores dilations in auto_pad, or pads by less than 0."""
    if not (node.op_type.endswith("Pool") and b"SAME" in graph.attribute(node, "auto_pad", b"")):
        return False
    kernel, strides = (graph.attribute(node, name, []) for name in ("kernel_shape", "strides"))
    gaps = any(stride > size + 1 for size, stride in zip(kernel, strides, strict=False))
    return gaps or max(graph.attribute(node, "dilations", [1])) > 1


def _is_shifted_resize(node: NodeProto) -> bool:
    """Match a Resize whose half pixel the CPU leaves out on an axis that keeps its size."""
    mode = node.op_type == "Resize" and graph.attribute(node, "coordinate_transformation_mode")
    if mode != b"tf_half_pixel_for_nn":
        return False
    rounds_up = b"ceil" in graph.attribute(node, "nearest_mode", b"")
    return rounds_up or graph.attribute(node, "mode") == b"linear"


def _is_odd_fold(node: NodeProto) -> bool:
    return node.op_type == "Col2Im" and len(graph.attribute(node, "strides", [1, 1])) != 2


_CPU_FAULTS = {
    "RoiAlign in max mode (onnxruntime issue 6921)": _is_max_roi,
    "a pool with auto_pad, and dilations or gaps between its windows": _is_badly_padded_pool,
    "a Resize with tf_half_pixel_for_nn that blends or rounds up": _is_shifted_resize,
    "Col2Im with strides in one or three dimensions": _is_odd_fold,
}


@dataclass(frozen=True)
class OverflowProbe:
    """A copy of a model that computes in fp32, and also outputs each fp16 tensor's extremes."""

    model: ModelProto
    _extremes: Mapping[str, tuple[str, str]]  # the outputs that hold each tensor's max and min

    @classmethod
    def of(cls, model: ModelProto) -> "OverflowProbe":
        probe, new = editable(model), Builder("dmlbisect/extreme")
        types, extremes = element_types(probe), {}
        fed = [value.name for value in probe.graph.input]
        for name in [*fed, *(name for node in probe.graph.node for name in node.output)]:
            if types.get(name) == TensorProto.FLOAT16:
                wide = new.op("Cast", name, to=TensorProto.FLOAT)
                top, bottom = (new.op(op, wide, keepdims=0) for op in ("ReduceMax", "ReduceMin"))
                extremes[name] = top, bottom
        probe.graph.node.extend(new.take())
        for name in (name for pair in extremes.values() for name in pair):
            probe.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, []))
        widen(probe, HALVES, TensorProto.FLOAT)
        return cls(probe, extremes)

    @property
    def extremes(self) -> list[str]:
        """Return the names of the outputs that the probe adds."""
        return [name for pair in self._extremes.values() for name in pair]

    def ends(self, values: Mapping[str, float]) -> dict[str, tuple[float, float]]:
        """Return how far each tensor reaches above 0 and below it. Inf and NaN count as 0."""

        def size(value: float) -> float:
            return max(value, 0) if math.isfinite(value) else 0

        pairs = self._extremes.items()
        return {name: (size(values[top]), size(-values[bottom])) for name, (top, bottom) in pairs}
