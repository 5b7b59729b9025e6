"""A user's own test, as --command runs it. Its arguments are a model and its inputs."""

import sys

import numpy as np
import onnxruntime

model, feed = sys.argv[1], dict(np.load(sys.argv[2]))
cpu, gpu = (
    onnxruntime.InferenceSession(model, providers=[provider]).run(None, feed)[0]
    for provider in ("CPUExecutionProvider", ("DmlExecutionProvider", {"device_id": 0}))
)
sys.exit(0 if np.allclose(cpu, gpu, atol=1e-3) else 1)
