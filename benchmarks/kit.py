"""The size of a kit, the time to its first line, and the time to merge many results."""

import time
from collections.abc import Iterator
from pathlib import Path
from zipfile import ZipFile

from dmlbisect._env.cache.cache import Cache
from dmlbisect._env.host.choice import host_folder
from dmlbisect._formats.kit import Tried
from dmlbisect._kit.layout import HOME
from tests.real.customer import Customer
from tests.support import models
from tests.support.results import finding, result_file

from . import CACHE
from .measured import measured
from .rows import Row


def kit(folder: Path) -> Iterator[Row]:
    measured(folder, CACHE, "kit", models.write(folder, "tanh").model, "--out", "kit.zip")
    with ZipFile(file := folder / "kit.zip") as archive:
        theirs = tuple(f"{HOME}/{name}/" for name in ("app", "cache", "dlls", "models"))
        rest = sum(
            each.compress_size for each in archive.infolist() if each.filename.startswith(theirs)
        )
    own = (file.stat().st_size - rest) / 1e6
    yield Row("A kit without models, runtime and DLLs", own, 50, "MB", "allowed", 1)
    customer = Customer(host_folder(Cache.at(CACHE).home), folder / "customer").unzip(file)
    with customer.start() as process:
        times = [time.monotonic() for line in process.stdout if line.strip()]
    yield Row("Its first line", times[1] - times[0], 5, "s", "allowed", 1)
    yield Row(
        "Its next, from a Python that starts for the first time",
        times[2] - times[0],
        5,
        "s",
        "allowed",
    )
    seconds = []
    for count in (1000, 10_000):
        for n in range(count):
            own_finding = (
                finding("wrong", tried=(Tried("good", "metacommands off"),)) if n % 7 else finding()
            )
            result_file(
                folder / str(count) / f"{n}.zip",
                own_finding,
                device=n % 50,
                driver=f"31.{n // 100}",
            )
        seconds.append(measured(folder, CACHE, "report", count).seconds)
    yield Row("Merging 10,000 results", seconds[1], seconds[0], "s", "for 1,000", 10)
