"""The matchers fit each fault's kind, wherever it stands in a model."""

import numpy as np
import onnx
import onnx.parser
import pytest

from dmlbisect._faults.catalogue import FAULTS, fault_named, faults_of
from dmlbisect._faults.fault import NEWEST
from dmlbisect._faults.foresee import faults_in
from dmlbisect._faults.observed import Observation
from dmlbisect._faults.rule import Rewrite, Rule, matches_in, name_of, rewritten
from dmlbisect._util.version import Version
from scripts import faults_page

from ..support import hard, models
from ..support.cpu import assert_same_on_cpu, observations_of, on_cpu
from ..support.edges import flat_norm, linear_layer, zero_power

RULES = [fault.rule for fault in faults_of(*map(Version.parse, NEWEST))]
SPLIT = "a, b = Split <axis = 1, num_outputs = 2> (x)"


def found_in(model, observed=None):
    return {change.rule.fault: change.nodes for change in rewritten(model, RULES, observed)[1]}


def built(nodes, inputs="float[N, 8, 4] x", constants="int64[1] one = {1}"):
    return models.build(f"({inputs}) => (float[] y) <{constants}> {{ {nodes} }}", opset=18)[0]


@pytest.mark.parametrize("fault", [f for f in FAULTS if f.rewrite], ids=lambda fault: fault.id)
def test_a_sample_matches_until_it_is_rewritten(fault):
    model, feed = fault.sample.build()
    observed = observations_of(model, feed)
    changed, done = rewritten(model, [fault.rule], observed)
    assert len(done) == 1
    assert len(done[0].nodes) == 1 or fault.owner == "precision"
    onnx.checker.check_model(changed, full_check=True)
    assert matches_in(changed, [fault.rule], observed) == []
    assert_same_on_cpu(model, changed, feed)


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.id)
def test_an_entry_is_whole(fault):
    assert all(fault.affects(*map(Version.parse, pair)) for pair in fault.measured_on)
    assert bool(fault.error_text) == (fault.effect == "error")
    assert fault.watches or not fault.only_if


def test_each_fault_has_its_own_id_and_the_manual_is_up_to_date():
    assert len({fault.id for fault in FAULTS}) == len(FAULTS)
    assert faults_page.PAGE.read_text("utf-8") == faults_page.page()


def test_a_fault_is_left_alone_on_releases_that_lack_it():
    def ids(*releases):
        return {fault.id for fault in faults_of(*map(Version.parse, releases))}

    newest = ids("1.15.4", "1.24.4")
    assert "split-sigmoid-mul" in newest - ids("1.12.1", "1.24.4")
    assert ids("1.12.0", "1.24.4") - newest == {"transposed-result"}
    assert "conv-transpose-1d-output-padding" in newest - ids("1.15.4", "1.30.0")


@pytest.mark.parametrize(
    ("nodes", "is_gate"),
    [
        ("s = Sigmoid(a)  y = Mul(s, b)", True),
        ("c = Dropout(b)  s = Sigmoid(c)  i = Identity(s)  y = Mul(a, i)", True),
        ("c = Cast <to = 1> (b)  s = Sigmoid(c)  y = Mul(a, s)", True),
        ("s = Sigmoid(b)  t = Tanh(a)  y = Mul(t, s)", False),
        ("s = Sigmoid(b)  t = Mul(b, s)  y = Mul(a, t)", False),
        ("s = Sigmoid(b)  y = Add(a, s)", False),
    ],
)
def test_the_gate_is_told_from_its_healthy_relatives(nodes, is_gate):
    assert found_in(built(f"{SPLIT}  {nodes}")) == (
        {"split-sigmoid-mul": ("s",)} if is_gate else {}
    )


@pytest.mark.parametrize(
    ("shape", "raises"),
    [("Identity(rows)", True), ("Concat <axis = 0> (n, rest)", True), ("Shape(x)", False)],
)
def test_allowzero_is_dropped_only_beside_a_minus_one(shape, raises):
    nodes = f"n = Shape <end = 1> (x)  s = {shape}  y = Reshape <allowzero = 1> (x, s)"
    model = built(nodes, constants="int64[2] rows = {-1, 4}, int64[1] rest = {-1}")
    assert bool(found_in(model)) == raises


@pytest.mark.parametrize("name", hard.HEALTHY)
def test_a_healthy_model_is_returned_as_it_is(name):
    model, _ = hard.build(name)
    assert rewritten(model, RULES) == (model, [])


def test_a_quiet_fp16_normalisation_is_left_alone():
    model, feed = hard.build("loud_norm")
    assert found_in(model, {"loud": [Observation.of(feed["loud"] / 100)]}) == {}


@pytest.mark.parametrize(("epsilon", "found"), [(1e-12, ["fp16-norm-overflow"]), (1e-5, [])])
def test_a_flat_fp16_normalisation_counts_if_its_epsilon_is_tiny(epsilon, found):
    model, feed = flat_norm(epsilon)
    assert [*found_in(model, observations_of(model, feed))] == found


@pytest.mark.parametrize(("rows", "found"), [(0, {"empty-reduction": ("y",)}), (2, {})])
def test_a_free_size_of_zero_counts_once_it_is_observed(rows, found):
    model = built("y = ReduceMax(x, zero)", constants="int64[1] zero = {0}")
    assert found_in(model, observations_of(model, {"x": np.ones((rows, 8, 4), "f")})) == found


def test_an_output_that_counts_detections_is_kept_from_spoiling_the_others():
    model, feed = models.build("""(float[9] x) => (float[1, K] boxes, float[9] y) {
        y = Relu(x)  at = NonZero(y)  boxes = Gather(x, at) }""")
    changed, done = rewritten(model, RULES)
    assert [(change.rule.fault, change.nodes) for change in done] == [("empty-output", ("boxes",))]
    assert_same_on_cpu(model, changed, feed)
    assert_same_on_cpu(model, changed, {"x": -np.abs(feed["x"])})


def test_a_range_that_is_made_with_nonzero_is_no_count_of_data():
    """Before opset 11 there is no Range, so exporters and our own rewrites count that way."""
    fault = next(fault for fault in FAULTS if fault.id == "resize-before-opset-11")
    assert found_in(fault.sample.build()[0]) == {fault.id: ("y",)}


@pytest.mark.parametrize(
    ("nodes", "removed"),
    [
        ("a = Tanh(x)  b = Neg(a)  c = Abs(b)  y = Relu(x)", ("a", "b", "c")),
        ("y = Relu(x)  a = Tanh(y)", ()),
        ("y = Relu(x)  a = Tanh(x)  b = Add(a, y)", ()),
    ],
)
def test_a_dead_branch_is_removed_whole_unless_it_hangs_on_a_living_one(nodes, removed):
    assert found_in(built(nodes)).get("dead-branch", ()) == removed


@pytest.mark.parametrize(
    ("nodes", "is_shared"),
    [
        ("c = Concat <axis = 1> (t, x)  r = Relu(c)  y = Concat <axis = 1> (r, t)", True),
        ("u = Neg(t)  c = Concat <axis = 1> (t, u)  y = Relu(c)", False),
        ("c = Concat <axis = 1> (t, x)  r = Softmax(c)  y = Concat <axis = 1> (r, t)", False),
    ],
)
def test_a_part_of_a_concat_is_at_risk_only_if_it_may_be_read_later(nodes, is_shared):
    assert ("concat-shared-part" in found_in(built(f"t = Tanh(x)  {nodes}"))) == is_shared


def test_subgraphs_are_rewritten_with_the_shapes_of_outer_values():
    nodes = f"""y = If(go) <
        then_branch = yes () => (float[] t) {{ {SPLIT}  s = Sigmoid(b)  t = Mul(a, s) }},
        else_branch = no () => (float[] e) {{ e = MatMul(x, v) }}>"""
    model = built(nodes, "float[N, 8, 4] x, float[4] v, bool go")
    assert found_in(model) == {"split-sigmoid-mul": ("s",), "matmul-vector": ("e",)}


@pytest.mark.parametrize(
    ("body", "stays"),
    [(f"{SPLIT}  s = Sigmoid(b)  z = Mul(a, s)", True), ("z = MatMul(x, v)", False)],
)
def test_a_function_is_inlined_only_if_its_fault_depends_on_the_caller(body, stays):
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 18, "own" : 1]>
        g (float[2, 8, 4] p, float[4] q) => (float[] y) {{ [kept] t = Tanh(p)  y = own.F(t, q) }}
        <domain: "own", opset_import: ["" : 18]> F (x, v) => (z) {{ {body} }}""")
    changed, done = rewritten(model, RULES)
    assert (len(done), bool(changed.functions), changed.graph.node[0].name) == (1, stays, "kept")
    assert matches_in(changed, RULES) == []


def test_one_rewrite_may_need_another():
    nodes = 'y = Resize <mode = "linear", antialias = 1> (x, , half)'
    model = built(nodes, "float[1, 1, 4, 4, 4] x", "float[5] half = {1, 1, 0.5, 0.5, 0.5}")
    assert "matmul-rank-5" in found_in(model)
    assert matches_in(rewritten(model, RULES)[0], RULES) == []


@pytest.mark.parametrize("opset", [9, 14, 20])
@pytest.mark.parametrize(
    ("op", "gates", "more"),
    [
        ("RNN", 1, ""),
        ("RNN", 1, ', activations = ["Softsign", "Softplus"]'),
        ("GRU", 3, ""),
        ("GRU", 3, ", linear_before_reset = 1"),
    ],
)
def test_a_clipped_recurrence_is_written_out_in_both_directions(opset, op, gates, more):
    text = f"""(float[5, N, 4] x, float[2, {3 * gates}, 4] w, float[2, {3 * gates}, 3] wr,
        float[2, {6 * gates}] wb, float[2, N, 3] h) => (float[] y, float[] last)
        <int32[3] lengths = {{5, 1, 3}}> {{
        y, last = {op} <hidden_size = 3, clip = 0.5, direction = "bidirectional"{more}>
            (x, w, wr, wb, lengths, h) }}"""
    model, feed = models.build(text, ir=8, opset=opset)
    changed, done = rewritten(model, RULES)
    assert [change.rule.fault for change in done] == ["recurrent-clip"]
    assert_same_on_cpu(model, changed, feed)


def test_a_rewrite_leaves_no_node_that_leads_nowhere():
    text = """(float[1, 2, 4, 4] x, float[4] scales) => (float[] y) {
        y = Resize <mode = "linear"> (x, scales) }"""
    model, _ = models.build(text, opset=10)
    seen = {"scales": [Observation.of(np.array([1, 1, 2, 2], "f"))]}
    nodes = rewritten(model, RULES, seen)[0].graph.node
    read = {"y", *(name for node in nodes for name in node.input)}
    assert len(nodes) > 1
    assert [node.op_type for node in nodes if read.isdisjoint(node.output)] == []


def test_a_search_among_wide_integers_is_rewritten_once_they_are_observed():
    model, _ = models.build("(int64[3] x) => (int64[1] y) { y = ArgMax(x) }")
    wide = {"x": np.array([2**31 + 4, 1, 9])}
    assert found_in(model, observations_of(model, wide)) == {"int64-order": ("y",)}
    assert found_in(model, observations_of(model, {"x": np.arange(3)})) == {}


@pytest.mark.parametrize("kind", ["float", "float16"])
@pytest.mark.parametrize(("base", "found"), [(0, ["power-of-zero"]), (2, [])])
def test_a_power_is_rewritten_once_a_base_of_zero_is_observed(kind, base, found):
    model, feed = zero_power(kind, base)
    changed, done = rewritten(model, RULES, observations_of(model, feed))
    assert [change.rule.fault for change in done] == found
    np.testing.assert_array_equal(on_cpu(changed, feed), on_cpu(model, feed))


def test_a_cast_of_nan_to_bool_counts():
    model, _ = models.build("(float[2] x) => (bool[2] y) { y = Cast <to = 9> (x) }")
    seen = observations_of(model, {"x": np.array([np.nan, 2], "f")})
    assert found_in(model, seen) == {"cast-to-bool": ("y",)}


@pytest.mark.parametrize(("batch", "certain"), [(2, False), ("N", True)])
def test_a_linear_layer_on_five_axes_is_certain_only_with_a_free_size(batch, certain):
    (found,) = faults_in(linear_layer(batch)[0], FAULTS)
    assert (found.fault, found.certain) == ("matmul-rank-5", certain)


def test_a_model_that_clamps_its_boxes_is_not_taken_for_a_rewritten_one():
    text = """(float[1, 2, 9, 9] x, float[1, 4] raw) => (float[] y)
        <float zero = {0}, int64[1] image = {0}> { boxes = Max(raw, zero)
        y = RoiAlign <coordinate_transformation_mode = "output_half_pixel"> (x, boxes, image) }"""
    assert found_in(models.build(text, opset=16)[0]) == {"roi-align-small-box": ("y",)}


@pytest.mark.parametrize("fault", [f for f in FAULTS if f.keeps_pattern], ids=lambda f: f.id)
def test_another_rewrite_of_the_node_does_not_hide_a_fault(fault):
    model, feed = fault.sample.build()
    ((name,),) = (m.nodes for m in matches_in(model, [fault.rule], observations_of(model, feed)))
    mark = Rewrite("", lambda node, scope, new: new.add_marked(node))
    other = Rule("other", "", lambda node, scope: name_of(node) == name, mark)
    marked = rewritten(model, [other], passes=1)[0]
    assert matches_in(marked, [fault.rule], observations_of(marked, feed))


@pytest.mark.parametrize(
    ("padding", "words"),
    [(0, "dropped the attribute output_padding"), (1, "two spatial dimensions")],
)
def test_a_change_says_which_of_its_ways_it_took(padding, words):
    (fault,) = (each for each in FAULTS if each.id == "conv-transpose-1d-output-padding")
    text = fault.sample.whole_text.replace("output_padding = [1]", f"output_padding = [{padding}]")
    (change,) = rewritten(onnx.parser.parse_model(text), [fault.rule])[1]
    assert words in change.words


@pytest.mark.parametrize("fault", [f for f in FAULTS if f.rewrite], ids=lambda f: f.id)
def test_no_change_offers_alternatives(fault):
    model, feed = fault.sample.build()
    changes = rewritten(model, [fault.rule], observations_of(model, feed))[1]
    assert {", or " in change.words for change in changes} == {False}


@pytest.mark.parametrize("length", [None, 5, 6, 7, 8, 9, 12])
@pytest.mark.parametrize(("opset", "axis"), [(17, 1), (17, -2), (20, 1), (20, None)])
def test_the_inverse_of_a_real_fft_is_rewritten_for_any_length_and_axis(opset, axis, length):
    inputs = ["x", "n" if length else "", *["a"] * (opset == 20 and axis is not None)]
    text = f"""(float[2, 5, 4, 2] x) => (float[] y)
        <int64 n = {{{length or 0}}}, int64 a = {{1}}> {{
        y = DFT <inverse = 1, onesided = 1{f", axis = {axis}" * (opset < 20)}>
            ({", ".join(inputs).rstrip(", ")}) }}"""
    model, feed = models.build(text, ir=9, opset=opset)
    changed, done = rewritten(model, [fault_named("dft-onesided-inverse").rule])
    assert len(done) == 1
    np.testing.assert_allclose(on_cpu(changed, feed), on_cpu(model, feed), atol=1e-5)
