"""Starts the worker: `python -I launch.py`, in the folder that its jobs come to.

This folder is loaded as a package of its own, since the sandbox has none of the tool's libraries.
"""

import importlib
import os
import sys
import types

if __name__ == "__main__":
    package = types.ModuleType("dmlbisect_worker")
    package.__path__ = [os.path.dirname(os.path.abspath(__file__))]
    sys.modules[package.__name__] = package
    # Write no .pyc files into the user's installation of the tool. The sandbox may have them.
    asked, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    worker = importlib.import_module("dmlbisect_worker.main")
    sys.dont_write_bytecode = asked
    worker.main()
