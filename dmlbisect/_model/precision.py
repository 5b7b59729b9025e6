"""Changes the float type in which a model computes."""

from collections.abc import Collection

from onnx import GraphProto, ModelProto, NodeProto, TypeProto, helper, numpy_helper

from . import graph
from .edit import Builder, renamed, set_nodes
from .types import TYPE_ATTRIBUTES


def widen(model: ModelProto, narrow: Collection[int], wide: int) -> None:
    """Make `model` compute in `wide` instead of the `narrow` types, keeping its interface."""
    new = Builder("dmlbisect/wide")

    def widen_graph(
        body: GraphProto, outer: dict[str, str], inputs: set[str], kept: set[str]
    ) -> None:
        # Weights are cast when the model runs, so one file of weights serves both models.
        stored = [*body.initializer, *(sparse.values for sparse in body.sparse_initializer)]
        sources = sorted({*inputs, *(t.name for t in stored if t.data_type in narrow)})
        cast = {**outer, **{name: new.op("Cast", name, to=wide) for name in sources}}
        nodes = new.take()
        for node in body.node:
            node.input[:] = [cast.get(name, name) for name in node.input]
            retype(node, narrow, wide)
            for inner in graph.subgraphs(node):
                widen_graph(inner, cast, set(), set())
            if (tensor := graph.constant_of(node)) is not None and tensor.data_type in narrow:
                node.output[0] = new.name()
                new.op("Cast", node.output[0], out=tensor.name, to=wide)
            nodes += [node, *new.take()]
        set_nodes(body, nodes)
        unchanged = {*sources, *kept}
        for value in (*body.input, *body.value_info, *body.output):
            for part in graph.messages(value.type) if value.name not in unchanged else ():
                if isinstance(part, TypeProto.Tensor) and part.elem_type in narrow:
                    part.elem_type = wide

    inputs = {v.name for v in model.graph.input if v.type.tensor_type.elem_type in narrow}
    made = {n for node in model.graph.node for n in node.output}
    outputs = {v.name: v.type.tensor_type.elem_type for v in model.graph.output if v.name in made}
    outputs = {name: kind for name, kind in outputs.items() if kind in narrow}
    inner = {name: new.name() for name in outputs}
    set_nodes(model.graph, [renamed(node, inner) for node in model.graph.node])
    widen_graph(model.graph, {}, inputs, {*inputs, *outputs})
    for name, kind in outputs.items():
        new.op("Cast", inner[name], out=name, to=kind)
    model.graph.node.extend(new.take())


def retype(node: NodeProto, old: Collection[int], new: int) -> None:
    """Replace the `old` types with `new` in a node's attributes."""
    for attribute in node.attribute:
        if attribute.name in TYPE_ATTRIBUTES and attribute.i in old:
            attribute.i = new
        if node.op_type == "ConstantOfShape" and attribute.t.data_type in old:
            value = numpy_helper.to_array(attribute.t).astype(helper.tensor_dtype_to_np_dtype(new))
            attribute.t.CopyFrom(numpy_helper.from_array(value))
