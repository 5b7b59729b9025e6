import importlib
import sys

NAMES = ("speed", "judge", "reduce", "fix", "hunt", "scan", "published", "shipped")

name, *words = sys.argv[1:] or NAMES[:1]
if name not in NAMES:
    sys.exit(f"There is no benchmark {name!r}. Choose from {', '.join(NAMES)}.")
importlib.import_module(f"benchmarks.{name}").main(words)
