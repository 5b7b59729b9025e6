"""The order of the judge: a close match, then each stage, and then the model as a whole."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from dmlbisect._formats.difference import Zone
from dmlbisect._model.edit import editable
from dmlbisect._model.perturb import perturbed_model
from dmlbisect._model.precision import widen
from dmlbisect._model.types import HALVES

from ..support import amplifiers, models
from ..support.judging import judged, scaling

_DEPTH, _WIDTH = 6, 64


def residual(kind, share=1.0):
    """Blocks that each add `share` of a branch, whose value is `b0`, `b1` and so on."""
    blocks = "  ".join(
        f"m{n} = MatMul(x{n}, w{n})  t{n} = Tanh(m{n})  b{n} = Mul(t{n}, share)  "
        f"x{n + 1} = Add(x{n}, b{n})"
        for n in range(_DEPTH)
    )
    text = f"({kind}[32, {_WIDTH}] x0) => ({kind}[32, {_WIDTH}] x{_DEPTH}) {{ {blocks} }}"
    model, feed = models.build(text, ir=9, opset=19)
    random, dtype = np.random.default_rng(1), feed["x0"].dtype
    weights = {f"w{n}": random.normal(size=(_WIDTH, _WIDTH)) / 8 for n in range(_DEPTH)}
    for name, array in {**weights, "share": np.array(share)}.items():
        model.graph.initializer.append(numpy_helper.from_array(array.astype(dtype), name))
    for node in model.graph.node:
        node.name = node.output[0]
    return model, feed


def rounding(feed):
    """A healthy device, which rounds otherwise than the CPU."""
    return lambda model: perturbed_model(model, feed, (), gain=0.5)


def only_if_exposed(device, count, *, exposed):
    return lambda model: device(model) if (len(model.graph.output) > count) == exposed else model


@pytest.fixture
def judge(tmp_path):
    def judge(model, feed, device):
        found, runs = judged(tmp_path, model, feed, device)
        return max(found.values(), key=lambda each: each.zone), runs

    return judge


def test_a_close_match_takes_only_the_reference(judge):
    found, runs = judge(*residual("float"), scaling("b3", 1 + 2.0**-22))
    assert (found.zone, runs) == (Zone.WITHIN, 1)


@pytest.mark.parametrize("kind", ["float", "float16"])
def test_healthy_rounding_is_good_after_a_few_runs(judge, kind):
    model, feed = residual(kind)
    found, runs = judge(model, feed, rounding(feed))
    assert (found.zone, runs <= 8) == (Zone.WITHIN, True)


@pytest.mark.parametrize(("kind", "share"), [("float", 1e-4), ("float16", 2e-3)])
def test_a_wholly_wrong_node_is_found_however_little_it_adds_to_the_output(judge, kind, share):
    found, runs = judge(*residual(kind, share), scaling("t3", -1))
    assert (found.zone, found.origins, found.is_faint) == (Zone.BEYOND, ("b3",), True)
    assert ("the Mul node 'b3' is off" in found.words, runs <= 8) == (True, True)


def test_a_fault_that_a_cut_undoes_is_found_by_the_noise_of_the_whole(judge):
    device = only_if_exposed(scaling("t3", -1), 1, exposed=False)
    found, _ = judge(*residual("float16"), device)
    assert (found.zone, found.origins) == (Zone.BEYOND, ())


def test_a_fault_that_only_a_cut_brings_is_not_held_against_the_model(judge):
    model, feed = residual("float16")
    faulty, healthy = only_if_exposed(scaling("t3", -1), 1, exposed=True), rounding(feed)
    found, _ = judge(model, feed, lambda each: healthy(faulty(each)))
    assert found.zone is Zone.WITHIN


def test_small_errors_of_many_fp32_stages_do_not_add_up_to_good(judge):
    def device(model):
        for number in range(1, _DEPTH + 1):
            model = scaling(f"x{number}", 1.003)(model)
        return model

    assert judge(*residual("float"), device)[0].zone is not Zone.WITHIN


@pytest.mark.parametrize("name", ["threshold_mask", "fraction", "codebook", "rounded_latents"])
def test_rounding_that_tips_an_amplifier_is_good_and_a_fault_before_it_is_wrong(judge, name):
    model, feed = amplifiers.build(name)
    assert judge(model, feed, rounding(feed))[0].zone is Zone.WITHIN
    assert judge(model, feed, scaling("p", -1))[0].zone is Zone.BEYOND


@pytest.mark.parametrize("name", amplifiers.OFFSETS)
def test_a_large_offset_hides_no_fault(judge, name):
    assert judge(*amplifiers.build(name, "float"), scaling("s", 1.3))[0].zone is Zone.BEYOND


@pytest.mark.parametrize(("factor", "zone"), [(1, Zone.WITHIN), (1.5, Zone.BEYOND)])
def test_a_device_may_go_on_from_a_cut_with_more_digits_than_it_outputs(tmp_path, factor, zone):
    text = """(float16[64, 64] x) => (float16[64, 64] y) <float h = {0.5}, float q = {0.01}> {
        half = Cast <to = 10> (h)  quiet = Cast <to = 10> (q)  t = Mul(x, quiet)
        s = Sigmoid(t)  d = Sub(s, half)  e = Mul(d, x)  y = Add(e, t) }"""
    model, feed = models.build(text, ir=9, opset=19)

    def device(changed):
        widen(wide := editable(scaling("e", factor * 1.0005)(changed)), HALVES, TensorProto.FLOAT)
        return wide

    assert judged(tmp_path, model, feed, device)[0]["y"].zone is zone
