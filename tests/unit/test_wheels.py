"""The real uv, against a package index of tiny wheels in a folder."""

import base64
import hashlib
import io
import os
import sys
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from dmlbisect._env import uv as uv_module
from dmlbisect._env import windows_python
from dmlbisect._env.cache.cache import Cache
from dmlbisect._env.cache.dlls import Dll, DllStore
from dmlbisect._env.host.native import NativeHost
from dmlbisect._env.host.wine import setup, tools
from dmlbisect._env.providers import CPU
from dmlbisect._env.sandbox import msvcp
from dmlbisect._env.sandbox.sandbox import Sandboxes
from dmlbisect._env.sources.http import Http
from dmlbisect._env.sources.wheels import Wheels
from dmlbisect._env.uv import WHEEL, NotOnIndex, Uv
from dmlbisect._util import files
from dmlbisect._util.errors import MachineError
from dmlbisect._util.progress import Progress
from dmlbisect._util.version import Version

from ..support.dlls import stand_in
from ..support.feed import serve

PYD = "onnxruntime/capi/state.pyd"
V = Version.parse


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Make an empty index the only one that uv knows, and return a function that adds to it."""
    for name in [name for name in os.environ if name.startswith("UV_")]:
        monkeypatch.delenv(name)
    (index := tmp_path / "index").mkdir()
    settings = {"UV_DEFAULT_INDEX": index.as_uri(), "UV_NO_CONFIG": "1"}
    monkeypatch.setattr(uv_module, "index_environment", lambda: settings)

    def add(version, package=WHEEL, python="py3", content=None, yanked=False):
        stem = f"{package.replace('-', '_')}-{version}"
        members = {
            **({PYD: f"{version} {python}"} if content is None else content),
            f"{stem}.dist-info/METADATA": (
                f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n"
            ),
            f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        }
        record = f"{stem}.dist-info/RECORD"
        rows = [f"{name},sha256={_hash(text)},{len(text)}\n" for name, text in members.items()]
        members[record] = "".join(rows) + f"{record},,\n"
        (folder := index / package).mkdir(exist_ok=True)
        file = f"{stem}-{python}-none-any.whl"
        with zipfile.ZipFile(folder / file, "w") as wheel:
            for name, text in members.items():
                wheel.writestr(name, text)
        with (folder / "index.html").open("a") as page:
            page.write(f'<a href="{file}"{" data-yanked" * yanked}>{file}</a>\n')

    add("1.26.4", "numpy", content={})
    return add


def _hash(text):
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")


@pytest.fixture
def uv(tmp_path):
    return Uv(tmp_path / "uv", tmp_path, offline=False)


def sandboxes(uv, python=11):
    host = SimpleNamespace(own_python=lambda minors: (python, Path("python.exe")))
    return Sandboxes(Cache.at(), uv, host, Progress())


def listed(uv, requirement):
    return " ".join(map(str, uv.every(requirement, 11)))


def test_a_post_release_is_listed_once_as_its_release(publish, uv):
    for version in ("1.22.0+ours", "1.23.0", "1.23.0.post1", "1.24.4.post1", "1.24.4.post2"):
        publish(version)
    assert listed(uv, ">=1.12") == "1.24.4 1.23.0 1.22.0"
    assert listed(uv, ">=1.23.0,<=1.24.4") == "1.24.4 1.23.0"
    assert listed(uv, ">=1.12,<=1.24.3") == "1.23.0 1.22.0"
    assert uv.newest("==1.24.4", 11) == uv.newest("==1.24.*", 11) == V("1.24.4")
    assert uv.newest("==1.24.0", 11) is None


@pytest.mark.parametrize("setting", ["allow", "if-necessary"])
def test_pre_releases_are_not_chosen_and_hide_nothing(publish, uv, monkeypatch, setting):
    monkeypatch.setenv("UV_PRERELEASE", setting)
    publish("1.25.0rc1")
    assert uv.newest(">=1.12", 11) is None
    for version in ("1.23.0", "1.24.0.dev1", "1.24.4"):
        publish(version)
    assert listed(uv, ">=1.12") == "1.24.4 1.23.0"
    with pytest.raises(NotOnIndex):
        uv.unpack([f"{WHEEL}==1.25.0"], 11, uv.scratch / "site")


def test_a_post_release_is_installed_only_where_the_release_is_missing(publish, uv):
    for version in ("1.23.0", "1.23.0.post1", "1.24.4.post1", "1.24.4.1", "1.24.5"):
        publish(version)
    assert (sandboxes(uv).get(V("1.24.4")).site / PYD).read_text() == "1.24.4.post1 py3"
    assert (sandboxes(uv).get(V("1.23.0")).site / PYD).read_text() == "1.23.0 py3"


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="uv would download another Python")
def test_a_post_release_is_installed_into_a_venv(publish, tmp_path):
    publish("1.23.0.post1", CPU.package)
    publish("2.1.0", "numpy", content={})
    uv = Uv(tmp_path / "uv", tmp_path, offline=False, provider=CPU)
    sandbox = Sandboxes(Cache.at(), uv, NativeHost(), Progress()).get(V("1.23.0"))
    assert (sandbox.site / PYD).read_text() == "1.23.0.post1 py3"


def test_a_blocked_download_of_python_is_not_blamed_on_the_index(uv, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_PYTHON_INSTALL_MIRROR", (tmp_path / "empty").as_uri())
    with pytest.raises(MachineError, match="uv downloads Pythons from GitHub") as raised:
        uv.run("venv", "--no-project", "--managed-python", "--python", "3.12", tmp_path / "venv")
    assert "Check the network" not in str(raised.value)


def test_a_yanked_release_can_still_be_named(publish, uv):
    publish("1.23.0", yanked=True)
    assert uv.newest("==1.23.0", 11) == V("1.23.0")


def test_a_swap_follows_a_sandbox_that_is_rebuilt_for_another_python(publish, uv, tmp_path):
    publish("1.23.0", python="cp310")
    publish("1.23.0", python="cp311")
    (file := tmp_path / "DirectML.dll").write_bytes(b"a DLL")
    dll = Dll(V("1.15.4"), files.digest(file), file)

    def swap(python):
        maker = sandboxes(uv, python)
        return maker.swapped(maker.get(V("1.23.0")), dll)

    first = swap(10)
    assert swap(10) == first
    files.remove(Cache.at().home / "sandboxes")
    second = swap(11)
    assert (first / PYD).read_text() == "1.23.0 cp310"
    assert (second / PYD).read_text() == "1.23.0 cp311"
    assert len(second.name) == len("1.23.0-") + 16


RATTLER = """
import os, pathlib
Gateway = Subdir = lambda *given, **named: None

async def solve(channels, specs, gateway, platforms):
    if specs == [os.environ.get("MISSING")]:
        raise RuntimeError("nothing provides it")
    return specs

async def install(records, target, cache_dir, platform, show_progress):
    pathlib.Path(target, "python.exe").write_text(records[0])
"""


@pytest.fixture
def installer(tmp_path, monkeypatch):
    """Return the installer of a Wine host that lacks only its Windows Pythons."""
    if sys.platform != "linux":
        pytest.skip("the Wine host is for Linux")
    monkeypatch.setattr(tools, "missing_packages", lambda *programs: [])
    monkeypatch.setattr(tools, "check_namespaces", lambda: None)
    found = setup.Installer(tmp_path / "host", Progress())
    found.root.mkdir(parents=True)
    found.prefix.mkdir()
    return found


def folders(installer):
    return " ".join(sorted(path.name for path in installer.folder.iterdir() if path.is_dir()))


def test_rattler_is_fetched_once_for_both_pythons_and_removed(publish, installer, monkeypatch):
    publish("0.30.1", "py-rattler", content={"rattler.py": RATTLER})
    publish("0.31.0", "py-rattler", content={"rattler.py": "raise ImportError"})
    fetches, fetch = [], windows_python._fetch_rattler
    monkeypatch.setattr(
        windows_python, "_fetch_rattler", lambda target: fetches.append(fetch(target))
    )
    installer.install()
    assert [installer.python(m).read_text() for m in (10, 11)] == ["python=3.10", "python=3.11"]
    assert (len(fetches), folders(installer)) == (1, "prefix python3.10 python3.11 root")


def test_a_failed_download_is_named_and_finished_steps_are_kept(publish, installer, monkeypatch):
    with pytest.raises(MachineError, match=r"could not get py-rattler.*\n.*package index"):
        installer.install()
    publish("0.30.1", "py-rattler", content={"rattler.py": RATTLER})
    monkeypatch.setenv("MISSING", "python=3.10")
    said = r"Python 3.10 could not be fetched from conda-forge: nothing provides it\n"
    with pytest.raises(MachineError, match=said):
        installer.install()
    assert folders(installer) == "prefix python3.11 root"


@pytest.mark.parametrize("ranges", [True, False])
def test_the_dll_of_another_wheel_is_read_alone_where_the_index_allows(uv, monkeypatch, ranges):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as wheel:
        wheel.writestr("tensorflow_core/python/DirectML.Debug.0123abcd89.dll", stand_in("9.9.9"))
        wheel.writestr("tensorflow_core/python/DirectML.0123abcd89.dll", stand_in("1.8.2"))
        wheel.writestr("tensorflow_core/python/large.pyd", bytes(2_000_000))
    with serve({"1": content.getvalue()}, ranges=ranges) as feed:
        url = feed.url.replace("/v3/index.json", feed.package_path("1"))
        monkeypatch.setattr(Uv, "newest", lambda *_: None)
        monkeypatch.setattr(Uv, "locate", lambda uv, wanted, _: url * ("1.15.7" in wanted))
        (offer,) = Wheels(uv, Http(Progress()), DllStore(Cache.at()), Progress()).offers()
        dll = offer.fetch(uv.scratch).dll
    assert (offer.version, dll.read_bytes()) == (V("1.8.2"), stand_in("1.8.2"))
    assert (feed.sent < 500_000) == ranges


def test_a_python_with_an_old_visual_cpp_library_is_passed_over(uv, publish, monkeypatch, tmp_path):
    publish("1.24.4", content={"onnxruntime/capi/state.pyd": ""})
    (tmp_path / "msvcp140.dll").write_bytes(stand_in("14.27.29016", "msvcp140.dll"))
    monkeypatch.setattr(msvcp, "home_of", lambda venv: tmp_path)
    said = []
    boxes = Sandboxes(Cache.at(), replace(uv, offline=True), NativeHost(), Progress(said.append))
    monkeypatch.setattr(boxes, "_python_request", lambda _: (sys.executable, "cpython-3.11"))
    with pytest.raises(MachineError, match=r"(?s)a Python for .*14.27.29016.*not from the package"):
        boxes.get(V("1.24.4"))
    assert "Going on with a Python of uv's" in said[-1]
