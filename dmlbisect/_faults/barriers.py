"""Breaks up a faulty pattern with nodes that change no value and that no optimiser removes."""

from collections.abc import Collection, Iterator, Sequence

from onnx import ModelProto, NodeProto, helper

_MOST_SINGLES = 4


def rewrites(model: ModelProto, sites: Sequence[Sequence[int]]) -> Iterator[tuple[str, ModelProto]]:
    """Yield each rewritten model with a description, starting with the smallest change.

    Each site lists the positions of one occurrence's nodes, in the same order as the other sites.
    """
    members = range(len(sites[0]))
    groups = [[member] for member in members[:_MOST_SINGLES]] + [[*members]] * (len(members) > 1)
    for op in ("Neg", "Max"):
        for group in groups:
            what = "Neg(Neg(x))" if op == "Neg" else "Max(x, x)"
            one = f"the guilty {model.graph.node[sites[0][group[0]]].op_type}"
            where = one if len(group) == 1 else "each guilty node"
            where += f", at each of the {len(sites)} places" * (len(sites) > 1)
            positions = {site[member] for site in sites for member in group}
            yield f"{what} after {where}", _with_barriers(model, positions, op)


def _with_barriers(model: ModelProto, positions: Collection[int], op: str) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(model)
    nodes = copy.graph.node
    for position in sorted(positions, reverse=True):
        outputs = nodes[position].output
        for index, name in enumerate(outputs):
            if name:
                outputs[index] = inner = f"{name}/before_barrier"
                for barrier in reversed(_barrier(op, inner, name)):
                    nodes.insert(position + 1, barrier)
    return copy


def _barrier(op: str, source: str, result: str) -> list[NodeProto]:
    if op == "Max":
        return [helper.make_node(op, [source, source], [result], f"{result}/barrier")]
    middle = f"{result}/negated"
    return [
        helper.make_node(op, [source], [middle], f"{result}/barrier_0"),
        helper.make_node(op, [middle], [result], f"{result}/barrier_1"),
    ]
