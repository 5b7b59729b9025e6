"""Applies rewrites to every node that they match, in subgraphs and functions too."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from onnx import GraphProto, ModelProto, NodeProto

from .._model import graph
from .._model.edit import Builder, copied, editable, renamed
from .flow import needed_among
from .scope import Analysis, NotApplicable, Observations, Scope, require

Matcher = Callable[[NodeProto, Scope], object]
PASSES = 4  # One rewrite may leave a node that another matches.


@dataclass(frozen=True)
class Rewrite:
    """`build` adds the nodes that take the place of a node, of which it gets a copy to change."""

    words: str
    build: Callable[[NodeProto, Scope, Builder], object]
    condition: str = ""  # when the result is equal to the original, if it is not always


NO_REWRITE = Rewrite("", lambda node, scope, new: require(False))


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


def rewritten(
    model: ModelProto,
    rules: Sequence[Rule],
    observed: Observations | None = None,
    passes: int = PASSES,
) -> tuple[ModelProto, list[Applied]]:
    """Return a changed copy and its changes, or `model` itself if no rule applies.

    Functions are inlined only if that brings a match to light, such as one that needs a shape.
    """
    names: dict[Rule, list[str]] = {}
    for _ in range(passes):
        copy, done = _one_pass(copied(model), rules, observed or {})
        if not done and model.functions:
            copy, done = _one_pass(editable(model), rules, observed or {})
        if not done:
            break
        model = copy
        for rule, name in done:
            names.setdefault(rule, []).append(name)
    return model, [Applied(rule, tuple(dict.fromkeys(each))) for rule, each in names.items()]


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
) -> Iterator[tuple[NodeProto, Scope]]:
    for scope in Analysis(model, observed or {}).scopes():
        yield from ((node, scope) for node in scope.body.node)


def holds(matches: Matcher, node: NodeProto, scope: Scope) -> bool:
    with suppress(NotApplicable):
        return bool(matches(node, scope))
    return False


def name_of(node: NodeProto) -> str:
    return node.name or next(filter(None, node.output), node.op_type)


def _one_pass(
    model: ModelProto, rules: Sequence[Rule], observed: Observations
) -> tuple[ModelProto, list[tuple[Rule, str]]]:
    """Change `model` in place, by at most one rule for each node."""
    done: list[tuple[Rule, str]] = []
    for scope in list(Analysis(model, observed).scopes()):
        nodes, count = list[NodeProto](), len(done)
        for node in scope.body.node:
            rule, replacement = next(_replacements(node, scope, rules), (None, [node]))
            nodes += replacement
            done += [(rule, name_of(node))] if rule else []
        if len(done) > count:
            held = GraphProto(node=nodes)
            del scope.body.node[:]
            scope.body.node.extend(held.node)
    return model, done


def _replacements(
    node: NodeProto, scope: Scope, rules: Sequence[Rule]
) -> Iterator[tuple[Rule, list[NodeProto]]]:
    # An attribute that a function's caller sets has no value here.
    if any(a.ref_attr_name for each in graph.nested([node]) for a in each.attribute):
        return
    for rule in rules:
        with suppress(NotApplicable):
            if rule.matches(node, scope):
                rule.rewrite.build(renamed(node, {}), scope, new := scope.builder(node))
                # A node that leads nowhere can make a fused graph raise.
                yield rule, needed_among(new.take(), node.output)
