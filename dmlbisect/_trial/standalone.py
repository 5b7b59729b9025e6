"""Makes a script that needs none of the tool's modules."""

import re
from pathlib import Path

from .worker import feeds


def standalone(file: Path) -> str:
    """Return the file's source, with the functions of feeds.py in place of their import."""
    functions = Path(feeds.__file__).read_text("utf-8").partition("from typing import Any\n\n")[2]
    line = re.compile(r"^from \.+_trial\.worker\.feeds import .*\n", re.MULTILINE)
    return line.sub(lambda _: f"{functions}\n", file.read_text("utf-8"), count=1)
