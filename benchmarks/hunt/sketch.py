"""A model in the making. A recipe adds nodes to it, and gives no thought to the opset."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, TensorProto, defs, helper, numpy_helper

from dmlbisect._model.inputs.arrays import Array, Arrays

from .dice import Dice

CONTRIB = "com.microsoft"
OPSETS = (17, 17, 18, 18, 20, 20, 20, 13, 14, 16, 19, 21, 11, 11, 12, 9, 10, 22, 23)
FLOATS = ("float32",) * 3 + ("float16",)
TYPES = (*FLOATS * 3, "int64", "int64", "int64", "int32", "bool", "uint8", "int8")
_RARE = ("float64", "int16", "uint16", "uint32", "uint64")
_SIZES = (3, 1, 1, 2, 2, 3, 4, 4, 5, 6, 7, 8)
_MOST_ELEMENTS = 40_000


class Invalid(Exception):
    """The choices make no valid model."""


def need(condition: object) -> None:
    if not condition:
        raise Invalid


@dataclass(frozen=True)
class Value:
    name: str
    dtype: str
    shape: tuple[int, ...]

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("float")


class Sketch:
    def __init__(self, dice: Dice, op: str) -> None:
        """The opset is one that has `op`, if that is an operator of ONNX."""
        fitting = [n for n in OPSETS if defs.has(op, n) and not defs.get_schema(op, n).deprecated]
        self.dice, self.opset = dice, dice.pick("opset", *(fitting or OPSETS))
        self.offered: list[Value] = []  # what `data` may return in place of a new input
        self.results: list[Value] = []
        self._feed: Arrays = {}
        self._stretchy: list[str] = []
        self._model = helper.make_model(
            onnx.GraphProto(name="hunted"),
            ir_version=8 if self.opset < 19 else 10 if self.opset < 23 else 11,
            opset_imports=[helper.make_opsetid("", self.opset)],
        )

    def use_opset(self, opset: int) -> None:
        self.opset = self._model.opset_import[0].version = opset

    def shape(self, rank: int) -> list[int]:
        shape = [self.dice.pick("size", *_SIZES) for _ in range(rank)]
        if shape and (odd := self.dice.pick("odd size", *[None] * 40, 0, 33, 64, 257)) is not None:
            shape[self.dice.number("odd axis", 0, rank - 1)] = odd
        return shape

    def dtype(self, op: str, among: Sequence[str] = TYPES) -> str:
        rare = among is TYPES and self.dice.chance("rare type", 25)
        need(allowed := [each for each in (_RARE if rare else among) if self._takes(op, each)])
        return self.dice.pick("type", *allowed)

    def data(
        self, op: str, least: int = 0, most: int = 6, among: Sequence[str] = TYPES, like: str = ""
    ) -> Value:
        """Return the first input for `op`: an earlier result if one fits, or else a new input."""
        fitting = [v for v in self.offered[::-1] if least <= v.rank <= most and v.dtype in among]
        if fitting := [v for v in fitting if self._takes(op, v.dtype)]:
            return fitting[min(self.dice.pick("reads back", 0, 0, 0, 1, 2), len(fitting) - 1)]
        ranks = [rank for rank in (2, 3, 4, 4, 4, 3, 3, 2, 1, 5, 1, 5, 4, 3, 0, 6) if rank >= least]
        rank = self.dice.pick("rank", *(rank for rank in ranks if rank <= most))
        return self.input(self.shape(rank), self.dtype(op, among), like)

    def input(self, shape: Sequence[int], dtype: str, like: str = "") -> Value:
        """Add an input whose dimensions may be free."""
        self._stretchy.append((value := self._fed(self.random(shape, dtype, like))).name)
        return value

    def operand(self, shape: Sequence[int], dtype: str, like: str = "") -> Value:
        """Return an earlier result of that shape, an input or a constant."""
        same = [v for v in self.offered if (v.shape, v.dtype) == (tuple(shape), dtype)]
        if same and not like and not self.dice.chance("new operand", 4):
            return same[self.dice.number("operand", 0, len(same) - 1)]
        if self.dice.chance("constant operand"):
            return self.constant(self.random(shape, dtype, like))
        return self.input(shape, dtype, like)

    def weight(self, shape: Sequence[int], dtype: str, like: str = "normal") -> Value:
        return self.given(self.random(shape, dtype, like))

    def given(self, array: Any, dtype: str | None = None) -> Value:
        """Add a constant, or now and then an input of a fixed shape."""
        array = np.asarray(array, dtype)
        return self._fed(array) if self.dice.chance("fed", 8) else self.constant(array)

    def constant(self, array: Any, dtype: str | None = None) -> Value:
        array, name = np.asarray(array, dtype), f"c{len(self._model.graph.initializer)}"
        self._model.graph.initializer.append(numpy_helper.from_array(array, name))
        return Value(name, array.dtype.name, array.shape)

    def random(self, shape: Sequence[int], dtype: str, like: str = "") -> Array:
        """`like` is normal, positive, unit (within 1 of 0), or empty for any kind of values."""
        need(np.prod(shape) <= _MOST_ELEMENTS)
        like = like or self.dice.pick("values", *["normal"] * 12, "halves", "halves", "loud")
        drawn, kind = np.asarray(self.dice.numbers("data").normal(size=shape)), np.dtype(dtype).kind
        if kind == "b":
            return np.asarray(drawn > 0)
        if kind != "f":
            loud = {1: 30, 2: 3e3, 4: 1e4, 8: 1e10}[np.dtype(dtype).itemsize]
            drawn = np.rint(drawn * (loud if like == "loud" else 4))
        elif like in ("halves", "loud", "unit"):
            drawn = {"halves": np.rint(drawn * 2) / 2, "loud": drawn * 20}.get(like, np.tanh(drawn))
        if like == "positive" or kind == "u":
            drawn = np.abs(drawn) + (like == "positive") * (0.2 if kind == "f" else 1)
        return np.asarray(drawn).astype(dtype)

    def axis(self, rank: int, label: str = "axis") -> int:
        need(rank)
        axis: int = self.dice.pick(label, *range(rank - 1, -1, -1))
        return axis - rank * (self.opset >= 11 and self.dice.chance("negative axis"))

    def axes(self, rank: int) -> list[int]:
        count = min(rank, self.dice.pick("axes", 1, 1, 1, 2, 2, 3))
        drawn = [self.axis(rank) for _ in range(count)]
        return list({axis % rank: axis for axis in drawn}.values())

    def broadcast(self, shape: Sequence[int]) -> list[int]:
        """Return a shape that broadcasts to `shape`."""
        how = self.dice.pick("broadcast", "no", "no", "scalar", "last", "ones", "ones", "shorter")
        kept = {"scalar": [], "last": shape[-1:], "shorter": shape[1:]}.get(how, shape)
        return [1 if how in ("ones", "shorter") and self.dice.chance("one") else n for n in kept]

    def op(self, op_type: str, *inputs: Value | None, **named: Any) -> Value:
        return self.ops(op_type, *inputs, count=1, **named)[0]

    def ops(self, op_type: str, *inputs: Value | None, count: int, **named: Any) -> list[Value]:
        """A keyword is an attribute or an input, whichever the opset has, or else is left out."""
        need(defs.has(op_type, self.opset))
        schema, given = defs.get_schema(op_type, self.opset), dict(enumerate(inputs))
        named = {name: value for name, value in named.items() if value is not None}
        attributes = {name: value for name, value in named.items() if name in schema.attributes}
        for slot, formal in enumerate(schema.inputs):
            if (value := named.get(formal.name)) is not None:
                given[slot] = value if isinstance(value, Value) else self.given(value)
        slots = [given.get(slot) for slot in range(max(given, default=-1) + 1)]
        plain = {n: v.tolist() if isinstance(v, np.ndarray) else v for n, v in attributes.items()}
        return self._typed(self._node(op_type, slots, count, "", plain))

    def contrib(
        self,
        op_type: str,
        *inputs: Value | None,
        gives: Sequence[Value | None] = (),
        domain: str = CONTRIB,
        **attributes: Any,
    ) -> Value:
        """Add an operator of onnxruntime's own. Its results have the types and shapes `gives`."""
        if all(each.domain != domain for each in self._model.opset_import):
            self._model.opset_import.add(domain=domain, version=1)
        gives, graph = gives or inputs[:1], self._model.graph
        named = {name: value for name, value in attributes.items() if value is not None}
        names, results = self._node(op_type, inputs, len(gives), domain, named), []
        for slot, (name, like) in enumerate(zip(names, gives, strict=True)):
            if like is None:
                graph.node[-1].output[slot] = ""
            else:
                results.append(value := Value(name, like.dtype, like.shape))
                graph.value_info.append(_declared(value, value.shape))
        self.results += results
        return results[0]

    def finished(self) -> tuple[ModelProto, Arrays]:
        """Each result that no node reads is an output, and now and then another one too."""
        model, dice = ModelProto(), self.dice
        model.CopyFrom(self._model)
        read = {name for node in model.graph.node for name in node.input}
        feed = {name: array for name, array in self._feed.items() if name in read}
        need(feed)
        for value in self.results:
            if value.name not in read or dice.chance("also an output", 16):
                model.graph.output.append(_declared(value, [None] * value.rank))
        free = dice.pick("free axes", 0, 0, 0, 1, 1, 9)
        for each in list(model.graph.input):
            if each.name not in read:
                model.graph.input.remove(each)
            for axis, dim in enumerate(each.type.tensor_type.shape.dim):
                if axis < free and each.name in self._stretchy:
                    dim.dim_param = f"{each.name}_{axis}"
        del model.graph.value_info[:]
        return model, feed

    def _takes(self, op: str, dtype: str) -> bool:
        if not defs.has(op):
            return True
        need(defs.has(op, self.opset))
        schema = defs.get_schema(op, self.opset)
        name = TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(np.dtype(dtype))).lower()
        return f"tensor({name})" in schema.inputs[op == "Where"].types

    def _fed(self, array: Array) -> Value:
        value = Value(f"x{len(self._feed)}", array.dtype.name, array.shape)
        self._feed[value.name] = array
        self._model.graph.input.append(_declared(value, value.shape))
        return value

    def _node(
        self, op: str, inputs: Sequence[Value | None], count: int, domain: str, named: Any
    ) -> list[str]:
        name = f"{op}{len(self._model.graph.node)}"
        outputs = [f"{name}_{number}" for number in range(count)]
        names = [each.name if each else "" for each in inputs]
        while names and not names[-1]:
            names.pop()
        need(all(value != [] for value in named.values() if isinstance(value, list)))
        self._model.graph.node.append(
            helper.make_node(op, names, outputs, name, None, domain, **named)
        )
        return outputs

    def _typed(self, names: Sequence[str]) -> list[Value]:
        """Infer the last node's results, with the small inputs taken as constants."""
        known = ModelProto()
        known.CopyFrom(self._model)
        fed = (numpy_helper.from_array(a, name) for name, a in self._feed.items() if a.size <= 16)
        known.graph.initializer.extend(fed)
        try:
            graph = onnx.shape_inference.infer_shapes(known, True, True, True).graph
        except onnx.shape_inference.InferenceError:
            raise Invalid from None
        types, values = {each.name: each.type.tensor_type for each in graph.value_info}, []
        for name in names:
            need(name in types)
            need(not (kind := types[name].elem_type) or types[name].HasField("shape"))
            dtype = helper.tensor_dtype_to_np_dtype(kind).name if kind else "sequence"
            values.append(
                value := Value(name, dtype, (*(d.dim_value for d in types[name].shape.dim),))
            )
            need(min(value.shape, default=0) >= 0 and np.prod(value.shape) <= _MOST_ELEMENTS)
        self.results += values
        return values


def _declared(value: Value, shape: Sequence[int | None]) -> onnx.ValueInfoProto:
    need(value.dtype != "sequence")
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(value.dtype))
    return helper.make_tensor_value_info(value.name, kind, shape)
