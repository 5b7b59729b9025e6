"""Microsoft's own DLLs, on this machine's host. Nothing here skips for want of them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from dmlbisect._env.cache.cache import Cache
from dmlbisect._env.host.choice import host_folder
from dmlbisect._env.places import Places
from dmlbisect._env.releases import find_releases
from dmlbisect._env.sources.wheels import OTHER_WHEELS
from dmlbisect._env.workspace import open_workspace
from dmlbisect._util import files
from dmlbisect._util.progress import Progress

from ..support.commands import check_commands
from ..support.dlls import write_feed
from .faulty import FaultyHost

CHECKOUT = Path(__file__).parents[2]
CACHE = CHECKOUT / "cache"


def in_full(*values):
    """Parameters that only .ci/full runs."""
    return [pytest.param(value, marks=pytest.mark.full) for value in values]


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.real)


@pytest.fixture(scope="session", autouse=True)
def one_host():
    """Every cache of these tests shares one Wine host: the user's if it is there."""
    theirs, ours = host_folder(Cache.at().home), host_folder(Cache.at(CACHE).home)
    folder = os.environ.get("DMLBISECT_WINE") or (theirs if theirs.is_dir() else ours)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DMLBISECT_WINE", str(folder))
        yield


@pytest.fixture(scope="session")
def space(one_host):
    with open_workspace(Places(sources=("pypi",), cache=CACHE), Progress(print)) as space:
        assert space.host_facts.build
        yield space


@pytest.fixture(scope="session")
def dlls(space):
    """The path of the DLL of each release that a supported onnxruntime ships."""
    catalog = find_releases(space, None).catalog
    return {str(v): catalog.fetch(v).path for v in catalog.versions if str(v) not in OTHER_WHEELS}


@pytest.fixture(scope="session")
def feed(dlls, tmp_path_factory):
    return write_feed(tmp_path_factory.mktemp("feed"), {v: p.read_bytes() for v, p in dlls.items()})


class Tool:
    """The installed command, in a process of its own."""

    def start(self, *words, cache=CACHE, **options):
        command = [sys.executable, "-m", "dmlbisect", *map(str, words)]
        env = {**os.environ, "DMLBISECT_CACHE": str(cache), "PYTHONUTF8": "1"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen(command, env=env, **pipes, **options)

    def finish(self, process, code=0):
        try:
            out, self.said = process.communicate(timeout=900)
        finally:
            process.kill()
        assert process.returncode == code, out + self.said
        check_commands(out, self.said)
        return out

    def text(self, *words, code=0, **options):
        return self.finish(self.start(*words, **options), code)

    def __call__(self, *words, **options):
        """A program's words come last, so `--json` has to be given before them."""
        flag = [] if "--json" in words else ["--json"]
        return json.loads(self.text(*words, *flag, **options))


@pytest.fixture(scope="session")
def tool(dlls):
    return Tool()


@pytest.fixture(scope="session")
def faulty_host(space, worker_id):
    if sys.platform != "linux":
        pytest.skip("only the Wine host's GPU can be given faults")
    files.remove(folder := space.host.setup.folder.with_name(f"faulty-{worker_id}"))
    yield FaultyHost(space, folder)
    files.remove(folder)


@pytest.fixture
def faulty(faulty_host, monkeypatch):
    """Has the tool run on a bridge that can be given faults, and has none yet."""
    monkeypatch.setenv("DMLBISECT_WINE", str(faulty_host.folder))
    faulty_host.give()
    return faulty_host
