"""What `capture` adds to a warm run, once its feeds are saved."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from dmlbisect._env.places import Places
from dmlbisect._env.workspace import open_workspace
from dmlbisect._util.progress import Progress
from tests.real.clients import client_application
from tests.real.environment import Environment

from . import CACHE
from .rows import Row

_ROUNDS = 9
_SCRIPT = """
import sys, time, numpy as np, onnxruntime as ort
session = ort.InferenceSession(sys.argv[1], providers=[("DmlExecutionProvider", {"device_id": 0})])
feed, times = {"x": np.random.rand(1, 8, 16).astype("f")}, []
for _ in range(1501):
    started = time.perf_counter()
    session.run(None, feed)
    times.append(time.perf_counter() - started)
print(round(1e6 * np.median(times)))
"""
# The same start as that of `capture`, with no recorder.
_PLAIN = """
import sys
from pathlib import Path
from dmlbisect._env.places import Places
from dmlbisect._env.workspace import open_workspace
from dmlbisect._util import Progress
with open_workspace(Places(), Progress()) as space:
    space.host.call(Path(sys.argv[1]), sys.argv[2:], {}, [], Path.cwd())
"""


def recording(folder: Path) -> Iterator[Row]:
    """Time a model of three nodes, on which any cost shows most. Both sides take turns."""
    with open_workspace(Places(cache=CACHE), Progress()) as space:
        app = client_application(space, folder / "app")
        python = Environment(space, folder / "python").python
    (app / "timed.py").write_text(_SCRIPT)

    def timer(*command: object) -> Callable[[], float]:
        words = [sys.executable, *map(str, command)]
        env = {**os.environ, "DMLBISECT_CACHE": str(CACHE)}
        return lambda: float(subprocess.run(words, cwd=app, env=env, capture_output=True).stdout)

    for what, program in (
        ("the C API", (app / "client.exe", "time", "glu.onnx")),
        ("Python", (python, "timed.py", "glu.onnx")),
    ):
        sides = timer("-m", "dmlbisect", "capture", "--", *program), timer("-c", _PLAIN, *program)
        pairs = [[side() for side in sides] for _ in range(_ROUNDS)]
        recorded, plain = (median(each) for each in zip(*pairs, strict=True))
        yield Row(f"A warm run under `capture`, {what}", recorded, plain, "µs", "without", 1.05)
