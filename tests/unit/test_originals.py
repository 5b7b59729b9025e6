"""Putting a cured model in an application's place, and taking it back."""

import os
import sys

import numpy as np
import onnx
import pytest

from dmlbisect._commands.program.originals import ModelFile, undo
from dmlbisect._util import files

from ..support import models


class Killed(BaseException):
    pass


def saved(path, factor):
    model, _ = models.build(models.TEXTS["long_sum"])
    weight = onnx.numpy_helper.to_array(tensor := model.graph.initializer[0]) * factor
    tensor.CopyFrom(onnx.numpy_helper.from_array(weight, tensor.name))
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path, save_as_external_data=True, location=f"{path.name}.data")
    return weight


def weight_in(path):
    return onnx.numpy_helper.to_array(onnx.load(path).graph.initializer[0])


def contents(folder):
    return {file: files.digest(file) for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def app(tmp_path):
    saved(tmp_path / "app" / "model.onnx", 1)
    return tmp_path / "app"


def test_two_cures_in_turn_are_undone_to_the_first_original(app, tmp_path):
    before = contents(app)
    for factor in (2, 3):
        weight = saved(cured := tmp_path / str(factor) / "model.dml.onnx", factor)
        ModelFile(app / "model.onnx").put(cured)
        np.testing.assert_array_equal(weight_in(app / "model.onnx"), weight)
    assert undo(tmp_path).restored == [str(app / "model.onnx")]
    assert (contents(app), sorted(os.listdir(app))) == (before, ["model.onnx", "model.onnx.data"])


@pytest.mark.parametrize("step", range(5))
def test_a_kill_at_any_step_leaves_the_application_whole(app, tmp_path, monkeypatch, step):
    """Four renames put a cure in place, and one more takes it back."""
    before, old = contents(app), weight_in(app / "model.onnx")
    new, done, rename = saved(tmp_path / "cure" / "model.dml.onnx", 2), [], files.rename

    def rename_or_die(source, target):
        if len(done) == step:
            raise Killed
        done.append(rename(source, target))

    def put_and_undo():
        ModelFile(app / "model.onnx").put(tmp_path / "cure" / "model.dml.onnx")
        undo(app)

    with monkeypatch.context() as patch:
        patch.setattr(files, "rename", rename_or_die)
        with pytest.raises(Killed):
            put_and_undo()
    np.testing.assert_array_equal(weight_in(app / "model.onnx"), new if step == 4 else old)
    undo(app)
    assert before.items() <= contents(app).items()


def test_a_file_that_was_changed_since_is_left_and_so_is_its_original(app, tmp_path):
    original = (app / "model.onnx").read_bytes()
    saved(cured := tmp_path / "cure" / "model.dml.onnx", 2)
    ModelFile(app / "model.onnx").put(cured)
    (app / "model.onnx").write_bytes(b"an update")
    assert "has been changed since" in undo(app).notes[0]
    assert (app / "model.onnx").read_bytes() == b"an update"
    assert [file.read_bytes() for file in app.rglob("*.original")] == [original]


@pytest.mark.skipif(sys.platform == "win32", reason="a link needs a privilege there")
def test_a_link_into_a_cache_is_replaced_and_comes_back_as_a_link(tmp_path):
    files.write(blob := tmp_path / "blobs" / "1234", b"original")
    content = models.parsed(models.TEXTS["tanh"]).SerializeToString()
    (link := tmp_path / "model.onnx").symlink_to("blobs/1234")
    files.write(cured := tmp_path / "cure" / "model.dml.onnx", content)
    ModelFile(link).put(cured)
    assert (link.read_bytes(), blob.read_bytes()) == (content, b"original")
    undo(tmp_path)
    assert os.readlink(link) == "blobs/1234"
