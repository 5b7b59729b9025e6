"""fp16 that overflows, large pictures and nodes on the CPU, on Microsoft's DLLs."""

import json
from zipfile import ZipFile

import numpy as np
import onnx
import pytest

from dmlbisect._env.history import SERIES
from dmlbisect._env.runtime import newest_of
from dmlbisect._faults.catalogue import fault_named
from dmlbisect._faults.fault import Sample
from dmlbisect._faults.kernels import ADDED_IN, is_listed
from dmlbisect._formats.difference import Zone
from dmlbisect._trial.log.folder import RunFolder
from dmlbisect._trial.log.layers import LayersRecord

from ..support import models, shipped
from ..support.cpu import assert_same_on_cpu
from . import kernels
from .environment import Environment


def faults_of(result):
    return [change["fault"] for change in result["changes"]]


def test_a_stream_that_overflows_fp16_is_kept_in_fp32(tool, tmp_path):
    result = tool("fix", *models.save(tmp_path, "loud", *shipped.loud_stream()).words)
    assert (result["verdict_before"], result["verdict"], result["session"]) == ("wrong", "good", {})
    assert faults_of(result) == ["fp16-square-overflow", "fp16-range"]
    assert any("It is the model's precision: the tensor" in note for note in result["notes"])


def test_work_on_the_cpu_is_named_and_brought_back(tool, tmp_path):
    case = models.save(tmp_path, "convs", *shipped.convs())
    assert "good, but real work ran on the CPU, at 3 nodes" in tool.text("check", *case.words)
    result = tool("fix", *case.words)
    assert faults_of(result) == ["left-on-cpu", "left-on-cpu"]
    counts = [
        result[f"{n}_{when}"] for n in ("cpu_nodes", "copies") for when in ("before", "after")
    ]
    assert (result["verdict"], counts[0], counts[1], counts[2] > 0, counts[3]) == (
        "good",
        3,
        0,
        True,
        0,
    )


def test_a_small_sample_gets_the_cure_for_a_large_grid(tool, tmp_path):
    random = np.random.default_rng(0)
    feed = {"x": random.normal(size=(2, 1, 4, 4)), "grid": random.uniform(-1, 1, (2, 5, 6, 2))}
    feed = {name: array.astype("f") for name, array in feed.items()}
    result = tool("fix", *models.save(tmp_path, "warp", shipped.warp(2, "H, W"), feed).words)
    assert (faults_of(result), result["verdict"]) == (["grid-sample-large"], "good")


@pytest.mark.full
def test_a_cure_for_a_small_grid_holds_for_a_large_one(tool, tmp_path):
    model, feed = fault_named("grid-sample-large").sample.build()
    for value, axis, name in ((model.graph.input[1], 2, "W"), (model.graph.input[2], 1, "H")):
        value.type.tensor_type.shape.dim[axis].dim_param = name
    model.graph.output[0].type.tensor_type.shape.dim[3].dim_param = "W"
    small = feed | {"across": feed["across"][:, :, :9], "down": feed["down"][:, :7]}
    cured = tool("fix", *models.save(tmp_path, "small", model, small).words)["model"]
    large = models.save(tmp_path, "large", model, feed)
    assert tool("check", *large.words, code=1)["verdict"] == "wrong"
    assert tool("check", cured, "--inputs", large.inputs)["verdict"] == "good"


@pytest.mark.full
def test_a_cure_keeps_what_the_cpu_gives_with_accuracy_level(tool, tmp_path):
    model, feed = fault_named("matmul-nbits-real-zero-points").sample.build()
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("accuracy_level", 4))
    cured = tool("fix", *models.save(tmp_path, "product", model, feed).words)["model"]
    assert_same_on_cpu(model, onnx.load(cured), feed)


@pytest.mark.full
def test_with_no_proof_the_cure_is_compared_on_the_runtime_that_is_named(tool, tmp_path):
    text = """(int8[4] x) => (int8[4] y) <int8 low = {9}, int8 high = {2}> {
        y = Clip(x, low, high) }"""
    case = models.save(tmp_path, "clip", *models.build(text))
    result = tool("fix", *case.words, "--no-proof", "--ort", "1.20.1")
    assert (faults_of(result), "onnxruntime 1.20.1" in tool.said) == (["clip-min-above-max"], True)


@pytest.mark.full
def test_each_series_added_the_kernels_that_the_table_says(space, tmp_path):
    (script := tmp_path / "script.py").write_text(kernels.SCRIPT)
    first = {}
    for series in (series for series in SERIES if series.minor >= 16):
        theirs = Environment(space, tmp_path / str(series.minor), str(newest_of(space, series)))
        theirs.run(script, listing := tmp_path / f"{series.minor}.json")
        for op, version, _ in json.loads(listing.read_text()):
            first.setdefault((op, version), series.minor)
    assert {k: minor for k, minor in first.items() if minor > 16 and is_listed(k[0])} == ADDED_IN


@pytest.mark.full
def test_a_model_that_runs_on_the_cpu_alone_is_brought_back(tool, tmp_path):
    text = "(float[1, 2, 4, 4] x) => (float[1, 2, 1, 1] y) { y = GlobalMaxPool(x) }"
    result = tool("fix", *models.save(tmp_path, "pool", *models.build(text, ir=10, opset=22)).words)
    assert (result["verdict_before"], result["verdict"]) == ("untestable", "good")


def test_the_report_shows_the_wrong_layer_the_overflow_and_the_node_on_the_cpu(tool, tmp_path):
    case = models.save(tmp_path, "layers", *shipped.three_troubles())
    tool("run", *case.words, "--axis", "adapter", "--out", "run")
    run = RunFolder.read(tmp_path / "run")
    layers = {layer.name: layer for layer in run.last(LayersRecord, run.answer().layers).layers}
    assert [name for name, layer in layers.items() if layer.zone is Zone.BEYOND] == ["crop"]
    assert [name for name, layer in layers.items() if (layer.peak or 0) > 65504] == ["square"]
    assert [name for name, layer in layers.items() if layer.on_cpu] == ["pool"]
    assert layers["crop"].error > 100 * layers["crop"].allowance
    assert layers["smooth"].error < layers["smooth"].allowance
    assert "first layer 2, which ends in &#39;crop" in (run.path / "report.html").read_text("utf-8")
    assert "Layer by layer" not in ZipFile(run.path / "report.zip").read("report.html").decode()


@pytest.mark.full
def test_a_norm_whose_squares_underflow_is_kept_in_fp32(tool, tmp_path):
    result = tool("fix", *models.save(tmp_path, "quiet", *shipped.quiet_norm()).words)
    assert (result["verdict_before"], result["verdict"], result["session"]) == ("wrong", "good", {})
    assert faults_of(result) == ["fp16-range"]


@pytest.mark.full
def test_a_product_with_groups_and_zero_points_keeps_what_the_cpu_gives(tool, tmp_path):
    text = fault_named("matmul-nbits-groups").sample.text.replace("s, , groups", "s, z, groups")
    sample = Sample(
        text.replace("float[4] s", "float[4] s, uint8[2] z"), 13, {"groups": [0, 1] * 16}
    )
    result = tool("fix", *models.save(tmp_path, "groups", *sample.build()).words)
    assert (result["verdict"], result["session"]) == ("good", {})
    assert "zero points are ignored" in result["changes"][0]["rewrite"]


@pytest.mark.full
def test_a_resize_along_a_long_axis_is_as_inexact_as_the_cpus(tool, tmp_path):
    text = """(float[1, 1, 2000] x) => (float[1, 1, L] y) <float[3] by = {1, 1, 300}> {
        y = Resize <mode = "linear"> (x, , by) }"""
    said = tool.text("check", *models.save(tmp_path, "long", *models.build(text)).words)
    assert "Neither side is exact" in said


@pytest.mark.full
def test_the_inverse_of_a_real_fft_in_fp16_is_brought_to_the_gpu(tool, tmp_path):
    text = """(float16[2, 5, 2] x) => (float16[2, 8, 1] y) {
        t = Tanh(x)  y = DFT <inverse = 1, onesided = 1> (t) }"""
    result = tool("fix", *models.save(tmp_path, "irfft", *models.build(text, opset=17)).words)
    assert (result["verdict"], result["session"], result["cpu_nodes_after"]) == ("good", {}, 0)
