"""Keeps the exports of the `fix` benchmark for other benchmarks, since they take long to make."""

import logging
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

from . import CACHE


def kept_exports(names: Sequence[str]) -> Iterator[Path]:
    """Yield each export whose file name holds one of `names`, or all. Its inputs lie beside it."""
    import torch

    from .architectures import ARCHITECTURES
    from .fix import KINDS, export
    from .more_architectures import MORE_ARCHITECTURES

    logging.disable(logging.WARNING)
    (folder := CACHE / "exports").mkdir(parents=True, exist_ok=True)
    for build, (exporter, shapes) in product((*MORE_ARCHITECTURES, *ARCHITECTURES), KINDS):
        file = folder / f"{build.__name__}-{exporter}-{shapes}.onnx"
        if not names or any(part in file.name for part in names):
            if not file.exists():
                torch.manual_seed(0)
                export(build(), exporter, shapes, file)
            yield file
