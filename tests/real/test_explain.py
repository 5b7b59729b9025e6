"""explain, on faults in Microsoft's DLLs."""

import shutil
import textwrap
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from ..support import models
from .environment import Environment

GATE = ("--good", "1.12.1", "--bad", "1.13.1")
AFTER_THE_LINES = """
import numpy
x = numpy.load("glu.npz")["x"]
numpy.save("out.npy", session.run(None, {"x": x})[0])
print(session.get_providers()[0])
"""


@pytest.fixture
def explained(tool, feed):
    def explained(case, *words):
        tool("run", *case.words, "--source", feed, *words, "--out", "run")
        found = tool("explain", "run")
        assert (found["ending"], found["confirmed"], found["user_data"]) == ("minimal", True, [])
        onnx.checker.check_model(found["model"])
        return found

    return explained


def operators(found):
    return [node["op_type"] for node in found["guilty_nodes"]]


@pytest.mark.full
def test_a_buried_fault_becomes_a_small_case_that_upstream_can_run(
    explained, space, dlls, tmp_path
):
    model, inputs = models.build(models.TEXTS["buried"])
    for node in model.graph.node:
        node.name = f"/private/{node.output[0]}"
    found = explained(models.save(tmp_path, "buried", model, inputs), *GATE)
    names = [node["name"] for node in found["guilty_nodes"]]
    assert names == ["/private/a", "/private/s", "/private/gated"]
    assert (found["nodes_before"], found["candidates"] <= 60) == (204, True)
    content = Path(found["model"]).read_bytes()
    assert (len(content) <= 10_000, b"private" in content) == (True, False)
    assert not onnx.load(found["model"]).graph.initializer
    works = [each["name"].partition(":")[0] for each in found["workarounds"] if each["works"]]
    assert works == ["graph fusion off", "a rewritten model"]

    zipfile.ZipFile("run/report.zip").extractall("upstream")
    theirs, script = Environment(space, tmp_path / "theirs"), tmp_path / "upstream/repro.py"
    assert [theirs.run(script, "--dll", dlls[v])[0] for v in ("1.13.1", "1.12.1")] == [1, 0]


@pytest.mark.full
def test_a_workaround_works_from_the_printed_lines_alone(tool, feed, space, tmp_path):
    case = models.write(tmp_path, "glu")
    tool("run", *case.words, "--source", feed, *GATE, "--out", "run")
    blocks = [b for b in tool.text("explain", "run").split("\n\n") if b.startswith("Python, for")]
    shutil.copy("run/explain/rewritten/rewritten.onnx", tmp_path)
    value, switch = np.split(np.load(case.inputs)["x"], 2, axis=1)
    mine = Environment(space, tmp_path / "mine")
    assert len(blocks) == 2
    for block in blocks:
        lines = textwrap.dedent(block.partition("\n")[2])
        Path("paste.py").write_text(lines + AFTER_THE_LINES)
        assert "DmlExecutionProvider" in mine.run(tmp_path / "paste.py")[1]
        assert np.allclose(np.load("out.npy"), value / (1 + np.exp(-switch)), atol=1e-5)


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "words", "guilty"),
    [
        (
            "lstm_transpose",
            ("--good", "1.10.1", "--bad", "1.12.0"),
            ["Squeeze", "Transpose"],
        ),
        ("scaled_glu", GATE, ["Split", "Sigmoid", "Mul"]),
        ("trailing_identity", ("--bad", "1.9.0"), ["Unsqueeze", "Squeeze"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_faults(explained, tmp_path, name, words, guilty):
    found = explained(models.write(tmp_path, name), *words)
    assert operators(found) == guilty
    assert found["workarounds"][0]["works"]  # graph fusion off


@pytest.mark.full
def test_never_worked_with_if_loop_and_external_weights(tool, dlls, tmp_path):
    """Beside an empty output, onnxruntime leaves the other outputs unwritten."""
    model, inputs = models.build(models.TEXTS["beside_empty"])
    case = models.save(tmp_path, "empty", model, inputs)
    onnx.save(model, case.model, save_as_external_data=True, location="w.bin", size_threshold=100)
    result = tool("run", *case.words, "--dll", dlls["1.15.4"], "--out", "run")
    assert result["conclusion"] == "never-worked"
    found = tool("explain", "run")
    assert (found["confirmed"], found["user_data"]) == (True, [])
    assert (len(operators(found)), "Slice" in operators(found)) == (2, True)
