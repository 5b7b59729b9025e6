"""Exits with a special code on a file error, so that a full disk is not blamed on the model."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .protocol import FILE_TROUBLE


@contextmanager
def own_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        with suppress(OSError):
            print(error, flush=True)
        os._exit(FILE_TROUBLE)
