"""What `capture` adds to a warm run, once its feeds are saved."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import onnx

from dmlbisect._env.places import Places
from dmlbisect._env.workspace import open_workspace
from dmlbisect._util.progress import Progress
from tests.real.clients import client_application
from tests.real.environment import Environment
from tests.support import models

from . import CACHE
from .rows import Row

_ROUNDS = 9
# Two processes differ by more than the recorder costs, so one takes turns with and without it.
_SCRIPT = """
import inspect, sys, time, numpy as np, onnxruntime as ort
session = ort.InferenceSession(sys.argv[1], providers=[("DmlExecutionProvider", {"device_id": 0})])
feed, recorded = {"x": np.random.rand(1, 8, 16).astype("f")}, type(session).run
times = {recorded: [], inspect.unwrap(recorded): []}
for _ in range(1501):
    for run, own in times.items():
        started = time.perf_counter()
        run(session, None, feed)
        own.append(time.perf_counter() - started)
print(*(1e6 * np.median(own) for own in times.values()))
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
    """Time a small model, and one of three nodes, on which any cost shows most."""
    with open_workspace(Places(cache=CACHE), Progress()) as space:
        app = client_application(space, folder / "app")
        python = Environment(space, folder / "python").python
    layers = " ".join(f"s{n} = Softmax(t{n})  t{n + 1} = Add(s{n}, x)" for n in range(25))
    text = f"(float[1, 8, 16] x) => (float[1, 8, 16] y) {{ t0 = Neg(x)  {layers}  y = Neg(t25) }}"
    onnx.save(models.parsed(text), app / "layers.onnx")
    (app / "timed.py").write_text(_SCRIPT)

    def timed(*command: object) -> list[float]:
        """Keep to one core, since a run takes longer when its threads land on two."""
        words = ["taskset", "-c", "0", sys.executable, *map(str, command)]
        env = {**os.environ, "DMLBISECT_CACHE": str(CACHE)}
        done = subprocess.run(words, cwd=app, env=env, capture_output=True)
        return [*map(float, done.stdout.split())]

    capture = "-m", "dmlbisect", "capture", "--"
    for model, nodes in ("layers.onnx", 52), ("glu.onnx", 3):
        client = app / "client.exe", "time", model
        for api, commands in (
            ("C", [(*capture, *client), ("-c", _PLAIN, *client)]),
            ("Python", [(*capture, python, "timed.py", model)]),
        ):
            pairs = [[time for each in commands for time in timed(*each)] for _ in range(_ROUNDS)]
            recorded, plain = (min(each) for each in zip(*pairs, strict=True))
            what = f"A warm run of {nodes} nodes under `capture`, from {api}"
            yield Row(what, recorded, plain, "µs", "without", 1.05)
