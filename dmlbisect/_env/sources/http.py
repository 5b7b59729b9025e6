"""GET requests, with retries."""

import copy
import io
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeVar
from urllib.parse import urlsplit

import requests
from pydantic import TypeAdapter, ValidationError
from requests.auth import HTTPBasicAuth

from ..._util import limits, text
from ..._util.impostors import is_web_page
from ..._util.progress import Progress
from .network import SystemTrust, in_words, retry_after
from .source import Unavailable

T = TypeVar("T")

# urllib3's Retry ends once the headers are in, and a package is usually cut in its body.
_PAUSES = (0.5, 1, 2, 4)
_LONGEST_PAUSE = 300
_TIMEOUT = (10, 60)  # to connect, and between pieces
_CONTENT_RANGE = re.compile(r"bytes (\d{1,12})-(\d{1,12})/(\d{1,12})")
_LOG_IN = "; check its user name and password in nuget.config"
_PASSING = {408, 429, 500, 502, 503, 504}


Login = tuple[str, str]


class Http:
    def __init__(self, progress: Progress, sleep: Callable[[float], None] = time.sleep) -> None:
        self._session = requests.Session()
        self._session.headers["User-Agent"] = "dmlbisect"
        self._session.mount("https://", SystemTrust())
        self._progress = progress
        self._sleep = sleep
        self._answered = False
        self._closed = threading.Event()
        self._login: Login | None = None
        self._home: object = None
        self._proxy: str | None = None

    def for_feed(self, url: str, login: Login | None, proxy: str | None) -> "Http":
        """The log-in goes only to the feed's own scheme, host and port."""
        other = copy.copy(self)
        in_url = requests.utils.get_auth_from_url(url) if _origin(url) else ("", "")
        other._login = in_url if any(in_url) else login
        other._home, other._proxy = _origin(url), proxy
        return other

    def close(self) -> None:
        """Also ends a download in another thread."""
        self._closed.set()
        self._session.close()

    def json(self, url: str, shape: type[T]) -> T:
        content = self._get(url, lambda response: b"".join(_body(response, limits.FEED_JSON)))
        try:
            return TypeAdapter(shape).validate_json(content.removeprefix(b"\xef\xbb\xbf"))
        except ValidationError:
            where = text.without_secrets(url)
            raise Unavailable(f"{where} did not answer with NuGet V3 JSON") from None

    def download(self, url: str, target: Path, what: str) -> None:
        self._get(url, partial(self._save, target, what))

    def size_or_download(self, url: str, target: Path, what: str) -> int | None:
        """The file's size, if the server gives ranges of it. If it doesn't, it is downloaded."""

        def read(response: requests.Response) -> int | None:
            if response.status_code != 206:
                self._save(target, what, response)
                return None
            if not (said := _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))):
                raise Unavailable("the feed does not say which range it sends")
            return int(said[3])

        return self._get(url, read, range(1))

    def part(self, url: str, span: range, what: str | None = None) -> bytes:
        """With `what`, its progress is shown."""

        def read(response: requests.Response) -> bytes:
            said = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
            if response.status_code != 206 or not said or int(said[1]) != span.start:
                raise Unavailable("the feed sends another range than was asked for")
            self._save(buffer := io.BytesIO(), what, response, len(span))
            return buffer.getvalue()

        return self._get(url, read, span)

    def _save(
        self,
        target: Path | BinaryIO,
        what: str | None,
        response: requests.Response,
        limit: int | None = None,
    ) -> None:
        size = _length(response)
        label = f"{what} ({text.size(size)})" if size else str(what)
        with (
            (self._progress if what else Progress()).downloading(label, size) as advance,
            target.open("wb") if isinstance(target, Path) else nullcontext(target) as file,
        ):
            for piece in _body(response, limit or limits.PACKAGE):
                if self._closed.is_set():
                    raise Unavailable("the download was given up", passing=True)
                advance(file.write(piece))

    def _request(self, url: str, span: range | None) -> requests.Response:
        """requests itself drops the log-in when a redirect leads elsewhere."""
        login = self._login if _origin(url) == self._home else None
        auth = HTTPBasicAuth(login[0].encode(), login[1].encode()) if login else None
        through = self._proxy and not requests.utils.should_bypass_proxies(url, None)
        proxies = {"all": self._proxy} if self._proxy and through else None
        headers = (
            {"Range": f"bytes={span[0]}-{span[-1]}", "Accept-Encoding": "identity"} if span else {}
        )
        return self._session.get(
            url, stream=True, timeout=_TIMEOUT, auth=auth, proxies=proxies, headers=headers
        )

    def _get(
        self, url: str, read: Callable[[requests.Response], T], span: range | None = None
    ) -> T:
        pauses = iter(_PAUSES)
        while True:
            asked = 0.0
            try:
                with self._request(url, span) as response:
                    self._answered = True
                    if response.ok:
                        return read(response)
                    problem = f"answered {response.status_code} {response.reason}"
                    if response.status_code not in _PASSING:
                        barred = response.status_code in (401, 403, 407)
                        words = text.one_line(f"{url} {problem}") + _LOG_IN * barred
                        raise Unavailable(words, passing=barred, final=response.status_code == 404)
                    asked = retry_after(response)
            except requests.RequestException as error:
                problem = in_words(error)
                if not self._answered:
                    next(pauses, None)  # give up sooner on a network that is simply not there
            pause = None if self._closed.is_set() else next(pauses, None)
            if pause is None or asked > _LONGEST_PAUSE:
                wait = f", and asks for a wait of {asked:.0f} s" if asked else ""
                raise Unavailable(text.one_line(f"{url} {problem}{wait}"), passing=True)
            if asked > 2:
                self._progress.say(f"The feed asks for a wait of {asked:.0f} s.")
            self._sleep(max(pause, asked))


def _origin(url: str) -> tuple[str, str | None, int | None] | None:
    try:
        parts = urlsplit(url)
        return parts.scheme, parts.hostname, parts.port or {"https": 443}.get(parts.scheme, 80)
    except ValueError:
        return None


def _length(response: requests.Response) -> int | None:
    length = response.headers.get("Content-Length", "")
    return int(length) if length.isdecimal() else None


def _body(response: requests.Response, limit: int) -> Iterator[bytes]:
    where, count = text.without_secrets(response.url), 0
    for piece in response.iter_content(1 << 18):
        if not count and is_web_page(piece):
            raise Unavailable(f"{where} answered with a web page, such as a log-in", passing=True)
        count += len(piece)
        if max(count, _length(response) or 0) > limit:
            raise Unavailable(
                f"{where} sends more than the limit of {text.size(limit)}", final=True
            )
        yield piece
