"""Each way in which a trial could match the CPU, or fail, and say nothing of the DLL."""

import shutil

import pytest

from dmlbisect._env.cache.cache import Cache
from dmlbisect._env.sandbox.seal import seal
from dmlbisect._util import files
from dmlbisect._util.version import Version

from ..support import models
from ..support.dlls import unloadable, without_device
from .conftest import in_full

# onnxruntime loads the DLL at import up to 1.20, and with the first session from 1.21.
both_ways_of_loading = pytest.mark.parametrize("ort", ["1.24.4", *in_full("1.16.3")])


@pytest.fixture
def untestable(tool, tmp_path):
    def reason(name, *words, **options):
        trial = tool("check", *models.write(tmp_path, name).words, *words, code=125, **options)
        assert trial["verdict"] == "untestable"
        return trial["reason"]

    return reason


@pytest.fixture
def altered(dlls, tmp_path):
    def altered(change):
        (tmp_path / "altered.dll").write_bytes(change(dlls["1.13.1"].read_bytes()))
        return "--dll", tmp_path / "altered.dll"

    return altered


@both_ways_of_loading
def test_silent_fallback_to_the_cpu(untestable, altered, ort):
    assert "887A0004" in untestable("glu", *altered(without_device), "--ort", ort)


def test_no_node_on_directml(untestable):
    assert "no node ran on DirectML" in untestable("cpu_only")


def test_nodes_on_the_cpu_are_counted_and_named(tool, tmp_path):
    trial = tool("check", *models.write(tmp_path, "partly_cpu").words)
    assert (trial["verdict"], trial["provider_nodes"], trial["cpu_nodes"]) == ("good", 1, 1)
    assert any("(Det)" in note for note in trial["notes"])


def test_a_truncated_dll(untestable, altered):
    assert "truncated" in untestable("glu", *altered(lambda dll: dll[: len(dll) // 2]))


@both_ways_of_loading
def test_a_dll_that_does_not_load(untestable, altered, ort):
    reason = untestable("glu", *altered(unloadable), "--ort", ort)
    assert any(sign in reason for sign in ("did not load", "made no device", "another DirectML"))


@both_ways_of_loading
def test_another_dll_in_the_process(untestable, space, dlls, tmp_path, ort):
    """The good 1.12.1 gets in first, as through an overlay or a plug-in."""
    cache = Cache.at(tmp_path / "own")
    box = cache.home / "sandboxes" / ort
    original = space.sandboxes.get(Version.parse(ort)).folder
    shutil.copytree(original, box, copy_function=files.link_or_copy)
    start = box / "Lib/site-packages/onnxruntime/__init__.py"
    preload = f"\nimport ctypes; ctypes.WinDLL({space.host.path(dlls['1.12.1'])!r})\n".encode()
    head, mark, rest = start.read_bytes().partition(b"\n__version__")
    files.write(start, head + preload + mark + rest)
    seal(box)  # or the change would be noticed, and undone
    reason = untestable("glu", "--dll", dlls["1.13.1"], "--ort", ort, cache=cache.root)
    assert "another DirectML.dll was loaded (1.12.1" in reason
