"""Bad input gets one message, with the cause and the next step, before any large download."""

from pathlib import Path

import numpy as np
import pytest

from ..support import models
from ..support.dlls import package, stand_in
from ..support.feed import serve
from ..support.machine import RELEASES

X = np.zeros((4, 8), np.float32)


@pytest.fixture
def refused(machine, call, case):
    def refused(*words, code=2, subject=case.words):
        with serve({v: package(stand_in(v)) for v in RELEASES}) as feed:
            source = [] if "--source" in words else ["--source", feed.url]
            done = call("run", *subject, *source, *words)
        assert (done.exit_code, done.stdout) == (code, "")
        assert (feed.downloads, machine.unpacked, machine.prepared) == ([], [], False)
        assert done.stderr.startswith("Error: ")
        assert len(done.stderr.splitlines()) >= 2  # the cause, and the next step
        return done.stderr

    return refused


def test_a_missing_model(refused):
    assert "no model file at absent.onnx" in refused(subject=["absent.onnx"])


@pytest.mark.parametrize("keep", [1, 30, -5])
def test_a_model_that_is_cut_short(refused, case, keep):
    case.model.write_bytes(case.model.read_bytes()[:keep])
    assert "corrupt" in refused()


def test_a_model_too_new_for_the_runtime(refused, tmp_path):
    case = models.write(tmp_path, "tanh", ir=10)
    assert "--ort 1.18" in refused("--ort", "1.16.3", subject=case.words)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"xx": X}, "no input 'xx' (is it 'x'?)"),
        ({"x": X[:2]}, "shape [2, 8], not [4, 8]"),
        ({"x": X.ravel()}, "shape [32], not [4, 8]"),
        ({"x": X.astype(np.complex64)}, "type complex64"),
        ({"x": np.array([{}])}, "pickled"),
        ({}, "'x' is missing"),
    ],
)
def test_inputs_that_do_not_fit(refused, case, arrays, words):
    np.savez(case.inputs, **arrays)
    assert words in refused()


def test_inputs_that_are_missing_or_no_npz(refused, case):
    case.inputs.write_text("x = 1")
    assert "no .npz, .npy" in refused()
    case.inputs.unlink()
    assert "no inputs file" in refused()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("--good", "1.99.0"), "Choose one of 1.9.0, 1.10.1"),
        (("--bad", "newest"), "not a version"),
        (("--good", "1.13.1", "--bad", "1.9.0"), "newer than --bad"),
        (("--good", "1.9", "--bad", "1.9.0"), "the same as --bad"),
        (("--ort", "1.16.9"), "has no onnxruntime-directml 1.16.9"),
        (("--ort", "1.5"), "too old"),
        (("--source", "nowhere"), "not a folder"),
        (("--source", "."), "holds no release"),
        (("--dll", "absent.dll"), "no such file"),
        (("--python", "absent.exe"), "no such file"),
        (("--dir", "."), "no onnxruntime.dll"),
        (("--atol", "nan"), "out of range"),
        (("--timeout", "0"), "seconds above 0"),
    ],
)
def test_wrong_flags(refused, words, said):
    assert said in refused(*words)


def test_a_dead_feed(refused, dead_feed):
    said = refused("--source", dead_feed.replace("//", "//me:secret@"), code=3)
    assert "can't be reached" in said
    assert "secret" not in said


def test_offline_with_an_empty_cache(refused):
    assert "without --offline" in refused("--offline", code=3)


def test_a_cache_that_cannot_be_written(refused):
    Path("file").touch()
    assert "--cache" in refused("--cache", "file/cache", code=3)


def test_a_model_whose_only_output_stays_random(machine, call, tmp_path):
    text = "(float[4] x) => (float[4] y) { [dice] y = RandomUniformLike(x) }"
    case = models.save(tmp_path, "dice", *models.build(text, opset=9))
    done = call("run", *case.words, "--source", machine.feed)
    assert (done.exit_code, machine.trials) == (2, [])
    assert "RandomUniformLike node 'dice'" in done.stderr
