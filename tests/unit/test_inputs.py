"""Inputs as users have them."""

import base64
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from onnx import numpy_helper

from dmlbisect._model.inputs.arrays import npz_bytes
from dmlbisect._model.inputs.convert import Unconvertible, converted
from dmlbisect._model.inputs.read import read_inputs
from dmlbisect._model.model import read_model
from dmlbisect._util import limits
from dmlbisect._util.errors import InputError

X, IDS = np.arange(6, dtype="f").reshape(2, 3) / 4, np.array([7, 8], np.int64)
HUGE = b"{'descr':'<f4','fortran_order':False,'shape':(999999999999,)}"
NAMES = ["noisy_mag.1", "onnx::Conv_0", "a/b", "a=b", "x.npy", "выход 出力"]


def model_of(text, **renamed):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 13]> g {text}')
    for value in model.graph.input:
        value.name = renamed.get(value.name, value.name)
    for node in model.graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
    onnx.save(model, "model.onnx")
    return read_model(Path("model.onnx"))


def two(name="x"):
    return model_of("(float[N, 3] x, int64[N] ids) => (float[N, 3] y) { y = Tanh(x) }", x=name)


def tensor(path, array, name=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save_tensor(numpy_helper.from_array(array, name), path, "protobuf")


def encoded(array):
    np.save(buffer := io.BytesIO(), array)
    return {"array": base64.b64encode(buffer.getvalue()).decode(), "polygraphy_class": "ndarray"}


def saved_as(way, feed):
    """Returns what --inputs is given."""
    (name, x), (_, ids) = feed.items()
    np.save("first.npy", x)
    np.save("ids.npy", ids)
    match way:
        case "npz":
            Path("in").write_bytes(npz_bytes(feed))
        case "by position":
            np.savez_compressed("in.npz", x, ids)
            return ["in.npz"]
        case "named files":
            return ["ids.npy", f"{name}=first.npy"]
        case "pb files":
            tensor("a.pb", x, name)
            tensor("input_1.pb", ids)
            return ["a.pb", "input_1.pb"]
        case "test data":
            tensor("in/test_data_set_0/input_0.pb", x)
            tensor("in/test_data_set_0/input_1.pb", ids)
            tensor("in/test_data_set_0/output_0.pb", x)
        case "named test data":
            tensor("in/input_1.pb", x, name)
            tensor("in/input_0.pb", ids, "ids")
        case "polygraphy":
            Path("in").write_text(json.dumps([{k: encoded(v) for k, v in feed.items()}]), "utf-16")
        case "lists":
            Path("in").write_text(json.dumps({k: v.tolist() for k, v in feed.items()}), "utf-8-sig")
        case "safetensors":
            safetensors.numpy.save_file(feed, "in")
    return ["in"]


WAYS = ["npz", "by position", "named files", "pb files", "test data", "named test data"]
WAYS += ["polygraphy", "lists", "safetensors"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("way", WAYS)
def test_every_format_gives_the_same_arrays(way, name):
    feed = {name: X, "ids": IDS}
    (found,) = read_inputs(two(name), saved_as(way, feed)).sets
    assert {k: (v.dtype, v.tolist()) for k, v in found.items()} == {
        k: (v.dtype, v.tolist()) for k, v in feed.items()
    }


@pytest.mark.parametrize("way", WAYS)
def test_a_file_cut_anywhere_is_refused_in_words(way):
    model, specs = two(), saved_as(way, {"x": X, "ids": IDS})
    named = Path(specs[-1].rpartition("=")[2])
    file = min(named.rglob("*.pb")) if named.is_dir() else named
    content = file.read_bytes()
    for keep in range(0, len(content) - 1, 7):
        file.write_bytes(content[:keep])
        with pytest.raises(InputError, match="\n"):
            read_inputs(model, specs)


def test_several_sets():
    for number in (10, 2):
        tensor(f"data/test_data_set_{number}/input_0.pb", X * number)
        tensor(f"data/test_data_set_{number}/input_1.pb", IDS)
    Path("two.json").write_text(json.dumps([{"x": encoded(X * n), "ids": [1, 2]} for n in (3, 4)]))
    specs = ["data", "two.json", *saved_as("named files", {"x": X, "ids": IDS}) * 2]
    assert [each["x"][1, 1] for each in read_inputs(two(), specs).sets] == [2, 10, 3, 4, 1, 1]


def test_a_lone_array_needs_a_name_only_among_several_inputs():
    np.save("a.npy", X)
    with pytest.raises(InputError, match=r"NAME=a\.npy"):
        read_inputs(two(), ["a.npy"])
    model = model_of("(float[2, 3] x, float w = {1}) => (float[2, 3] y) { y = Mul(x, w) }")
    assert list(read_inputs(model, ["a.npy"]).sets[0]) == ["x"]
    np.savez("both.npz", x=X, w=np.float64(2))  # an initializer that is listed can be fed
    assert read_inputs(model, ["both.npz"]).sets[0]["w"].shape == ()


def test_other_types_and_orders_are_converted_with_a_note():
    np.savez("in.npz", x=np.asfortranarray(X.astype(">f8")), ids=IDS.astype(">i4"))
    found = read_inputs(two(), ["in.npz"])
    x = found.sets[0]["x"]
    assert (x.dtype.str, x.flags.c_contiguous, x.tolist()) == ("<f4", True, X.tolist())
    assert [note.partition(" from ")[2] for note in found.notes] == [
        "float64 to float32.",
        "int32 to int64.",
    ]


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1e39, "float32"),
        (7e4, "float16"),
        (2**24 + 1, "float32"),
        (2**63 - 1, "float64"),
        (2**31, "int32"),
        (-1, "uint64"),
        (2.0**63, "int64"),
        (0.5, "int64"),
        (np.nan, "int64"),
        (2, "bool"),
        ("1", "int64"),
    ],
)
def test_a_conversion_that_changes_a_value_is_refused(value, dtype):
    with pytest.raises(Unconvertible):
        converted(np.array([value]), dtype)


TYPES = st.sampled_from([*"efdbBhiqQ?", ">f8", ">i4"]).map(np.dtype)


@given(TYPES, TYPES, array_shapes(min_dims=0, min_side=0, max_side=2), st.data())
def test_a_conversion_keeps_every_value_or_is_refused(source, target, shape, data):
    array = data.draw(arrays(source, shape))
    try:
        result = converted(array, target.name)
    except Unconvertible:
        assert not np.can_cast(source, target) or (source.kind in "iu" and source.itemsize == 8)
        return
    assert (result.shape, result.dtype) == (shape, target.newbyteorder("="))
    if source.kind == target.kind == "f":
        assert np.array_equal(np.isfinite(result), np.isfinite(array))
    else:
        assert result.tolist() == array.tolist()


@given(st.lists(st.text(min_size=1).filter(str.isprintable), min_size=1, max_size=3, unique=True))
def test_any_names_are_bound_to_their_own_arrays(tmp_path_factory, names):
    folder, make = tmp_path_factory.mktemp("names"), onnx.helper
    values = [make.make_tensor_value_info(name, onnx.TensorProto.INT64, []) for name in names]
    onnx.save(make.make_model(make.make_graph([], "g", values, values)), folder / "m.onnx")
    (folder / "in").write_bytes(npz_bytes({n: np.array(names.index(n)) for n in sorted(names)}))
    (found,) = read_inputs(read_model(folder / "m.onnx"), [str(folder / "in")]).sets
    assert [int(found[name]) for name in names] == list(range(len(names)))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (b"\x80\x04cos\nsystem\n", "never loaded"),
        (b'[{"x": {"tensor": "AAAA", "polygraphy_class": "Tensor"}}]', "never loaded"),
        (b'{"lst": [], "polygraphy_class": "RunResults"}', "--save-inputs"),
        (b'{"x": [[1, 2, 3], [4]], "ids": [1]}', "ragged"),
        (b'{"x": [[1, null, 3]], "ids": [1]}', "mixes kinds"),
        (b'{"x": [[1, 2, 3]], "ids": [1], "ids": [2]}', "given twice"),
        (b"[" * 100_000, "nested too deeply"),
        (b"\x93NUMPY\1\0\x40\0" + HUGE.ljust(64), "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_inputs_is_named(content, words):
    Path("in").write_bytes(content)
    with pytest.raises(InputError, match=words):
        read_inputs(two(), ["in"])


def test_an_archive_that_unpacks_past_the_limit_is_not_unpacked():
    with zipfile.ZipFile("in.npz", "w") as archive:
        archive.writestr("x.npy", b"")
        archive.infolist()[0].file_size = limits.INPUT_BYTES + 1
    with pytest.raises(InputError, match="over the limit of 16"):
        read_inputs(two(), ["in.npz"])


LANGUAGE = """(int64[batch, tokens] input_ids, int64[batch, tokens] attention_mask,
    int64[batch, tokens] token_type_ids, int64[batch, tokens] position_ids, int64[batch] lengths,
    float[?, 3, ?] pixels, string[2] words) => (float[batch, tokens, 1] y)
    <float[5, 1] table = {1, 2, 3, 4, 5}> { y = Gather(table, input_ids) }"""


def test_generated_inputs_are_sensible_and_follow_the_seed():
    model, shapes = model_of(LANGUAGE), ["tokens=40", "pixels=2x3x9"]
    found = read_inputs(model, [], shapes)
    (feed,) = found.sets
    assert (feed["input_ids"].shape, feed["pixels"].shape) == ((1, 40), (2, 3, 9))
    assert set(feed["input_ids"].flat) == set(range(5))
    assert (feed["attention_mask"].all(), feed["token_type_ids"].any()) == (True, False)
    assert (feed["position_ids"].tolist(), feed["lengths"].tolist()) == ([list(range(40))], [40])
    assert found.digest == read_inputs(model, [], shapes, 0).digest
    assert found.digest != read_inputs(model, [], shapes, 1).digest


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ("token=4", "is it 'tokens'"),
        ("tokens", "not understood"),
        ("tokens=-1", "not understood"),
        ("pixels=2x4x9", "does not fit"),
        ("tokens=9999999999", "over the limit"),
    ],
)
def test_a_wrong_shape(shape, words):
    with pytest.raises(InputError, match=words):
        read_inputs(model_of(LANGUAGE), [], [shape])
