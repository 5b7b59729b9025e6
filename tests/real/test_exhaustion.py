"""A device that is removed, and memory that runs out, on a bridge that is made to do so."""

import numpy as np
import pytest

from ..support import models

LAYERS = " ".join(f"m{n} = MatMul(t{n}, w)  t{n + 1} = Softmax(m{n})" for n in range(12))
LONG = f"(float[4096, 8] t0, float[8, 8] w) => (float[4096, 8] t12) {{ {LAYERS} }}"
WIDE = """(float[N, 1] a, float[1, N] b) => (float[N, 1] y) {
    [product] m = MatMul(a, b)  s = Softmax(m)  y = ReduceMax <axes = [1]> (s) }"""


def saved(folder, text):
    return models.save(folder, "model", models.parsed(text), {}).model


def test_a_fused_graph_that_loses_the_device_is_cut_into_shorter_jobs(tool, faulty, tmp_path):
    faulty.give(groups=1500)
    cure = tool("fix", saved(tmp_path, LONG))
    assert (cure["verdict_before"], cure["verdict"], cure["session"]) == ("error", "good", {})
    assert [len(change["nodes"]) for change in cure["changes"]] == [3]
    assert any("removed during a run, in a fused graph" in note for note in cure["notes"])


def test_where_memory_runs_out_the_node_and_a_size_that_fits_are_named(tool, faulty, tmp_path):
    faulty.give(memory=3_000_000)
    cure = tool("fix", saved(tmp_path, WIDE), "--shape", "N=1024", code=1)
    assert (cure["cured"], cure["good_size"]) == (False, "N = 512")
    assert any("Memory ran out during a run, in the node 'product'" in n for n in cure["notes"])


@pytest.mark.full
def test_a_fused_graph_that_needs_too_much_at_once_is_cured(tool, faulty, tmp_path):
    faulty.give(memory=200_000)
    model = saved(tmp_path, LONG)
    assert tool("check", model, code=1)["error_kind"] == "out-of-memory"
    assert tool("fix", model)["verdict"] == "good"


def test_a_worker_is_ended_at_its_limit_of_memory(tool, tmp_path, monkeypatch):
    text = """(float[1] x) => (float y) <int64[1] n = {200000000}> {
        e = Expand(x, n)  s = Sin(e)  y = ReduceSum <keepdims = 0> (s) }"""
    case = models.save(tmp_path, "huge", models.parsed(text), {"x": np.ones(1, "f")})
    monkeypatch.setenv("DMLBISECT_WORKER_MEMORY", "0.5")
    tool.text("check", *case.words, code=3)
    assert "more than the 500.0 MB of memory that a worker may take" in tool.said
