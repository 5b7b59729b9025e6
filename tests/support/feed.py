"""A NuGet V3 feed on loopback, laid out as the public one is."""

import base64
import gzip
import hashlib
import json
import re
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

ID = "microsoft.ai.directml"


class Feed:
    def __init__(
        self, base, packages, unlisted=(), paged=False, hashes=True, ranges=False, rate=None
    ):
        """`rate` is in bytes a second, for all connections together."""
        self.url = f"{base}/v3/index.json"
        self.ranges, self.rate = ranges, rate
        self.sent = 0  # bytes of packages
        self.line = threading.Lock()
        self.requests = []
        self.logins = []  # the Authorization of each request
        self.wants = None  # an Authorization
        self.ending = threading.Event()
        # By the end of a path, what to do once each: "cut", "stall", or a status with headers.
        self.troubles = {}
        self.files = {
            "/v3/index.json": {
                "resources": [
                    {"@id": f"{base}/search", "@type": "SearchQueryService"},
                    {"@id": f"{base}/moved/flat", "@type": "PackageBaseAddress/3.0.0"},
                    {"@id": f"{base}/gz/", "@type": "RegistrationsBaseUrl/3.6.0"},
                ]
            },
            f"/moved/flat/{ID}/index.json": {"versions": sorted(packages)},  # as text: misordered
        }
        leaves = []
        for version, content in packages.items():
            self.files[self.package_path(version)] = content
            listed = version not in unlisted
            summary = {
                "@id": f"{base}/catalog/{version}.json",
                "version": version,
                "listed": listed,
                "published": "2023-05-04T10:00:00+00:00" if listed else "1900-01-01T00:00:00+00:00",
            }
            leaves.append({"catalogEntry": summary})
            if hashes:
                self.files[f"/catalog/{version}.json"] = {
                    **summary,
                    "created": "2023-05-03T10:00:00Z",
                    "packageHash": base64.b64encode(hashlib.sha512(content).digest()).decode(),
                    "packageHashAlgorithm": "SHA512",
                }
        page = {"@id": f"{base}/gz/page.json"}
        self.files["/gz/page.json"] = {**page, "items": leaves}
        self.files[f"/gz/{ID}/index.json"] = {
            "items": [page if paged else {**page, "items": leaves}]
        }

    @staticmethod
    def package_path(version):
        return f"/moved/flat/{ID}/{version}/{ID}.{version}.nupkg"

    @property
    def downloads(self):
        return [path.split("/")[-2] for path in self.requests if path.endswith(".nupkg")]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        feed = self.server.feed
        feed.requests.append(self.path)
        feed.logins.append(self.headers["Authorization"])
        self.path = urlsplit(self.path).path  # it can be its own proxy
        waiting = next((t for end, t in feed.troubles.items() if self.path.endswith(end)), None)
        trouble = waiting.pop(0) if waiting else None
        status, headers, body = 200, {}, feed.files.get(self.path)
        if feed.wants and feed.logins[-1] != feed.wants:
            status, body = 401, b""
        elif isinstance(trouble, tuple):
            (status, headers), body = trouble, b""
        elif body is None:
            status, body = 404, b""
        elif isinstance(body, dict):
            body = json.dumps(body).encode()
            if self.path.startswith("/gz/"):
                headers, body = {"Content-Encoding": "gzip"}, gzip.compress(body)
        elif feed.ranges and (
            asked := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        ):
            status, headers = 206, {"Content-Range": f"bytes {asked[1]}-{asked[2]}/{len(body)}"}
            body = memoryview(body)[int(asked[1]) : int(asked[2]) + 1]
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        with suppress(ConnectionError):
            self._send(body[: len(body) // 2] if trouble in ("cut", "stall") else body)
        if trouble == "stall":
            feed.ending.wait()

    def _send(self, body):
        feed, view = self.server.feed, memoryview(body)
        for start in range(0, len(view), 1 << 18):
            with feed.line:
                due = time.monotonic() + len(piece := view[start : start + (1 << 18)]) / (
                    feed.rate or 1e99
                )
                feed.sent += len(piece) * self.path.endswith(".nupkg")
                self.wfile.write(piece)
                time.sleep(max(0, due - time.monotonic()))

    def log_message(self, *arguments):
        pass


@contextmanager
def serve(packages, certificate=None, **options):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        base = f"http{'s' * bool(certificate)}://127.0.0.1:{server.server_port}"
        server.feed = Feed(base, packages, **options)
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server.feed
        finally:
            server.feed.ending.set()
            server.shutdown()
            thread.join()


def dead_url():
    """The address of a feed that has gone."""
    with serve({}) as feed:
        return feed.url
