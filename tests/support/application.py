"""A user's program with three sessions: python application.py PLAIN FREE BOUND.

It exits with the number of sessions whose outputs are wrong. The third is in a child process.
"""

import subprocess
import sys

import numpy as np
import onnxruntime as ort

ON_GPU = "DmlExecutionProvider" in ort.get_available_providers()
# Without a device_id, onnxruntime asks DXCore, which Wine lacks.
PROVIDER = [("DmlExecutionProvider", {"device_id": 0}) if ON_GPU else "CPUExecutionProvider"]
RANDOM = np.random.default_rng(7)


def plain(path):
    session = ort.InferenceSession(path, providers=PROVIDER)
    session.run(None, {"x": np.zeros((1, 4), "f")})  # This is a warm-up.
    return [(x, session.run(None, {"x": x})[0]) for x in map(signal, [(1, 4), (5, 4), (5, 4)])]


def free(path):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("N", 16)
    options.add_session_config_entry("session.disable_prepacking", "1")
    with open(path, "rb") as file:
        session = ort.InferenceSession(file.read(), options, providers=PROVIDER)
    return [(x := signal((1, 8, 16)), session.run(None, {"x": x})[0])]


def bound(path):
    session, x = ort.InferenceSession(path, providers=PROVIDER), signal((1, 8, 16))
    device = "dml" if ON_GPU else "cpu"
    binding, value = session.io_binding(), ort.OrtValue.ortvalue_from_numpy(x, device, 0)
    binding.bind_input("x", device, 0, np.float32, x.shape, value.data_ptr())
    binding.bind_output("y", device)
    session.run_with_iobinding(binding)
    return [(x, binding.copy_outputs_to_cpu()[0])]


def signal(shape):
    return RANDOM.normal(size=shape).astype("f")


def expected(name, x):
    return np.tanh(x) if name == "plain" else x[:, :4] / (1 + np.exp(-x[:, 4:]))


def wrong(way, path):
    return not all(np.allclose(y, expected(way.__name__, x), atol=1e-4) for x, y in way(path))


if __name__ == "__main__":
    if len(sys.argv) == 2:
        sys.exit(wrong(bound, sys.argv[1]))
    count = wrong(plain, sys.argv[1]) + wrong(free, sys.argv[2])
    count += subprocess.call([sys.executable, __file__, sys.argv[3]])
    print(f"{count} wrong")
    sys.exit(count)
