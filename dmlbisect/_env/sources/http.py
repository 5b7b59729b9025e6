"""Send GET requests, and retry those that fail temporarily."""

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

from ..._util import Progress, limits, text
from ..._util.impostors import is_web_page
from .network import SystemTrust, describe_error, retry_after
from .source import Unavailable

T = TypeVar("T")

# urllib3's Retry covers only the headers, but a download usually breaks off in the body.
_PAUSES = (0.5, 1, 2, 4)
_LONGEST_PAUSE = 300
_TIMEOUT = (10, 60)  # seconds to connect, and seconds between chunks
_CONTENT_RANGE = re.compile(r"bytes (\d{1,12})-(\d{1,12})/(\d{1,12})")
_LOG_IN = "; check its user name and password in nuget.config"
_TEMPORARY_STATUSES = {408, 429, 500, 502, 503, 504}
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
        """Return a client that sends the log-in only to the feed's own scheme, host and port."""
        other = copy.copy(self)
        in_url = requests.utils.get_auth_from_url(url) if _origin(url) else ("", "")
        other._login = in_url if any(in_url) else login
        other._home, other._proxy = _origin(url), proxy
        return other

    def close(self) -> None:
        """Close the session, and abort any download in another thread."""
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
        """Return the file's size if the server supports ranges, or else download the file."""

        def read(response: requests.Response) -> int | None:
            if response.status_code != 206:
                self._save(target, what, response)
                return None
            if not (said := _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))):
                raise Unavailable("the feed does not say which range it sends")
            return int(said[3])

        return self._get(url, read, range(1))

    def part(self, url: str, span: range, what: str | None = None) -> bytes:
        """Download a range of bytes, and show its progress if `what` names it."""

        def read(response: requests.Response) -> bytes:
            said = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
            if response.status_code != 206 or not said or int(said[1]) != span.start:
                raise Unavailable("the feed sends a different range than the one requested")
            self._save(buffer := io.BytesIO(), what, response, len(span))
            return buffer.getvalue()

        return self._get(url, read, span)

    def _save(
        self, target: Path | BinaryIO, what: str | None, response: requests.Response, limit: int = 0
    ) -> None:
        size = _length(response)
        label = f"{what} ({text.size(size)})" if size else str(what)
        with (
            (self._progress if what else Progress()).downloading(label, size) as advance,
            target.open("wb") if isinstance(target, Path) else nullcontext(target) as file,
        ):
            for piece in _body(response, limit or limits.PACKAGE):
                if self._closed.is_set():
                    raise Unavailable("the download was cancelled", passing=True)
                advance(file.write(piece))

    def _request(self, url: str, span: range | None) -> requests.Response:
        """Send one request. requests drops the log-in if a redirect leads to another host."""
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
                    if response.status_code not in _TEMPORARY_STATUSES:
                        denied = response.status_code in (401, 403, 407)
                        words = text.one_line(f"{url} {problem}") + _LOG_IN * denied
                        raise Unavailable(words, passing=denied, final=response.status_code == 404)
                    asked = retry_after(response)
            except requests.RequestException as error:
                problem = describe_error(error)
                if not self._answered:
                    next(pauses, None)  # Give up sooner if no server has ever answered.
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
            why = f"{where} sends more than the limit of {text.size(limit)}"
            raise Unavailable(why, final=True)
        yield piece
