"""The benchmarks, on real DirectML: ./launch bench NAME. docs/benchmarks.md has their results."""

import os
from pathlib import Path

CACHE = Path(os.environ.setdefault("DMLBISECT_CACHE", str(Path(__file__).parents[1] / "cache")))
