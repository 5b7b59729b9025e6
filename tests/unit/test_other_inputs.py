"""Raw dumps, extra arrays, bfloat16, sequences, and files that need preprocessing."""

from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

from dmlbisect._model.inputs.convert import BFLOAT16
from dmlbisect._model.inputs.read import read_inputs
from dmlbisect._util.errors import InputError

from .test_inputs import IDS, X, model_of, two

IMAGE = "(float[N, 3, H] x) => (float[N, 3, H] y) { y = Tanh(x) }"
LOW = "(bfloat16[N, 3] x) => (float[N, 3] y) { y = Cast <to = 1> (x) }"
ITEMS = "(seq(float[N]) x) => (float[M] y) { y = ConcatFromSequence <axis = 0> (x) }"


def only_set(model, *specs, shapes=()):
    (arrays,) = read_inputs(model, specs, shapes).sets
    return {name: array.tolist() for name, array in arrays.items()}


@pytest.mark.parametrize(
    "specs", [["x.bin", "ids.RAW"], ["x=dumps/input_0.bin", "ids.RAW"], ["dumps"]]
)
def test_raw_dumps_take_the_models_types_and_their_one_free_size(specs):
    Path("dumps").mkdir()
    for array, names in (
        (X, ("x.bin", "dumps/input_0.bin")),
        (IDS, ("ids.RAW", "dumps/input_1.bin")),
    ):
        for name in names:
            array.tofile(name)
    assert only_set(two(), *specs) == {"x": X.tolist(), "ids": IDS.tolist()}


@pytest.mark.parametrize("start", [b"{", b"[1", b"PK", b"\x80\x02", b"\0\0\0\0\0\0\0\0{"])
def test_a_dump_may_start_like_another_format(start):
    Path("x.bin").write_bytes(content := start.ljust(24, b"\1"))
    (arrays,) = read_inputs(model_of(IMAGE), ["x.bin"], ["H=1"]).sets
    assert (arrays["x"].shape, arrays["x"].tobytes()) == ((2, 3, 1), content)


def test_an_npy_file_that_is_named_bin_is_still_one():
    with open("x.bin", "wb") as file:
        np.save(file, X[None].reshape(1, 3, 2))
    assert np.shape(only_set(model_of(IMAGE), "x.bin")["x"]) == (1, 3, 2)


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ([], "--shape x=Nx3xN"),
        (["x=1x3x4"], "has 24 bytes.* takes 48"),
        (["H=4"], "a multiple of 48"),
    ],
)
def test_a_dump_is_never_given_a_guessed_or_a_wrong_shape(shapes, cause):
    X.tofile("x.bin")
    with pytest.raises(InputError, match=cause):
        read_inputs(model_of(IMAGE), ["x.bin"], shapes)


def test_extra_arrays_are_left_out_unread_unless_one_may_be_a_misspelt_input():
    np.savez("all.npz", x=X, ids=IDS, y=X, about={"pickled": True})
    inputs = read_inputs(two(), ["all.npz"])
    assert (list(inputs.sets[0]), "'y' and 'about'" in inputs.notes[0]) == (["x", "ids"], True)
    np.savez("typo.npz", x=X, idz=IDS)
    with pytest.raises(InputError, match="is it 'ids'"):
        read_inputs(two(), ["typo.npz"])


@pytest.mark.parametrize("form", ["float", "own", "bits", "raw"])
def test_bfloat16_is_taken_in_every_form(form):
    low = X.astype(BFLOAT16)
    np.savez("x.npz", x={"float": X + 1e-5 * X, "bits": low.view("H")}.get(form, low))
    low.tofile("x.bin")
    assert only_set(model_of(LOW), "x.bin" if form == "raw" else "x.npz") == {"x": X.tolist()}


@pytest.mark.parametrize("file", ["stacked.npz", "named.npz", "x.pb"])
def test_a_sequence_is_taken_in_every_form(file):
    np.savez("stacked.npz", x=list(X))
    np.savez("named.npz", **{"x[0]": X[0], "x[1]": X[1]})
    Path("x.pb").write_bytes(numpy_helper.from_list(list(X)).SerializeToString())
    expected = {"x[0]": X[0].tolist(), "x[1]": X[1].tolist(), "x.length": 2}
    assert only_set(model_of(ITEMS), file) == expected


def test_a_sequence_with_a_gap_is_refused_and_a_missing_one_is_generated():
    np.savez("gap.npz", **{"x[0]": X[0], "x[2]": X[1]})
    with pytest.raises(InputError, match="no gaps"):
        read_inputs(model_of(ITEMS), ["gap.npz"])
    assert list(only_set(model_of(ITEMS))) == ["x[0]", "x[1]", "x.length"]


@pytest.mark.parametrize("name", ["voice.wav", "cat.PNG", "rows.csv"])
def test_a_file_that_needs_preprocessing_names_capture(name):
    Path(name).write_bytes(b"RIFF1,2,3")
    with pytest.raises(InputError, match=r"own preprocessing(.|\n)*dmlbisect capture"):
        read_inputs(two(), [name])
