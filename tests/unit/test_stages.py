"""The verdict that the stages of a model give its output, and where a model is cut."""

from dataclasses import replace

import numpy as np
import pytest

from dmlbisect._formats.difference import Difference, Zone
from dmlbisect._judge.bounds import OutputReference
from dmlbisect._judge.compare import compare
from dmlbisect._judge.cuts import Cuts, given_name, thinned
from dmlbisect._judge.noise import measure_noise

from ..support import amplifiers, models
from ..support.cpu import observations_of, on_cpu

CPU = np.linspace(1, 2, 400, dtype="f")
TIPPED = np.where(np.arange(400) == 7, 0, CPU).astype("f")
OTHER = np.where(np.arange(400) == 9, 0, CPU).astype("f")


def exact(array):
    return OutputReference(array, measure_noise(array, [array] * 12, 0))


def evidence(inner=Zone.WITHIN, exposed=TIPPED, can_jump=True):
    found = {"v": Difference(inner, 0, "is off")}
    return StageEvidence(found, {"v": "Mul node 'v'"}, exact(TIPPED), exposed, can_jump)


def zone(actual, *ways):
    staged = judged_in_stages("y", [actual], exact(CPU), ways)
    return staged and staged.zone


@pytest.mark.parametrize(
    ("actual", "way", "expected"),
    [
        (TIPPED, evidence(), Zone.WITHIN),
        (TIPPED, evidence(exposed=OTHER), Zone.WITHIN),
        (TIPPED, evidence(Zone.BEYOND), Zone.BEYOND),
        (TIPPED, evidence(Zone.BETWEEN), Zone.UNJUDGED),
        (OTHER, evidence(exposed=OTHER), Zone.BEYOND),
        (OTHER, evidence(), Zone.UNJUDGED),
        (OTHER, evidence(can_jump=False), None),
        (OTHER, evidence(Zone.BEYOND), None),
        (-CPU, evidence(), None),
        (np.where(OTHER == 0, np.nan, CPU).astype("f"), evidence(), None),
    ],
    ids=[
        "healthy values account for it",
        "they do whatever the exposed model gave",
        "an inner stage is wrong",
        "an inner stage is a close call",
        "the last stage is wrong",
        "another element may have tipped",
        "a quantiser does not jump so far",
        "only the exposed model is wrong",
        "a gross fault vanishes",
        "a NaN vanishes",
    ],
)
def test_the_stages_have_to_account_for_what_the_uncut_model_gave(actual, way, expected):
    assert zone(actual, way) is expected


def test_more_cuts_are_tried_only_while_the_output_is_undecided():
    assert zone(TIPPED, evidence(Zone.BETWEEN), None, evidence()) is Zone.WITHIN
    assert zone(TIPPED, evidence(Zone.BEYOND), evidence()) is Zone.BEYOND
    assert zone(TIPPED, None, evidence()) is None


@pytest.mark.parametrize(
    ("kind", "factor", "expected"), [("f", 1.0002, None), ("e", 1.003, Zone.WITHIN)]
)
def test_the_slack_of_many_fp32_stages_does_not_add_up(kind, factor, expected):
    whole, actual = exact(CPU.astype(kind)), (CPU * factor).astype(kind)
    assert compare(actual, whole).zone is Zone.BETWEEN
    healthy = replace(evidence(exposed=actual, can_jump=False), last=exact(actual))
    staged = judged_in_stages("y", [actual], whole, [None, healthy])
    assert (staged and staged.zone) is expected


def test_a_wrong_stage_is_named():
    staged = judged_in_stages("y", [TIPPED], exact(CPU), [evidence(Zone.BEYOND)])
    assert (staged.origins, "the Mul node 'v' is off" in staged.words) == (("v",), True)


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


def test_thinning_keeps_the_last():
    assert thinned([*"abcdefg"], 3) == ["a", "d", "g"]


@pytest.mark.parametrize(
    ("inner", "exposed", "is_wrong"),
    [(Zone.BEYOND, TIPPED, True), (Zone.BEYOND, CPU, False), (Zone.BETWEEN, TIPPED, False)],
    ids=["a stage is wrong", "only the exposed model is wrong", "a stage is a close call"],
)
def test_an_output_within_its_noise_is_wrong_if_a_stage_of_that_very_run_is(
    inner, exposed, is_wrong
):
    staged = wrong_within_noise("y", [TIPPED], exact(CPU), evidence(inner, exposed))
    assert (staged and staged.origins) == (("v",) if is_wrong else None)
