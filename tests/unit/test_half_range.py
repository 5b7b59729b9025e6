"""The part of an fp16 model that is kept in fp32."""

import numpy as np
import pytest

from dmlbisect._cure import replay
from dmlbisect._faults.catalogue import FAULTS
from dmlbisect._faults.foresee import faults_in
from dmlbisect._faults.rewrites.widening import IN_FP32
from dmlbisect._faults.rule import Rule, rewritten
from dmlbisect._faults.wide_casts import OUT_OF_RANGE
from dmlbisect._formats.remedy import Rewritten
from dmlbisect._model.ranges import Regions
from dmlbisect._model.suspects import OverflowProbe
from dmlbisect._model.types import element_types

from ..support import models, shipped
from ..support.cpu import assert_same_on_cpu, session_of


def regions_of(model, feed):
    probe = OverflowProbe.of(model)
    values = session_of(probe.model, optimised=False).run(probe.extremes, feed)
    return Regions(model, probe.ends(dict(zip(probe.extremes, map(float, values), strict=True))))


def test_the_region_reaches_from_where_a_value_leaves_the_range_to_where_it_is_back():
    regions = regions_of(*shipped.loud_stream())
    assert regions.too_large() == {
        "a",
        "s1",
        "p1",
        "m1",
        "r1",
        "n1",
        "b",
        "s2",
        "p2",
        "m2",
        "r2",
        "n2",
    }
    assert regions_of(*shipped.loud_stream(100)).too_large() == {"p1", "m1", "r1", "p2", "m2", "r2"}


def test_a_quiet_model_has_no_region():
    regions = regions_of(*shipped.loud_stream(1))
    assert (regions.first_overflow, regions.too_large()) == ("", set())


def test_a_quiet_place_goes_with_a_loud_one_of_its_kind():
    text = """(float16[4] x, float16[4] z) => (float16[4] y, float16[4] u) {
        a = Neg(x)  e = Exp(a)  y = Log(e)  b = Neg(z)  f = Exp(b)  u = Log(f) }"""
    feed = {"x": np.full(4, -20, np.float16), "z": np.zeros(4, np.float16)}
    regions = regions_of(models.build(text)[0], feed)
    assert regions.first_overflow == "the tensor 'e', from the Exp node 'e', reaches 4.85e+08"
    assert regions.too_large() == {"e", "y", "f", "u"}


def test_a_mask_and_a_tiny_value_count_only_in_the_second_try():
    text = """(float16[4] x, float16[4] mask) => (float16[4] y, float16[4] u) {
        both = Add(mask, mask)  y = Softmax(both)  t = Mul(x, x)  u = Sqrt(t) }"""
    feed = {"x": np.full(4, 1e-3, np.float16), "mask": np.float16([0, 0, -65504, -65504])}
    regions = regions_of(models.build(text)[0], feed)
    assert (regions.first_overflow, regions.at_either_end()) == ("", {"both", "y", "t", "u"})


def test_no_value_between_two_widened_nodes_is_fp16():
    model, feed = shipped.loud_stream(100)
    region = {"p1", "m1", "r1"}
    rule = Rule(OUT_OF_RANGE, "", lambda node, scope: node.output[0] in region, IN_FP32)
    changed, _ = rewritten(model, [rule])
    types, makers = element_types(changed), {n.output[0]: n for n in changed.graph.node}
    root = makers[makers["r1"].input[0]]
    mean = makers[root.input[0]]
    power = makers[mean.input[0]]
    assert [(n.op_type, types[n.output[0]]) for n in (power, mean, root)] == [
        ("Pow", 1),
        ("ReduceMean", 1),
        ("Sqrt", 1),
    ]
    assert_same_on_cpu(model, changed, feed)


@pytest.mark.parametrize(
    ("nodes", "found"),
    [
        ("p = Mul(x, x)  s = ReduceSum(p)  y = Sqrt(s)", ["fp16-square-overflow"]),
        ("s = ReduceSumSquare(x)  y = Sqrt(s)", ["fp16-square-overflow"]),
        ("p = Mul(x, x)  y = Tanh(p)", []),
        ("t = Transpose(x)  s = MatMul(x, t)  y = Softmax(s)", ["fp16-score-overflow"]),
        ("f = Cast <to = 1> (x)  p = Mul(f, f)  s = Sqrt(p)  y = Cast <to = 10> (s)", []),
    ],
)
def test_a_scan_knows_the_usual_forms(nodes, found):
    model, _ = models.build(f"(float16[4, 8] x) => (float16[] y) {{ {nodes} }}")
    assert [each.fault for each in faults_in(model, FAULTS) if not each.certain] == found


def test_a_region_that_a_kit_found_is_made_again():
    change = Rewritten(OUT_OF_RANGE, IN_FP32.words, ("p1", "m1", "r1"))
    model, _ = shipped.loud_stream()
    (rule,) = replay._rules(model, change)
    assert [each.nodes for each in rewritten(model, [rule], passes=1)[1]] == [change.nodes]
