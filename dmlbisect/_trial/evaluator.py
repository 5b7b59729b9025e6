"""Runs onnx.reference in a process of its own, since it can take very long."""

import json
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from onnx import ModelProto

from .._util.process import ProcessTree
from . import evaluate
from .feeds import Feed

_START_SECONDS, _SECONDS = 10, 10


class Evaluator:
    """Keeps one process for all models, since a start takes longer than most of them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._process: ProcessTree | None = None

    def run(self, model: ModelProto, feeds: Sequence[Feed], folder: Path) -> list[dict[str, Path]]:
        """Return the files of each feed's outputs, or nothing if it fails or takes too long."""
        (folder / evaluate.MODEL).write_bytes(model.SerializeToString())
        inputs = [{name: str(file) for name, file in feed.items()} for feed in feeds]
        (folder / evaluate.FEEDS).write_text(json.dumps(inputs), "utf-8")
        self._evaluate(folder)
        if not (folder / evaluate.OUTPUTS).is_file():
            return []
        runs = json.loads((folder / evaluate.OUTPUTS).read_text("utf-8"))
        return [{name: folder / file for name, file in run.items()} for run in runs]

    def close(self) -> None:
        if self._process:
            self._process.end()
            self._process = None

    def _evaluate(self, folder: Path) -> None:
        deadline = time.monotonic() + _SECONDS + (0 if self._process else _START_SECONDS)
        self._process = self._process or ProcessTree(
            [sys.executable, "-m", evaluate.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=self._folder,
        )
        pipe = self._process.process.stdin
        assert pipe
        with suppress(OSError):
            pipe.write(f"{json.dumps(str(folder))}\n".encode())
            pipe.flush()
        while not (folder / evaluate.DONE).exists():
            if self._process.wait(0.005) is not None or time.monotonic() > deadline:
                self.close()
                return
