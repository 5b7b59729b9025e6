"""Each rewrite gives the same results on onnxruntime's CPU, over random shapes and attributes."""

import numpy as np
import onnx
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from dmlbisect._faults.catalogue import FAULTS
from dmlbisect._faults.rewrites import barriers, ranks
from dmlbisect._faults.rewrites.attributes import without
from dmlbisect._faults.rewrites.definition import BY_DEFINITION
from dmlbisect._faults.rewrites.placement import ON_THE_CPU
from dmlbisect._faults.rewrites.resampling import WRITTEN_OUT
from dmlbisect._faults.rewrites.widening import IN_FP32, INTEGERS_IN_FP32
from dmlbisect._faults.rule import Rule, rewritten

from ..support.cpu import on_cpu

REWRITE_OF = {fault.id: fault.rewrite for fault in FAULTS}
quick = settings(max_examples=40)
sizes = st.integers(1, 4)
opsets = st.sampled_from([11, 13, 18, 21])


def shapes(least=1, most=4, size=sizes):
    return st.lists(size, min_size=least, max_size=most)


def random(shape, dtype="f"):
    values = np.random.default_rng(sum(shape)).normal(size=shape)
    return np.asarray(values if np.dtype(dtype).kind == "f" else np.abs(values) * 20).astype(dtype)


class Constant:
    def __init__(self, value, dtype=None):
        self.array = np.asarray(value, dtype)


def one_node(op, inputs, opset, *, free=False, outputs=1, **attributes):
    """An input is an array that is fed, a `Constant`, or None."""
    names = ["" if each is None else f"x{n}" for n, each in enumerate(inputs)]
    feed = {n: each for n, each in zip(names, inputs, strict=True) if isinstance(each, np.ndarray)}
    model = helper.make_model(onnx.GraphProto(name="g"), ir_version=10)
    model.opset_import[0].version = opset
    results = [f"y{n}" for n in range(outputs)]
    model.graph.node.append(helper.make_node(op, names, results, "node", **attributes))
    for name, each in zip(names, inputs, strict=True):
        if isinstance(each, Constant):
            model.graph.initializer.append(numpy_helper.from_array(each.array, name))
        elif name:
            kind, shape = helper.np_dtype_to_tensor_dtype(each.dtype), each.shape
            model.graph.input.append(
                helper.make_tensor_value_info(name, kind, [None] * len(shape) if free else shape)
            )
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in results)
    return onnx.shape_inference.infer_shapes(model), feed


def assert_equal_after(rewrite, model, feed, tolerance=0):
    rule = Rule("test", "", lambda node, scope: node.name == "node", rewrite)
    changed, done = rewritten(model, [rule], passes=1)
    assert [change.nodes for change in done] == [("node",)]
    assert changed != model
    assert (changed.graph.input, changed.opset_import) == (model.graph.input, model.opset_import)
    for old, new in zip(on_cpu(model, feed), on_cpu(changed, feed), strict=True):
        np.testing.assert_allclose(new, old, rtol=tolerance, atol=tolerance, strict=True)


@quick
@given(
    shapes(0, size=st.integers(0, 4)),
    st.sampled_from(["e", "f", "i", "q"]),
    st.sampled_from([barriers.NEGATIONS, barriers.MAXIMUM]),
    st.sampled_from([0, 1, None]),
)
def test_barriers(shape, dtype, kind, slot):
    model, feed = one_node("Sub", [random(shape, dtype), random(shape[1:], dtype)], 13)
    rewrite = barriers.after(kind) if slot is None else barriers.before(slot, kind)
    assert_equal_after(rewrite, model, feed, 2e-3 * (dtype == "e"))


@quick
@given(shapes(), st.data(), st.booleans())
def test_a_reshape_without_allowzero(shape, data, free):
    target = data.draw(st.permutations(shape))
    target[data.draw(st.integers(0, len(shape) - 1))] = -1
    inputs = [random(shape), Constant(target, "q")]
    model, feed = one_node("Reshape", inputs, 18, free=free, allowzero=1)
    assert_equal_after(REWRITE_OF["reshape-allowzero"], model, feed)


@quick
@given(shapes(), st.data())
def test_an_attribute_that_has_its_default_is_dropped(shape, data):
    axis = data.draw(st.integers(0, len(shape) - 1))
    model, feed = one_node("ArgMax", [random(shape)], 13, axis=axis, keepdims=1)
    assert_equal_after(without("keepdims"), model, feed)


@quick
@given(opsets, st.integers(4, 9), sizes, sizes, st.integers(1, 2), st.data(), st.booleans())
def test_a_conv_transpose_with_output_padding(opset, length, kernel, stride, group, data, free):
    attributes = {"strides": [stride], "group": group, "dilations": [data.draw(st.integers(1, 2))]}
    attributes["pads"] = data.draw(shapes(2, 2, st.integers(0, 1)))
    attributes["output_padding"] = [data.draw(st.integers(0, stride - 1))]
    inputs = [random([2, 4, length]), Constant(random([4, 3, kernel])), random([3 * group])]
    model, feed = one_node("ConvTranspose", inputs, opset, free=free, **attributes)
    assert_equal_after(REWRITE_OF["conv-transpose-1d-output-padding"], model, feed, 1e-5)


@quick
@given(opsets, st.sampled_from(["Conv", "MaxPool", "AveragePool"]), st.integers(2, 4), sizes)
def test_one_spatial_dimension_in_two(opset, op, kernel, stride):
    inputs = [random([2, 3, 9]), *[random([2, 3, kernel])] * (op == "Conv")]
    model, feed = one_node(op, inputs, opset, kernel_shape=[kernel], strides=[stride], pads=[1, 0])
    assert_equal_after(ranks.IN_TWO_DIMENSIONS, model, feed, 1e-5)


@quick
@given(opsets, shapes(), st.sampled_from(["MatMul", "MatMulInteger"]), st.booleans())
def test_a_product_with_a_vector(opset, shape, op, free):
    dtype = "f" if op == "MatMul" else "B"
    model, feed = one_node(op, [random(shape, dtype), random(shape[-1:], dtype)], opset, free=free)
    assert_equal_after(ranks.WITH_A_COLUMN, model, feed, 1e-5)


@settings(max_examples=100)
@given(opsets, shapes(3, 4), shapes(3, 3), st.data(), st.booleans())
def test_a_product_with_many_batch_axes(opset, batch, matrix, data, free):
    def operand(last):
        kept = batch[data.draw(st.integers(0, len(batch))) :]
        return [data.draw(st.sampled_from([size, 1])) for size in kept] + last

    a, b = operand(matrix[:2]), operand(matrix[1:])
    a = data.draw(st.sampled_from([a, a, a, a[-1:]]))
    assume(max(len(a), len(b)) > 3)
    model, feed = one_node("MatMul", [random(a), random(b)], opset, free=free)
    assert_equal_after(ranks.WITH_ONE_BATCH_AXIS, model, feed, 1e-5)


def test_a_product_with_an_empty_batch_axis():
    model, feed = one_node("MatMul", [random([2, 0, 3, 2, 4]), random([4, 5])], 18, free=True)
    assert_equal_after(ranks.WITH_ONE_BATCH_AXIS, model, feed)


@quick
@given(shapes(2), st.data(), st.floats(1, 900))
def test_a_normalisation_in_fp32(shape, data, loudness):
    axis = data.draw(st.integers(0, len(shape) - 1))
    inputs = [(random(shape) * loudness).astype("e"), random(shape[axis:], "e")]
    model, feed = one_node("LayerNormalization", inputs, 17, axis=axis)
    assert_equal_after(IN_FP32, model, feed, 2e-3)


@quick
@given(
    shapes(),
    st.sampled_from(["Gelu", "HardSwish", "LogSoftmax", "Mish", "ReduceL2", "Softmax"]),
    st.booleans(),
)
def test_an_operator_by_its_definition(shape, op, free):
    assert_equal_after(BY_DEFINITION, *one_node(op, [random(shape)], 20, free=free), 1e-5)


@quick
@given(shapes(), st.data())
def test_a_false_dimension_is_freed(shape, data):
    model, feed = one_node("Tanh", [random(shape)], 13)
    axis = data.draw(st.integers(0, len(shape) - 1))
    model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = "n"
    assert_equal_after(REWRITE_OF["stale-declared-shape"], model, feed)


@quick
@given(
    shapes(2, size=st.integers(0, 3)),
    st.sampled_from(["ReduceMax", "ReduceMin", "ReduceProd", "ReduceLogSumExp"]),
    st.booleans(),
)
def test_a_reduction_that_may_be_empty(shape, op, keepdims):
    inputs = [random(shape), Constant([1], "q")]
    model, feed = one_node(op, inputs, 18, free=True, keepdims=keepdims)
    assert_equal_after(REWRITE_OF["empty-reduction"], model, feed)


@quick
@given(shapes(0), st.floats(-2, 2, width=16), st.floats(-2, 2, width=16), st.booleans())
def test_a_clip_as_max_and_min(shape, low, high, old):
    inputs = [random(shape), *[Constant(low, "f"), Constant(high, "f")] * (not old)]
    bounds = {"min": low, "max": high} if old else {}
    assume(low <= high or not old)  # The CPU refuses attributes that are the wrong way round.
    model, feed = one_node("Clip", inputs, 10 if old else 13, **bounds)
    assert_equal_after(REWRITE_OF["clip-min-above-max"], model, feed)


@quick
@given(shapes(), st.sampled_from([0, 1e-3, 1]))
def test_a_quantisation_that_may_see_zeros(shape, factor):
    model, feed = one_node("DynamicQuantizeLinear", [random(shape) * factor], 13, outputs=3)
    assert_equal_after(REWRITE_OF["quantise-zeros"], model, feed)


@quick
@given(shapes(2, 2), sizes, st.integers(0, 1))
def test_a_conv_to_one_pixel(kernel, stride, pad):
    inputs = [random([2, 4, *kernel]), random([4, 1, kernel[0] + pad, kernel[1] + pad])]
    model, feed = one_node("Conv", inputs, 13, group=4, strides=[stride] * 2, pads=[0, 0, pad, pad])
    assert_equal_after(REWRITE_OF["depthwise-to-one"], model, feed, 1e-5)


@quick
@given(shapes())
def test_a_mark_for_the_cpu(shape):
    assert_equal_after(ON_THE_CPU, *one_node("Tanh", [random(shape)], 13))


@quick
@given(shapes(4, 6), st.sampled_from(["Trilu", "Softmax", "Hardmax"]), st.booleans(), st.booleans())
def test_a_node_at_rank_three(shape, op, last, free):
    attributes = {"upper": last} if op == "Trilu" else {"axis": -1 if last else len(shape) - 2}
    model, feed = one_node(op, [random(shape)], 18, free=free, **attributes)
    assert_equal_after(ranks.AT_RANK_THREE, model, feed, 1e-6)


@quick
@given(shapes(), st.sampled_from(["ReduceMean", "ReduceSum", "ReduceMax"]), st.sampled_from("iq"))
def test_integers_in_fp32(shape, op, dtype):
    model, feed = one_node(op, [random(shape, dtype) - 9, Constant([-1], "q")], 18)
    assert_equal_after(INTEGERS_IN_FP32, model, feed)


@quick
@given(shapes(0), st.sampled_from("ef"))
def test_a_cast_to_bool(shape, dtype):
    x = np.asarray(np.round(random(shape) * 2) / 2, dtype)
    assert_equal_after(REWRITE_OF["cast-to-bool"], *one_node("Cast", [x], 13, to=9))


@quick
@given(shapes(1, 3, st.integers(7, 9)), st.sampled_from(["constant", "edge", "reflect"]), st.data())
def test_a_pad_that_crops(shape, mode, data):
    pads = data.draw(shapes(2 * len(shape), 2 * len(shape), st.integers(-2, 2)))
    assume(min(pads) < 0)
    model, feed = one_node("Pad", [random(shape), Constant(pads, "q")], 18, mode=mode)
    assert_equal_after(REWRITE_OF["negative-pads"], model, feed)


@quick
@given(shapes(2), st.data(), st.booleans())
def test_a_gather_of_fewer_elements(shape, data, free):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    fewer = [data.draw(st.integers(1, size)) for size in shape]
    indices, x = random(fewer, "q") % shape[axis], random([size + 1 for size in shape])
    model, feed = one_node("GatherElements", [x, indices], 13, free=free, axis=axis)
    assert_equal_after(REWRITE_OF["gather-elements-smaller"], model, feed)


@quick
@given(shapes(1, 2, st.integers(4, 9)), st.sampled_from(["AveragePool", "MaxPool"]), st.data())
def test_a_pool_with_ceil_mode(shape, op, data):
    def each(least, most, times=1):
        return data.draw(shapes(times * len(shape), times * len(shape), st.integers(least, most)))

    attributes = {"kernel_shape": each(2, 3), "strides": each(1, 4), "pads": each(0, 1, 2)}
    model, feed = one_node(op, [random([1, 2, *shape])], 13, free=True, ceil_mode=1, **attributes)
    assert_equal_after(REWRITE_OF["pool-last-window"], model, feed)


COORDINATES = ["align_corners", "asymmetric", "half_pixel", "half_pixel_symmetric"]
COORDINATES += ["pytorch_half_pixel", "tf_crop_and_resize"]
ROUNDINGS = ["ceil", "floor", "round_prefer_ceil", "round_prefer_floor"]


@pytest.mark.parametrize("mode", ["linear", "antialias", "nearest"])
@settings(max_examples=120)
@given(shapes(2, 2, st.integers(2, 12)), shapes(2, 2, st.integers(1, 14)), st.data())
def test_a_resize_written_out(mode, old, new, data):
    def one_of(*choices):
        return data.draw(st.sampled_from(choices))

    place, named = one_of(*COORDINATES), one_of(False, True)
    attributes = {"coordinate_transformation_mode": place, **({"axes": [2, 3]} if named else {})}
    attributes["mode"] = "nearest" if mode == "nearest" else "linear"
    if mode == "antialias":
        attributes |= {"antialias": 1, "exclude_outside": one_of(0, 1)}
    elif mode == "nearest":
        attributes["nearest_mode"] = one_of(*ROUNDINGS)
    outer, box = [] if named else [1, 1], None
    if place == "tf_crop_and_resize":
        box = Constant([*[0] * len(outer), 0.11, 0.23, *outer, one_of(0.83, 1.21), 0.97], "f")
    if one_of(False, True):
        scales = [(n + 0.37) / o for o, n in zip(old, new, strict=True)]
        inputs = [box, Constant([*outer, *scales], "f")]
    else:
        inputs = [box, None, Constant([*[2] * len(outer), *new], "q")]
        if named:
            attributes["keep_aspect_ratio_policy"] = one_of("stretch", "not_larger", "not_smaller")
    model, feed = one_node(
        "Resize", [random([2, 2, *old]), *inputs], 19, free=one_of(False, True), **attributes
    )
    shape = on_cpu(model, feed)[0].shape[2:]
    # The CPU copies an axis whose size stays, whatever its scale or its crop.
    assume(all(shape) and all(n != o for o, n in zip(old, shape, strict=True)))
    assert_equal_after(WRITTEN_OUT, model, feed, 1e-4)
