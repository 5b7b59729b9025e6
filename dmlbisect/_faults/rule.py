"""Applies rewrites to every node that they match, in subgraphs and functions too."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from onnx import GraphProto, ModelProto, NodeProto

from .._model import graph
from .._model.edit import Builder, copied, editable, renamed, set_nodes
from .._model.flow import needed_among
from . import wide_casts
from .conditions import Condition
from .observed import Observations, ObservedScope, scopes_of
from .place import FEW, Place, place_of
from .scope import NotApplicable, Scope, require

Matcher = Callable[[NodeProto, ObservedScope], object]
PASSES = 4  # One rewrite may leave a node that another matches.
_UNFIT = "it can't be shown equal there for every input"


@dataclass(frozen=True)
class Rewrite:
    """`build` adds the nodes that take the place of a node, of which it gets a copy to change.

    They are equal to it for every input that meets the `conditions`. It may be given any node of
    its operators, and raises `NotApplicable` where it can't keep to that. If `words` offers
    several ways, it puts the one that it took into the builder's `words`.
    """

    words: str
    build: Callable[[NodeProto, Scope, Builder], object]
    conditions: tuple[Condition, ...] = ()


NO_REWRITE = Rewrite("", lambda node, scope, new: require(False, "no rewrite is known"))


@dataclass(frozen=True)
class Rule:
    fault: str  # the id of a known fault
    why: str
    matches: Matcher
    rewrite: Rewrite


@dataclass(frozen=True)
class Applied:
    rule: Rule
    nodes: tuple[str, ...]
    places: tuple[Place, ...] = ()
    words: str = ""  # what was done there

    @property
    def conditions(self) -> list[str]:
        operators = dict.fromkeys(place.node.op_type for place in self.places)
        each = self.rule.rewrite.conditions
        return [condition.of(f"a rewritten {op}") for op in operators for condition in each]


Refused = Callable[[Rule, str, str], object]  # It is told the rule, the node and the reason.


def rewritten(
    model: ModelProto,
    rules: Sequence[Rule],
    observed: Observations | None = None,
    passes: int = PASSES,
    refused: Refused | None = None,
) -> tuple[ModelProto, list[Applied]]:
    """Return a changed copy and its changes, or `model` itself if no rule applies.

    Functions are inlined only if that brings a match to light, such as one that needs a shape.
    `refused` learns of each match that is left in the end.
    """
    places: dict[tuple[Rule, str], list[Place]] = {}
    for _ in range(passes):
        current = _Pass(copied(model), rules).run(observed)
        if not current.done and model.functions:
            current = _Pass(editable(model), rules).run(observed)
        if not current.done:
            if refused:
                for each in current.refusals:
                    refused(*each)
            break
        model = current.model
        for rule, words, place in current.done:
            places.setdefault((rule, words), []).append(place)
    return model, [
        Applied(rule, (*dict.fromkeys(name_of(place.node) for place in each),), (*each,), words)
        for (rule, words), each in places.items()
    ]


def matches_in(
    model: ModelProto, rules: Sequence[Rule], observed: Observations | None = None
) -> list[Applied]:
    places = list(nodes_of(editable(model), observed))
    found = (
        Applied(rule, tuple(name_of(n) for n, scope in places if holds(rule.matches, n, scope)))
        for rule in rules
    )
    return [each for each in found if each.nodes]


def nodes_of(
    model: ModelProto, observed: Observations | None = None
) -> Iterator[tuple[NodeProto, ObservedScope]]:
    for scope in scopes_of(model, observed):
        yield from ((node, scope) for node in scope.body.node)


def holds(matches: Matcher, node: NodeProto, scope: ObservedScope) -> bool:
    with suppress(NotApplicable):
        return bool(matches(node, scope))
    return False


def name_of(node: NodeProto) -> str:
    return node.name or next(filter(None, node.output), node.op_type)


@dataclass
class _Pass:
    """Changes a model in place, by at most one rule for each node."""

    model: ModelProto
    rules: Sequence[Rule]
    done: list[tuple[Rule, str, Place]] = field(default_factory=list)
    refusals: list[tuple[Rule, str, str]] = field(default_factory=list)

    def run(self, observed: Observations | None) -> "_Pass":
        for scope in list(scopes_of(self.model, observed)):
            nodes, count = list[NodeProto](), len(self.done)
            for node in scope.body.node:
                nodes += self._replacement(node, scope)
            if len(self.done) > count:
                places = [place for _, _, place in self.done[count:]]
                nodes = _without_bypassed(nodes, places, scope)
                set_nodes(scope.body, wide_casts.joined(nodes, scope.is_output))
                _drop_replaced_weights(places, scope)
        return self

    def _replacement(self, node: NodeProto, scope: ObservedScope) -> list[NodeProto]:
        # An attribute that a function's caller sets has no value here.
        if any(a.ref_attr_name for each in graph.nested([node]) for a in each.attribute):
            return [node]
        for rule in (rule for rule in self.rules if holds(rule.matches, node, scope)):
            new = scope.builder(node, rule.fault)
            try:
                rule.rewrite.build(renamed(node, {}), scope.proved, new)
            except NotApplicable as reason:
                self.refusals.append((rule, name_of(node), str(reason) or _UNFIT))
                continue
            # A node that leads nowhere can make a fused graph raise.
            nodes = needed_among(new.take(), node.output)
            self.done.append((rule, new.words or rule.rewrite.words, place_of(node, nodes, scope)))
            return nodes
        return [node]


def _without_bypassed(
    nodes: list[NodeProto], places: Sequence[Place], scope: ObservedScope
) -> list[NodeProto]:
    """Leave out the nodes that only these places read before they were rewritten."""
    feeding = {name for place in places for each in place.feeders for name in each.output}
    read, kept = {*filter(scope.is_output, feeding)}, list[NodeProto]()
    for node in reversed(nodes):
        if not feeding.issuperset(node.output) or read.intersection(node.output):
            read.update(graph.reads(node))
            kept.append(node)
    return kept[::-1]


def _drop_replaced_weights(places: Sequence[Place], scope: ObservedScope) -> None:
    """Remove the weights that only these places read before they were rewritten."""
    if not isinstance(body := scope.body, GraphProto):
        return
    unread = {name for place in places for name in place.node.input}
    unread -= {name for node in body.node for name in graph.reads(node)}
    unread -= {value.name for value in (*body.input, *body.output)}
    for position in reversed(range(len(body.initializer))):
        tensor = body.initializer[position]
        if tensor.name in unread and math.prod(tensor.dims) > FEW:
            del body.initializer[position]
