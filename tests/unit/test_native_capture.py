"""Finding an application's runtime, and reading what the recorder wrote."""

import json
import struct

import numpy as np
import pytest

from dmlbisect._application.capture.collect import collect
from dmlbisect._application.capture.native.application import find_application
from dmlbisect._env.sandbox.installed import find_installed
from dmlbisect._util import InputError, files

from ..support import models
from ..support.dlls import ARM64, stand_in


def record(*fields):
    parts = [struct.pack("<q", f) if isinstance(f, int) else f for f in fields]
    parts = [part.encode() if isinstance(part, str) else part for part in parts]
    return b"".join(struct.pack("<q", len(part)) + part for part in parts) + struct.pack("<q", -1)


def feed(x, on_gpu=0, kind=1):
    data = b"" if on_gpu else x.tobytes()
    tensor = record("input", "x", kind, np.array(x.shape, np.int64).tobytes(), 64, on_gpu, data)
    return tensor + record("feed", 1, 0, 1)


def collected(tmp_path, *records):
    model = models.write(tmp_path, "batched").model.read_bytes()
    start = [record("version", "1.22.0"), record("free_dims", 8, "N", 2), record("clone", 8, 16)]
    start += [record("release", 8), record("provider", 16, "DML", "device_id", "1")]
    start += [record("session", 1, 16, "", 77, model)]
    files.write(tmp_path / "got/.recording/1.calls", b"".join([*start, *records]))
    files.write(tmp_path / "got/.recording/limit", b"100000")
    files.write(tmp_path / "got/.recording/environment", b"")
    collect(tmp_path / "got")
    return json.loads((tmp_path / "got/from-bytes.session.json").read_text())


def test_a_journal_is_read_up_to_where_a_crash_tore_it(tmp_path):
    first, refused, torn = (np.eye(rows, 4, dtype="f") for rows in (2, 3, 5))
    later = feed(refused), record("refused", 1), record("overlap", 1, 3, 2), feed(torn)[:-70]
    about = collected(tmp_path, feed(first), *later)
    assert (about["free_dims"], about["adapter"], about["onnxruntime"]) == ({"N": 2}, 1, "1.22.0")
    assert (about["inputs"], about["threads"], about["sessions"]) == (
        ["from-bytes.npz"],
        3,
        "shared",
    )
    np.testing.assert_array_equal(np.load(tmp_path / "got/from-bytes.npz")["x"], first)


@pytest.mark.parametrize(
    ("how", "why"), [({"on_gpu": 1}, "in the GPU's memory"), ({"kind": 8}, "no tensor of numbers")]
)
def test_an_input_that_could_not_be_read_is_named(tmp_path, how, why):
    about = collected(tmp_path, feed(np.eye(2, 4, dtype="f"), **how))
    assert (about["inputs"], f"its input 'x' is {why}" in about["notes"][0]) == ([], True)


def test_electrons_runtime_is_found_and_that_for_arm_is_passed_over(tmp_path):
    folder = (
        tmp_path / "resources/app.asar.unpacked/node_modules/onnxruntime-node/bin/napi-v6/win32"
    )
    files.write(folder / "arm64/onnxruntime.dll", stand_in("1.22.0", "onnxruntime.dll", ARM64))
    files.write(folder / "x64/onnxruntime.dll", stand_in("1.22.0", "onnxruntime.dll"))
    files.write(folder / "x64/DirectML.dll", stand_in("1.15.4"))
    found = find_installed(None, tmp_path, tmp_path)
    assert (found.library.parent, found.dll.parent) == (folder / "x64", folder / "x64")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"MZ onnxruntime CPUExecutionProvider", "statically.*\n.*load-dynamic"), (b"MZ", "--dir")],
)
def test_a_program_with_no_dll_to_replace_is_told_what_to_do(tmp_path, content, cause):
    files.write(program := tmp_path / "app" / "app.exe", content)
    with pytest.raises(InputError, match=cause):
        find_application(str(program), None)
