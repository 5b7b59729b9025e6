"""Adds random rounding errors to a model to measure its noise. docs/judge.md has the sizes."""

import random
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper

from . import graph
from .edit import Builder, editable, set_nodes
from .gelu import vary_gelu
from .inputs.arrays import Array
from .precision import widen
from .sums import count_of_terms
from .types import FLOATS, HALVES, element_types, is_quantised_op

# These relative errors are about twice a healthy GPU's, which may be off by many fp32 steps.
_RELATIVE: dict[int, float] = {TensorProto.FLOAT16: 2.0**-10, TensorProto.BFLOAT16: 2.0**-7}
_RELATIVE_SINGLE = 2.0**-16
# Direct3D holds the basic arithmetic of fp32 to a step or two.
_RELATIVE_BASIC = dict.fromkeys(("Add", "Mul", "Sub", "Sum"), 2.0**-22) | {"Div": 2.0**-21}
_RELATIVE_ANGLE = 2.0**-21  # This is lost where an fp32 angle is reduced to one turn.
_QUANTISED_INSIDE = 2.0**-6
_FLIPPED_SHARE = 1 / 8  # This share of quantised values is flipped by one step.


def _ops(names: str) -> frozenset[str]:
    return frozenset(names.split())


# These operators only copy or select values, and round nothing.
_EXACT = _ops("""
    Abs CenterCropPad Clip Col2Im Compress Concat ConcatFromSequence Constant ConstantOfShape
    DepthToSpace Dropout Expand EyeLike Flatten Gather GatherElements GatherND GlobalMaxPool
    Identity If Loop Max MaxPool MaxRoiPool MaxUnpool Min Neg OneHot Optional OptionalGetElement Pad
    RandomUniform RandomUniformLike Range ReduceMax ReduceMin Relu Reshape ReverseSequence Scan
    Scatter ScatterElements ScatterND SequenceAt SequenceConstruct SequenceEmpty SequenceErase
    SequenceInsert SequenceMap Slice SpaceToDepth Split SplitToSequence Squeeze TensorScatter
    ThresholdedRelu Tile TopK Transpose Trilu Unique Unsqueeze Where""")
_TO_WHOLE = _ops("Ceil Floor Hardmax Round Sign")
_RESIZES = _ops("Resize Upsample")
_SUMS = _ops("Add Sub Sum")
_KEEP_WHOLE = _SUMS | _ops("Cast CastLike CumSum Mod Mul ReduceProd ReduceSum")
# These operators also compute sizes, where any error would be a real one.
_ARITHMETIC = _KEEP_WHOLE | _ops("DequantizeLinear Div Pow Reciprocal Sqrt")
_STEADY = _EXACT | _TO_WHOLE | _RESIZES | _ARITHMETIC  # These add no noise to constants.
# These operators first subtract the largest value exactly, so a large operand does no harm.
_SOFTMAX = _ops("LogSoftmax Softmax")
PERIODIC = _ops("Cos Sin Tan")
_QUANTISE_INSIDE = _ops("DynamicQuantizeLSTM DynamicQuantizeMatMul")
# These operators have a fixed absolute error, so a result near 0 has a large relative error.
_CANCELLING = _ops("""
    Acosh Asinh Atanh BiasGelu Celu Elu Erf FastGelu Gelu GRU Log LogSoftmax LSTM Mish
    ReduceLogSum ReduceLogSumExp RNN Selu Sinh SoftmaxCrossEntropyLoss Softplus Tanh""")
_ABSOLUTE = dict.fromkeys(_CANCELLING | _ops("QuickGelu Sigmoid Swish"), 2.0**-20)
_ABSOLUTE |= dict.fromkeys(PERIODIC | _ops("Acos Asin Atan"), 2.0**-13)


def perturbed_model(
    model: ModelProto, fed: Iterable[str], whole: Iterable[str], gain: float = 1
) -> ModelProto:
    """Return a copy that makes new rounding errors on each run, and computes halves in fp32.

    Of the inputs that are `fed`, those in `whole` hold only whole numbers.
    `gain` scales all errors.
    """
    copy = editable(model)
    vary_gelu(copy)
    constants = graph.small_constants(copy)
    exact = {*whole, *(name for name, value in constants.items() if holds_whole_numbers(value))}
    sequences = [v.name for v in copy.graph.input if v.type.HasField("sequence_type")]
    _Perturber(copy, [*fed, *sequences], exact, gain).add_errors(copy.graph)
    widen(copy, HALVES, TensorProto.FLOAT)
    return copy


def perturbed(array: Array, reach: float, seed: int) -> Array:
    """Scale floats at random by up to `reach`, unless all are whole numbers, as in a mask."""
    return array if holds_whole_numbers(array) else nudged(array, reach, seed)


def nudged(array: Array, reach: float, seed: int) -> Array:
    """Scale each float or pixel at random by up to `reach`."""
    if array.dtype.kind != "f" and array.dtype != np.uint8:
        return array
    factor = 1 + reach * np.random.default_rng(seed).uniform(-1, 1, array.shape)
    with np.errstate(all="ignore"):
        scaled = np.asarray(array * factor)
        scaled = np.asarray(scaled if array.dtype.kind == "f" else np.clip(scaled, 0, 255))
        scaled = scaled.astype(array.dtype)
        return np.where(np.isfinite(scaled), scaled, array)


def holds_whole_numbers(array: Array) -> bool:
    return array.dtype.kind != "f" or bool((array == np.rint(array)).all())


def _blends(node: NodeProto) -> bool:
    return node.op_type in _RESIZES and graph.attribute(node, "mode", b"nearest") != b"nearest"


class _Perturber:
    """Adds errors to the nodes in topological order, and tracks what is known of each value."""

    def __init__(
        self, model: ModelProto, inputs: Collection[str], whole: set[str], gain: float
    ) -> None:
        self._gain = gain
        self._types, self._opset = element_types(model), graph.opset_of(model)
        self._varying = set(inputs)  # values that depend on the inputs or on their shapes
        self._data_dependent = set(inputs)  # values that depend on the inputs' contents
        self._whole = whole  # values that hold whole numbers, which every device computes exactly
        self._noisy: set[str] = set()
        self._rough: set[str] = set()  # values with more noise than basic arithmetic makes
        self._new = Builder("dmlbisect/noise")
        self._seeds = random.Random(0)

    def add_errors(self, body: GraphProto) -> None:
        nodes = []
        for node in body.node:
            self._follow(node)
            self._add_node(node)
            nodes += self._new.take()
        set_nodes(body, nodes)

    def _follow(self, node: NodeProto) -> None:
        read, op = graph.reads(node), node.op_type
        reads_data = op not in ("Shape", "Size")
        known = [self._varying]
        if reads_data:
            known += [self._data_dependent, self._noisy, self._rough]
        bodies = list(graph.subgraphs(node))
        for names in (names for names in known if names.intersection(read)):
            names.update(filter(None, node.output))
            if names is self._varying or names is self._data_dependent:
                names.update(value.name for body in bodies for value in body.input)
        if node.input and op not in _STEADY and self._types.get(node.output[0]) in HALVES:
            # onnxruntime can't fold such a node, so even on constants the GPU rounds in it.
            self._varying.update(filter(None, node.output))
            self._data_dependent.update(filter(None, node.output))
        operands = [name for name in node.input if name and self._types.get(name) in FLOATS]
        operands = operands[:1] if op == "CastLike" else operands
        keeps_whole = op in _EXACT | _KEEP_WHOLE and op != "Constant" and not bodies
        if op in _TO_WHOLE or (keeps_whole and self._whole.issuperset(operands)):
            self._whole.update(node.output)
        for body in bodies:
            self.add_errors(body)

    def _add_node(self, node: NodeProto) -> None:
        op, results = node.op_type, [name for name in node.output if name in self._varying]
        whole = self._types.get("".join(results[:1])) not in (None, *FLOATS)
        if results and (
            op.endswith("QuantizeLinear") or is_quantised_op(node) or (whole and _blends(node))
        ):
            return self._add_flipping(node)
        if op == "Cast" and node.input[0] in self._noisy and results:
            self._keep_in_range(node)
        results = [name for name in results if self._types.get(name) in FLOATS]
        if not (results and self._rounds(node, results[0])):
            return self._new.add(node)
        kind, reach = self._types[results[0]], None
        if kind in HALVES and (terms := count_of_terms(node, self._new)):
            reach = self._error_of_sum(terms, kind)
        elif op in _QUANTISE_INSIDE:
            reach = self._new.constant(_QUANTISED_INSIDE)
        elif op in _RELATIVE_BASIC and kind not in HALVES:
            reach = self._new.constant(_RELATIVE_BASIC[op])
        at = next((n for n, name in enumerate(node.input[:2]) if name in self._varying), 0)
        operand = node.input[at] if self._types.get(node.input[at]) in FLOATS else None
        if operand and op in PERIODIC and kind not in HALVES:
            node.input[at] = self._scaled(operand, kind, self._new.constant(_RELATIVE_ANGLE))
        elif operand and op not in _ARITHMETIC | _SOFTMAX and (reach or operand not in self._rough):
            # Errors in the terms of a sum show how much of it cancels.
            node.input[at] = self._scaled(operand, self._types[operand], reach)
        if op in ("Mean", "Sum") and kind in HALVES and node.input[2:]:  # Each partial sum rounds.
            node.input[:] = [self._scaled(name, kind, None) for name in node.input]
        raw = {name: self._new.name() for name in results}
        node.output[:] = [raw.get(name, name) for name in node.output]
        self._new.add(node)
        for name in results:
            self._scaled(self._shifted(raw[name], node, kind), self._types[name], reach, name)
        if op not in _RELATIVE_BASIC or kind in HALVES:
            self._rough.update(results)
        return self._noisy.update(results)

    def _rounds(self, node: NodeProto, result: str) -> bool:
        op, half = node.op_type, self._types[result] in HALVES
        if op in _EXACT or result in self._whole or not node.input:
            return False
        if op in _RESIZES:
            return _blends(node)
        if op in ("Cast", "CastLike") and not half:
            return False
        # An fp32 sum rounds alike everywhere, and an error on top of a huge mask would overflow.
        if op in _SUMS and not half and result in self._noisy:
            return False
        return op not in _ARITHMETIC or result in self._data_dependent

    def _error_of_sum(self, terms: str, kind: int) -> str:
        """Build the relative error of an fp16 sum, which grows as the root of its length."""
        new = self._new
        root = new.op("Sqrt", new.op("Add", terms, new.constant(4)))
        return new.op("Mul", root, new.constant(_RELATIVE[kind] / 2))

    def _scaled(self, value: str, kind: int, reach: str | None, out: str = "") -> str:
        """Scale `value` at random. `reach` names a relative error to use in place of the type's."""
        new = self._new
        if reach:
            error = new.op("Mul", self._uniform(value, -self._gain, self._gain), reach)
            factor = new.op("Add", error, new.constant(1))
        else:
            usual = self._gain * _RELATIVE.get(kind, _RELATIVE_SINGLE)
            factor = self._uniform(value, 1 - usual, 1 + usual)
        return new.op("Mul", value, factor, out=out)

    def _shifted(self, value: str, node: NodeProto, kind: int) -> str:
        """Add the operator's absolute error, which is positive so that a sigmoid stays above 0."""
        if (op := node.op_type) in ("DFT", "STFT"):
            return self._spread(value, node, kind)
        if op not in _ABSOLUTE:
            return value
        largest = max(_ABSOLUTE[op], _RELATIVE.get(kind, 0) if op in _CANCELLING else 0)
        return self._new.op("Add", value, self._uniform(value, 0, self._gain * largest))

    def _spread(self, spectrum: str, node: NodeProto, kind: int) -> str:
        """Add an error by the RMS of the whole spectrum, since a quiet bin sums the same terms."""
        new, usual = self._new, self._gain * _RELATIVE.get(kind, _RELATIVE_SINGLE)
        axis = new.constant([graph.attribute(node, "axis", self._usual_axis(node))], np.int64)
        if node.op_type == "DFT" and any(node.input[2:]):
            axis = new.op("Reshape", node.input[2], new.constant([1], np.int64))
        axes = new.op("Concat", axis, new.constant([-1], np.int64), axis=0)
        power = new.op("ReduceSum", new.op("Mul", spectrum, spectrum), axes)
        bins = new.op("Gather", new.op("Shape", spectrum), axis)
        rms = new.op("Sqrt", new.op("Div", power, new.op("CastLike", bins, power)))
        return new.op("Add", spectrum, new.op("Mul", rms, self._uniform(spectrum, -usual, usual)))

    def _usual_axis(self, node: NodeProto) -> int:
        return 1 if node.op_type == "DFT" and self._opset < 20 else -2

    def _add_flipping(self, node: NodeProto) -> None:
        """Flip some quantised values by one step, as rounding at the edge of a step does."""
        new, name = self._new, node.output[0]
        dtype = helper.tensor_dtype_to_np_dtype(self._types.get(name, TensorProto.FLOAT))
        if dtype.kind not in "iu" or name not in self._data_dependent:
            return new.add(node)
        node.output[0] = new.name()
        new.add(node)
        steps = new.op("Cast", node.output[0], to=TensorProto.FLOAT)
        spill = self._gain * _FLIPPED_SHARE / 2
        steps = new.op("Floor", new.op("Add", steps, self._uniform(steps, -spill, 1 + spill)))
        new.op("Cast", self._clipped(steps, dtype), out=name, to=self._types[name])
        self._rough.add(name)
        return self._noisy.add(name)

    def _keep_in_range(self, cast: NodeProto) -> None:
        """Clip a cast's input, so that noise can't wrap a full-scale pixel or sample around."""
        dtype = helper.tensor_dtype_to_np_dtype(graph.attribute(cast, "to"))
        if dtype.kind in "iu" and dtype.itemsize < 4 and self._types.get(cast.input[0]) in FLOATS:
            single = self._new.op("Cast", cast.input[0], to=TensorProto.FLOAT)
            cast.input[0] = self._clipped(single, dtype)

    def _clipped(self, value: str, dtype: np.dtype[Any]) -> str:
        for op, limit in (("Max", np.iinfo(dtype).min), ("Min", np.iinfo(dtype).max)):
            value = self._new.op(op, value, self._new.constant(limit))
        return value

    def _uniform(self, like: str, low: float, high: float) -> str:
        seed = float(self._seeds.randrange(1, 1 << 24))
        return self._new.op("RandomUniformLike", like, low=float(low), high=float(high), seed=seed)
