"""Lets onnxruntime find the CUDA libraries that were installed beside it, as wheels."""

import ctypes
import os
import sys
from contextlib import suppress
from pathlib import Path


def load_libraries(site: Path) -> None:
    os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # number the GPUs as nvidia-smi does
    # TF32 rounds an fp32 model to ten bits, which is no fault and would be judged as one.
    os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
    if sys.platform == "win32":
        for folder in site.glob("nvidia/*/bin"):
            os.add_dll_directory(str(folder))
            os.environ["PATH"] = f"{folder};{os.environ['PATH']}"
        return
    for name in ("nvJitLink", "cudart", "nvrtc", "cublasLt", "cublas", "cufft", "curand", "cudnn"):
        for file in site.glob(f"nvidia/*/lib/lib{name}.so.*"):
            with suppress(OSError):  # onnxruntime then reports the library that it lacks
                ctypes.CDLL(str(file))
