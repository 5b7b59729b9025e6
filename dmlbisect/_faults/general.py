"""The rewrites that are tried on a fault which the catalogue does not know."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from onnx import AttributeProto, NodeProto

from .._model import graph
from .observed import ObservedScope
from .plain.operators import IN_PLAIN
from .rewrites import barriers, ranks
from .rewrites.attributes import without
from .rewrites.declarations import FREED, false_dimensions
from .rewrites.definition import BY_DEFINITION
from .rewrites.pieces import IN_PIECES
from .rewrites.widening import IN_FP32, INTEGERS_IN_FP32
from .rule import Rewrite, Rule
from .scope import NotApplicable

UNCATALOGUED = "uncatalogued"
_PLAIN = (AttributeProto.INT, AttributeProto.INTS, AttributeProto.FLOAT, AttributeProto.STRING)


@dataclass(frozen=True)
class GeneralRewrite:
    """A rewrite, and the trait that a node of the same operator must share to be a like place."""

    rewrite: Rewrite
    trait: Callable[[NodeProto, ObservedScope], Hashable]

    def kind_of(self, node: NodeProto, scope: ObservedScope) -> Hashable:
        with suppress(NotApplicable):
            return self.rewrite.words, node.domain, node.op_type, self.trait(node, scope)
        return self.rewrite.words, node.domain, node.op_type, tuple(node.output)

    def rule(
        self, example: NodeProto, scope: ObservedScope, why: str, *, alone: bool = False
    ) -> Rule:
        """Return the rule for every place like `example`, or for that place `alone`."""
        kind, op, outputs = self.kind_of(example, scope), example.op_type, list(example.output)

        def matches(node: NodeProto, there: ObservedScope) -> bool:
            if node.op_type != op or (alone and list(node.output) != outputs):
                return False
            return self.kind_of(node, there) == kind

        return Rule(UNCATALOGUED, why, matches, self.rewrite)


def general_rewrites_for(
    node: NodeProto, scope: ObservedScope
) -> Iterator[tuple[int, GeneralRewrite]]:
    """Yield each rewrite that may fit the node, with its place in the order of trying."""
    yield 0, GeneralRewrite(FREED, lambda node, scope: any(false_dimensions(node, scope)))
    for name in (attribute.name for attribute in node.attribute if attribute.type in _PLAIN):
        yield 1, GeneralRewrite(without(name), partial(_attribute, name))
    for rewrite in (ranks.WITH_A_COLUMN, ranks.WITH_ONE_BATCH_AXIS, ranks.IN_TWO_DIMENSIONS):
        yield 3, GeneralRewrite(rewrite, _ranks)
    yield 4, GeneralRewrite(ranks.AT_RANK_THREE, traits_of)
    yield 4, GeneralRewrite(ranks.WITH_FOUR_AXES, _ranks)
    yield 4, GeneralRewrite(IN_FP32, types_of)
    yield 6, GeneralRewrite(INTEGERS_IN_FP32, types_of)
    yield 5, GeneralRewrite(BY_DEFINITION, types_of)
    yield 5, GeneralRewrite(IN_PLAIN, types_of)
    yield 9, GeneralRewrite(IN_PIECES, traits_of)
    for order, kind in enumerate((barriers.NEGATIONS, barriers.MAXIMUM)):
        for slot, name in enumerate(node.input):
            if (maker := scope.maker(name)) and maker.op_type != "Constant":
                yield (2, 7)[order], GeneralRewrite(barriers.before(slot, kind), _makers)
        if any(map(scope.is_output, node.output)):
            yield (6, 8)[order], GeneralRewrite(barriers.after(kind), _makers)


def types_of(node: NodeProto, scope: ObservedScope) -> Hashable:
    return tuple(map(scope.element_type, node.input))


def traits_of(node: NodeProto, scope: ObservedScope) -> Hashable:
    """Return all that a kernel is chosen by: the attributes, and the inputs' types and ranks."""
    attributes = sorted(a.SerializeToString() for a in node.attribute)
    return (*attributes, types_of(node, scope), _ranks(node, scope))


def _attribute(name: str, node: NodeProto, scope: ObservedScope) -> Hashable:
    return repr(graph.attribute(node, name))


def _ranks(node: NodeProto, scope: ObservedScope) -> Hashable:
    return tuple(scope.rank(name) for name in node.input[:2] if name)


def _makers(node: NodeProto, scope: ObservedScope) -> Hashable:
    return tuple(maker.op_type if (maker := scope.maker(name)) else None for name in node.input)
