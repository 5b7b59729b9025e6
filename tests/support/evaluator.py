"""onnx's reference evaluator, with seeded random nodes that go on drawing as onnxruntime's do."""

import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun


class RandomUniformLike(OpRun):
    _random = None

    def _run(self, x, dtype=None, high=1.0, low=0.0, seed=None):
        self._random = self._random or np.random.default_rng(seed and int(seed))
        kind = helper.tensor_dtype_to_np_dtype(dtype) if dtype else x.dtype
        return (np.asarray(self._random.uniform(low, high, x.shape), kind),)


def evaluator(model):
    return ReferenceEvaluator(model, new_ops=[RandomUniformLike])


def outputs_of(model, feed):
    with np.errstate(all="ignore"):
        return evaluator(model).run(None, feed)
