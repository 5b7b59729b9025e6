"""Small files that take far more memory or time than their size suggests."""

import onnx
from onnx import TensorProto, helper

node = helper.make_node


def model_of(nodes, outputs, shape=("N", 8), functions=(), inputs=()):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
    values = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    body = helper.make_graph(nodes, "g", [x, *inputs], values)
    return helper.make_model(body, ir_version=8, opset_imports=opsets, functions=functions)


def doubling_shapes(count=30):
    nodes = [node("Shape", ["x"], ["s0"])]
    nodes += [node("Concat", [f"s{n}"] * 2, [f"s{n + 1}"], axis=0) for n in range(count)]
    nodes += [node("Reshape", ["x", f"s{count}"], ["t"], allowzero=1)]
    return model_of([*nodes, node("MatMul", ["t", "t"], ["y"])], ["y"])


def doubling_ranks(count=30):
    nodes = [node("Cast", ["x"], ["i0"], to=TensorProto.INT64)]
    nodes += [node("Gather", [f"i{n}"] * 2, [f"i{n + 1}"]) for n in range(count)]
    nodes += [node("Cast", [f"i{count}"], ["t"], to=TensorProto.FLOAT)]
    return model_of([*nodes, node("MatMul", ["t", "t"], ["y"])], ["y"])


def doubling_calls(count=24, last="Tanh"):
    def function(number):
        op, domain = (f"f{number + 1}", "local") if number < count - 1 else (last, "")
        domain = "local" if op.startswith("f") else domain
        nodes = [node(op, ["a"], ["b"], domain=domain), node(op, ["b"], ["c"], domain=domain)]
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
        return helper.make_function("local", f"f{number}", ["a"], ["c"], nodes, opsets)

    call = node("f0", ["x"], ["y"], domain="local")
    return model_of([call], ["y"], functions=map(function, range(count)))


def all_outputs(count, shape=("N", 8)):
    names = ["x", *(f"t{n}" for n in range(count))]
    return model_of(
        [node("Tanh", names[n : n + 1], [names[n + 1]]) for n in range(count)], names[1:], shape
    )


def many_parts(count, op="Slice"):
    """One value with many Slices, or else one Split with as many parts."""
    nodes, parts = [node("Softmax", ["x"], ["t"])], [f"p{n}" for n in range(count)]
    if op == "Split":
        nodes.append(node("Split", ["t"], parts, axis=1))
    else:
        nodes += [node("Constant", [], [f"c{n}"], value_ints=[n]) for n in range(count + 1)]
        nodes += [
            node("Slice", ["t", f"c{n}", f"c{n + 1}", "c1"], [p]) for n, p in enumerate(parts)
        ]
    nodes += [node("Sigmoid", [part], [f"{part}s"]) for part in parts]
    nodes.append(node("Concat", [f"{part}s" for part in parts], ["y"], axis=1))
    return model_of(nodes, ["y"], (1, count))


def with_latin_1_names(model):
    """Return the model's bytes, with a byte that is not UTF-8 in the names of nodes and values."""
    given = {value.name for value in (*model.graph.input, *model.graph.output)}
    for number, each in enumerate(model.graph.node):
        each.name = f"Gr@@{number}"
        for names in (each.input, each.output):
            names[:] = [name if name in given else f"{name}@@" for name in names]
    content = model.SerializeToString().replace(b"@@", b"\xf6\xdf")
    assert isinstance(onnx.load_from_string(content).graph.node[0].name, bytes)
    return content
