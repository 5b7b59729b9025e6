"""Finding an application's runtime, and reading what the recorder wrote."""

import json

import numpy as np
import pytest

from dmlbisect._application.capture.collect import collect
from dmlbisect._application.capture.native.application import find_application
from dmlbisect._application.capture.writer import record as pieces_of
from dmlbisect._env.sandbox.installed import find_installed
from dmlbisect._util import InputError, files

from ..support import models
from ..support.dlls import ARM64, stand_in


def record(*fields):
    return b"".join(pieces_of(*fields))


def run(place, x, *, session=1, ending=("", 0)):
    tensor = "x", "1", np.array(x.shape, np.int64).tobytes(), x.tobytes()
    start = record("run", session, place, 100 + place, 0, 1, *tensor)
    return start + (record("end", session, place, *ending) if ending else b"")


def collected(tmp_path, calls=(), runs=(), exit_code=0, provider=("device_id", "1")):
    model = models.write(tmp_path, "batched").model.read_bytes()
    start = [
        record("version", "1.22.0", ""),
        record("free_dims", 8, "N", 2),
        record("clone", 8, 16),
    ]
    start += [record("release", 8), record("provider", 16, "DML", *provider)]
    start += [record("session", 1, 10, 16, "", 77, "", 77, model, ""), record("opened", 1, "", "")]
    written = {
        "a-1.calls": b"".join([*start, *calls]),
        "a-1-0.runs": b"".join(runs),
        "limit": b"100000",
        "environment": b"",
        "exit": b"%d" % exit_code,
    }
    for name, content in written.items():
        files.write(tmp_path / "got/.recording" / name, content)
    collect(tmp_path / "got")
    return json.loads((tmp_path / "got/from-bytes.session.json").read_text())


def test_a_journal_is_read_up_to_where_a_crash_tore_it(tmp_path):
    first, refused, torn = (np.eye(rows, 4, dtype="f") for rows in (2, 3, 5))
    runs = run(1, first), run(2, refused, ending=("wrong size", 1)), run(3, torn)[:-120]
    about = collected(tmp_path, [record("overlap", 1, 3, 2)], runs)
    assert (about["free_dims"], about["adapter"], about["onnxruntime"]) == ({"N": 2}, 1, "1.22.0")
    assert (about["inputs"], about["threads"]) == (["from-bytes.npz"], 3)
    assert (about["sessions"], about["recorded"]["failure"]) == ("shared", None)
    np.testing.assert_array_equal(np.load(tmp_path / "got/from-bytes.npz")["x"], first)


@pytest.mark.parametrize(
    ("kind", "why"), [(1, "in memory that can't be read"), (8, "no tensor of numbers")]
)
def test_an_input_that_could_not_be_read_is_named(tmp_path, kind, why):
    about = collected(tmp_path, [record("unreadable", 1, "x", kind)])
    assert (about["inputs"], about["notes"][0]) == ([], f"'x' was not recorded: it is {why}.")


def test_a_provider_that_is_given_no_gpu_takes_the_fastest(tmp_path):
    assert collected(tmp_path, provider=())["adapter"] == "fastest"


@pytest.mark.parametrize(
    ("ending", "exit_code", "failure", "where"),
    [
        (None, 0xC0000005, "crash", "in run 1"),
        (None, 0, None, ""),  # Another thread ended the program.
        (None, 0xC000013A, None, ""),  # Ctrl-C
        (("80070057", 0), 0, "error", "in run 1"),
        (("", 0), 0xC0000005, "crash", "outside any run"),
        (("", 0), 1, None, ""),
    ],
)
def test_how_the_program_failed_is_kept(tmp_path, ending, exit_code, failure, where):
    runs = [run(1, np.eye(2, 4, dtype="f"), ending=ending)]
    recorded = collected(tmp_path, runs=runs, exit_code=exit_code)["recorded"]
    assert (recorded["failure"], recorded["where"]) == (failure, where)


@pytest.mark.parametrize(("others", "released"), [((2,), True), ((2, 3), None)])
def test_a_crash_follows_a_release_only_of_the_newest_session(tmp_path, others, released):
    calls = [record("session", n, 10 + n, 16, "", 77, "", 77, "", "") for n in others]
    calls += [*(record("opened", n, "", "") for n in others), record("closed", 2, 50)]
    runs = [run(1, np.eye(2, 4, dtype="f"), ending=None)]
    assert collected(tmp_path, calls, runs, 0xC0000005)["released"] == released


def test_electrons_runtime_is_found_and_that_for_arm_is_passed_over(tmp_path):
    folder = (
        tmp_path / "resources/app.asar.unpacked/node_modules/onnxruntime-node/bin/napi-v6/win32"
    )
    files.write(folder / "arm64/onnxruntime.dll", stand_in("1.22.0", "onnxruntime.dll", ARM64))
    files.write(folder / "x64/onnxruntime.dll", stand_in("1.22.0", "onnxruntime.dll"))
    files.write(folder / "x64/DirectML.dll", stand_in("1.15.4"))
    found = find_installed(None, tmp_path, tmp_path)
    assert (found.library.parent, found.dll.parent) == (folder / "x64", folder / "x64")


def test_a_program_that_links_its_runtime_is_told_what_to_do(tmp_path):
    files.write(program := tmp_path / "app" / "app.exe", b"MZ onnxruntime CPUExecutionProvider")
    with pytest.raises(InputError, match=r"statically.*\n.*load-dynamic"):
        find_application(str(program), None)


def test_a_program_that_packs_its_runtime_is_not_taken_to_link_it(tmp_path):
    content = b"MZ onnxruntime CPUExecutionProvider OrtGetApiBase"
    files.write(program := tmp_path / "app" / "app.exe", content)
    assert find_application(str(program), None) == (program, program.parent)
