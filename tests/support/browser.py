"""A Chromium for the tests: the one on PATH, installed if need be, or Edge on Windows."""

import os
import shutil
import subprocess
import sys


def launch(playwright):
    if sys.platform == "win32":
        return playwright.chromium.launch(channel="msedge")
    if not _on_path():
        apt = [
            *(["sudo"] if os.geteuid() else []),
            "env",
            "DEBIAN_FRONTEND=noninteractive",
            "apt-get",
        ]
        subprocess.run([*apt, "-qq", "update"], check=False)
        subprocess.run(
            [*apt, "-qq", "install", "-y", "--no-install-recommends", "chromium"], check=True
        )
    return playwright.chromium.launch(executable_path=_on_path())


def _on_path():
    names = ("chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)
