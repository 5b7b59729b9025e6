"""Finds what a fault needs, by trying which small changes make the small model good."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from onnx import AttributeProto, helper, numpy_helper

from .._faults.rewrites.ranks import add_second_axis
from .._model.edit import drop_attribute, renamed
from .._model.precision import retype
from .._util.text import shortened
from .case import Array, Case, Node
from .sizes import Read, is_setting

Change = tuple[str, Case]  # what the fault needs if the changed case is good, and that case
_OTHER_TYPE = {"float16": "float32", "float32": "float16", "float64": "float32"}
_PLAIN = (AttributeProto.INT, AttributeProto.INTS, AttributeProto.FLOAT, AttributeProto.STRING)


def needs_of(case: Case, read: Read, is_good: Callable[[Case], bool]) -> list[str]:
    """Describe each property whose change ends the fault. An invalid case never counts as good."""
    # Every other change drops the declared shapes too, since it may make them false.
    if case.hints and is_good(replace(case, hints={})):
        return ["a shape that the model declares for a result (it is good without that)"]
    changes = (*_attributes(case), *_types(case, read), *_ranks(case, read))
    return [words for words, changed in changes if is_good(changed)]


def _attributes(case: Case) -> Iterator[Change]:
    for node in case.nodes:
        for attribute in (a for a in node.proto.attribute if a.type in _PLAIN):
            value = helper.get_attribute_value(attribute)
            value = value.decode(errors="replace") if isinstance(value, bytes) else value
            proto = renamed(node.proto, {})
            drop_attribute(proto, attribute.name)
            nodes = tuple(Node(n.origin, proto) if n is node else n for n in case.nodes)
            words = f"{attribute.name}={shortened(str(value), 60)} on the {proto.op_type}"
            changed = replace(case, nodes=nodes, hints={})
            yield f"{words} (it is good without that attribute)", changed


def _types(case: Case, read: Read) -> Iterator[Change]:
    arrays = _data(case, read)
    for old in sorted({array.dtype.name for array in arrays.values()} & {*_OTHER_TYPE}):
        new = _OTHER_TYPE[old]
        kinds = [helper.np_dtype_to_tensor_dtype(np.dtype(name)) for name in (old, new)]
        with np.errstate(all="ignore"):
            cast = {name: a.astype(new) for name, a in arrays.items() if a.dtype.name == old}
        changed = _with_data(case, cast).edited(partial(retype, old=kinds[:1], new=kinds[1]))
        yield f"the type {old} (it is good in {new})", changed


def _ranks(case: Case, read: Read) -> Iterator[Change]:
    arrays = _data(case, read)
    top = max((array.ndim for array in arrays.values()), default=0)
    highest = {name: array for name, array in arrays.items() if array.ndim == top}
    if top > 1 and all(len(array) for array in highest.values()):
        lower = _with_data(case, {name: array[0] for name, array in highest.items()})
        yield f"rank {top} (it is good at rank {top - 1})", lower
    if top == 3 and any("Conv" in n.proto.op_type or "Pool" in n.proto.op_type for n in case.nodes):
        flat = _with_data(case, {name: array[..., None] for name, array in highest.items()})
        yield "one spatial dimension (it is good in two)", flat.edited(add_second_axis)
    for node in case.nodes:
        for slot, name in enumerate(node.proto.input):
            if name in arrays and arrays[name].ndim == 1 and "MatMul" in node.proto.op_type:
                matrix = _with_data(case, {name: np.expand_dims(arrays[name], slot)})
                words = f"rank 1 in input {slot} of the {node.proto.op_type}"
                yield f"{words} (it is good at rank 2)", matrix


def _data(case: Case, read: Read) -> dict[str, Array]:
    weights = {name: read(t) for name, t in case.constants.items() if not is_setting(t)}
    return {**case.feed, **weights}


def _with_data(case: Case, arrays: dict[str, Array]) -> Case:
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    feed = {name: arrays.get(name, array) for name, array in case.feed.items()}
    weights = {n: numpy_helper.from_array(a, n) for n, a in arrays.items() if n in case.constants}
    # A free dimension stays free, since it decides whether the graph is fused.
    dims = {
        name: each if len(each) == feed[name].ndim else ("",) * feed[name].ndim
        for name, each in case.dims.items()
        if name in feed and any(dim is not None for dim in each)
    }
    return replace(case, feed=feed, constants={**case.constants, **weights}, dims=dims, hints={})
