"""Windows' software device. Under Wine, a bridge lists its one device as that too."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from dmlbisect._util import files

from ..support import models
from .clients import client_application
from .customer import Customer
from .faulty import FaultyHost


@pytest.fixture(scope="module", autouse=True)
def host(space, worker_id):
    if sys.platform == "win32":
        yield None
        return
    files.remove(folder := space.host.setup.folder.with_name(f"warp-{worker_id}"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DMLBISECT_WINE", str(FaultyHost(space, folder, second="WARP").folder))
        yield folder
    files.remove(folder)


def test_the_worker_makes_its_own_device(tool, tmp_path):
    case = models.write(tmp_path, "glu")
    trial = tool("check", *case.words, "--adapter", "warp", code=1)
    assert (trial["verdict"], "WARP, given by" in tool.said) == ("wrong", True)


@pytest.mark.full
def test_the_demo_and_a_second_opinion(tool, tmp_path):
    ends = "--good", "1.12.1", "--bad", "1.13.1"
    assert tool("demo", "--adapter", "warp", *ends)["conclusion"] == "regression"
    notes = tool("check", *models.write(tmp_path, "glu").words, code=1)["notes"]
    has_gpu = "lists no GPU" not in tool.said
    assert any("no driver will cure it" in note for note in notes) == has_gpu


@pytest.mark.full
def test_a_native_program_is_recorded_and_cured(tool, space, tmp_path):
    app = client_application(space, tmp_path / "app")
    found = tool("fix", "--json", "--", app / "client.exe", "software", "app/glu.onnx")
    assert (found["application"]["verdict_before"], found["cured"]) == ("wrong", True)
    assert "WARP, given by" in tool.said


@pytest.mark.full
def test_a_kit_runs_there_and_says_cpu(tool, host, tmp_path):
    words = *models.write(tmp_path, "tanh").words, "--adapter", "warp", "--out", "kit.zip"
    kit = tool("kit", *words)["zip"]
    if host:
        (customer := Customer(host, tmp_path / "customer").unzip(kit)).double_click("--quiet")
        folder = customer.folder
    else:
        zipfile.ZipFile(kit).extractall(folder := Path("kit").absolute())
        subprocess.run([folder / "check.cmd", "--quiet"], check=True)
    assert json.loads((folder / "gpu-policy.json").read_text())["default"]["use"] == "cpu"
