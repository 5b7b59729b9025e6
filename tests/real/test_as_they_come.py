"""Models, inputs and paths as users have them, on real DirectML."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from dmlbisect._util.paths import usable

from ..support import models
from .conftest import CACHE, in_full


@pytest.mark.parametrize("name", ["odd_outputs", *in_full("quantised")])
def test_kinds_of_model_with_generated_inputs(tool, tmp_path, name):
    model, _ = models.build(models.TEXTS[name])
    model.graph.input.extend(
        helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in model.graph.initializer
    )
    onnx.save(model, "model.onnx")
    trial = tool("check", "model.onnx")
    assert (trial["verdict"], trial["provider_nodes"] > 0) == ("good", True)
    assert "generated" in trial["notes"][0]


@pytest.mark.parametrize("ort", ["1.24.4", *in_full("1.16.3", "1.20.1", "1.21.0", "1.22.0")])
def test_a_long_path_of_other_letters_on_an_old_console(dlls, tmp_path, ort):
    folder = usable(tmp_path.joinpath(*["моя модель 模型 é"] * 18), room=100)
    folder.mkdir(parents=True)
    model, feed = models.renamed(*models.build(models.TEXTS["buried"]), "выход")
    external = ort != "1.24.4"  # which asks for their canonical path, and Wine has none so long
    onnx.save(model, folder / "м.onnx", save_as_external_data=external, size_threshold=0)
    np.save(folder / "вход.npy", feed["выход in"].astype(">f8"))
    words = ["check", folder / "м.onnx", "--inputs", folder / "вход.npy", "--out", folder / "run"]
    words += ["--ort", ort, "--dll", dlls["1.15.4"]]
    env = {**os.environ, "DMLBISECT_CACHE": str(CACHE), "PYTHONIOENCODING": "cp437"}
    done = subprocess.run([sys.executable, "-m", "dmlbisect", *words], env=env, capture_output=True)
    assert (done.returncode, b"Traceback" in done.stderr) == (1, False), done.stderr
    assert b"output '\\u0432" in done.stdout


@pytest.mark.full
def test_weights_of_over_two_gigabytes(tool, tmp_path):
    """Eighteen tables of 128 MB, in a file that is mostly a hole, and a gate to cure."""
    rows, tables = 1 << 17, [f"t{number}" for number in range(18)]
    nodes = [helper.make_node("Gather", [table, "ids"], [f"{table}y"]) for table in tables]
    nodes.append(helper.make_node("Sum", [f"{table}y" for table in tables], ["sum"]))
    nodes.append(helper.make_node("Split", ["sum"], ["a", "b"], axis=1))
    nodes += [helper.make_node("Sigmoid", ["b"], ["s"]), helper.make_node("Mul", ["a", "s"], ["y"])]
    ids = helper.make_tensor_value_info("ids", TensorProto.INT64, [4])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [4, 128])
    body = helper.make_graph(nodes, "large", [ids], [y])
    with open("weights", "wb") as file:
        for number, table in enumerate(tables):
            tensor = body.initializer.add(
                name=table, data_type=1, dims=[rows, 256], data_location=1
            )
            for key, value in (("location", "weights"), ("offset", number * rows * 1024)):
                tensor.external_data.add(key=key, value=str(value))
            file.seek((number + 1) * rows * 1024 - 4096)
            file.write(np.random.default_rng(number).normal(size=1024).astype("f"))
    opset = helper.make_opsetid("", 13)
    onnx.save(helper.make_model(body, ir_version=8, opset_imports=[opset]), "large.onnx")
    (tmp_path / "in.json").write_text(json.dumps({"ids": list(range(rows - 4, rows))}))
    result = tool("fix", "large.onnx", "--inputs", "in.json")
    assert (result["verdict_before"], result["verdict"]) == ("wrong", "good")
    (tmp_path / "weights").unlink()
    assert tool("check", "large.dml.onnx", "--inputs", "in.json")["verdict"] == "good"
    (tmp_path / "large.dml.onnx.data").unlink()
