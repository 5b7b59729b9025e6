"""Runs a model on this system's own onnxruntime."""

import numpy as np
import onnxruntime

from dmlbisect._faults.observed import Observation
from dmlbisect._model.edit import with_outputs


def session_of(model, *, optimised=True):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options, enable_fallback=0)


def on_cpu(model, feed, *, optimised=True):
    return session_of(model, optimised=optimised).run(None, feed)


def assert_close(given, expected, share=1e-4):
    """An 8-bit number may be a step off. A float may be off by a share of the largest one."""
    assert (given.shape, given.dtype) == (expected.shape, expected.dtype)
    tolerance = int(given.dtype.kind in "iu" and given.dtype.itemsize == 1)
    if given.dtype.kind == "f":
        size = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        tolerance = size * (1e-2 if given.dtype.itemsize == 2 else share)
    np.testing.assert_allclose(given.astype(float), expected.astype(float), 0, tolerance)


def assert_same_on_cpu(model, changed, feed):
    results = (on_cpu(each, feed, optimised=False) for each in (changed, model))
    for given, expected in zip(*results, strict=True):
        assert_close(given, expected)


def observations_of(model, feed):
    """What `fix` can observe: each value of the main graph."""
    exposed = with_outputs(model, (n for node in model.graph.node for n in node.output if n))
    names, results = (v.name for v in exposed.graph.output), on_cpu(exposed, feed, optimised=False)
    values = feed | dict(zip(names, results, strict=True))
    return {name: [Observation.of(a)] for name, a in values.items() if isinstance(a, np.ndarray)}
