"""Finds the places in a model that have the same operators, joined in the same way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .case import Case, Node

_COMMUTATIVE = ("Add", "And", "Equal", "Max", "Mean", "Min", "Mul", "Or", "Sum", "Xor")
_MOST_BETWEEN = 8

# The positions of two nodes, and the input of the second that reads the first, or None for any.
Edge = tuple[int, int, int | None]


@dataclass(frozen=True)
class Site:
    nodes: tuple[Node, ...]  # one for each of the user's nodes in the small model, in that order
    between: tuple[Node, ...] = ()  # the nodes that join `nodes`, and that the small model lacks

    @property
    def origins(self) -> frozenset[int]:
        return frozenset(node.origin for node in self.nodes)


def sites_in(whole: Case, small: Case) -> tuple[Site, list[Site]]:
    """Return the place that `small` was cut from, and all other places with its pattern."""
    by_origin = {node.origin: node for node in whole.nodes}
    own = [by_origin[node.origin] for node in small.own_nodes]
    between = _between(whole, own)
    source, count = Site(tuple(own), tuple(between)), len(own)
    patterns = [small.own_nodes, *([[*own, *between]] if 0 < len(between) <= _MOST_BETWEEN else [])]
    found = {source.origins: source}
    for match in (match for pattern in patterns for match in _matches(whole, pattern)):
        site = Site(match[:count], match[count:])
        found.setdefault(site.origins, site)
    return source, list(found.values())[1:]


def _between(whole: Case, own: Sequence[Node]) -> list[Node]:
    before, after = set(whole.nearest(n for node in own for n in node.reads)), set(own)
    for node in whole.nodes:
        if any(whole.makers.get(name) in after for name in node.reads):
            after.add(node)
    return [node for node in whole.nodes if node in before and node in after and node not in own]


def _matches(whole: Case, pattern: Sequence[Node]) -> Iterator[tuple[Node, ...]]:
    """Yield each group of nodes that matches `pattern`. An unconnected pattern never matches."""
    edges = _edges(pattern)
    readers: dict[str, list[Node]] = {}
    for node in whole.nodes:
        for name in node.reads:
            readers.setdefault(name, []).append(node)

    def extended(chosen: dict[int, Node]) -> Iterator[tuple[Node, ...]]:
        if not all(_joins(chosen, edge) for edge in edges if {*edge[:2]} <= chosen.keys()):
            return
        if len(chosen) == len(pattern):
            yield tuple(chosen[at] for at in range(len(pattern)))
        for maker, reader, _ in [e for e in edges if (e[0] in chosen) != (e[1] in chosen)][:1]:
            if maker in chosen:
                at, names = reader, chosen[maker].proto.output
                near = [node for name in names for node in readers.get(name, [])]
            else:
                at, names = maker, chosen[reader].proto.input
                near = [whole.makers[name] for name in names if name in whole.makers]
            for node in dict.fromkeys(near):
                if _alike(node, pattern[at]) and node not in chosen.values():
                    yield from extended({**chosen, at: node})

    for node in whole.nodes:
        if _alike(node, pattern[0]):
            yield from extended({0: node})


def _edges(pattern: Sequence[Node]) -> list[Edge]:
    made = {name: at for at, node in enumerate(pattern) for name in node.proto.output}
    return [
        (made[name], at, None if node.proto.op_type in _COMMUTATIVE else slot)
        for at, node in enumerate(pattern)
        for slot, name in enumerate(node.proto.input)
        if name and name in made
    ]


def _joins(chosen: dict[int, Node], edge: Edge) -> bool:
    """Tell whether the edge exists, from any output, since the outputs of a Split are alike."""
    maker, reader, slot = edge
    inputs = chosen[reader].proto.input
    taken = inputs if slot is None else inputs[slot : slot + 1]
    return any(name and name in taken for name in chosen[maker].proto.output)


def _alike(node: Node, other: Node) -> bool:
    return (node.proto.domain, node.proto.op_type) == (other.proto.domain, other.proto.op_type)
