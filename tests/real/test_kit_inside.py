"""Applications that ship a kit, and call it with the manual's lines."""

import re
import shutil
import sys
import zipfile
from pathlib import Path

import onnx
import pytest

from dmlbisect._env.compiler import compile_for_windows
from dmlbisect._util import files

from ..support import models
from .clients import client_application, node_application
from .conftest import CHECKOUT
from .customer import Customer
from .environment import Environment
from .test_kit import AMD, SOFTMAX

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the customer is a Wine prefix")

NODE_APP = """
const ort = require("onnxruntime-node"), path = require("node:path");
const create = ort.InferenceSession.create;
ort.InferenceSession.create = (file, options) => {
  const [provider] = options.executionProviders;
  console.log(provider.name ?? "cpu", file.includes("cured") ? "cured" : "own");
  return create(file, options);
};
(async () => {
  LINES
  const values = Float32Array.from({ length: 128 }, (_, n) => Math.sin(n * 7));
  const feed = { x: new ort.Tensor("float32", values, [1, 8, 16]) };
  const got = (await session.run(feed)).y.data;
  const wanted = (await (await create("model.onnx")).run(feed)).y.data;
  console.log(got.every((v, n) => Math.abs(v - wanted[n]) < 1e-4) ? "right" : "wrong");
})();
"""
PYTHON_APP = """
import numpy as np, onnxruntime, sys
from pathlib import Path
sys.path.insert(0, "kit")
LINES
x = {"x": np.random.default_rng(0).normal(size=(1, 8, 16)).astype("f")}
wanted = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"]).run(None, x)
print(np.allclose(session.run(None, x), wanted, atol=1e-4), session.get_providers()[0])
"""
UPDATE = "(float[1, 8, 16] x) => (float[1, 8, 16] y) { y = Softmax(x) }"


def lines_in(language):
    return re.search(
        rf"```{language}\n(.*?)```", (CHECKOUT / "docs/kit.md").read_text(), re.DOTALL
    )[1]


def installed(host, folder, app, kit, **options):
    customer = Customer(host, folder, **options)
    shutil.copytree(app, customer.folder, dirs_exist_ok=True)
    return customer.unzip(kit, "kit")


def gate_in(app):
    case = models.write(app, "glu")
    case.inputs.rename(app / "model.npz")
    return case.model.rename(app / "model.onnx")


@pytest.mark.full
def test_a_node_application_is_right_on_each_gpu_across_an_update(tool, space, faulty, tmp_path):
    node, app = node_application(tmp_path, "1.20.1")
    model = gate_in(app)
    shutil.copyfile(node, app / "node.exe")
    (app / "app.js").write_text(NODE_APP.replace("LINES", lines_in("js")))
    tool("fix", model, "--dir", app)
    kit = tool("kit", model, "--dir", app, "--inside", "--out", "kit.zip")["zip"]
    model.with_name("model.dml.onnx").unlink()
    assert not [
        n for n in zipfile.ZipFile(kit).namelist() if re.search(r"DirectML\.dll|/model\.onnx", n)
    ]
    healthy = installed(space.host.setup.folder, tmp_path / "healthy", app, kit)
    assert healthy.run("node.exe", "app.js").split() == ["dml", "cured", "right"]
    onnx.save(models.parsed(UPDATE), healthy.folder / "model.onnx")
    assert healthy.run("node.exe", "app.js").split() == ["dml", "own", "right"]

    onnx.save(models.parsed(UPDATE), "alone.onnx")
    Path("softmax.py").write_text(SOFTMAX.replace("(16, 8)", "(1, 8, 16)"))
    tool.text("capture", "--", "softmax.py")
    faulty.give(shaders=re.findall(r"shader (\d+)", tool.said)[-1:])
    theirs = installed(faulty.folder, tmp_path / "theirs", app, kit, gpu=AMD)
    assert theirs.run("node.exe", "app.js").split()[-1] == "right"
    onnx.save(models.parsed(UPDATE), theirs.folder / "model.onnx")
    said = theirs.run("node.exe", "app.js")
    assert re.findall(r"^(?!shader)\w.*", said, re.MULTILINE) == ["cpu own", "right"]
    files.remove(healthy.folder / "kit" / "dmlbisect-kit")
    assert healthy.run("node.exe", "app.js").split() == ["cpu", "own", "right"]


@pytest.mark.full
def test_a_python_application(tool, space, tmp_path):
    Environment(space, app := tmp_path / "app")
    model = gate_in(app)
    (app / "app.py").write_text(PYTHON_APP.replace("LINES", lines_in("python")))
    kit = tool("kit", model, "--dir", app, "--inside", "--out", "kit.zip")["zip"]
    customer = installed(space.host.setup.folder, tmp_path / "customer", app, kit)
    assert customer.run("python.exe", "app.py").split() == ["True", "DmlExecutionProvider"]
    files.remove(customer.folder / "kit" / "dmlbisect-kit")
    assert customer.run("python.exe", "app.py").split() == ["True", "CPUExecutionProvider"]


def test_a_cpp_application(tool, space, tmp_path):
    model = gate_in(app := client_application(space, tmp_path / "app"))
    kit = tool("kit", model, "--dir", app, "--inside", "--out", "kit.zip")["zip"]
    zipfile.ZipFile(kit).extract("gpu_policy.hpp")
    Path("lines.inc").write_text(lines_in("cpp").partition("\n\n")[2])
    headers = Path(models.__file__).with_name("headers")
    flags = "-fno-exceptions", "-fno-rtti", "-I", headers, "-I", tmp_path
    compile_for_windows(space, [headers / "manual.cpp", *flags], app / "app.exe")
    customer = installed(space.host.setup.folder, tmp_path / "customer", app, kit)
    assert customer.run("app.exe") == "right on dml"
    files.remove(customer.folder / "kit" / "dmlbisect-kit" / "python" / "python.exe")
    assert customer.run("app.exe") == "right on cpu"
