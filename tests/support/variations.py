"""Puts a sample into other settings, and compares two models on inputs of many sizes and values."""

from dataclasses import replace

import numpy as np
from onnx import GraphProto, TensorProto, helper, numpy_helper, shape_inference

from dmlbisect._faults.catalogue import FAULTS
from dmlbisect._faults.general import GeneralRewrite, general_rewrites_for, types_of
from dmlbisect._faults.rule import nodes_of, rewritten
from dmlbisect._model import graph
from dmlbisect._model.edit import copied, renamed, set_nodes
from dmlbisect._model.inputs.vary import Extreme, other_shapes, values_like, with_extremes

from .apart import outputs_or_errors
from .cpu import assert_close, observations_of

_ORDINARY = 60


def freed(model, count=None):
    """Give each dimension of the first `count` inputs a name of its own, and declare no result."""
    model = copied(model)
    for value in model.graph.input[:count]:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            dim.dim_param = f"{value.name}_{axis}"
    for value in model.graph.output:
        value.type.tensor_type.ClearField("shape")
    del model.graph.value_info[:]
    return model


def _is_free(value):
    return any(dim.dim_param for dim in value.type.tensor_type.shape.dim)


def behind_a_stride(model, feed):
    """Feed each input twice as long along each axis, and take every other element of it."""
    model, feed, nodes, opset = copied(model), dict(feed), [], graph.opset_of(model)
    for value in (value for value in model.graph.input if _is_free(value) and opset >= 10):
        name, array = value.name, feed.pop(value.name)
        for axis in range(array.ndim):
            array = array.repeat(2, axis)
        bounds = [[n] * array.ndim for n in (0, 2**31, 2)]
        bounds.insert(2, range(array.ndim))
        names = [f"{name}/{number}" for number in range(4)]
        for each, numbers in zip(names, bounds, strict=True):
            model.graph.initializer.append(numpy_helper.from_array(np.array(numbers, "q"), each))
        value.name = f"{name}/long"
        nodes.append(helper.make_node("Slice", [value.name, *names], [name]))
        feed[value.name] = array
    set_nodes(model.graph, [*nodes, *model.graph.node])
    return model, feed


def in_a_branch(model, feed):
    """Put the nodes into both branches of an If, and feed the condition."""
    model, results = copied(model), [value.name for value in model.graph.output]

    def branch(side):
        names = {n: f"{n}/{side}" for node in model.graph.node for n in node.output if n}
        body = GraphProto(name=side, node=[renamed(node, names) for node in model.graph.node])
        for node in body.node:
            node.name = ""
        for value in model.graph.output:
            body.output.add(name=names[value.name], type=value.type)
        return body

    node = helper.make_node("If", ["go"], results, then_branch=branch("a"), else_branch=branch("b"))
    set_nodes(model.graph, [node])
    model.graph.input.append(helper.make_tensor_value_info("go", TensorProto.BOOL, []))
    return model, {**feed, "go": np.array(True)}


def settings(model, feed):
    """Yield a name, a model and its inputs for each setting."""
    free = freed(model)
    if isinstance(
        outputs_or_errors(free, [feed])[0], str
    ):  # Some operators need their weights fixed.
        free = freed(model, 1)
    yield "as it is", model, feed
    yield "with free dimensions", free, feed
    yield "behind a stride", *behind_a_stride(free, feed)
    yield "in a branch", *in_a_branch(free, feed)


def everywhere(fault):
    """Return the fault's rule for every node of its operators, as the search for a cure has it."""
    return replace(fault.rule, matches=lambda node, _: fault.operators and fault.is_about(node))


def drawn(model, feed, random, extreme=None):
    """Draw inputs like `feed`, with other sizes along the model's free dimensions."""
    axes = {
        value.name: [
            None if dim.HasField("dim_value") else (value.name, axis)
            for axis, dim in enumerate(value.type.tensor_type.shape.dim)
        ]
        for value in model.graph.input
        if value.type.tensor_type.HasField("shape") and value.name in feed
    }
    shapes = other_shapes(feed, axes, random, empty=extreme is Extreme.EMPTY)
    arrays = {name: values_like(feed[name], shape, random) for name, shape in shapes.items()}
    sized = any(node.op_type in ("Range", "Resize", "Upsample") for node in graph.all_nodes(model))
    first = [name for name in [*feed][:1] if feed[name].size > 4 or not sized]
    floats = [name for name, array in arrays.items() if array.dtype.kind == "f" and not sized]
    return with_extremes(arrays, [*dict.fromkeys(first + floats)], extreme, random)


def _is_valid(model, arrays):
    """The CPU takes some empty inputs that don't fit, and gives whatever its memory held."""
    model = freed(model)
    for value in model.graph.input:
        for dim, size in zip(
            value.type.tensor_type.shape.dim, arrays[value.name].shape, strict=True
        ):
            dim.dim_value = size
    try:
        return bool(shape_inference.infer_shapes(model, strict_mode=True))
    except shape_inference.InferenceError:
        return False


def compared(model, changed, feed, random, excused=(), draws=_ORDINARY):
    """Return on how many ordinary inputs both models were compared, and how they differed."""
    kinds = [None] * draws + [each for each in Extreme if each not in excused] * (draws // 10)
    draws = [(extreme, drawn(model, feed, random, extreme)) for extreme in kinds]
    if Extreme.EMPTY in excused:
        draws = [draw for draw in draws if all(array.size for array in draw[1].values())]
    olds = zip(draws, outputs_or_errors(model, [arrays for _, arrays in draws]), strict=True)
    taken = [(*draw, old) for draw, old in olds if not isinstance(old, str)]
    news, differences = outputs_or_errors(changed, [arrays for _, arrays, _ in taken]), []
    for (extreme, arrays, old), new in zip(taken, news, strict=True):
        is_finite = all(np.isfinite(each).all() for each in old if each.dtype.kind == "f")
        if Extreme.NOT_FINITE in excused and not is_finite:
            continue
        try:
            assert not isinstance(new, str), new
            for given, expected in zip(new, old, strict=True):
                assert_close(given, expected, 1e-3)  # A score rounds coarsely beside a mask.
        except AssertionError as error:
            if extreme is Extreme.EMPTY and not _is_valid(model, arrays):
                continue
            shapes = [array.shape for array in arrays.values()]
            differences.append(f"{extreme} {shapes}: {' '.join(str(error).split())[:300]}")
    return sum(extreme is None for extreme, *_ in taken), differences


def remedies(model, feed):
    """Yield each change that the search for a cure may try on a node, with the changed model."""
    observed = observations_of(model, feed)
    for node, scope in nodes_of(model, observed):
        known = (
            fault for fault in FAULTS if fault.rewrite and fault.operators and fault.is_about(node)
        )
        general = (remedy for _, remedy in general_rewrites_for(node, scope))
        every = [*general, *(GeneralRewrite(fault.rewrite, types_of) for fault in known)]
        for remedy in {remedy.rewrite.words: remedy for remedy in every}.values():
            rule = remedy.rule(node, scope, "", alone=True)
            changed, done = rewritten(model, [rule], observed, passes=1)
            if done:
                yield node, remedy.rewrite, changed
