"""What users do with an answer: pin the good DLL, and send repro.py upstream."""

import zipfile

import pytest

from dmlbisect._env.pe import code_digest
from dmlbisect._util import files
from dmlbisect._util.version import Version

from ..support import models
from ..support.dlls import without_device
from .environment import Environment

# The user's program. It knows nothing of dmlbisect.
PROGRAM = """
import sys, numpy, onnxruntime
(x,) = numpy.load(sys.argv[2]).values()
def infer(provider):
    session = onnxruntime.InferenceSession(sys.argv[1], providers=[provider])
    return session.get_providers()[0], session.run(None, {session.get_inputs()[0].name: x})[0]
(name, gpu), (_, cpu) = infer(("DmlExecutionProvider", {"device_id": "0"})), infer("CPUExecutionProvider")
print(name, "is right" if numpy.allclose(gpu, cpu, atol=1e-4) else "is wrong")
"""  # noqa: E501


@pytest.fixture
def mine(space, tmp_path):
    return Environment(space, tmp_path / "mine")


@pytest.fixture(scope="module")
def glu(tool, feed, tmp_path_factory):
    """The case, with hostile names, and its run folder."""
    folder = tmp_path_factory.mktemp("glu")
    case = models.save(
        folder, "glu", *models.renamed(*models.build(models.TEXTS["glu"]), models.HOSTILE)
    )
    ends = ("--good", "1.12.1", "--bad", "1.13.1")
    return case, tool("run", *case.words, "--source", feed, *ends, "--out", folder / "run")[
        "run_dir"
    ]


def unzipped(tool, run_dir, folder, *words):
    zipfile.ZipFile(tool("report", run_dir, "--out", folder, *words)["zip"]).extractall(folder)
    return folder / "repro.py"


def test_a_pin_from_wrong_outputs_to_right_ones_and_back(tool, glu, mine, tmp_path):
    (case, run_dir), there = glu, ("--python", mine.python)
    (tmp_path / "program.py").write_text(PROGRAM)
    original = files.digest(mine.dll)
    assert "DmlExecutionProvider is wrong" in mine.run(tmp_path / "program.py", *case)[1]

    pinned = tool("pin", run_dir, *there)
    assert (pinned["version"], pinned["proof"]["onnxruntime"]) == ("1.12.1", "1.24.4")
    assert 'onnxruntime-directml==1.16.3 "numpy<2"' in pinned["recipes"]["pip"]
    assert "DmlExecutionProvider is right" in mine.run(tmp_path / "program.py", *case)[1]
    assert tool("pin", "--check", *there)["ok"]

    mine.install("1.24.4")
    assert tool("pin", "--check", *there, code=1)["found"].startswith("DirectML 1.15.4")
    tool("pin", "--from", "dmlbisect-pin.json", *there)
    assert files.digest(mine.dll) == pinned["sha256"]
    tool("unpin", *there)
    assert files.digest(mine.dll) == original


def test_a_dll_that_makes_no_device_is_rolled_back(tool, dlls, mine, tmp_path):
    original = files.digest(mine.dll)
    (tmp_path / "no.dll").write_bytes(without_device(dlls["1.12.1"].read_bytes()))
    tool.text("pin", "1.12.1", "--dll", "no.dll", "--python", mine.python, code=1)
    assert ("887A0004" in tool.said, files.digest(mine.dll)) == (True, original)


def test_copies_that_were_signed_apart_are_one_dll(space, dlls):
    other = space.sandboxes.get(Version.parse("1.23.0")).own_dll
    assert files.digest(other) != files.digest(dlls["1.15.4"])
    assert code_digest(other) == code_digest(dlls["1.15.4"]) != code_digest(dlls["1.15.2"])


def test_repro_exits_1_on_the_first_bad_dll_and_0_on_the_last_good(tool, glu, dlls, mine, tmp_path):
    case, run_dir = glu
    shared = unzipped(tool, run_dir, tmp_path / "shared", "--include-model")
    code, said = mine.run(shared, "--dll", dlls["1.13.1"])
    assert (code, "Loaded DirectML 1.13.1" in said, "wrong: output" in said) == (1, True, True), (
        said
    )

    private = unzipped(tool, run_dir, tmp_path / "private")
    given = ("--model", case.model, "--inputs", case.inputs)
    code, said = mine.run(private, *given, "--dll", dlls["1.12.1"])
    assert (code, "Loaded DirectML 1.12.1" in said) == (0, True), said

    (tmp_path / "no.dll").write_bytes(without_device(dlls["1.12.1"].read_bytes()))
    assert mine.run(shared, "--dll", tmp_path / "no.dll")[0] == 125


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "words", "codes"),
    [
        ("conv_transpose", ("--good", "1.10.1", "--bad", "1.12.0"), {"1.10.1": 0, "1.12.0": 1}),
        ("trailing_identity", ("--bad", "1.9.0"), {"1.9.0": 1, "1.9.1": 0}),
        ("half", ("--good", "1.15.2"), {"1.15.4": 0}),
        ("every_type", ("--good", "1.15.2"), {"1.15.4": 0}),
        ("cpu_only", ("--good", "1.15.2"), {"1.15.4": 125}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_repro_of_other_cases(tool, feed, dlls, mine, tmp_path, name, words, codes):
    case = models.write(tmp_path, name)
    tool("run", *case.words, "--source", feed, *words, "--out", "run", code=int(name == "cpu_only"))
    script = unzipped(tool, "run", tmp_path / "shared", "--include-model")
    assert {release: mine.run(script, "--dll", dlls[release])[0] for release in codes} == codes


@pytest.mark.full
def test_a_pin_that_needs_an_older_runtime(tool, feed, mine, tmp_path):
    there, original = ("--python", mine.python), files.digest(mine.dll)
    case = models.write(tmp_path, "scaled_glu")
    result = tool("run", *case.words, "--source", feed, "--good", "1.12.1", *there)
    tool.text("pin", result["run_dir"], *there, code=1)
    assert ("==1.16.3" in tool.said, files.digest(mine.dll)) == (True, original)
    mine.install("1.16.3")
    assert tool("pin", result["run_dir"], *there)["proof"]["onnxruntime"] == "1.16.3"
