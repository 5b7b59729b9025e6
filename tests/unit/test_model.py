"""Models as users have them."""

import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from dmlbisect._model import graph, weights
from dmlbisect._model.external import bring_in
from dmlbisect._model.light import load_light
from dmlbisect._model.model import read_model
from dmlbisect._util import limits
from dmlbisect._util.errors import InputError

from ..support import models

PATH = Path("model/m.onnx")
WEIGHT = np.random.default_rng(0).normal(size=(300, 100)).astype("f")


@pytest.fixture(autouse=True)
def folder():
    PATH.parent.mkdir()


def heavy():
    """Large tensors in each place and form that ONNX has for them."""
    model, _ = models.build(models.TEXTS["beside_empty"])
    listed = helper.make_tensor("listed", TensorProto.FLOAT, WEIGHT.shape, WEIGHT.ravel())
    once_external = numpy_helper.from_array(WEIGHT + 1, "once")
    once_external.data_location = TensorProto.DEFAULT
    model.graph.initializer.extend([listed, once_external])
    model.graph.node.append(helper.make_node("Constant", [], ["c"], value=once_external))
    branch = next(graph.subgraphs(model.graph.node[2]))
    branch.initializer.append(numpy_helper.from_array(WEIGHT * 2, "inner"))
    return model


def values(model, folder):
    for tensor in graph.all_tensors(model):
        bring_in(tensor, folder)
    return [numpy_helper.to_array(tensor) for tensor in graph.all_tensors(model)]


def test_a_model_is_read_without_its_weights_and_loses_none():
    onnx.save(whole := heavy(), PATH)
    light = load_light(PATH)
    assert light.ByteSize() < PATH.stat().st_size / 100
    assert read_model(PATH).parts == (PATH.resolve(),)
    for found, wanted in zip(values(light, PATH.parent), values(whole, None), strict=True):
        assert np.array_equal(found, wanted)


@pytest.mark.parametrize("external", [False, True])
def test_a_copy_in_another_folder_has_every_weight(tmp_path, external):
    onnx.save(heavy(), PATH, save_as_external_data=external, location="w.bin")
    moved = weights.without_comments(weights.moved_to(read_model(PATH), tmp_path))
    for found, wanted in zip(values(moved, tmp_path), values(heavy(), None), strict=True):
        assert np.array_equal(found, wanted)


@given(st.integers(0, 2000), st.binary(min_size=1, max_size=3))
def test_a_damaged_model_is_read_or_refused_in_words(tmp_path_factory, at, junk):
    content = models.build(models.TEXTS["beside_empty"])[0].SerializeToString()
    at, path = at % len(content), tmp_path_factory.mktemp("damaged") / "m.onnx"
    path.write_bytes(content[:at] + junk + content[at + len(junk) :])
    try:
        said = read_model(path).sha256
    except InputError as error:
        said = str(error).partition("\n")[2]
    assert said


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:", "Git LFS pointer"),
        (b"\n<!DOCTYPE html>\n<html>", "HTML page"),
        (b"\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19.", "PyTorch file"),
        (None, "PyTorch file"),
        (b'\x80\x02\0\0\0\0\0\0{"w"', "safetensors"),
        (b"", "empty"),
    ],
)
def test_a_file_is_called_what_it_is(content, words):
    with zipfile.ZipFile(PATH, "w") as archive:
        archive.writestr("archive/data.pkl", b"")
    if content is not None:
        PATH.write_bytes(content)
    with pytest.raises(InputError, match=words):
        read_model(PATH)


def with_weights_at(location):
    model = models.build(models.TEXTS["healthy"])[0]
    tensor = model.graph.initializer[0]
    Path("secret").write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, location)
    tensor.ClearField("raw_data")
    PATH.write_bytes(model.SerializeToString())


@pytest.mark.parametrize(
    "location", ["../secret", "..\\secret", "{}/secret", "C:secret", "link", "up/secret", "a\0b"]
)
def test_weights_never_reach_outside_the_folder(tmp_path, location):
    with_weights_at(location.format(tmp_path))
    Path("model/link").symlink_to(tmp_path / "secret")
    Path("model/up").symlink_to(tmp_path)
    with pytest.raises(InputError, match="outside its folder"):
        read_model(PATH)


def test_a_hubs_links_and_a_pointer_for_weights(tmp_path):
    with_weights_at("w.bin")
    Path("blobs").mkdir()
    for link, file in ((PATH, PATH), (PATH.with_name("w.bin"), Path("secret"))):
        link.symlink_to(tmp_path / file.rename(f"blobs/{file.stem}"))
    assert [part.name for part in read_model(PATH).parts] == ["m.onnx", "w.bin"]
    Path("blobs/secret").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match="git lfs pull"):
        read_model(PATH)


@pytest.mark.parametrize("depth", [limits.NESTING, limits.NESTING + 1, 60])
def test_the_limit_on_nesting(depth):
    model = models.build(models.TEXTS["tanh"])[0]
    body = model.graph
    for _ in range(depth):
        body = body.node.add(op_type="If").attribute.add(name="then_branch").g
        body.name = "inner"
    PATH.write_bytes(model.SerializeToString())
    if depth <= limits.NESTING:
        assert read_model(PATH).outline.operators["If"] == depth
    else:
        with pytest.raises(InputError, match="nested over 30 deep"):
            read_model(PATH)
