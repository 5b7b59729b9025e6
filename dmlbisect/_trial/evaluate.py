"""Evaluates models with onnx.reference. Each line of its input names the folder of one."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx

MODEL, FEEDS, OUTPUTS, DONE = "model.onnx", "feeds.json", "outputs.json", "done"
# onnx.reference gives Softmax, BatchNormalization and RoiAlign of older opsets another meaning.
_OLDEST_OPSET = 16


def evaluate_in(folder: Path) -> None:
    """Write the outputs, or none if onnx.reference fails, which it does in any number of ways."""
    with suppress(Exception), np.errstate(all="ignore"):
        runs = _runs(folder)
        (folder / OUTPUTS).write_text(json.dumps(runs), "utf-8")
    (folder / DONE).touch()


def _runs(folder: Path) -> list[dict[str, str]]:
    from onnx.reference import ReferenceEvaluator  # It takes long to import.

    model = onnx.load(folder / MODEL)
    if any(o.domain in ("", "ai.onnx") and o.version < _OLDEST_OPSET for o in model.opset_import):
        model = onnx.version_converter.convert_version(model, _OLDEST_OPSET)
    session, runs = ReferenceEvaluator(model), list[dict[str, str]]()
    for feed in json.loads((folder / FEEDS).read_text("utf-8")):
        values = session.run(None, {name: np.load(file) for name, file in feed.items()})
        run: dict[str, str] = {}
        for name, value in zip(session.output_names, values, strict=True):
            if not isinstance(value, list) and np.asarray(value).dtype.kind in "fiub":
                run[name] = f"{len(runs)}-{len(run)}.npy"
                np.save(folder / run[name], value)
        runs.append(run)
    return runs


if __name__ == "__main__":
    for line in sys.stdin:
        evaluate_in(Path(json.loads(line)))
