"""Reads what the tool needs to know of a model."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx import TensorProto

from .._util import files
from .._util.errors import InputError
from .._util.paths import usable
from . import graph
from .checks import checked_graph
from .external import weight_files
from .randomness import is_random
from .types import FLOATS

_EPSILON: dict[int, float] = {TensorProto.BFLOAT16: 2.0**-7, TensorProto.FLOAT16: 2.0**-10}


@dataclass(frozen=True)
class Input:
    name: str
    dtype: str | None  # NumPy's name; None for what is no tensor
    shape: tuple[int | str, ...] | None
    optional: bool

    def __str__(self) -> str:
        shape = "" if self.shape is None else f"[{', '.join(map(str, self.shape))}]"
        return f"{self.name!r} {self.dtype or 'non-tensor'}{shape}"


@dataclass(frozen=True)
class Arithmetic:
    """How a model rounds."""

    epsilon: float  # of its coarsest float type; 0 for a model of integers alone
    quantised: bool = False

    @property
    def is_half(self) -> bool:
        return self.epsilon >= _EPSILON[TensorProto.FLOAT16]


@dataclass(frozen=True)
class Outline:
    """What a report says of a model. It holds no weight."""

    name: str
    ir_version: int
    opsets: dict[str, int]
    operators: dict[str, int]  # how often each is used, commonest first
    inputs: tuple[str, ...]


@dataclass(frozen=True)
class Model:
    path: Path
    parts: tuple[Path, ...]  # the model's file and its external weights
    stamp: tuple[tuple[int, int], ...]
    sha256: str
    ir_version: int
    opset: int
    inputs: tuple[Input, ...]
    arithmetic: Arithmetic
    outline: Outline
    random_nodes: dict[str, str]  # output name: the nearest random node behind it
    table_sizes: dict[str, int]  # input name: the rows of the table that it indexes
    declared_sizes: tuple[int, ...]  # the fixed sizes in the shapes of its outputs

    def require_unchanged(self) -> None:
        if not all(map(Path.is_file, self.parts)) or _stamp(self.parts) != self.stamp:
            raise InputError(
                f"{self.path} changed during the run.\n"
                "Run the command again once nothing writes to the model."
            )


def read_model(path: Path) -> Model:
    proto = checked_graph(path := usable(path))
    weights = weight_files(path, graph.all_tensors(proto))
    # External weights are named from the model's own folder, so a link to it must stay one.
    path = path.parent.resolve() / path.name if weights else path.resolve()
    parts = (path, *weights)
    initialised = {tensor.name for tensor in proto.graph.initializer}
    inputs = tuple(_input(value, value.name in initialised) for value in proto.graph.input)
    return Model(
        path=path,
        parts=parts,
        stamp=_stamp(parts),
        sha256=files.text_digest(*map(files.digest, parts)) if weights else files.digest(path),
        ir_version=proto.ir_version,
        opset=graph.opset_of(proto),
        inputs=inputs,
        arithmetic=arithmetic_of(proto),
        outline=Outline(
            name=proto.graph.name,
            ir_version=proto.ir_version,
            opsets={opset.domain or "ai.onnx": opset.version for opset in proto.opset_import},
            operators=dict(Counter(n.op_type for n in graph.all_nodes(proto)).most_common()),
            inputs=tuple(str(wanted) for wanted in inputs if not wanted.optional),
        ),
        random_nodes=_random_nodes(proto),
        table_sizes=graph.table_sizes(proto.graph),
        declared_sizes=tuple(
            dim.dim_value
            for value in proto.graph.output
            for dim in value.type.tensor_type.shape.dim
        ),
    )


def read_model_again(path: Path, sha256: str) -> Model:
    """The model of an earlier run."""
    if path.is_file() and (model := read_model(path)).sha256 == sha256:
        return model
    raise InputError(
        f"The run's model is {'changed' if path.is_file() else 'gone'}: {path}.\n"
        "Put it back there, or make a new run with the model that you have now."
    )


def load(path: Path) -> onnx.ModelProto:
    """A model that `read_model` has accepted, with the weights that its own file holds."""
    return onnx.load(path, format="protobuf", load_external_data=False)


def _stamp(parts: tuple[Path, ...]) -> tuple[tuple[int, int], ...]:
    return tuple((state.st_size, state.st_mtime_ns) for state in map(Path.stat, parts))


def _input(value: onnx.ValueInfoProto, optional: bool) -> Input:
    if not value.type.HasField("tensor_type"):
        return Input(value.name, None, None, optional or value.type.HasField("optional_type"))
    tensor = value.type.tensor_type
    try:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    except KeyError:
        return Input(value.name, None, None, optional)
    sizes = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or "?"
        for dim in tensor.shape.dim
    )
    shape = sizes if tensor.HasField("shape") else None
    return Input(value.name, "str" if dtype == "object" else dtype, shape, optional)


def arithmetic_of(proto: onnx.ModelProto) -> Arithmetic:
    nodes = list(graph.all_nodes(proto))
    types = {v.type.tensor_type.elem_type for v in (*proto.graph.input, *proto.graph.output)}
    types |= {tensor.data_type for tensor in graph.all_tensors(proto)}
    types |= {a.i for node in nodes for a in node.attribute if a.name in ("to", "dtype")}
    epsilon = max((_EPSILON.get(kind, 2.0**-23) for kind in types & {*FLOATS}), default=0)
    quantised = any("Quantize" in n.op_type or n.op_type.startswith("QLinear") for n in nodes)
    return Arithmetic(epsilon, quantised)


def _random_nodes(proto: onnx.ModelProto) -> dict[str, str]:
    if not any(map(is_random, graph.all_nodes(proto))):
        return {}
    return {
        output.name: graph.label(node)
        for output in proto.graph.output
        if (node := next(filter(is_random, graph.upstream(proto.graph, output.name)), None))
    }
