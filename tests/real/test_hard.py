"""Models on which a judge or a search is easily wrong, on Microsoft's DLLs."""

import zipfile

import pytest

from ..support import hard
from .conftest import in_full
from .environment import Environment
from .test_cases import GATE, HEALTHY, brief

FULL_QUIET = [name for name in hard.QUIET if name != "scores_beside_boxes"]


def loose(dlls, *releases):
    return [word for release in releases for word in ("--dll", dlls[release])]


def guilty(found):
    assert (found["confirmed"], found["proven"]) == (True, True)
    return [node["name"] for node in found["guilty_nodes"]]


@pytest.mark.parametrize(
    "name", ["scores_beside_boxes", "hiss", *in_full(*FULL_QUIET, "gate_in_a_sequence")]
)
def test_a_quiet_fault_is_wrong_in_a_lone_check(tool, tmp_path, name):
    trial = tool("check", *hard.write(tmp_path, name).words, code=1)
    assert trial["verdict"] == "wrong"
    assert any("second opinion sides with the CPU" in note for note in trial["notes"])


@pytest.mark.parametrize(
    "name", ["integer_products", *in_full("resized_image", "flat_image", "tanh_gelu")]
)
def test_directml_is_good_where_the_cpu_overflows_or_rounds_otherwise(tool, tmp_path, name):
    assert tool("check", *hard.write(tmp_path, name).words)["verdict"] == "good"


def test_a_known_fault_of_the_cpu_is_not_blamed_on_directml(tool, tmp_path):
    trial = tool("check", *hard.write(tmp_path, "roi_max").words, code=125)
    assert "the CPU is known to be wrong for RoiAlign" in trial["reason"]


def test_the_tensor_that_overflows_fp16_is_named(tool, tmp_path):
    trial = tool("check", *hard.write(tmp_path, "loud_norm").words, code=1)
    assert any("fp16 overflow: the tensor 'loud'" in note for note in trial["notes"])


@pytest.mark.full
def test_a_default_export_gets_its_boundary(tool, dlls, tmp_path):
    case = hard.write(tmp_path, "export_with_a_gate")
    result = tool("run", *case.words, *loose(dlls, "1.12.1", "1.13.1"))
    assert (brief(result), result["onnxruntime"]) == (GATE, "1.16.3")
    assert (bool(result["converted_model"]), result["recommended"]) == (True, None)


@pytest.mark.full
def test_the_error_of_a_default_export_is_explained_at_every_place(tool, dlls, tmp_path):
    case = hard.write(tmp_path, "export_with_views")
    result = tool("run", *case.words, *loose(dlls, "1.15.4"), "--out", "run")
    assert (result["conclusion"], result["trials"][0]["error_node"]) == ("never-worked", "flat")
    found = tool("explain", "run")
    assert (guilty(found), found["sites"]) == (["flat"], [["flat"], ["view"]])
    assert found["needs"] == ["allowzero=1 on the Reshape (it is good without that attribute)"]


def test_without_a_cpu_kernel_the_good_release_is_the_reference(tool, dlls, tmp_path):
    words = *hard.write(tmp_path, "group_norm").words, *loose(dlls, "1.12.1", "1.13.1")
    result = tool("run", *words, "--good", "1.12.1")
    assert brief(result) == GATE
    assert any("the reference is what DirectML 1.12.1 gives" in note for note in result["notes"])


@pytest.mark.full
def test_each_output_gets_its_own_boundary(tool, dlls, tmp_path):
    words = *hard.write(tmp_path, "two_faults").words, *loose(dlls, "1.12.1", "1.13.1")
    found = {each["output"]: brief(each) for each in tool("run", *words)["output_intervals"]}
    assert found == {"y": GATE, "z": ("never-worked", None, "1.12.1", None)}


@pytest.mark.full
@pytest.mark.parametrize("name", [*hard.QUIET, "hiss", "export_with_a_gate", "two_gates"])
def test_the_gate_is_found_and_explained_wherever_it_hides(tool, feed, tmp_path, name):
    result = tool("run", *hard.write(tmp_path, name).words, "--source", feed, "--out", "run")
    assert brief(result) == GATE
    found = tool("explain", "run")
    assert guilty(found) == (["p", "t", "y"] if name == "two_gates" else found["sites"][0])
    assert [node["op_type"] for node in found["guilty_nodes"]] == ["Split", "Sigmoid", "Mul"]
    assert len(found["sites"]) == 1 + (name == "two_gates")


@pytest.mark.full
@pytest.mark.parametrize("name", hard.HEALTHY)
def test_healthy_models_have_no_fault(tool, feed, tmp_path, name):
    assert brief(tool("run", *hard.write(tmp_path, name).words, "--source", feed)) == HEALTHY


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "needs"),
    [
        ("rank_five", "rank 5"),
        ("by_a_vector", "rank 1 in input 1"),
        ("upsampling", "one spatial dimension"),
        ("loud_norm", "the type float16"),
        ("stale_shape", "a shape that the model declares"),
    ],
)
def test_a_fault_of_every_release_is_explained_on_the_newest(tool, dlls, tmp_path, name, needs):
    words = *hard.write(tmp_path, name).words, *loose(dlls, "1.12.1", "1.15.4")
    assert tool("run", *words, "--out", "run")["conclusion"] == "never-worked"
    found = tool("explain", "run")
    assert guilty(found) == ["y"]
    assert any(each.startswith(needs) for each in found["needs"])


@pytest.mark.full
def test_the_one_size_that_a_stale_shape_allows(tool, tmp_path):
    words = "--axis", "dim:N", "--range", "1:12"
    assert tool("run", *hard.write(tmp_path, "stale_shape").words, *words)["good_values"] == ["8"]


@pytest.mark.full
@pytest.mark.parametrize("name", ["scores_beside_boxes", "band_in_an_image", "group_norm"])
def test_the_reports_script_gives_the_verdicts_of_the_run(tool, space, dlls, tmp_path, name):
    words = *hard.write(tmp_path, name).words, *loose(dlls, "1.12.1", "1.13.1"), "--good", "1.12.1"
    tool("run", *words, "--ort", "1.16.3", "--out", "run")
    zipfile.ZipFile(tool("report", "run", "--include-model")["zip"]).extractall("upstream")
    theirs, script = (
        Environment(space, tmp_path / "theirs", "1.16.3"),
        tmp_path / "upstream/repro.py",
    )
    reference = ["--good-dll", dlls["1.12.1"]] * (name == "group_norm")
    codes = [theirs.run(script, "--dll", dlls[v], *reference)[0] for v in ("1.13.1", "1.12.1")]
    assert codes == [1, 0]
