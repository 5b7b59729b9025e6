"""What `capture` costs a program: for a model with small tensors, and for a video."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import onnx
import psutil

from dmlbisect._env.places import Places
from dmlbisect._env.workspace import open_workspace
from dmlbisect._util import files
from dmlbisect._util.progress import Progress
from tests.real.clients import client_application
from tests.real.environment import Environment
from tests.support import models

from . import CACHE
from .rows import Row

_ROUNDS, _LAYERS, _GIGABYTES, _GOAL = 2, 110, 1, 1.1
# Two processes differ by more than the recorder costs, so one takes turns with and without it.
_SCRIPT = """
import inspect, sys, time, numpy as np, onnxruntime as ort
session = ort.InferenceSession(sys.argv[1], providers=[("DmlExecutionProvider", {"device_id": 0})])
x, recorded = np.random.rand(*session.get_inputs()[0].shape).astype("f"), type(session).run
times = {recorded: 0, inspect.unwrap(recorded): 0}
inspect.unwrap(recorded)(session, None, {"x": x})
for n in range(1000):
    x.flat[0] = n / 1000
    for run in times:
        started = time.perf_counter()
        run(session, None, {"x": x})
        times[run] += time.perf_counter() - started
print(*times.values())
"""
_FILTER = """(float[1, 3, 360, 640] x) => (float[1, 3, 360, 640] y) <int64[4] s = {3, 3, 3, 3}> {
    w = ConstantOfShape <value = float[1] {0.03}> (s)  y = Conv <pads = [1, 1, 1, 1]> (x, w) }"""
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


@dataclass(frozen=True)
class Watched:
    printed: list[float]
    disk: int  # the most that the recording took
    memory: int  # the most that dmlbisect's own process took


def recording(folder: Path) -> Iterator[Row]:
    with open_workspace(Places(cache=CACHE), Progress()) as space:
        app = client_application(space, folder / "app")
        python = Environment(space, folder / "python").python
    steps = " ".join(f"s{n} = Softmax(t{n})  t{n + 1} = Add(s{n}, x)" for n in range(_LAYERS))
    ends = "(float[1, 8, 16] x) => (float[1, 8, 16] y)"
    layers = f"{ends} {{ t0 = Neg(x)  {steps}  y = Neg(t{_LAYERS}) }}"
    onnx.save(models.parsed(layers), app / "layers.onnx")
    onnx.save(models.parsed(_FILTER), app / "filter.onnx")
    (app / "timed.py").write_text(_SCRIPT)
    capture = "-m", "dmlbisect", "capture", "--out", "../got", "--max-size", _GIGABYTES, "--"

    client = app / "client.exe", "time", "layers.onnx"
    commands = (*capture, *client), ("-c", _PLAIN, *client)
    rounds = [[_watched(app, *each).printed[0] / 1000 for each in commands] for _ in range(_ROUNDS)]
    recorded, plain = (min(each) for each in zip(*rounds, strict=True))
    yield Row(
        "One run of a model with small tensors, from C", recorded, plain, "ms", "without", _GOAL
    )
    recorded, plain = _watched(app, *capture, python, "timed.py", "layers.onnx").printed
    yield Row("The same from Python", recorded, plain, "ms", "without", _GOAL)

    video = _watched(app, *capture, python, "timed.py", "filter.onnx")
    yield Row(
        "A thousand frames of video", video.printed[0], video.printed[1], "s", "without", _GOAL
    )
    for what, size in (("disk space", video.disk), ("memory in dmlbisect", video.memory)):
        yield Row(f"Its {what}, at most", size / 1e6, _GIGABYTES * 1000, "MB", "as --max-size", 1)


def _watched(app: Path, *words: object) -> Watched:
    command, env = [sys.executable, *map(str, words)], {**os.environ, "DMLBISECT_CACHE": str(CACHE)}
    pipes = subprocess.PIPE, subprocess.DEVNULL
    process = subprocess.Popen(command, cwd=app, env=env, stdout=pipes[0], stderr=pipes[1])
    disk = memory = 0
    while process.poll() is None:
        with suppress(OSError, psutil.Error):
            disk = max(disk, files.disk_use(app.parent / "got"))
            memory = max(memory, psutil.Process(process.pid).memory_info().rss)
        time.sleep(0.2)
    files.remove(app.parent / "got")
    return Watched([*map(float, process.communicate()[0].split())], disk, memory)
