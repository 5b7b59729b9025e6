"""The baseline: `git bisect run` over the releases, as a careful person would script it.

Each step downloads the whole package, copies its DLL into capi, and runs the CPU and DirectML in
a fresh process. The steps call back here, so that the baseline too starts the host only once.
"""

import io
import shutil
import subprocess
import sys
import threading
import zipfile
from collections.abc import Mapping
from contextlib import closing
from multiprocessing.connection import Client, Listener
from pathlib import Path

import requests

from dmlbisect._env.places import Places
from dmlbisect._env.workspace import open_workspace
from dmlbisect._util.progress import Progress
from dmlbisect._util.version import Version
from tests.support import models

_STEP = """
import sys
from multiprocessing.connection import Client
with Client(("127.0.0.1", int(sys.argv[1]))) as parent:
    parent.send_bytes(open("release", "rb").read())
    sys.exit(int(parent.recv_bytes()))
"""


class ByHand:
    """`urls` has the package of each release, oldest first. The oldest is good, the newest bad."""

    def __init__(self, folder: Path, cache: Path, runtime: str, urls: Mapping[str, str]) -> None:
        self._folder, self._places, self._urls = folder, Places(cache=cache), urls
        self.steps = 0
        with open_workspace(self._places, Progress()) as space:
            box = space.sandboxes.get(Version.parse(runtime))
        self._python, self._site = box.python, shutil.copytree(box.site, folder / "site")
        # It prints its exit code, since the host starts afresh after a process that fails.
        script = Path(models.__file__).with_name("gate_script.py").read_text()
        script = script.replace("sys.exit(", "print(")
        (folder / "site" / "test.py").write_text(script)  # beside the packages, so it finds them
        self._git("init", "-q")
        for release in urls:
            (folder / "release").write_text(release)
            self._git("add", "release")
            self._git("commit", "-qm", release)

    def bisect(self, model: Path, inputs: Path) -> str:
        """The first bad release."""
        with open_workspace(self._places, Progress()) as space, Listener(("127.0.0.1", 0)) as steps:
            words = [space.host.path(path) for path in (self._site / "test.py", model, inputs)]
            self._git("bisect", "start", "HEAD", f"HEAD~{len(self._urls) - 1}")

            def run_git() -> None:
                try:
                    self._git("bisect", "run", sys.executable, "-c", _STEP, str(steps.address[1]))
                finally:
                    with Client(steps.address) as end:
                        end.send_bytes(b"")

            threading.Thread(target=run_git).start()
            while True:
                with closing(steps.accept()) as step:
                    if not (release := step.recv_bytes().decode()):
                        return self._git("log", "-1", "--format=%s", "refs/bisect/bad").strip()
                    self._swap(release)
                    space.host.spawn(self._python, words, log := self._folder / "log").wait(600)
                    step.send_bytes(log.read_text(errors="replace").split()[-1].encode())

    def _swap(self, release: str) -> None:
        self.steps += 1
        package = zipfile.ZipFile(io.BytesIO(requests.get(self._urls[release], timeout=60).content))
        dll = package.read("bin/x64-win/DirectML.dll")
        (self._site / "onnxruntime" / "capi" / "DirectML.dll").write_bytes(dll)

    def _git(self, *words: str) -> str:
        who = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
        return subprocess.check_output(["git", *who, *words], cwd=self._folder, text=True)
