"""Becomes the sitecustomize.py of the user's program, and starts the recorder with onnxruntime.

It runs on the user's Python, which may be as old as 3.8, and imports as little as it can.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))


class Finder:
    """Lets the other finders find onnxruntime, and adds a step to its import."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        others = [finder for finder in sys.meta_path if not isinstance(finder, Finder)]
        for finder in others if name == "onnxruntime" else ():
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if hasattr(spec.loader, "exec_module"):
                    self._extend(spec.loader)
                return spec
        return None

    def _extend(self, loader: Any) -> None:
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == "onnxruntime":
                start_recorder(module)

        loader.exec_module = exec_module


def start_recorder(onnxruntime: ModuleType) -> None:
    import contextlib
    import importlib.util

    with contextlib.suppress(Exception):
        file = os.path.join(HERE, "recorder.py")
        spec: Any = importlib.util.spec_from_file_location("dmlbisect_recorder", file)
        spec.loader.exec_module(recorder := importlib.util.module_from_spec(spec))
        recorder.install(onnxruntime, os.environ["DMLBISECT_RECORDING"])


def start_native_recorder() -> None:
    """Load the recorder's DLL, for libraries that call the C API, as onnxruntime-genai does."""
    import contextlib

    with contextlib.suppress(Exception):
        import ctypes

        ctypes.CDLL(os.environ["DMLBISECT_RECORDER"])


def import_their_own() -> None:
    """Import the sitecustomize that this one hides, if there is one."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != HERE]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


if __name__ in ("sitecustomize", "__main__"):
    sys.meta_path.insert(0, Finder())
    if "DMLBISECT_RECORDER" in os.environ:
        start_native_recorder()
    if os.access(HERE, os.W_OK):
        os.makedirs(os.path.join(HERE, "loaded"), exist_ok=True)
if __name__ == "sitecustomize":
    import_their_own()
elif __name__ == "__main__":  # An embedded or isolated Python ignores PYTHONPATH, and starts here.
    import runpy

    del sys.argv[0]
    own_folder = "" if sys.argv[0][0] == "-" else os.path.dirname(os.path.abspath(sys.argv[0]))
    sys.path[:] = [
        own_folder if each and os.path.abspath(each) == HERE else each for each in sys.path
    ]
    if sys.argv[0] == "-m":
        del sys.argv[0]
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    elif sys.argv[0] == "-c":
        exec(sys.argv.pop(1), {"__name__": "__main__"})
    else:
        runpy.run_path(sys.argv[0], run_name="__main__")
