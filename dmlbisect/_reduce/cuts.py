"""Removes nodes from a case in several ways."""

import itertools
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace

from onnx import ModelProto, NodeProto, helper, numpy_helper

from .._model import graph
from .._model.edit import copied, renamed, set_nodes
from .._model.inputs.arrays import Arrays
from .case import Array, Case, Node


def ending_at(case: Case, outputs: Collection[str]) -> Case:
    return replace(case, outputs=tuple(outputs)).pruned()


def around(case: Case, node: Node, reach: int) -> list[Node]:
    """Return the nodes within so many steps of `node`, before or after it."""
    before, after = {node}, {node}
    for _ in range(reach):
        before |= {case.makers[n] for each in before for n in each.reads if n in case.makers}
        made = {name for each in after for name in each.proto.output}
        after |= {each for each in case.nodes if made.intersection(each.reads)}
    return [each for each in case.nodes if each in before or each in after]


def without(case: Case, gone: Collection[Node]) -> Case:
    """Remove nodes, and output what fed any lost output. Pass the result to `fed` before use."""
    outputs, seen = list(case.outputs), set()
    for name in outputs:
        if (node := case.makers.get(name)) and node in gone and node not in seen:
            seen.add(node)
            outputs += [read for read in node.reads if read in case.flowing]
    nodes = tuple(node for node in case.nodes if node not in gone)
    return replace(case, nodes=nodes, outputs=tuple(outputs)).pruned()


def loose_ends(whole: Case, part: Case) -> list[str]:
    """Return the values that `part` reads, and whose nodes were cut off."""
    names = dict.fromkeys(name for node in part.nodes for name in node.reads)
    return [name for name in names if name in whole.makers and name not in part.makers]


def fed(whole: Case, part: Case, values: Mapping[str, Array | None]) -> Case | None:
    """Supply `values` to the loose ends. Shapes and weights become constants, to allow fusion."""
    feed, constants, dims = dict(part.feed), dict(part.constants), dict(part.dims)
    for name in loose_ends(whole, part):
        if (array := values.get(name)) is None:  # a sequence, for example, can't be an input
            return None
        if name in whole.flowing or array.dtype.kind == "U":
            feed[name] = array
            if len(dims.get(name, ())) != array.ndim:
                dims.pop(name, None)
        else:
            constants[name] = numpy_helper.from_array(array, name)
    return replace(part, feed=feed, constants=constants, dims=dims)


def with_branches_taken(
    model: ModelProto, case: Case, values_of: Callable[[Case], Arrays]
) -> ModelProto:
    """Return the case's model with the nodes of the branch that runs in place of each If."""
    choices = [node.input[0] for node in model.graph.node if node.op_type == "If"]
    inner = [name for name in choices if name in case.makers]
    values = {**case.feed, **(values_of(ending_at(case, inner)) if inner else {})}
    if not values.keys() & choices:
        return model
    taken, nodes = copied(model), list[NodeProto]()
    for node in model.graph.node:
        if node.op_type != "If" or node.input[0] not in values:
            nodes.append(node)
            continue
        body = graph.attribute(
            node, "then_branch" if values[node.input[0]].any() else "else_branch"
        )
        taken.graph.initializer.extend(body.initializer)
        results = zip(body.output, node.output, strict=True)
        nodes += [*body.node, *(helper.make_node("Identity", [a.name], [b]) for a, b in results)]
    set_nodes(taken.graph, nodes)
    return taken


def bypassing(case: Case, node: Node, source: str) -> Case:
    """Remove `node`, and make the nodes that read its results read `source` instead."""
    names = dict.fromkeys(node.proto.output, source)
    nodes = tuple(
        Node(other.origin, renamed(other.proto, names)) if names.keys() & other.reads else other
        for other in case.nodes
        if other is not node
    )
    outputs = tuple(names.get(name, name) for name in case.outputs)
    return replace(case, nodes=nodes, outputs=outputs, hints={}).pruned()


def with_stand_ins(case: Case, *, before: bool, after: bool) -> Case:
    """Put a Neg before the inputs or after the outputs, for a fault that needs some neighbour."""
    origins = itertools.count(min([0, *(node.origin for node in case.nodes)]) - 1, -1)

    def stand_ins(names: Iterable[str]) -> dict[str, Node]:
        return {
            name: Node(at, helper.make_node("Neg", [name], [f"{name}/stand-in{at}"]))
            for name, at in zip(names, origins, strict=False)
        }

    signed = [name for name, array in case.feed.items() if array.dtype.kind in "fi"]
    first, last = stand_ins(signed if before else ()), stand_ins(case.outputs if after else ())
    names = {name: node.proto.output[0] for name, node in first.items()}
    middle = (Node(node.origin, renamed(node.proto, names)) for node in case.nodes)
    outputs = tuple(node.proto.output[0] for node in last.values()) or case.outputs
    return replace(case, nodes=(*first.values(), *middle, *last.values()), outputs=outputs)
