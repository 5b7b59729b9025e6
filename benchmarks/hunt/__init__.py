"""Hunts for faults of DirectML with random models. docs/hunt.md has the method.

./launch bench hunt find SEED [COUNT]     shrink and group the failures that `scan` misses
./launch bench hunt score SEED [COUNT]    measure `scan` and the rewrites
./launch bench hunt place [SETUP]...      try each sample on the setups that hold those words
./launch bench hunt show SEED/NUMBER      print a model

A seed is a number. One such as nnsmith1 takes its models from NNSmith. One such as source1
draws the forms that the provider's source ignores or refuses, and one such as large1 goes through
all operators with large tensors.
"""

import re
import sys
from collections import Counter

from dmlbisect._faults.catalogue import FAULTS

from .foreign import PREFIX
from .generate import LARGE, regenerate
from .kinds import print_kinds
from .log import outcomes
from .place import print_places
from .score import print_score

_COUNT = 5000


def main(words: list[str]) -> None:
    job, *rest = words or [""]
    numbers = [re.sub(f"^({PREFIX}|{LARGE}|source)", "", word) for word in rest[:1]] + rest[1:]
    if job == "place":
        print_places(FAULTS, rest)
    elif job == "show" and rest:
        print(regenerate(rest[0]))
    elif job in ("find", "score") and rest and all(map(str.isdecimal, numbers)):
        seed, count = rest[0], int(rest[1]) if rest[1:] else _COUNT
        found = outcomes(seed, count)
        print(file=sys.stderr)
        print(dict(Counter(outcome.verdict for outcome in found.values())))
        (print_score if job == "score" else print_kinds)(found)
    else:
        sys.exit(__doc__)
