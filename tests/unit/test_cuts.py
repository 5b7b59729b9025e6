"""Where a model is cut into stages."""

import numpy as np
import pytest

from dmlbisect._judge.cuts import Cuts, given_name, thinned

from ..support import amplifiers, models
from ..support.cpu import observations_of, on_cpu


@pytest.mark.parametrize(
    ("name", "cuts"),
    [
        ("threshold_mask", ["t"]),
        ("fraction", ["v"]),
        ("best_boxes", ["top"]),
        ("phase", ["angle"]),
        ("quantised", ["q"]),
        ("offset", []),
    ],
)
def test_a_model_is_cut_at_its_amplifiers(name, cuts):
    assert Cuts(amplifiers.build(name, "float")[0]).amplified == cuts


def test_a_cut_model_goes_on_from_the_value_that_it_is_given():
    model, feed = amplifiers.build("fraction", "float")
    given = np.full(observations_of(model, feed)["v"][0].shape, 2.25, "f")
    y, v = on_cpu(Cuts(model).cut_model({"v": given}), {**feed, given_name("v"): given})
    assert ((y == 0.25).all(), np.array_equal(v - np.floor(v), on_cpu(model, feed)[0])) == (1, 1)


def test_sizes_and_constants_are_not_cut():
    model, _ = models.build("""(float[N] x) => (float[N] y) <float k = {0.5}> { n = Size(x)
        f = Cast <to = 1> (n)  h = Mul(f, k)  whole = Floor(h)  y = Add(x, whole) }""")
    assert Cuts(model).amplified == []


@pytest.mark.parametrize("name", ["biased_conv", "codebook"])
def test_a_model_is_cut_before_each_layer_with_weights(name):
    assert Cuts(amplifiers.build(name, "float")[0]).layers == ["g"]


def test_thinning_keeps_the_last_and_stays_within_its_room():
    sizes = dict.fromkeys("abcdefg", 10)
    assert thinned([*sizes], sizes, 3, 100) == ["a", "d", "g"]
    assert thinned([*sizes], sizes | {"g": 101}, 9, 20) == ["c", "f"]


@pytest.mark.parametrize(
    "ending", ["h = Mul(x, half)  g = Mul(h, p)", "h = Mul(p, half)  g = Mul(x, h)"]
)
def test_the_tanh_form_of_gelu_is_cut_before_and_so_stays_fused(ending):
    model, _ = models.build(f"""(float[2, 2] fed) => (float[2, 2] y)
        <float three = {{3}}, float a = {{0.044715}}, float b = {{0.79788}}, float half = {{0.5}},
        float one = {{1}}, float[2, 2] w = {{1, 2, 3, 4}}> {{
        x = Neg(fed)  cube = Pow(x, three)  m = Mul(cube, a)  s = Add(x, m)  u = Mul(s, b)
        t = Tanh(u)  p = Add(t, one)  {ending}  y = MatMul(g, w) }}""")
    assert Cuts(model).layers == ["x"]
