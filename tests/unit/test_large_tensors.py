"""A node in pieces, and the sizes from which GridSample needs that."""

import numpy as np
import pytest

from dmlbisect._faults.catalogue import fault_named
from dmlbisect._faults.foresee import faults_in, sizes_at
from dmlbisect._faults.rewrites.pieces import IN_PIECES
from dmlbisect._faults.rule import Rule, rewritten

from ..support import models, shipped, variations

LARGE, NEAREST = fault_named("grid-sample-large"), fault_named("resize-nearest-ties")


@pytest.mark.parametrize(
    ("batch", "picture", "found"),
    [
        (1, "2048, 4096", []),
        (1, "2049, 4096", [None]),
        (2, "H, W", ["H x W is above 4,194,304"]),
        ("N", "1080, 1920", ["N is above 4"]),
        ("N", "300, 4", []),
    ],
)
def test_a_scan_says_from_which_size_it_fails(batch, picture, found):
    model = shipped.warp(batch, picture)
    assert [each.only_if for each in faults_in(model, [LARGE])] == found
    assert faults_in(rewritten(model, [LARGE.rule])[0], [LARGE]) == []


@pytest.mark.parametrize(("height", "found"), [(1080, []), (2160, [True])])
def test_given_sizes_settle_it(height, found):
    model = shipped.warp(2, "H, W")
    seen = sizes_at(model, {"grid": (2, height, 3840, 2)})
    assert [each.certain for each in faults_in(model, [LARGE], "", seen)] == found


@pytest.mark.parametrize(
    ("inputs", "node"),
    [
        ("float[N, 2, 4, 4] x, float[N, H, W, 2] g", "GridSample(x, g)"),
        ("float[1, 2, 4, 4] x, float[1, 3, 11, 2] g", "GridSample(x, g)"),
        ("float[N, C, 4, 4] x", "MaxPool <kernel_shape = [2, 2]> (x)"),
        ("float[N, C, 4, 4] x", "Resize(x, , scales)"),
        ("float[3, N] x", "Exp(x)"),
    ],
)
def test_a_node_in_pieces_is_equal_at_every_size(inputs, node):
    text = f"({inputs}) => (float[] y) <float[4] scales = {{1, 1, 2, 2}}> {{ y = {node} }}"
    model, feed = models.build(text, opset=16)
    changed, done = rewritten(model, [Rule("", "", lambda *_: True, IN_PIECES)], passes=1)
    excused = {condition.extreme for condition in IN_PIECES.conditions}
    count, differences = variations.compared(
        model, changed, feed, np.random.default_rng(0), excused
    )
    assert (len(done), count > 5, differences) == (1, True, [])


@pytest.mark.parametrize(("length", "found"), [(1000, []), (3_000_000, ["resize-nearest-ties"])])
def test_a_whole_factor_takes_other_pixels_along_millions_of_places(length, found):
    text = f"""(float[1, 1, {length}] x) => (float[] y) <float[3] by = {{1, 1, 3}}> {{
        y = Resize(x, , by) }}"""
    assert [each.fault for each in faults_in(models.parsed(text, 8, 17), [NEAREST])] == found
