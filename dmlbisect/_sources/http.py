"""GET requests, with retries."""

import time
from collections.abc import Callable
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import TypeVar

import requests
from pydantic import TypeAdapter, ValidationError

from .._core import text
from .._core.progress import Progress
from .source import Unavailable

T = TypeVar("T")

# urllib3's Retry ends once the headers are in, and a package is usually cut in its body.
_PAUSES = (0.5, 1, 2, 4)
_LONGEST_PAUSE = 300
_TIMEOUT = (10, 60)  # to connect, and between pieces
_PASSING = {408, 429, 500, 502, 503, 504}


class Http:
    def __init__(self, progress: Progress, sleep: Callable[[float], None] = time.sleep) -> None:
        self._session = requests.Session()
        self._session.headers["User-Agent"] = "dmlbisect"
        self._progress = progress
        self._sleep = sleep
        self._answered = False

    def close(self) -> None:
        self._session.close()

    def json(self, url: str, shape: type[T]) -> T:
        content = self._get(url, lambda response: response.content)
        try:
            return TypeAdapter(shape).validate_json(content.removeprefix(b"\xef\xbb\xbf"))
        except ValidationError:
            raise Unavailable(
                f"{text.without_secrets(url)} did not answer with NuGet V3 JSON"
            ) from None

    def download(self, url: str, target: Path, what: str) -> None:
        def save(response: requests.Response) -> None:
            length = response.headers.get("Content-Length", "")
            size = int(length) if length.isdigit() else None
            label = f"{what} ({text.size(size)})" if size else what
            with self._progress.downloading(label, size) as advance, target.open("wb") as file:
                for piece in response.iter_content(1 << 18):
                    advance(file.write(piece))

        self._get(url, save)

    def _get(self, url: str, read: Callable[[requests.Response], T]) -> T:
        pauses = iter(_PAUSES)
        while True:
            asked = 0.0
            try:
                with self._session.get(url, stream=True, timeout=_TIMEOUT) as response:
                    self._answered = True
                    if response.ok:
                        return read(response)
                    problem = f"answered {response.status_code} {response.reason}"
                    if response.status_code not in _PASSING:
                        raise Unavailable(text.one_line(f"{url} {problem}"))
                    asked = _retry_after(response)
            except requests.RequestException as error:
                problem = _in_words(error)
                if not self._answered:
                    next(pauses, None)  # give up sooner on a network that is simply not there
            if (pause := next(pauses, None)) is None or asked > _LONGEST_PAUSE:
                wait = f", and asks for a wait of {asked:.0f} s" if asked else ""
                raise Unavailable(text.one_line(f"{url} {problem}{wait}"), passing=True)
            if asked > 2:
                self._progress.say(f"The feed asks for a wait of {asked:.0f} s.")
            self._sleep(max(pause, asked))


def _retry_after(response: requests.Response) -> float:
    value = response.headers.get("Retry-After", "").strip()
    try:
        if value.isdigit():
            return float(value)
        return (parsedate_to_datetime(value) - datetime.now(timezone.utc)).total_seconds()
    except (TypeError, ValueError):
        return 0


def _in_words(error: requests.RequestException) -> str:
    kinds = (
        (requests.exceptions.SSLError, "has a certificate that is not trusted here"),
        (requests.exceptions.ProxyError, "can't be reached through the proxy"),
        (requests.Timeout, "timed out"),
        (requests.exceptions.ChunkedEncodingError, "was cut off"),
        (requests.ConnectionError, "can't be reached"),
        (ValueError, "is not a valid address"),
    )
    return next((words for kind, words in kinds if isinstance(error, kind)), "can't be read")
