"""One rewritten place, cut out of its model so that it can be proved on its own."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper
from onnx.external_data_helper import uses_external_data

from .._model import graph
from .._model.caches import counts_of_keys
from .._model.edit import renamed
from .._model.flow import Origin
from .observed import ObservedScope
from .scope import NotApplicable, Scope
from .shapes import Shape

_MOST_BYPASSED = 2
_MOST_FEEDERS = 64
FEW = 64  # A tensor of so many elements may hold sizes or scales, and is no weight.


@dataclass(frozen=True)
class Operand:
    element_type: int
    shape: Shape | None  # what the graph proves
    usual: Shape | None  # what the model declares, which is a hint at sizes that fit together


@dataclass(frozen=True, eq=False)
class Place:
    node: NodeProto
    replacement: Sequence[NodeProto]
    feeders: Sequence[
        NodeProto
    ]  # those that work out its sizes and constants, or that are bypassed
    constants: Sequence[TensorProto]
    operands: Mapping[str, Operand]  # all else that those nodes read

    @property
    def results(self) -> list[str]:
        """Return the node's results, less those that nothing reads and the rewrite dropped."""
        made = {name for node in self.replacement for name in node.output}
        return [name for name in self.node.output if name and name in made]

    @property
    def kind(self) -> str:
        """Return all that the place computes by, but for names and the values of weights."""
        free = [
            n for each in self.operands.values() for n in each.shape or () if isinstance(n, str)
        ]
        operands = [
            (each.element_type, [[free.index(n)] if n in free else n for n in each.shape or ()])
            for each in self.operands.values()
        ]
        nodes = [
            (n.op_type, [*map(bool, n.input)], n.attribute) for n in (*self.feeders, self.node)
        ]
        constants = [(t.data_type, t.dims, _small_values(t)) for t in self.constants]
        return repr((operands, nodes, constants, len(self.results)))

    def models(self, like: ModelProto) -> tuple[ModelProto, ModelProto]:
        """Return the place before and after, as models with the opsets and functions of `like`."""
        before, after = (self._model(like, nodes) for nodes in ([self.node], self.replacement))
        return before, after

    def _model(self, like: ModelProto, nodes: Sequence[NodeProto]) -> ModelProto:
        model = ModelProto(ir_version=max(like.ir_version, 4), opset_import=like.opset_import)
        model.functions.extend(like.functions)
        body, body.name = model.graph, "place"
        body.node.extend([*self.feeders, *nodes])
        body.initializer.extend(self.constants)
        for name, operand in self.operands.items():
            sizes = operand.shape and [n if isinstance(n, int) else None for n in operand.shape]
            body.input.append(helper.make_tensor_value_info(name, operand.element_type, sizes))
        for name in self.results:
            body.output.add(name=name)
        return model


def place_of(node: NodeProto, replacement: Sequence[NodeProto], scope: ObservedScope) -> Place:
    feeders, constants, operands = list[NodeProto](), list[TensorProto](), dict[str, Operand]()
    seen, counts = set[str](), counts_of_keys(node)

    made = {name for each in replacement for name in each.output}
    earlier = {n for each in replacement for n in graph.reads(each)} - made - {*graph.reads(node)}

    def is_bypassed(maker: NodeProto | None, depth: int = _MOST_BYPASSED) -> bool:
        """Tell whether the replacement reads a value from before this node, and so replaces it."""
        reads = [*graph.reads(maker)] if maker and earlier and depth else []
        return any(n in earlier or is_bypassed(scope.maker(n), depth - 1) for n in reads)

    def add(name: str) -> None:
        if name in seen:
            return
        seen.add(name)
        maker = scope.maker(name)
        if name in counts:
            add_operand(name)
        elif (tensor := scope.tensor(name)) is not None:
            constants.append(TensorProto())
            constants[-1].CopyFrom(tensor)
        elif (value := scope.constant(name)) is not None:
            constants.append(numpy_helper.from_array(value, name))
        elif (
            maker and len(seen) < _MOST_FEEDERS and (_is_feeder(maker, scope) or is_bypassed(maker))
        ):
            for read in graph.reads(maker):
                add(read)
            feeders.append(renamed(maker, {}))
        else:
            add_operand(name)

    def add_operand(name: str) -> None:
        shapes = (_shape(name, each) for each in (scope.proved, scope))
        operands[name] = Operand(scope.element_type(name), *shapes)

    for name in graph.reads(node):
        add(name)
    return Place(renamed(node, {}), replacement, feeders, constants, operands)


def _small_values(tensor: TensorProto) -> object:
    is_small = math.prod(tensor.dims) <= FEW and not uses_external_data(tensor)
    return numpy_helper.to_array(tensor).tolist() if is_small else None


def _is_feeder(node: NodeProto, scope: Scope) -> bool:
    return len(node.output) == 1 and scope.origin(node.output[0]) is not Origin.DATA


def _shape(name: str, scope: Scope) -> Shape | None:
    with suppress(NotApplicable):
        return scope.shape(name)
    return None
