"""A kit, made here and run in a new Wine prefix that stands for a customer's machine."""

import json
import re
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from dmlbisect._env.pe import is_signed
from dmlbisect._faults.catalogue import FAULTS
from dmlbisect._faults.fault import NEWEST
from dmlbisect._util import files

from ..support import models, stateful
from ..support.dlls import stand_in
from .clients import client_application
from .customer import FOLDER, Customer

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the customer is a Wine prefix")
AMD = 0x1002, 0x67DF
ATTENTION = """(float[16, 8] x, float[8, 8] w) => (float[16, 8] y) {
    m = MatMul(x, w)  [weights] s = Softmax(m)  y = MatMul(s, w) }"""
SOFTMAX = """
import numpy as np, onnxruntime as ort
session = ort.InferenceSession("alone.onnx", providers=[("DmlExecutionProvider", {"device_id": 0})])
session.run(None, {"x": np.ones((16, 8), "f")})
"""
# It only fills in the place of a signature.
SIGNER = """
import pefile, sys
image = pefile.PE(data=open(sys.argv[1], "rb").read(), fast_load=True)
image.OPTIONAL_HEADER.DATA_DIRECTORY[4].Size = 8
image.write(sys.argv[1])
"""


@pytest.fixture
def customer(space, tmp_path):
    return Customer(space.host.setup.folder, tmp_path / "customer")


def kit_of(tool, *words):
    return tool("kit", *words, "--out", "kit.zip")["zip"]


def test_a_kit_finds_a_fault_whose_cure_is_applied_at_home(tool, customer, tmp_path):
    case = models.write(tmp_path, "glu")
    said = customer.unzip(kit_of(tool, *case.words, "--no-catalogue")).double_click(code=1)
    assert re.search(r"and so was a way around it.\nPlease send back this file: .*result.zip", said)
    (finding,) = customer.found["gpus"][0]["models"]
    assert finding["tried"] == [
        {"verdict": "good", "setting": "graph fusion off", "directml": None}
    ]
    assert [node["op_type"] for node in finding["guilty"]] == ["Split", "Sigmoid", "Mul"]
    assert not re.search(rf"Desktop|{FOLDER[2:9]}|Temp|C:", json.dumps(customer.found))
    assert customer.policy["default"]["models"]["glu"]["setting"] == "graph fusion off"
    cure = tool("fix", case.model, "--from", customer.result)
    assert (cure["cured"], cure["gpu"] in cure["headline"]) == (True, True)
    assert tool("check", cure["model"])["verdict"] == "good"
    assert (
        "Wrong outputs from Split" in Path(tool("report", customer.result)["markdown"]).read_text()
    )


@pytest.mark.full
def test_a_healthy_kit_holds_what_may_be_passed_on_and_says_what_to_do(tool, customer, tmp_path):
    for name in ("tanh", "batched"):
        models.write(tmp_path / "models", name)
    stateful.saved(tmp_path / "models" / "state.onnx", stateful.RECURRENT)
    names = zipfile.ZipFile(kit := kit_of(tool, "models")).namelist()
    assert not [name for name in names if re.search(r"(vcruntime|msvcp|ucrtb|api-ms).*dll", name)]
    for part in ("licences/python-", "licences/openssl", "onnxruntime/LICENSE", "numpy-.*/LICENSE"):
        assert any(re.search(part, name) for name in names)
    zipfile.ZipFile(kit).extract("check.cmd", customer.folder)
    assert "Extract All" in customer.double_click(code=3)
    assert "Copy the whole folder" in customer.unzip(kit).double_click(code=3, read_only=True)
    (runtime := customer.system / "msvcp140.dll").rename(aside := tmp_path / "aside")
    assert "Visual C++ runtime" in customer.double_click(code=3)
    assert (customer.policy["default"]["use"], "14.40" in customer.found["headline"]) == (
        "cpu",
        True,
    )
    aside.rename(runtime)
    before = {file for file in customer.desktop.parent.rglob("*") if file.is_file()}
    assert "No fault was found" in customer.double_click()
    new = {file for file in customer.desktop.parent.rglob("*") if file.is_file()} - before
    assert all(file.is_relative_to(customer.folder) or "Temp" in file.parts for file in new)
    assert customer.policy["default"]["use"] == "directml"


@pytest.mark.full
def test_a_kit_that_is_killed_leaves_what_it_knew(tool, customer, tmp_path):
    process = customer.unzip(kit_of(tool, *models.write(tmp_path, "glu").words)).start()
    try:
        assert any(line.startswith("Looking for the cause") for line in process.stdout)
        while "cause" not in customer.found["running"]:
            pass
    finally:
        process.kill()
        process.communicate()
    assert customer.found["gpus"][0]["models"][0]["verdict"] == "wrong"
    assert (
        "stopped before their end" in Path(tool("report", customer.result)["markdown"]).read_text()
    )
    cure = tool("fix", "glu.onnx", "--from", customer.result)
    assert (cure["model"], cure["session"]) == (None, {"ep.dml.disable_graph_fusion": "1"})


@pytest.mark.full
def test_a_gpu_that_the_developer_lacks(tool, space, customer, faulty, tmp_path):
    alone = "(float[16, 8] x) => (float[16, 8] y) { y = Softmax(x) }"
    models.save(tmp_path, "alone", models.parsed(alone), {})
    Path("softmax.py").write_text(SOFTMAX)
    tool.text("capture", "--out", "got", "--", "softmax.py")
    faulty.give(shaders=re.findall(r"shader (\d+)", tool.said)[-1:])  # Others use the first.
    theirs = Customer(faulty.folder, tmp_path / "theirs", gpu=AMD)
    model = models.save(tmp_path, "attention", models.parsed(ATTENTION), {}).model
    kit = kit_of(tool, model)
    customer.unzip(kit).double_click()
    theirs.unzip(kit).double_click(code=1)
    (finding,) = theirs.found["gpus"][0]["models"]
    assert finding["guilty"] == [{"name": "weights", "op_type": "Softmax"}]
    report = tool("report", customer.result, theirs.result)
    uses = {
        gpu["vendor_id"]: gpu["use"]
        for gpu in json.loads(Path(report["policy"]).read_text())["gpus"]
    }
    assert uses == {0x10DE: "directml", 0x1002: "cured-model"}
    text = Path(report["markdown"]).read_text()
    assert re.search(r"1002:67DF .* a cured model.*\n.*10DE:06CD .* DirectML as it is", text)
    assert "from Softmax on" in text.splitlines()[0]
    cure = tool("fix", model, "--from", theirs.result)
    assert tool("check", model, code=1)["verdict"] == "wrong"
    assert tool("check", cure["model"])["verdict"] == "good"


@pytest.mark.full
def test_a_gpu_is_not_reset_again_and_again(tool, faulty, tmp_path):
    faulty.give(groups=1)
    theirs, text = Customer(faulty.folder, tmp_path / "theirs"), ATTENTION.replace("16", "4096")
    theirs.unzip(kit_of(tool, models.save(tmp_path, "large", models.parsed(text), {}).model))
    theirs.double_click(code=1)
    (finding,) = theirs.found["gpus"][0]["models"]
    assert (len(finding["tried"]), "reset several times" in finding["notes"][0]) == (2, True)
    assert theirs.policy["default"]["use"] == "cpu"


@pytest.mark.full
def test_an_application_runs_its_kit_and_reads_the_policy(tool, space, customer, dlls, tmp_path):
    app = client_application(space, tmp_path / "app")
    kit = kit_of(tool, app / "glu.onnx", "--dir", app, "--dll", dlls["1.12.1"])
    shutil.copyfile(app / "engine.dll", customer.unzip(kit).folder / "engine.dll")
    shutil.copyfile(dlls["1.9.0"], customer.system / "DirectML.dll")
    assert "Press any key" not in customer.double_click("--quiet", code=1)
    assert "would load Windows' 1.9.0" in customer.found["application"]
    (finding,) = customer.found["gpus"][0]["models"]
    assert (finding["directml"], finding["guilty"], finding["cure"]) == ("1.15.4", [], None)
    assert "the same as at the last check" in customer.double_click("--quiet", code=1)
    advice = customer.policy["default"]["models"]["glu"]
    assert advice["session"] == {"ep.dml.disable_graph_fusion": "1"}
    shutil.copyfile(dlls["1.15.4"], customer.system / "DirectML.dll")
    assert "the same as" not in customer.double_click("--quiet", code=1)


@pytest.mark.full
def test_the_selftest_as_a_kit_shows_each_fault_through_the_c_api(tool, space, customer, tmp_path):
    """test_faults.py holds each sample to the same effect through the Python package."""
    app = client_application(space, tmp_path / "app")
    customer.unzip(kit_of(tool, "--selftest", "--dir", app)).double_click(code=1, timeout=1800)
    found = {each["model"]: each["verdict"] for each in customer.found["gpus"][0]["models"]}
    effects = {fault.id: fault.effect for fault in FAULTS if NEWEST in fault.measured_on}
    assert found == effects


@pytest.mark.full
def test_a_kit_with_other_inputs_is_another_kit_and_holds_no_path(tool, tmp_path):
    model = models.parsed(models.TEXTS["tanh"])
    model.graph.node[0].doc_string = r"C:\Users\jodoe\export.py(12)"
    digests = []
    for seed in range(2):
        feed = {"x": np.random.default_rng(seed).normal(size=(4, 8)).astype("f")}
        words = models.save(tmp_path, "tanh", model, feed).words
        kit = zipfile.ZipFile(kit_of(tool, *words, "--session", r"cache=C:\Users\jodoe\a.bin"))
        digests.append(json.loads(kit.read("dmlbisect-kit/kit.json"))["digest"])
        ours = [name for name in kit.namelist() if name.endswith(("kit.json", "tanh.onnx"))]
        assert (len(ours), any(b"jodoe" in kit.read(name) for name in ours)) == (2, False)
    assert digests[0] != digests[1]


@pytest.mark.full
def test_an_old_windows_with_an_application_that_ships_no_dll(tool, space, customer, tmp_path):
    app = client_application(space, tmp_path / "app")
    (app / "DirectML.dll").unlink()
    customer.unzip(kit_of(tool, app / "negation.onnx", "--dir", app))
    (customer.system / "DirectML.dll").write_bytes(stand_in("1.1.0"))
    newer = space.host.own_python(range(11, 12))[1].parent  # Its Visual C++ runtime is the app's.
    for name in ("vcruntime140_1.dll", "msvcp140.dll", "msvcp140_1.dll"):
        shutil.copyfile(newer / name, customer.folder / name)
    files.write(customer.system / "msvcp140.dll", stand_in("14.29.30133", "msvcp140.dll"))
    customer.double_click(code=125)  # As in `check`, a DLL that is too old does not count as bad.
    assert customer.policy["default"]["models"]["negation"]["good_directml"] == "1.15.4"


@pytest.mark.full
def test_a_kit_that_cannot_start_leaves_a_policy_that_says_cpu(tool, customer, tmp_path):
    customer.unzip(kit_of(tool, *models.write(tmp_path, "tanh").words))
    python = customer.folder / "dmlbisect-kit" / "python"
    for broken in (python / "Lib/site-packages/pydantic_core", python / "Lib/encodings"):
        files.remove(broken)
        customer.double_click("--quiet", "--out", out := f"after {broken.name}", code=3)
        policy = json.loads((customer.folder / out / "gpu-policy.json").read_text())
        assert policy["default"]["use"] == "cpu"
        assert tool("report", customer.folder / out / "dmlbisect-result.zip")["results"] == 1


@pytest.mark.full
def test_a_kit_is_signed_by_the_developers_command_and_else_unchanged(tool, space, tmp_path):
    Path("sign.py").write_text(SIGNER)
    words = models.write(tmp_path, "tanh").words
    tool.text("kit", *words, "--out", "kit.zip", "--sign", f'"{sys.executable}" -c pass', code=2)
    assert "without a signature" in tool.said
    zipfile.ZipFile(kit_of(tool, *words, "--sign", f'"{sys.executable}" sign.py')).extractall("kit")
    code = [file for file in Path("kit").rglob("*") if file.suffix in (".exe", ".dll", ".pyd")]
    assert (len(code) > 20, all(map(is_signed, code))) == (True, True)
    (module,) = (file for file in code if file.name.startswith("onnx_cpp2py"))
    assert re.search(rb"msvcp140-[0-9a-f]+\.dll", module.read_bytes())
