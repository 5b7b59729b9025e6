"""An entry of the catalogue."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import onnx.parser
from numpy.typing import ArrayLike
from onnx import ModelProto, NodeProto, helper

from .._model import graph
from .._model.inputs.arrays import Arrays
from .._util.version import Version
from .rule import Matcher, Rewrite, Rule
from .scope import Scope

NEWEST = ("1.15.4", "1.24.4")


@dataclass(frozen=True)
class Sample:
    """A small model in ONNX's text form. Its inputs are random, except for those in `values`."""

    text: str
    opset: int = 13
    values: Mapping[str, ArrayLike] = field(default_factory=dict)

    def build(self) -> tuple[ModelProto, Arrays]:
        header = f'<ir_version: {8 if self.opset < 19 else 10}, opset_import: ["" : {self.opset}]>'
        model, random = onnx.parser.parse_model(f"{header} g {self.text}"), np.random.default_rng(0)
        feed = {}
        for value in model.graph.input:
            tensor = value.type.tensor_type
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            shape = [dim.dim_value or 5 for dim in tensor.shape.dim]
            drawn = (
                random.normal(size=shape) if dtype.kind == "f" else random.integers(0, 99, shape)
            )
            feed[value.name] = np.asarray(self.values.get(value.name, drawn)).astype(dtype)
        return model, feed


@dataclass(frozen=True, kw_only=True)
class KnownFault:
    id: str
    sentence: str
    effect: Literal["wrong", "error", "crash"]
    operators: tuple[str, ...]  # those of the node that `matches` is asked about; empty for any
    matches: Matcher
    rewrite: Rewrite
    sample: Sample
    # Each pair is a DirectML release and an onnxruntime on which the sample shows the fault.
    measured_on: tuple[tuple[str, str], ...] = (NEWEST,)
    last_good: str | None = None  # the DirectML release before the fault, if one is known
    fixed_in: str | None = None  # a DirectML release
    first_runtime: str | None = None
    fixed_in_runtime: str | None = None
    report: str | None = None  # a public one
    # If the fault depends on the data: the values whose contents on the CPU `matches` looks at.
    watches: Callable[[NodeProto, Scope], list[str]] | None = None

    @property
    def rule(self) -> Rule:
        return Rule(self.id, self.sentence, self._matches, self.rewrite)

    def is_about(self, node: NodeProto) -> bool:
        known = graph.is_standard(node) or node.domain == "com.microsoft"
        return not self.operators or (known and node.op_type in self.operators)

    def affects(self, directml: Version, onnxruntime: Version) -> bool:
        return not (
            (self.last_good and directml <= Version.parse(self.last_good))
            or (self.fixed_in and directml >= Version.parse(self.fixed_in))
            or (self.first_runtime and onnxruntime < Version.parse(self.first_runtime))
            or (self.fixed_in_runtime and onnxruntime >= Version.parse(self.fixed_in_runtime))
        )

    def _matches(self, node: NodeProto, scope: Scope) -> object:
        return self.is_about(node) and self.matches(node, scope)
