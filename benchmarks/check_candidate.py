"""Polygraphy's --check: `dmlbisect check` on its candidate, fed the whole model's CPU values.

check_candidate.py VALUES.npz COUNT_FILE [flags of check]
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

CANDIDATE = "polygraphy_debug.onnx"

if __name__ == "__main__":
    values, counter, *flags = sys.argv[1:]
    with Path(counter).open("a") as file:
        file.write(".")
    body, known = onnx.load(CANDIDATE).graph, np.load(values)
    np.savez("candidate.npz", **{value.name: known[value.name] for value in body.input})
    command = [sys.executable, "-m", "dmlbisect", "check", CANDIDATE, "--inputs", "candidate.npz"]
    sys.exit(subprocess.call([*command, *flags]))
