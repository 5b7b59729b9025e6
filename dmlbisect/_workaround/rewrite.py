"""Breaks a guilty pattern with nodes that change no value, and that no optimiser removes."""

from collections.abc import Iterator, Sequence

from onnx import ModelProto, NodeProto, helper

_MOST_SINGLES = 4


def rewrites(model: ModelProto, guilty: Sequence[int]) -> Iterator[tuple[str, ModelProto]]:
    """Each rewritten model with what was done to it, in words. The smallest change comes first."""
    groups = [[position] for position in guilty[:_MOST_SINGLES]]
    for op in ("Neg", "Max"):
        for group in groups + [list(guilty)] * (len(guilty) > 1):
            what = "Neg(Neg(x))" if op == "Neg" else "Max(x, x)"
            one = f"the guilty {model.graph.node[group[0]].op_type}"
            where = one if len(group) == 1 else "each guilty node"
            yield f"{what} after {where}", _with_barriers(model, group, op)


def _with_barriers(model: ModelProto, positions: Sequence[int], op: str) -> ModelProto:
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
