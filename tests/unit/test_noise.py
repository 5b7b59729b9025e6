"""The judge on whole models: each part of an output gets the tolerance of what computes it."""

import math

import numpy as np
import pytest

from dmlbisect._formats.difference import Zone
from dmlbisect._judge.bounds import OutputReference
from dmlbisect._judge.compare import compare
from dmlbisect._judge.noise import measure_noise
from dmlbisect._model.perturb import holds_whole_numbers, nudged, perturbed_model

from ..support import amplifiers, hard, models
from ..support.evaluator import evaluator, outputs_of


def references(model, feed):
    session = evaluator(perturbed_model(model, feed, _whole(feed)))
    with np.errstate(all="ignore"):
        draws = [session.run(None, feed) for _ in range(12)]
    changed = outputs_of(model, {name: nudged(array, 0.03, 0) for name, array in feed.items()})
    return [
        OutputReference(array, measure_noise(array, [draw[n] for draw in draws], 0, changed[n]))
        for n, array in enumerate(outputs_of(model, feed))
    ]


@pytest.mark.parametrize("name", hard.QUIET)
def test_a_fault_in_a_small_or_low_part_is_wrong(name):
    """The fault is a gate that is always half open."""
    model, feed = hard.build(name)
    reference = references(model, feed)[0]
    faulty, _ = hard.build(name, lambda text: text.replace("s = Sigmoid(b)", "s = Sigmoid(a)"))
    assert compare(outputs_of(faulty, feed)[0], reference).zone is Zone.BEYOND


@pytest.mark.parametrize("terms", [1024, 11008])
def test_products_that_are_added_in_fp16_are_good_and_a_lost_term_in_ten_is_not(terms):
    text = f"(float16[4, {terms}] x, float16[{terms}, 256] v) => (float16[4, 256] y)"
    model, feed = models.build(f"{text} {{ y = MatMul(x, v) }}")
    (reference,), products = references(model, feed), feed["x"][:, :, None] * feed["v"]
    found = compare(np.cumsum(products, axis=1, dtype="e")[:, -1], reference)
    assert (found.zone, found.relative_error > 0.004) == (Zone.WITHIN, True)
    lost = products[:, terms // 10 :].sum(axis=1, dtype="f").astype("e")
    assert compare(lost, reference).zone is Zone.BEYOND


def test_the_exact_gelu_may_stand_in_for_the_tanh_form_and_a_coarser_one_may_not():
    model, feed = hard.build("tanh_gelu")
    (reference,), z = references(model, feed), 2 * feed["x"]
    exact = z / 2 * (1 + np.vectorize(math.erf)(z / math.sqrt(2)))
    found = compare((exact @ feed["v"]).astype("f"), reference)
    assert (found.zone, found.max_abs_error > 0.002) == (Zone.WITHIN, True)
    coarser = z / (1 + np.exp(-1.702 * z))
    assert compare((coarser @ feed["v"]).astype("f"), reference).zone is not Zone.WITHIN


def test_a_large_offset_does_not_loosen_a_softmax():
    model, feed = models.build("(float[4, 8] x) => (float[4, 8] y) { y = Softmax(x) }")
    (reference,) = references(model, {"x": feed["x"] + 10000})
    assert compare(reference.reference * np.float32(1.02), reference).zone is Zone.BEYOND


def test_a_pixel_may_flip_by_one_step_and_not_by_a_hundred():
    (reference,) = references(*hard.build("resized_image"))
    pixels, near_edge = reference.reference, reference.noise.amplitude > 0
    flipped = np.where(near_edge & (pixels > 0), pixels - 1, pixels)
    assert (near_edge.any(), compare(flipped, reference).zone) == (True, Zone.WITHIN)
    flipped.flat[near_edge.argmax()] += np.uint8(100)
    assert compare(flipped, reference).zone is Zone.BEYOND
    assert compare(np.maximum(pixels, 1) - 1, reference).zone is Zone.BEYOND


@pytest.mark.parametrize("level", [1, 700])
def test_an_output_that_is_zero_but_for_rounding_agrees_with_zero(level):
    model, feed = hard.build("flat_image")
    (reference,) = references(model, {"x": feed["x"] * level})
    rounded = np.full_like(reference.reference, 1.3e-5 * level)
    assert compare(rounded, reference).zone is Zone.WITHIN
    assert compare(rounded + 1 + level / 100, reference).zone is Zone.BEYOND


def test_sizes_and_masks_get_no_noise():
    text = """(float[2, 6] x, float[2, 6] mask) => (float[N] first, float[2, 6] y)
        <float one = {1}, float huge = {-3.4e38}, int64[1] zero = {0}, int64[1] flat = {-1}> {
        count = ReduceSum <keepdims = 0> (mask)  whole = Cast <to = 7> (count)
        end = Reshape(whole, flat)  row = Reshape(x, flat)  first = Slice(row, zero, end)
        off = Sub(one, mask)  penalty = Mul(off, huge)  t = Tanh(x)  sum = Add(t, penalty)
        y = Softmax(sum) }"""
    model, feed = models.build(text)
    first, y = references(model, {**feed, "mask": np.array([[1] * 6, [0] * 6], "f")})
    assert (first.noise.size_move, first.noise.amplitude.max()) == (0, 0)
    assert 0 < y.noise.amplitude.min() <= y.noise.amplitude.max() < 1e-4


def test_subgraphs_are_perturbed_too():
    model, feed = models.build(models.TEXTS["beside_empty"].replace("Sin(looped)", "Neg(looped)"))
    perturbed = perturbed_model(model, feed, _whole(feed))
    branch = next(node for node in perturbed.graph.node if node.op_type == "If").attribute[0].g
    assert "RandomUniformLike" in [node.op_type for node in branch.node]
    assert np.allclose(outputs_of(perturbed, feed)[0], outputs_of(model, feed)[0], atol=1e-3)


def test_a_label_may_flip_only_to_a_near_tie():
    nodes = "e = Exp(x)  y = ArgMax <axis = 1, keepdims = 0> (e)"
    model, _ = models.build(f"(float16[40, 50] x) => (int64[40] y) {{ {nodes} }}")
    scores = np.full((40, 50), 0.5, "e")
    scores[:, [10, 30]] = 1.5
    (reference,) = references(model, {"x": scores})
    assert compare(np.where(np.arange(40) == 3, 30, 10), reference).zone is Zone.WITHIN
    assert compare(np.where(np.arange(40) < 4, 11, 10), reference).zone is not Zone.WITHIN


def test_samples_at_full_scale_do_not_wrap_around_and_are_no_indices():
    text = """(float16[2000] x) => (int16[2000] y) <float top = {32767}> { cube = Mul(x, x)
        t = Tanh(cube)  f = Cast <to = 1> (t)  m = Mul(f, top)  y = Cast <to = 5> (m) }"""
    (reference,) = references(*models.build(text))
    assert (reference.reference.max(), reference.noise.amplitude.max() < 200) == (32767, True)
    assert compare((reference.reference * 0.9995).astype(np.int16), reference).zone is Zone.WITHIN


@pytest.mark.parametrize("name", amplifiers.OFFSETS)
def test_a_large_offset_hides_no_fault_and_allows_a_few_steps(name):
    model, feed = amplifiers.build(name, "float")
    (reference,) = references(model, feed)
    right = reference.reference
    steps = np.random.default_rng(0).integers(-2, 3, right.shape) * np.spacing(right)
    assert compare((right + steps).astype("f"), reference).zone is Zone.WITHIN
    assert compare((right + 100 * steps).astype("f"), reference).zone is not Zone.WITHIN


def test_a_quiet_bin_of_a_spectrum_may_be_off_by_a_step_of_the_loud_ones():
    text = "(float[1, 64, 1] x) => (float[1, 64, 2] y) { t = Tanh(x)  y = DFT(t) }"
    model, _ = models.build(text, ir=8, opset=17)
    (reference,) = references(model, {"x": np.full((1, 64, 1), 0.5, "f")})
    assert compare(reference.reference + np.float32(3e-5), reference).zone is Zone.WITHIN
    assert compare(reference.reference + np.float32(0.1), reference).zone is not Zone.WITHIN


def _whole(feed):
    return [name for name, array in feed.items() if holds_whole_numbers(array)]
