"""Draws models with NNSmith, a generator that is not ours, and exports them with PyTorch."""

import io
import random
import warnings
import zlib
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import cache
from typing import Any

import numpy as np
import onnx

from dmlbisect._model.inputs.arrays import Arrays, npz_bytes

from .. import CACHE

PREFIX = "nnsmith"
_TYPES = ("float32", "float16", "float64", "int32", "int64", "bool")
_MOST_OPERATORS, _MOST_ELEMENTS = 20, 4096


def kept_sample(name: str) -> tuple[onnx.ModelProto, Arrays] | None:
    """NNSmith's solver does not repeat itself, so each model is kept once it is drawn."""
    file = CACHE / "hunt" / f"{name}.onnx"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        exported, feed = _drawn(name)
        file.with_suffix(".npz").write_bytes(npz_bytes(feed))
        file.write_bytes(exported)
    if not file.stat().st_size:
        return None
    model = onnx.load(file)
    with np.load(file.with_suffix(".npz")) as feed:
        return model, {each.name: feed[each.name] for each in model.graph.input}


@cache
def _operators() -> Any:
    from nnsmith.materialize.torch import TorchModelCPU
    from nnsmith.narrow_spec import auto_opset

    TorchModelCPU.add_seed_setter()
    return auto_opset(TorchModelCPU, vulops=True)


def _drawn(name: str) -> tuple[bytes, Arrays]:
    """Return no bytes if PyTorch can't run or export the model, or its result is not finite."""
    import torch
    from nnsmith.graph_gen import model_gen
    from nnsmith.materialize.torch import TorchModelCPU

    torch.set_num_threads(1)
    operators, dice, exported = _operators(), random.Random(name), io.BytesIO()
    with (
        warnings.catch_warnings(),
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
        suppress(Exception),
    ):
        warnings.simplefilter("ignore")
        graph = model_gen(
            operators,
            "symbolic-cinit",
            max_nodes=dice.randint(2, _MOST_OPERATORS),
            seed=zlib.crc32(name.encode()),
            max_elem_per_tensor=_MOST_ELEMENTS,
            dtype_choices=_TYPES,
        )
        model = TorchModelCPU.from_gir(graph.make_concrete())
        model.refine_weights()
        oracle = model.make_oracle()
        if all(np.isfinite(each).all() for each in oracle.output.values()):
            torch.onnx.export(
                model.native_model,
                tuple(map(torch.from_numpy, oracle.input.values())),
                exported,
                input_names=list(oracle.input),
                opset_version=dice.choice((14, 17)),
                dynamo=False,
            )
            return exported.getvalue(), oracle.input
    return b"", {}
