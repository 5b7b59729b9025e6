"""A Chromium for the tests: the one on PATH, installed if need be, or Edge on Windows."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock


def launch(playwright):
    if sys.platform == "win32":
        return playwright.chromium.launch(channel="msedge")
    with FileLock(Path(tempfile.gettempdir(), f"dmlbisect-chromium-{os.geteuid()}.lock")):
        if not _on_path():  # Only one of the tests' processes can use apt at a time.
            sudo = ["sudo"] if os.geteuid() else []
            apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
            subprocess.run([*apt, "update"], check=False)
            subprocess.run(
                [*apt, "install", "-y", "--no-install-recommends", "chromium"], check=True
            )
    return playwright.chromium.launch(executable_path=_on_path())


def _on_path():
    names = ("chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)
