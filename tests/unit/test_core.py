import shlex
import sys
import time
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmlbisect._env import index
from dmlbisect._env.host import choice
from dmlbisect._util import files, paths, text
from dmlbisect._util.errors import InputError, MachineError
from dmlbisect._util.process import is_alive, run_logged
from dmlbisect._util.progress import Progress
from dmlbisect._util.version import Version


@pytest.mark.parametrize(
    "typed", ["1.13", "v1.13", "1.13.0.0", "01.013.0", "1.13.0+241025", " 1.13\n"]
)
def test_versions_are_normalised(typed):
    assert str(Version.parse(typed)) == "1.13.0"


@pytest.mark.parametrize(
    ("wheel", "release"),
    [
        ("1.24.4.post1", "1.24.4"),
        ("1.24.4+ours.2", "1.24.4"),
        ("1.24", "1.24.0"),
        ("1.25.0rc1", "1.25.0-rc1"),
        ("1.25.0.dev7", "1.25.0-dev7"),
        ("1.24.4.dist", "None"),
    ],
)
def test_a_wheels_version_is_the_release_that_it_packages(wheel, release):
    assert str(Version.of_wheel(wheel)) == release


@given(st.lists(st.tuples(*[st.integers(0, 30)] * 4)))
def test_versions_sort_by_number_and_survive_printing(numbers):
    versions = [Version.parse(".".join(map(str, each))) for each in sorted(numbers)]
    assert sorted(set(versions), key=versions.index) == sorted(set(versions))
    assert versions == [Version.parse(str(v)) for v in versions]


@given(st.lists(st.text(st.characters(codec="utf-8")), min_size=1))
def test_a_suggested_command_keeps_its_words(words):
    assert shlex.split(text.command_line(words, windows=False)) == words


def test_a_suggested_command_on_windows_expands_nothing():
    words = [r"C:\a\b.onnx", "a b", "a&b", "$x's"]
    assert text.command_line(words, windows=True) == r"""C:\a\b.onnx "a b" "a&b" '$x''s'"""


def test_other_programs_text_loses_secrets_and_control_codes():
    said = text.one_line("at http://me:p@ss@feed.test/x?sig=1\n\x1b[2J")
    assert said == "at http://feed.test/x ?[2J"
    assert text.without_secrets("https://me:a/b@feed.test/x") == "https://feed.test/x"
    assert text.without_secrets(view := "https://feed.test:80/ours@Local/x") == view


@given(st.text())
def test_any_text_is_a_version_or_none(typed):
    found = Version.find(typed)
    assert found is None or Version.parse(str(found)) == found


@pytest.mark.parametrize(
    ("start", "spelt"), [("C:", "\\\\?\\C:"), ("\\\\host\\share", "\\\\?\\UNC\\host\\share")]
)
def test_a_long_windows_path_gets_its_prefix(start, spelt):
    rest = "\\deep" * 60
    assert paths.extended(f"{start}\\a\\..{rest}") == spelt + rest
    assert paths.extended(spelt + rest) == spelt + rest
    assert paths.extended(f"{start}\\short") == f"{start}\\short"


def test_a_build_that_fails_leaves_nothing_and_is_made_again(tmp_path):
    def fail(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        files.build_once(tmp_path / "made", fail, Progress())
    assert not any(path.is_dir() for path in tmp_path.iterdir())
    files.build_once(tmp_path / "made", lambda folder: (folder / "whole").touch(), Progress())
    assert [path.name for path in (tmp_path / "made").iterdir()] == ["whole"]


FAMILY = """
import subprocess, sys, time
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
print(child.pid, flush=True)
time.sleep(float(sys.argv[1]))
"""


@pytest.mark.parametrize(("sleep", "timeout", "code"), [(600, 3, None), (0, 60, 0)])
def test_no_grandchild_outlives_a_process(tmp_path, sleep, timeout, code):
    log = tmp_path / "log"
    assert run_logged([sys.executable, "-c", FAMILY, str(sleep)], log, timeout) == code
    pid = int(log.read_text())
    for _ in range(100):
        if not (psutil.pid_exists(pid) and is_alive(psutil.Process(pid))):
            return
        time.sleep(0.1)
    pytest.fail("the grandchild still runs")


@pytest.mark.parametrize(("system", "processor"), [("darwin", "arm64"), ("linux", "aarch64")])
def test_another_machine_gets_a_clear_message(monkeypatch, system, processor):
    monkeypatch.setattr(choice.sys, "platform", system)
    monkeypatch.setattr(choice.platform, "machine", lambda: processor)
    with pytest.raises(MachineError, match=f"this is {system} on {processor}"):
        choice.host_for_this_machine(Path(), False, Progress())


@pytest.fixture
def pip_file(tmp_path, monkeypatch):
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_CONFIG_FILE", "PIP_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(index, "_config_folders", lambda program: [tmp_path / program])
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    return tmp_path / "pip.conf"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_pips_index_is_passed_to_uv(pip_file, encoding, end):
    lines = ["# für alle", "[global]", "index_url = 'http://index.test/a%20b'  # ours"]
    pip_file.write_bytes(end.join(lines).encode(encoding))
    assert index.index_environment()["UV_DEFAULT_INDEX"] == "http://index.test/a%20b"


def test_pips_proxy_and_certificate_are_passed_to_uv(pip_file, monkeypatch):
    theirs = ("HTTPS_PROXY", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "UV_SYSTEM_CERTS")
    for name in (*theirs, "https_proxy", "PIP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    pip_file.write_text("[global]\nproxy = http://proxy.test:80\ncert = C:\\our certs\\ca.pem")
    found = index.index_environment()
    assert found["HTTPS_PROXY"] == "http://proxy.test:80"
    assert (found["SSL_CERT_FILE"], found["UV_SYSTEM_CERTS"]) == ("C:\\our certs\\ca.pem", "1")


def test_uvs_own_index_wins_and_a_broken_pip_file_is_named(pip_file, monkeypatch):
    pip_file.write_text("index-url = http://index.test")
    with pytest.raises(InputError, match=r"pip\.conf"):
        index.index_environment()
    pip_file.write_text("[global]\nindex-url = http://index.test")
    monkeypatch.setenv("UV_DEFAULT_INDEX", "http://other.test")
    assert "UV_DEFAULT_INDEX" not in index.index_environment()
