"""The files of inputs that a worker is given."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from .._application.session_options import Pairs

Feed = Mapping[str, Path]
Tasks = Sequence[tuple[Path, Sequence[Feed]]]


class StepFeed(dict[str, Path]):
    """A feed whose state comes from the last step of the same `chain`, if there was one."""

    def __init__(self, feed: Feed, carry: Pairs, chain: int = 0) -> None:
        super().__init__(feed)
        self.carry, self.chain = carry, chain


def repeated(feeds: Iterable[Feed], times: int) -> list[Feed]:
    """Return each feed so many times in a row. Steps then make up that many chains."""
    return [
        StepFeed(feed, feed.carry, chain) if isinstance(feed, StepFeed) else feed
        for feed in feeds
        for chain in range(times)
    ]


def save_feed(arrays: Mapping[str, np.ndarray], folder: Path, stem: str) -> Feed:
    feed = {name: folder / f"{stem}-{number}.npy" for number, name in enumerate(arrays)}
    for name, file in feed.items():
        np.save(file, arrays[name])
    return feed
