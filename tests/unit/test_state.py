"""State is recognised, its steps fit together, and generated sizes fit the model."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from dmlbisect._application.session_options import SessionOptions
from dmlbisect._application.steps import as_steps
from dmlbisect._formats.difference import Zone
from dmlbisect._judge.bounds import OutputReference
from dmlbisect._judge.caches import without_unused_rows
from dmlbisect._judge.compare import compare
from dmlbisect._judge.noise import measure_noise
from dmlbisect._model.inputs.read import read_inputs
from dmlbisect._model.model import read_model
from dmlbisect._worker import main, sessions
from dmlbisect._worker.protocol import Task
from dmlbisect._worker.state import state_pairs

from ..support import stateful
from ..support.cpu import on_cpu


def steps_of(path, inputs=(), **options):
    model = read_model(path)
    return as_steps(model, read_inputs(model, inputs), SessionOptions(**options), has_sizes=False)


@pytest.mark.parametrize(
    ("fed", "output"),
    [
        ("past_key_values.11.key", "present.11.key"),
        ("past_key_values.0.encoder.value", "present_key_values.0.encoder.value"),
        ("past_key_self_3", "present_key_self_3"),
        ("past_0", "present_0"),
        ("state", "stateN"),
        ("h", "hn"),
        ("c0", "cn"),
        ("cached_key_2", "new_cached_key_2"),
        ("in_cache0", "out_cache0"),
        ("r1i", "r1o"),
    ],
)
def test_state_is_known_by_its_names(fed, output):
    assert state_pairs(["input", fed], ["output", output], {}) == {output: fed}


@pytest.mark.parametrize(
    ("fed", "output"),
    [("image_in", "image_out"), ("hidden_states", "out_hidden_states"), ("past_0", "present_1")],
)
def test_other_names_are_no_state_unless_they_are_named(fed, output):
    assert state_pairs([fed], [output], {}) == {}
    assert state_pairs([fed], [output], {output: fed}) == {output: fed}


@pytest.mark.parametrize(("buffers", "rooms"), [(None, [0, 8, 9, 10]), ("shared", [12] * 4)])
def test_a_prompt_and_its_steps_fit_together(tmp_path, buffers, rooms):
    found = steps_of(path := stateful.decoder(tmp_path / "m.onnx"), buffers=buffers)
    assert [each["input_ids"].shape[1] for each in found.sets] == [8, 1, 1, 1]
    assert [each["attention_mask"].sum() for each in found.sets] == [8, 9, 10, 11]
    assert [each["past_key_values.0.key"].shape[2] for each in found.sets] == rooms
    assert all(np.isfinite(on_cpu(onnx.load(path), each)[0]).all() for each in found.sets)


def test_a_merged_decoder_takes_its_other_branch_and_keeps_its_encoder(tmp_path):
    sets = steps_of(stateful.saved(tmp_path / "m.onnx", stateful.MERGED), steps=3).sets
    assert [each["use_cache_branch"].item() for each in sets] == [False, True, True]
    assert np.array_equal(sets[0]["encoder_hidden_states"], sets[2]["encoder_hidden_states"])


def test_recurrent_state_starts_at_zero_and_each_step_has_new_data(tmp_path):
    first, second, *_ = steps_of(stateful.saved(tmp_path / "m.onnx", stateful.RECURRENT)).sets
    assert (first["state"].any(), first["state"].shape, second["sr"]) == (False, (1, 8), 16000)
    assert not np.array_equal(first["input"], second["input"])


def test_inputs_that_give_the_state_are_no_steps_unless_that_is_asked(tmp_path):
    path = stateful.saved(tmp_path / "m.onnx", stateful.RECURRENT)
    np.savez("a.npz", input=np.ones((1, 8), "f"), state=np.ones((1, 8), "f"), sr=8000)
    assert steps_of(path, ["a.npz"] * 2).carry == ()
    asked = steps_of(path, ["a.npz"], steps=3)
    assert ([each["sr"] for each in asked.sets], asked.sets[0]["state"].all()) == ([8000] * 3, True)


def test_each_chain_of_a_worker_goes_on_from_its_own_state(tmp_path):
    path = stateful.saved(tmp_path / "m.onnx", stateful.RECURRENT)
    for name, value in {
        "zero": np.zeros((1, 8), "f"),
        "one": np.ones((1, 8), "f"),
        "sr": 1,
    }.items():
        np.save(name, value)
    feeds = [{"input": f"{x}.npy", "state": "zero.npy", "sr": "sr.npy"} for x in ("one", "zero")]
    task = Task(
        str(path), [*feeds, *[feeds[1]] * 3], False, {"stateN": "state"}, [0, 1, 0, 1, None]
    )
    runs, _ = main._runs(sessions.open_model(task.model, None, {}), task, {}, 0)
    given = [np.load(run["stateN"])[0, 0] for run in runs]
    np.testing.assert_allclose(given, [np.tanh(1), 0, np.tanh(np.tanh(1)), 0, 0], 1e-5)


@pytest.mark.parametrize(("place", "zone"), [((0, 1, 2), 0), ((1, 0, 3), 0), ((1, 0, 2), 3)])
def test_only_the_unused_rows_of_a_cache_are_not_judged(place, zone):
    cache = np.random.default_rng(0).normal(size=(2, 2, 4, 8)).astype("f")
    cache[0, :, 2:] = cache[1, :, 3:] = 0
    expected = OutputReference(cache, measure_noise(cache, [cache] * 4, 0))
    (given := cache.copy())[place] = np.nan
    assert compare(without_unused_rows(given, cache), expected).zone == zone
    assert compare(given, expected).zone is Zone.BEYOND


@pytest.mark.parametrize(
    ("declared", "nodes", "rung", "shape"),
    [
        ("N, C, H, W", "y = Conv <strides = [48, 2]> (x, w)", 0, (1, 5, 96, 64)),
        ("N, C, H, W", "y = Conv <strides = [48, 2]> (x, w)", 2, (1, 5, 48, 320)),
        ("N, 3, H, W", "y = Tanh(x)", 0, (1, 3, 64, 64)),
        ("N, H, W, 3", "y = Tanh(x)", 1, (1, 224, 224, 3)),
        ("N, S, T", "y = Tanh(x)", 0, (1, 16, 16)),
    ],
)
def test_sizes_are_guessed_by_the_strides_and_the_weights(declared, nodes, rung, shape):
    text = f"(float16[{declared}] x) => (float16[] y) {{ {nodes} }}"
    model = read_model(stateful.saved(Path("m.onnx"), text, {"w": np.ones((2, 5, 1, 1))}))
    assert read_inputs(model, [], rung=rung).shapes == {"x": shape}
