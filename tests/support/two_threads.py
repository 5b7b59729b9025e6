"""A user's program with two threads and a session each: python two_threads.py MODEL [CURE].

CURE is a file with the Python lines that `fix` printed. It exits with 1 if a run fails.
"""

import os
import sys
import threading

import numpy as np
import onnxruntime as ort

X = np.random.default_rng(0).normal(size=(4, 8)).astype("f")
cure = {"run": lambda session, *arguments: session.run(*arguments)}
for file in sys.argv[2:]:
    with open(file) as lines:
        exec(lines.read(), cure)
providers = [("DmlExecutionProvider", {"device_id": 0})]
sessions = [ort.InferenceSession(sys.argv[1], providers=providers) for _ in range(2)]


def work(session):
    try:
        for _ in range(300):
            assert np.allclose(cure["run"](session, None, {"x": X})[0], np.tanh(X), atol=1e-4)
    except Exception as error:
        print("failed:", ascii(error)[:300], flush=True)
        os._exit(1)


threads = [threading.Thread(target=work, args=(session,)) for session in sessions]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print("right", flush=True)
os._exit(0)
