from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from dmlbisect._formats import tensor
from dmlbisect._formats.difference import Tolerance, Zone
from dmlbisect._formats.verdict import Verdict
from dmlbisect._judge.bounds import OutputReference
from dmlbisect._judge.closeness import SAME
from dmlbisect._judge.compare import compare
from dmlbisect._judge.expectation import Expectation, Noises, SecondOpinions, ValueAt
from dmlbisect._judge.judgement import summed_up
from dmlbisect._judge.location import locate_errors
from dmlbisect._judge.noise import measure_noise
from dmlbisect._judge.quick import by_tolerance, is_close
from dmlbisect._judge.weigh import Weighing
from dmlbisect._model.perturb import perturbed
from dmlbisect._trial.codes import hresult
from dmlbisect._trial.raised import Raised
from dmlbisect._worker.protocol import Report

SINGLE, HALF = 2.0**-16, 2.0**-9  # how far the terms of the sum are perturbed
RANDOM = np.random.default_rng(0)
X, W = RANDOM.normal(size=(64, 4096)).astype("f"), RANDOM.normal(size=(4096, 32)).astype("f")
Y = X @ W
DRAWS = {reach: [perturbed(X, reach, seed) @ W for seed in range(12)] for reach in (SINGLE, HALF)}


def output_reference(reference=Y, draws=DRAWS[SINGLE]):
    return OutputReference(reference, measure_noise(reference, draws, 2.0**-23))


def difference(actual, reference=Y, draws=DRAWS[SINGLE]):
    return compare(actual, output_reference(reference, draws))


def zone(actual, reference, draws=()):
    return difference(np.array(actual), np.array(reference), list(map(np.array, draws))).zone


def changed(index, value):
    result = Y.copy()
    result[index] = value
    return result


def test_a_long_sum_in_another_order_is_good_although_allclose_refuses_it():
    one_by_one = np.cumsum(X[:, :, None] * W, axis=1, dtype="f")[:, -1]
    assert not np.allclose(one_by_one, Y)
    assert difference(one_by_one).zone is Zone.WITHIN


def test_zeros_are_wrong_even_where_the_noise_is_a_fifth_of_the_values():
    random = np.random.default_rng(1)
    reference = random.uniform(1, 2, 1000).astype("f")
    draws = [reference * (1 + 0.2 * random.normal(size=1000)).astype("f") for _ in range(12)]
    assert difference(0 * reference, reference, draws).zone is Zone.BEYOND


def test_a_voice_whose_phase_drifts_with_rounding_is_neither_wrong_nor_good():
    def voice(seed):
        drift = np.random.default_rng(seed).normal(size=40).repeat(100)
        return np.sin(np.arange(4000) / 3 + 0.7 * drift).astype("f")

    draws = [voice(seed) for seed in range(1, 13)]
    zones = {difference(voice(seed), voice(0), draws).zone for seed in range(13, 33)}
    assert zones <= {Zone.BETWEEN, Zone.UNJUDGED}


def test_half_precision_gets_its_own_floor():
    coarse = Y.astype("e").astype("f") * np.float32(1.001)
    assert difference(coarse, draws=DRAWS[HALF]).zone is Zone.WITHIN
    assert difference(coarse).zone is Zone.BETWEEN


@pytest.mark.parametrize(
    "wrong",
    [
        changed(5, 0),
        changed((3, 3), Y[3, 3] + 40),
        changed((0, 0), np.nan),
        changed((0, 0), -np.inf),
        Y * np.float32(1.05),
        Y.T.reshape(Y.shape),
        Y.T,
        Y[:0],
        Y.astype("d"),
        None,
    ],
    ids=["row", "one", "nan", "inf", "scale", "axes", "shape", "empty", "type", "missing"],
)
@pytest.mark.parametrize("reach", [SINGLE, HALF], ids=["single", "half"])
def test_planted_faults_are_over_the_ceiling(wrong, reach):
    assert difference(wrong, draws=DRAWS[reach]).zone is Zone.BEYOND
    assert not is_close(wrong, Y, SAME, DRAWS[reach][0])


@pytest.mark.parametrize(
    ("actual", "reference", "expected"),
    [
        ([np.nan, np.inf, 1], [np.nan, np.inf, 1], Zone.WITHIN),
        ([0.0, 1], [np.nan, 1], Zone.UNJUDGED),
        ([0.0, 2], [np.nan, 1], Zone.BEYOND),
        ([0.0, 1], [np.inf, 1], Zone.BEYOND),
        ([-np.inf, 1], [np.inf, 1], Zone.BEYOND),
        ([-0.0], [0.0], Zone.WITHIN),
        ([], [], Zone.WITHIN),
        ([1, 2, 4], [1, 2, 3], Zone.BEYOND),
        ([2**62 + 1], [2**62], Zone.BEYOND),
        ([True, True], [True, False], Zone.BEYOND),
        (["a", "bb"], ["a", "b"], Zone.BEYOND),
        (2.0, 1.0, Zone.BEYOND),
    ],
)
def test_each_kind_of_value_has_a_rule(actual, reference, expected):
    assert zone(actual, reference) is expected


def test_an_integer_may_differ_only_where_rounding_flips_it():
    reference = np.arange(40)
    flipped = np.where(reference == 7, 8, reference)
    assert zone(flipped, reference, [flipped]) is Zone.WITHIN
    assert zone(flipped, reference, [reference]) is Zone.BEYOND


def test_integers_that_jump_in_every_draw_do_not_excuse_one_that_never_moves():
    reference = np.arange(17) * 30
    draws = [np.where(reference == 90, 200 + 20 * n, reference) for n in range(12)]
    assert zone(np.where(reference == 300, 320, reference), reference, draws) is not Zone.WITHIN


def test_huge_masked_values_do_not_hide_a_fault():
    def masked(array):
        return np.where(np.arange(32) > 15, np.float32(-1e9), array)

    found = difference(masked(changed(5, 0)), masked(Y), list(map(masked, DRAWS[SINGLE])))
    assert found.zone is Zone.BEYOND
    assert not is_close(masked(changed(5, 0)), masked(Y), SAME)


def test_a_reference_that_is_all_noise_gives_no_verdict():
    others = [RANDOM.normal(size=100) for _ in range(14)]
    found = difference(others[0], others[1], others[2:])
    assert summed_up({"y": found}).verdict is Verdict.UNTESTABLE


def test_a_close_call_is_undecided_and_names_the_tolerances_that_settle_it():
    actual = Y * np.float32(1.005)
    judgement = summed_up({"y": difference(actual)})
    settled = [by_tolerance(actual, Y, each).zone for each in (judgement.accept, judgement.reject)]
    assert (judgement.verdict, settled) == (Verdict.UNTESTABLE, [Zone.WITHIN, Zone.BEYOND])


@given(st.floats(0, 1e-2), st.floats(0, 1))
def test_tolerance_flags_are_plain_allclose(rtol, atol):
    actual = Y * np.float32(1.002)
    found = by_tolerance(actual, Y, Tolerance(rtol, atol))
    assert found.zone is (Zone.WITHIN if np.allclose(actual, Y, rtol, atol) else Zone.BEYOND)


@given(st.sampled_from("efdqB?"), array_shapes(min_dims=0, min_side=0, max_side=4), st.data())
def test_any_output_equals_itself_and_any_pair_gets_a_judgement(dtype, shape, data):
    a, b, c = (data.draw(arrays(dtype, shape)) for _ in range(3))
    assert difference(a.copy(), a, [c] * 4).zone is Zone.WITHIN
    judgement = summed_up({"y": difference(b, a, [c] * 4)})
    assert is_close(a.copy(), a, SAME)
    assert judgement.verdict is Verdict.GOOD or judgement.reason


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (
            r"x.pyd!00007FFD80070057: (caller: 80004005AB) tid(8c) 887A0005 Le périphérique",
            "887A0005",
        ),
        ("failed with 0x8007000E", "8007000E"),
        ("Non-zero status code", None),
    ],
)
def test_an_hresult_is_found_in_any_language(error, code):
    assert hresult(error) == code


@given(st.sampled_from("efq"), array_shapes(min_dims=1, max_side=4), st.data())
def test_pieces_on_disk_give_what_the_whole_gives(tmp_path_factory, dtype, shape, data):
    whole = [data.draw(arrays(dtype, shape)) for _ in range(3)]
    folder = tmp_path_factory.mktemp("pieces")

    def judged(actual, reference, draws, file=None):
        output = OutputReference(reference, measure_noise(reference, [draws] * 4, 0, file=file))
        found = compare(actual, output)
        location = found.zone and locate_errors(actual, output, None)
        return found.zone, found.words, found.max_abs_error, location

    expected = judged(*whole)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tensor, "PIECE", 3)
        for number, array in enumerate(whole):
            np.save(folder / f"{number}.npy", array)
        stored = [tensor.open_tensor(folder / f"{number}.npy") for number in range(3)]
        assert judged(*stored, folder / "noise.npy") == expected


@given(st.integers(0, Y.size - 1), st.floats(0.5, 1e6), st.integers(-40, 40))
def test_one_wrong_element_is_found_at_any_place_and_scale(at, size, power):
    scale, index = np.float32(2.0**power), np.unravel_index(at, Y.shape)
    wrong = changed(index, Y[index] + size * (Y.std() + abs(Y[index])))
    found = difference(wrong * scale, Y * scale, [each * scale for each in DRAWS[SINGLE]])
    assert (found.zone, f"{[*map(int, index)]}" in found.words) == (Zone.BEYOND, True)


def test_it_is_said_which_side_holds_a_nan():
    ours, theirs = difference(changed((0, 0), np.nan)), difference(Y, changed((0, 0), np.nan))
    assert "has NaN or Inf in 1 of 2048 elements, and the CPU does not" in ours.words
    assert "where the CPU has NaN" in theirs.words


@pytest.mark.parametrize(
    ("opinion", "zone", "words"),
    [
        (Y, Zone.BEYOND, ""),
        (changed(5, 0), Zone.UNJUDGED, "sides with the provider (other)"),
        (changed(5, 500), Zone.UNJUDGED, "agrees with neither side"),
        (changed(6, 0), Zone.BEYOND, ""),
        (Y.T, Zone.UNJUDGED, "agrees with neither side"),
    ],
)
def test_an_output_is_wrong_only_where_all_references_agree(opinion, zone, words):
    at = ValueAt(0, "y")
    expectation = Expectation(SimpleNamespace(is_stand_in=False), None, {}, {at: Y})
    expectation.caches, expectation.draw = [], {}
    expectation.noises = Noises({at: output_reference()})
    expectation.opinions = SecondOpinions({"other": {at: opinion}}, {})
    weighing = Weighing(expectation, {at: changed(5, 0)}, lambda _: SAME, lambda _: False)
    found = weighing.differences()[at]
    assert (found.zone, words in found.doubt) == (zone, True)


def raised(place="Impl.cpp(2597)", code="8007023E", stage="run", runtime="1.24.4"):
    text = "Non-zero status code returned while running Reshape node. Name:'it's a view' Status "
    text += rf"Message: E:\_work\src\{place}\state.pyd!00006FFF: Exception(2) tid(14c) {code} "
    return Raised.by(Report(stage=stage, onnxruntime=runtime, error=text))


def test_an_error_keeps_its_code_stage_node_and_location():
    assert str(raised()) == (
        "raised 8007023E (unhandled exception) during a run, "
        'in the Reshape node "it\'s a view", at Impl.cpp:2597'
    )


@pytest.mark.parametrize(
    ("change", "same"),
    [
        ({}, True),
        ({"code": "80070057"}, False),
        ({"stage": "session"}, False),
        ({"place": "Impl.cpp(2853)"}, False),
        ({"place": "Impl.cpp(2853)", "runtime": "1.16.3"}, True),
        ({"place": "Fusion.cpp(2597)", "runtime": "1.16.3"}, False),
        ({"place": "nowhere"}, True),
    ],
)
def test_errors_are_the_same_only_by_code_stage_and_location(change, same):
    assert raised().is_same(raised(**change)) is same


def test_a_message_quotes_the_deciding_error_and_accounts_for_the_largest():
    right = np.array([1e6, 1], "f")
    draws = [right * np.float32(1 + n * 1e-5) for n in range(-6, 6)]
    found = difference(right + np.array([16, 0.5], "f"), right, draws)
    assert (found.max_abs_error, found.words) == (
        16,
        "is off by up to 0.5 in 1 of 2 elements (worst at [1]), and by up to 16 where that is "
        "within its noise",
    )
    other = difference(right + np.array([32, 0], "f"), right, draws)
    judgement = summed_up({"y": found, "z": other})
    assert judgement.reason.endswith("the largest error, 32, is in z, which is good")
