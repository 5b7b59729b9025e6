"""GET requests, with retries."""

import copy
import ssl
import time
from collections.abc import Callable, Iterator
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
import truststore
from pydantic import TypeAdapter, ValidationError
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth

from .._core import limits, text
from .._core.impostors import is_web_page
from .._core.progress import Progress
from .source import Unavailable

T = TypeVar("T")

# urllib3's Retry ends once the headers are in, and a package is usually cut in its body.
_PAUSES = (0.5, 1, 2, 4)
_LONGEST_PAUSE = 300
_TIMEOUT = (10, 60)  # to connect, and between pieces
_TRUST = "; add its authority to the system's, or name that in REQUESTS_CA_BUNDLE"
_LOG_IN = "; check its user name and password in nuget.config"
_PASSING = {408, 429, 500, 502, 503, 504}


Login = tuple[str, str]


class _SystemTrust(HTTPAdapter):
    """Trusts the system's certificates too, which is where a company puts its own."""

    def __init__(self) -> None:
        super().__init__()
        self._context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def build_connection_pool_key_attributes(self, *given: Any, **named: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*given, **named)
        return host, {**pool, "ssl_context": self._context}


class Http:
    def __init__(self, progress: Progress, sleep: Callable[[float], None] = time.sleep) -> None:
        self._session = requests.Session()
        self._session.headers["User-Agent"] = "dmlbisect"
        self._session.mount("https://", _SystemTrust())
        self._progress = progress
        self._sleep = sleep
        self._answered = False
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
        self._session.close()

    def json(self, url: str, shape: type[T]) -> T:
        content = self._get(url, lambda response: b"".join(_body(response, limits.FEED_JSON)))
        try:
            return TypeAdapter(shape).validate_json(content.removeprefix(b"\xef\xbb\xbf"))
        except ValidationError:
            where = text.without_secrets(url)
            raise Unavailable(f"{where} did not answer with NuGet V3 JSON") from None

    def download(self, url: str, target: Path, what: str) -> None:
        def save(response: requests.Response) -> None:
            size = _length(response)
            label = f"{what} ({text.size(size)})" if size else what
            with self._progress.downloading(label, size) as advance, target.open("wb") as file:
                for piece in _body(response, limits.PACKAGE):
                    advance(file.write(piece))

        self._get(url, save)

    def _request(self, url: str) -> requests.Response:
        """requests itself drops the log-in when a redirect leads elsewhere."""
        login = self._login if _origin(url) == self._home else None
        auth = HTTPBasicAuth(login[0].encode(), login[1].encode()) if login else None
        through = self._proxy and not requests.utils.should_bypass_proxies(url, None)
        proxies = {"all": self._proxy} if self._proxy and through else None
        return self._session.get(url, stream=True, timeout=_TIMEOUT, auth=auth, proxies=proxies)

    def _get(self, url: str, read: Callable[[requests.Response], T]) -> T:
        pauses = iter(_PAUSES)
        while True:
            asked = 0.0
            try:
                with self._request(url) as response:
                    self._answered = True
                    if response.ok:
                        return read(response)
                    problem = f"answered {response.status_code} {response.reason}"
                    if response.status_code not in _PASSING:
                        barred = response.status_code in (401, 403, 407)
                        words = text.one_line(f"{url} {problem}") + _LOG_IN * barred
                        raise Unavailable(words, passing=barred)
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
            raise Unavailable(f"{where} sends more than the limit of {text.size(limit)}")
        yield piece


def _retry_after(response: requests.Response) -> float:
    value = response.headers.get("Retry-After", "").strip()
    try:
        if value.isdecimal():
            return float(value)
        return (parsedate_to_datetime(value) - datetime.now(timezone.utc)).total_seconds()
    except (TypeError, ValueError):
        return 0


def _in_words(error: requests.RequestException) -> str:
    kinds = (
        (requests.exceptions.SSLError, f"has a certificate that is not trusted here{_TRUST}"),
        (requests.exceptions.ProxyError, "can't be reached through the proxy"),
        (requests.Timeout, "timed out"),
        (requests.exceptions.ChunkedEncodingError, "was cut off"),
        (requests.ConnectionError, "can't be reached"),
        (ValueError, "is not a valid address"),
    )
    if "timed out" in str(error):  # a stall in the body comes as a ConnectionError
        return "timed out"
    return next((words for kind, words in kinds if isinstance(error, kind)), "can't be read")
