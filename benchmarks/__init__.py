"""The benchmarks, on real DirectML: ./launch bench speed|judge|reduce|fix|hunt|scan."""

import os
from pathlib import Path

CACHE = Path(os.environ.setdefault("DMLBISECT_CACHE", str(Path(__file__).parents[1] / "cache")))
