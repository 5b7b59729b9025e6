"""The catalogue, scan and the hunt, against Microsoft's DLLs."""

import json
import re

import pytest

from benchmarks.hunt.generate import generate
from benchmarks.hunt.score import FAULTS as NEWEST_FAULTS
from benchmarks.hunt.score import why_not_cured
from benchmarks.hunt.sieve import Sieve
from dmlbisect._env.releases import find_releases
from dmlbisect._faults.catalogue import FAULTS, fault_named
from dmlbisect._faults.fault import NEWEST, Sample
from dmlbisect._faults.foresee import faults_in
from dmlbisect._faults.kernels import TABLE
from dmlbisect._util.version import Version

from ..support import models
from ..support.edges import EDGES, flat_norm, linear_layer, zero_power
from . import kernels
from .environment import Environment

# The bins of a real signal have parts that are exactly 0, which DirectML only comes close to.
SPECTRUM = """(float[2, 50, 1] x) => (float[2, 8, 11, 2] y) <int64 step = {4}, int64 frame = {20}> {
    y = STFT(x, step, , frame) }"""
# The terms cancel, and each partial sum is rounded to fp16.
HALF_SUM = """(float16[999] a, float16[999] b, float16[999] c, float16[999] d) => (float16[999] y) {
    y = Sum(a, b, c, d) }"""
SQUARES = "(int64[8] x) => (int64[1] y) { y = ReduceSumSquare(x) }"
_PARTS = 10  # of the catalogue, so that one command on many samples ends within its time limit


def test_a_nan_that_is_cast_to_an_integer_is_not_blamed_on_directml(space):
    text = "(float[3] x) => (int32[3] y) { r = Sqrt(x)  y = Cast <to = 6> (r) }"
    samples = [Sample(text, values={"x": [first, 5, 10]}).build() for first in (-1, 2)]
    with_nan, without = Sieve(space).outcomes(samples)
    assert (with_nan.verdict, without.verdict) == ("untestable", "good")
    assert "which ONNX leaves undefined" in with_nan.why


def test_rounding_in_fp16_constants_is_not_blamed_on_directml(space):
    angles = ", ".join(str(3 + n / 16) for n in range(64))
    sample = Sample(f"""(float16[64] x) => (float16[64] y) <float[64] k = {{{angles}}}> {{
        c = Cast <to = 10> (k)  t = Tan(c)  s = Sin(t)  y = Mul(x, s) }}""")
    assert Sieve(space).outcomes([sample.build()])[0].verdict == "good"


def test_a_scanned_fault_is_real_and_the_printed_command_cures_it(tool, tmp_path):
    case = models.save(tmp_path, "sample", *fault_named("gemm-without-bias").sample.build())
    (command,) = tool("scan", "sample.onnx", code=1, cwd=tmp_path)["next_commands"]
    result = tool(*command.split()[1:], cwd=tmp_path)
    assert (result["verdict_before"], result["verdict"]) == ("error", "good")
    assert tool("scan", case.inputs.with_name("sample.dml.onnx"))["findings"] == []


def test_the_selftest_says_that_a_sample_shows(tool, tmp_path):
    (step,) = tool("selftest", "skip-rms-norm-bias", "--source", "pypi")["steps"]
    assert (step["as_expected"], step["said"][:15]) == (True, "The fault shows")
    assert tmp_path.name not in json.dumps(step)


def test_the_sieve_tells_faults_from_noise_and_from_limits_of_the_host(space):
    samples = [fault_named(name).sample.build() for name in ("trilu-rank-5", "matmul-vector")]
    samples += [models.build(text, opset=17) for text in (SPECTRUM, HALF_SUM, SQUARES)]
    found = Sieve(space).outcomes([*samples, generate("0/3").sample])
    verdicts = [outcome.verdict for outcome in found]
    assert verdicts == ["error", "wrong", "good", "good", "a limit of the host", "good"]


@pytest.mark.full
def test_the_table_of_kernels_is_that_of_the_wheel(space, tmp_path):
    (script := tmp_path / "script.py").write_text(kernels.SCRIPT)
    Environment(space, tmp_path / "mine").run(script, listing := tmp_path / "kernels.json")
    assert kernels.lines_of(json.loads(listing.read_text())) == TABLE.read_text().splitlines()


@pytest.fixture(scope="module")
def old_dll(space):
    return find_releases(space, None).catalog.fetch(Version.parse("1.8.0")).path


@pytest.mark.full
@pytest.mark.parametrize(
    ("fault", "directml", "runtime"),
    [(fault, *pair) for fault in FAULTS for pair in fault.measured_on],
    ids=lambda value: getattr(value, "id", value),
)
def test_each_sample_fails_where_its_entry_says_and_is_cured(
    tool, dlls, old_dll, tmp_path, fault, directml, runtime
):
    case, dll = models.save(tmp_path, "sample", *fault.sample.build()), dlls.get(directml, old_dll)
    words = *case.words, "--dll", dll, "--ort", runtime
    if not fault.rewrite:
        assert tool("check", *words, code=1)["verdict"] == fault.effect
        return
    result = tool("fix", *words)
    assert Version.parse(result["directml"]) == Version.parse(directml)
    assert (result["verdict_before"], result["verdict"]) == (fault.effect, "good")
    changes = [change["fault"] for change in result["changes"]]
    assert (changes, result["session"]) == ([fault.id], {})


@pytest.mark.full
def test_each_sample_raises_the_text_of_its_entry(space):
    raising = [fault for fault in FAULTS if fault.error and fault in NEWEST_FAULTS]
    outcomes = Sieve(space).outcomes([fault.sample.build() for fault in raising])
    for fault, outcome in zip(raising, outcomes, strict=True):
        pattern = ".*".join(map(re.escape, fault.error.split(" ... ")))
        assert re.search(pattern, outcome.why, re.DOTALL), (fault.id, outcome.why)


@pytest.mark.full
def test_directml_fails_on_the_same_side_of_each_edge_and_is_cured_there(space):
    sieve, samples = Sieve(space), {name: sample.build() for name, (_, sample) in EDGES.items()}
    outcomes = dict(zip(EDGES, sieve.outcomes([*samples.values()]), strict=True))
    found = {name: faults_in(model, NEWEST_FAULTS) for name, (model, _) in samples.items()}
    expected = {name: found[name][0].effect if f else "good" for name, (f, _) in EDGES.items()}
    assert {name: outcome.verdict for name, outcome in outcomes.items()} == expected
    failing = [name for name in EDGES if expected[name] != "good"]
    assert {why_not_cured(sieve, samples[name]) for name in failing} == {""}


@pytest.mark.full
def test_a_flat_fp16_normalisation_is_wrong_and_cured(space):
    sieve, sample = Sieve(space), flat_norm(1e-12)
    assert (sieve.outcomes([sample])[0].verdict, why_not_cured(sieve, sample)) == ("wrong", "")


@pytest.mark.full
@pytest.mark.parametrize("kind", ["float", "float16"])
def test_each_power_of_zero_is_cured(space, kind):
    sieve, sample = Sieve(space), zero_power(kind)
    assert (sieve.outcomes([sample])[0].verdict, why_not_cured(sieve, sample)) == ("wrong", "")


@pytest.mark.full
def test_a_linear_layer_on_five_axes_raises_only_with_a_free_size(space):
    outcomes = Sieve(space).outcomes([linear_layer(2), linear_layer("N")])
    assert [outcome.verdict for outcome in outcomes] == ["good", "error"]


@pytest.mark.full
@pytest.mark.parametrize("part", range(_PARTS))
def test_check_and_run_give_each_sample_the_verdict_of_its_entry(tool, dlls, tmp_path, part):
    """`fix` is held to the same above, and the kit in test_kit.py."""
    faults = [fault for fault in FAULTS if NEWEST in fault.measured_on][part::_PARTS]
    effects = {fault.id: fault.effect for fault in faults}
    for name in effects:
        models.save(tmp_path / "samples", name, *fault_named(name).sample.build())
    directml, runtime = NEWEST
    words = "samples", "--ort", runtime, "--dll", dlls[directml]
    checked = tool("check", *words, "--out", "checked", code=1)["models"]
    assert {each["name"]: each["verdict"] for each in checked} == effects
    process = tool.start("run", *words, "--axis", "adapter", "--out", "searched", "--json")
    searched = json.loads(process.communicate()[0])["models"]
    assert {each["name"]: each["trials"][0]["verdict"] for each in searched} == effects
