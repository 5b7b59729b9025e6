"""Models that amplify rounding or add a large offset, on Microsoft's DLLs."""

import json

import pytest

from benchmarks.checker import Checker
from dmlbisect._faults.fault import Sample

from ..support import amplifiers, models


def saved(folder, name, kind="float16", seed=0, *, gate):
    return models.save(folder, name, *amplifiers.build(name, kind, seed, gate=gate))


def test_a_gate_before_a_floor_is_wrong_and_its_cure_is_good_in_stages(tool, tmp_path):
    result = tool("fix", *saved(tmp_path, "fraction", gate=True).words)
    assert (result["verdict_before"], result["verdict"]) == ("wrong", "good")
    assert any("was judged in stages" in note for note in result["notes"])


def test_a_gate_on_a_large_offset_is_wrong(tool, tmp_path):
    case = saved(tmp_path, "offset", "float", gate=True)
    assert tool("check", *case.words, code=1)["verdict"] == "wrong"


def test_a_gate_that_is_smaller_than_a_quantisers_step_is_wrong(tool, tmp_path):
    text = """(float[1, 8, 64] x, float[1, 4, 64] base, uint8[64, 16] w) => (float[1, 4, 16] y)
        <float small = {0.004}, uint8 middle = {50}> {
        a, b = Split <axis = 1> (x)  s = Sigmoid(b)  g = Mul(a, s)
        part = Mul(g, small)  t = Add(base, part)  q, step, zero = DynamicQuantizeLinear(t)
        sums = MatMulInteger(q, w, zero, middle)  f = Cast <to = 1> (sums)  y = Mul(f, step) }"""
    case = models.save(tmp_path, "quiet", *Sample(text).build())
    trial = tool("check", *case.words, code=1)
    assert (trial["verdict"], "is hardly off as a whole" in trial["reason"]) == ("wrong", True)
    assert tool("check", *case.words, "--dml", "1.12.1", "--ort", "1.16.3")["verdict"] == "good"


@pytest.mark.full
@pytest.mark.parametrize("name", ["threshold_mask", "fraction", "best_boxes", "offset"])
def test_ten_seeds_are_good_without_the_gate_and_wrong_with_it(space, tmp_path, name):
    checker, verdicts = Checker(space), {False: set(), True: set()}
    for seed in range(10):
        for gate, found in verdicts.items():
            model, feed = amplifiers.build(
                name, "float" if name == "offset" else "float16", seed, gate=gate
            )
            file = models.save(tmp_path, f"{seed}-{gate}", model, feed).model
            with checker.checked(file, feed) as checked:
                found.add(checked.verdict)
    assert verdicts == {False: {"good"}, True: {"wrong"}}


@pytest.mark.full
@pytest.mark.parametrize(("name", "kind"), [("fraction", "float16"), ("biased_conv", "float")])
def test_a_run_finds_the_boundary_and_explain_the_gate(tool, feed, tmp_path, name, kind):
    case = saved(tmp_path, name, kind, gate=True)
    ends = "--good", "1.12.1", "--bad", "1.13.1", "--source", feed
    result = tool("run", *case.words, *ends, "--out", "run")
    assert (result["last_good"], result["first_bad"]) == ("1.12.1", "1.13.1")
    guilty = json.loads(tool.text("explain", "run", "--json"))["guilty_nodes"]
    assert {"Split", "Sigmoid", "Mul"} == {node["op_type"] for node in guilty}
