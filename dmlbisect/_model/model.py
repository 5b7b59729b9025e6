"""Reads what the tool needs to know of a model."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx import TensorProto

from .._util import InputError, files
from .._util.paths import usable
from . import graph
from .caches import caches_in
from .checks import checked_graph
from .external import weight_files
from .needs import Needs, needs_of
from .randomness import is_random
from .types import FLOATS

EPSILON: dict[int, float] = {TensorProto.BFLOAT16: 2.0**-7, TensorProto.FLOAT16: 2.0**-10}


@dataclass(frozen=True)
class Input:
    name: str
    dtype: str | None  # NumPy's name for the type, or None if the input holds no tensors
    shape: tuple[int | str, ...] | None
    optional: bool
    sequence: bool = False  # If so, the type and the shape are those of each item.

    def __str__(self) -> str:
        shape = "" if self.shape is None else f"[{', '.join(map(str, self.shape))}]"
        kind = f"sequence of {self.dtype}" if self.sequence else self.dtype or "non-tensor"
        return f"{self.name!r} {kind}{shape}"


@dataclass(frozen=True)
class Arithmetic:
    """The properties of a model that decide how much it rounds."""

    epsilon: float  # the step of the coarsest float type, or 0 if the model has no floats
    quantised: bool = False

    @property
    def is_half(self) -> bool:
        return self.epsilon >= EPSILON[TensorProto.FLOAT16]


@dataclass(frozen=True)
class Outline:
    """The facts about a model that go into a report. They include no weights."""

    name: str
    ir_version: int
    opsets: dict[str, int]
    operators: dict[str, int]  # how often each is used, commonest first
    inputs: tuple[str, ...]


@dataclass(frozen=True)
class Model:
    path: Path
    parts: tuple[Path, ...]  # the model's file and its external weights
    stamp: tuple[tuple[int, int], ...]  # the size and modification time of each part
    sha256: str
    ir_version: int
    opset: int
    inputs: tuple[Input, ...]
    outputs: tuple[Input, ...]
    arithmetic: Arithmetic
    outline: Outline
    random_nodes: dict[str, str]  # the nearest random node that each output depends on
    table_sizes: dict[str, int]  # the number of rows in the table that each input indexes
    declared_sizes: tuple[int, ...]  # the fixed sizes in the shapes of its outputs
    needs: dict[str, Needs]  # what the graph shows of each input's sizes and meaning
    caches: tuple[str, ...]  # the values whose last rows may be unused

    @property
    def free_dims(self) -> list[str]:
        """Return the names of the dimensions that a session can fix."""
        dims = (dim for each in self.inputs if not each.sequence for dim in each.shape or ())
        return list(dict.fromkeys(dim for dim in dims if isinstance(dim, str) and dim != "?"))

    def require_unchanged(self) -> None:
        if not all(map(Path.is_file, self.parts)) or _stamp(self.parts) != self.stamp:
            raise InputError(
                f"{self.path} changed during the run.\n"
                "Run the command again once nothing writes to the model."
            )


def read_model(path: Path) -> Model:
    proto = checked_graph(path := usable(path))
    weights = weight_files(path, graph.all_tensors(proto))
    # External weights are relative to the model's folder, so a link to the model is not resolved.
    path = path.parent.resolve() / path.name if weights else path.resolve()
    parts = (path, *weights)
    inputs = inputs_of(proto)
    output_shapes = [value.type.tensor_type.shape for value in proto.graph.output]
    return Model(
        path=path,
        parts=parts,
        stamp=_stamp(parts),
        sha256=files.text_digest(*map(files.digest, parts)) if weights else files.digest(path),
        ir_version=proto.ir_version,
        opset=graph.opset_of(proto),
        inputs=inputs,
        outputs=tuple(_input(value, False) for value in proto.graph.output),
        arithmetic=arithmetic_of(proto),
        outline=Outline(
            name=proto.graph.name,
            ir_version=proto.ir_version,
            opsets={opset.domain or "ai.onnx": opset.version for opset in proto.opset_import},
            operators=dict(Counter(n.op_type for n in graph.all_nodes(proto)).most_common()),
            inputs=tuple(str(wanted) for wanted in inputs if not wanted.optional),
        ),
        random_nodes=graph.nearest(proto.graph, is_random),
        table_sizes=graph.table_sizes(proto.graph),
        declared_sizes=tuple(dim.dim_value for shape in output_shapes for dim in shape.dim),
        needs=needs_of(proto.graph),
        caches=tuple(caches_in(proto)),
    )


def inputs_of(proto: onnx.ModelProto) -> tuple[Input, ...]:
    initialised = {tensor.name for tensor in proto.graph.initializer}
    return tuple(_input(value, value.name in initialised) for value in proto.graph.input)


def read_model_again(path: Path, sha256: str) -> Model:
    """Read the model of an earlier run, and refuse it if it is gone or has changed."""
    if path.is_file() and (model := read_model(path)).sha256 == sha256:
        return model
    raise InputError(
        f"The run's model is {'changed' if path.is_file() else 'gone'}: {path}.\n"
        "Put it back there, or make a new run with the model that you have now."
    )


def load(path: Path) -> onnx.ModelProto:
    """Load a model that `read_model` has accepted, without its external weights."""
    return graph.with_text_names(onnx.load(path, format="protobuf", load_external_data=False))


def _stamp(parts: tuple[Path, ...]) -> tuple[tuple[int, int], ...]:
    return tuple((state.st_size, state.st_mtime_ns) for state in map(Path.stat, parts))


def _input(value: onnx.ValueInfoProto, optional: bool) -> Input:
    sequence = value.type.HasField("sequence_type")
    kind = value.type.sequence_type.elem_type if sequence else value.type
    if not kind.HasField("tensor_type"):
        return Input(value.name, None, None, optional or kind.HasField("optional_type"))
    tensor = kind.tensor_type
    try:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    except KeyError:
        return Input(value.name, None, None, optional)
    sizes = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or "?"
        for dim in tensor.shape.dim
    )
    shape = sizes if tensor.HasField("shape") else None
    return Input(value.name, "str" if dtype == "object" else dtype, shape, optional, sequence)


def arithmetic_of(proto: onnx.ModelProto) -> Arithmetic:
    nodes = list(graph.all_nodes(proto))
    types = {v.type.tensor_type.elem_type for v in (*proto.graph.input, *proto.graph.output)}
    types |= {v.type.sequence_type.elem_type.tensor_type.elem_type for v in proto.graph.input}
    types |= {tensor.data_type for tensor in graph.all_tensors(proto)}
    types |= {a.i for node in nodes for a in node.attribute if a.name in ("to", "dtype")}
    epsilon = max((EPSILON.get(kind, 2.0**-23) for kind in types & {*FLOATS}), default=0)
    quantised = any("Quantize" in n.op_type or n.op_type.startswith("QLinear") for n in nodes)
    return Arithmetic(epsilon, quantised)
