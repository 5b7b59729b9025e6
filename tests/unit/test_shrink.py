"""The shrinker on random graphs, against an predicate that looks for a planted pair of nodes."""

import numpy as np
import onnx
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from dmlbisect._reduce.anonymise import remaining, with_plain_names
from dmlbisect._reduce.case import case_of
from dmlbisect._reduce.shrinker import Shrinker
from dmlbisect._reduce.sizes import resized

from ..support import models


class Predicate:
    """A model fails if it is valid, and a Sigmoid feeds a Cos."""

    def __init__(self):
        self.candidates = set()

    def fails(self, case):
        model = case.model()
        self.candidates.add(model.SerializeToString())
        onnx.checker.check_model(model, full_check=True)
        openings = {node.output[0] for node in model.graph.node if node.op_type == "Sigmoid"}
        return any(n.op_type == "Cos" and n.input[0] in openings for n in model.graph.node)

    def values(self, case):
        arrays = ReferenceEvaluator(case.model()).run(None, dict(case.feed))
        return dict(zip(case.outputs, arrays, strict=True))

    def read(self, tensor):
        return numpy_helper.to_array(tensor)


def random_graph(count, place, seed):
    """Long chains with side branches and several outputs, listed in no useful order."""
    random, values, nodes = np.random.default_rng(seed), ["x"], []
    for n in range(count):
        a, b = (values[max(0, len(values) - random.geometric(p))] for p in (0.7, 0.1))
        if n == place % count:
            nodes.append(helper.make_node("Sigmoid", [a], ["opening"], "first"))
            nodes.append(helper.make_node("Cos", ["opening"], [f"v{n}"], "second"))
        else:
            nodes.append(helper.make_node(*[("Max", [a, b]), ("Tanh", [a])][n % 2], [f"v{n}"]))
        values.append(f"v{n}")
    read = {name for node in nodes for name in node.input}
    typed = {name: helper.make_tensor_value_info(name, 1, [4, 6]) for name in values}
    outputs = [typed[name] for name in values[1:] if name not in read]
    body = helper.make_graph(
        [nodes[n] for n in random.permutation(len(nodes))], "g", [typed["x"]], outputs
    )
    model = helper.make_model(body, ir_version=7, opset_imports=[helper.make_opsetid("", 13)])
    return case_of(model, {"x": np.ones((4, 6), "f")})


@settings(max_examples=25)
@given(st.integers(1, 150), st.integers(0, 150), st.integers(0, 1000))
def test_any_graph_shrinks_to_the_guilty_pair_in_few_candidates(count, place, seed):
    predicate = Predicate()
    shrinker = Shrinker(random_graph(count, place, seed), predicate, lambda case: None)
    shrinker.shrink()
    assert [node.proto.name for node in shrinker.best.nodes] == ["first", "second"]
    assert len(predicate.candidates) <= 60
    assert (remaining(shrinker.best), predicate.fails(with_plain_names(shrinker.best))) == (
        [],
        True,
    )


def test_sizes_that_depend_on_each_other_shrink_together():
    case = case_of(*models.build(models.TEXTS["lstm_transpose"]))
    small = resized(case, 4, 2, numpy_helper.to_array)
    assert [list(small.constants[name].dims) for name in ("w", "wr")] == [[1, 8, 6], [1, 8, 2]]
    assert Predicate().values(small)["y"].shape == (2, 3, 2)


def test_free_dimensions_stay_free_and_lose_their_names():
    case = case_of(*models.build("(float[private, 4] x) => (float[private, 4] y) { y = Tanh(x) }"))
    model = with_plain_names(case).model()
    assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param
    assert b"private" not in model.SerializeToString()


def test_data_in_attributes_counts_as_the_users():
    text = """(float[2] x) => (float[2] y, int64[2] z) { y = Tanh(x)
        z = ai.onnx.ml.LabelEncoder <keys_strings = ["a", "b"], values_int64s = [1, 2]> (x) }"""
    assert "the attributes of a LabelEncoder node" in remaining(case_of(*models.build(text)))
