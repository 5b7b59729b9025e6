"""What the network's answers mean, and whose certificates are trusted."""

import ssl
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any

import requests
from requests.adapters import HTTPAdapter

_TRUST = "; add its authority to the system's, or name that in REQUESTS_CA_BUNDLE"


class SystemTrust(HTTPAdapter):
    """Trusts the system's certificates too, which is where a company puts its own."""

    @cached_property
    def _context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_default_certs()
        return context

    def build_connection_pool_key_attributes(self, *given: Any, **named: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*given, **named)
        return host, {**pool, "ssl_context": self._context}


def retry_after(response: requests.Response) -> float:
    value = response.headers.get("Retry-After", "").strip()
    try:
        if value.isdecimal():
            return float(value)
        return (parsedate_to_datetime(value) - datetime.now(timezone.utc)).total_seconds()
    except (TypeError, ValueError):
        return 0


def in_words(error: requests.RequestException) -> str:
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
