"""Puts a real fault of DirectML inside an architecture, or else its cured twin."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import ModelProto, compose, helper, version_converter

from dmlbisect._faults.catalogue import FAULTS
from dmlbisect._faults.fault import NEWEST, KnownFault
from dmlbisect._faults.rule import rewritten
from dmlbisect._judge.blank import blankness
from dmlbisect._model.edit import Builder, set_nodes
from dmlbisect._model.inputs.arrays import Arrays
from tests.support.cpu import observations_of, on_cpu

_WEIGHTED = ("Conv", "MatMul", "Gemm", "DynamicQuantizeLinear")
_OPSET = 20  # that of the exports


@dataclass(frozen=True)
class _Activation:
    """The input of one layer, to an eighth of whose channels a branch is added."""

    model: ModelProto
    position: int  # of that layer
    name: str
    element_type: int
    shape: tuple[int, ...]

    @classmethod
    def at(cls, path: Path, depth: float) -> "_Activation":
        """Choose the layer by its `depth`, from 0 to 1."""
        model = onnx.shape_inference.infer_shapes(onnx.load(path))
        types = {value.name: value.type.tensor_type for value in model.graph.value_info}
        computed, found = {value.name for value in model.graph.input}, []
        for position, node in enumerate(model.graph.node):
            if computed.intersection(node.input):
                computed.update(node.output)
                if node.op_type in _WEIGHTED and (kind := types.get(node.input[0])):
                    shape = tuple(dim.dim_value for dim in kind.shape.dim)
                    if len(shape) > 2 and shape[1] > 3:
                        found.append(cls(model, position, node.input[0], kind.elem_type, shape))
        return found[round(depth * (len(found) - 1))]

    def with_branch(self, new: Builder, branch: str, gain: float = 1) -> ModelProto:
        chosen = gain * (np.arange(self.shape[1]) % 8 == 1)
        dtype = helper.tensor_dtype_to_np_dtype(self.element_type)
        factors = new.constant(chosen.reshape(-1, *[1] * (len(self.shape) - 2)), dtype)
        nodes = [*self.model.graph.node]
        nodes[self.position].input[0] = new.op("Add", self.name, new.op("Mul", branch, factors))
        set_nodes(self.model.graph, [*nodes[: self.position], *new.take(), *nodes[self.position :]])
        return self.model


def with_gate(path: Path, depth: float, *, cured: bool) -> ModelProto:
    """Add a gated unit, which DirectML gets wrong from 1.13.1 on unless two negations are in it."""
    x, new = _Activation.at(path, depth), Builder("gate")
    joined = new.op("Concat", x.name, new.op("Tanh", x.name), axis=1)
    value, switch = new.name(), new.name()
    both = new.op("Add", joined, joined)
    new.add(helper.make_node("Split", [both], [value, switch], new.name(), axis=1, num_outputs=2))
    switch = new.op("Neg", new.op("Neg", switch)) if cured else switch
    return x.with_branch(new, new.op("Mul", value, new.op("Sigmoid", switch)))


def with_sample(
    path: Path, depth: float, fault: KnownFault, gain: float, *, cured: bool
) -> ModelProto:
    """Add the sample of a known fault, fed with values of the activation."""
    x, new = _Activation.at(path, depth), Builder("branch")
    sample, feed, shape = _sample_of(fault, cured=cured)
    flat = new.op("Reshape", new.op("Tanh", x.name), new.constant([-1], np.int64))
    random = np.random.default_rng(0)
    for name, array in feed.items():
        if array.dtype.kind != "f" or name in fault.sample.values:
            new.op("Identity", new.constant(array, array.dtype), out=f"sample/{name}")
            continue
        places = random.integers(math.prod(x.shape), size=array.shape)
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        taken = new.op("Cast", new.op("Gather", flat, new.constant(places, np.int64)), to=kind)
        new.op("Add", taken, new.constant(array, array.dtype), out=f"sample/{name}")
    sample = compose.add_prefix(sample, "sample/")
    for node in sample.graph.node:
        new.add(node)
    x.model.graph.initializer.extend(sample.graph.initializer)
    if "com.microsoft" not in [opset.domain for opset in x.model.opset_import]:
        x.model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    result = new.op("Reshape", sample.graph.output[0].name, new.constant([-1], np.int64))
    spread = new.constant(random.integers(math.prod(shape), size=x.shape), np.int64)
    branch = new.op("Cast", new.op("Gather", result, spread), to=x.element_type)
    return x.with_branch(new, branch, gain)


@cache
def planting_faults() -> list[KnownFault]:
    """Return the faults whose samples give ordinary floats wrongly, and fit into an export."""

    def fits(fault: KnownFault) -> bool:
        is_wrong = fault.effect == "wrong" and NEWEST in fault.measured_on
        is_sure = fault.owner != "unspecified" and fault.id != "split-sigmoid-mul"
        if not (is_wrong and is_sure and fault.rewrite and fault.sample.opset <= _OPSET):
            return False
        model, feed = fault.sample.build()
        first, *others = on_cpu(model, feed)
        is_fed = any(a.dtype.kind == "f" and n not in fault.sample.values for n, a in feed.items())
        is_ordinary = first.dtype.kind == "f" and not blankness(first) and np.abs(first).max() < 100
        return is_fed and is_ordinary and not others and _converts(fault)

    return [fault for fault in FAULTS if fits(fault)]


def _converts(fault: KnownFault) -> bool:
    try:
        _sample_of(fault, cured=False)
        _sample_of(fault, cured=True)
    except (RuntimeError, LookupError, version_converter.ConvertError):
        return False
    return True


def _sample_of(fault: KnownFault, *, cured: bool) -> tuple[ModelProto, Arrays, tuple[int, ...]]:
    """Return the sample in the exports' opset, its inputs, and the shape of its result."""
    model, feed = fault.sample.build()
    shape = on_cpu(model, feed)[0].shape
    model = version_converter.convert_version(model, _OPSET)
    model.ir_version = 9
    if cured:
        model, changes = rewritten(model, [fault.rule], observations_of(model, feed))
        if not changes:
            raise LookupError(f"{fault.id} is not found in opset {_OPSET}.")
    return model, feed, shape
