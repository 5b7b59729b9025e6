"""Interpret network errors and headers, and choose the certificates to trust."""

import ssl
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any

import requests
from requests.adapters import HTTPAdapter

_TRUST = "; add its authority to the system's certificates, or to REQUESTS_CA_BUNDLE"


class SystemTrust(HTTPAdapter):
    """Trust the system's certificate store too, where a company installs its own authority."""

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


def describe_error(error: requests.RequestException) -> str:
    kinds = (
        (requests.exceptions.SSLError, f"has a certificate that is not trusted here{_TRUST}"),
        (requests.exceptions.ProxyError, "can't be reached through the proxy"),
        (requests.Timeout, "timed out"),
        (requests.exceptions.ChunkedEncodingError, "was cut off"),
        (requests.ConnectionError, "can't be reached"),
        (ValueError, "is not a valid address"),
    )
    if "timed out" in str(error):  # requests reports a stalled body as a ConnectionError.
        return "timed out"
    return next((words for kind, words in kinds if isinstance(error, kind)), "can't be read")
