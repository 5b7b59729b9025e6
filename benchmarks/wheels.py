"""Unpacks wheels into the cache, for the models and the architectures that they hold."""

import sys
from pathlib import Path

from dmlbisect._env.places import Places
from dmlbisect._env.workspace import open_workspace
from dmlbisect._util.progress import Progress

from . import CACHE


def unpacked(requirement: str) -> Path:
    """Return the folder that holds the wheel's files. What it depends on is not installed."""
    if not (site := CACHE / "published" / requirement).is_dir():
        words = "pip", "install", "--no-deps", "--python", sys.executable, "--target"
        with open_workspace(Places(cache=CACHE), Progress()) as space:
            space.uv.run(*words, site, requirement, what=requirement)
    return site
