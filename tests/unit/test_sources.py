import io
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timedelta, timezone
from email.utils import format_datetime

import pytest

from dmlbisect._env.cache.cache import Cache
from dmlbisect._env.cache.dlls import DllStore
from dmlbisect._env.sources import http
from dmlbisect._env.sources.catalog import Catalog
from dmlbisect._env.sources.folder import FolderFeed
from dmlbisect._env.sources.http import Http
from dmlbisect._env.sources.nuget import NuGetFeed
from dmlbisect._env.sources.source import Unavailable
from dmlbisect._util import limits
from dmlbisect._util.progress import Progress
from dmlbisect._util.version import Version

from ..support.dlls import ARM64, LICENCE, package, stand_in
from ..support.feed import serve

V = Version.parse("1.9.0")
DLL = stand_in("1.9.0")
ONE = {"1.9.0": package(DLL)}


@pytest.fixture
def pauses():
    return []


@pytest.fixture
def store():
    return DllStore(Cache.at())


@pytest.fixture
def catalog_of(store, pauses, tmp_path):
    with closing(Http(Progress(), pauses.append)) as client:
        yield lambda feed: Catalog(
            NuGetFeed(feed.url, client, Progress()).offers(), store, tmp_path, Progress()
        )


@pytest.mark.parametrize("paged", [False, True])
def test_all_versions_come_in_nugets_order_with_dates(catalog_of, paged):
    names = ["1.9.1", "1.10.0", "1.13.0-dev.2", "1.13.0-dev.10", "1.13.0"]
    with serve(dict.fromkeys(names, b""), unlisted=["1.10.0"], paged=paged) as feed:
        catalog = catalog_of(feed)
    assert list(map(str, catalog.versions)) == names
    first, unlisted = (catalog.offers[version][0] for version in catalog.versions[:2])
    assert (first.listed, first.published) == (True, "2023-05-04")
    assert (unlisted.listed, unlisted.published) == (False, "2023-05-03")


@pytest.mark.parametrize(("hashes", "check"), [(True, "sha512"), (False, "crc32")])
def test_the_x64_dll_is_fetched_once_with_its_licence(catalog_of, store, hashes, check):
    with serve(ONE, hashes=hashes) as feed:
        dll, again = catalog_of(feed).fetch(V), catalog_of(feed).fetch(V)
    assert (dll.path.read_bytes(), again, feed.downloads) == (DLL, dll, ["1.9.0"])
    assert dll.path.with_name("LICENSE.txt").read_bytes() == LICENCE
    assert store.entries()[0].check == check


def test_retries_back_off_and_honour_retry_after(catalog_of, pauses):
    soon = format_datetime(datetime.now(timezone.utc) + timedelta(seconds=200), usegmt=True)
    with serve(ONE) as feed:
        later = [(429, {"Retry-After": "30"}), (503, {"Retry-After": soon})]
        feed.troubles[".nupkg"] = ["cut", (500, {}), *later]
        assert catalog_of(feed).fetch(V).path.read_bytes() == DLL
    assert pauses[:3] == [0.5, 1, 30]
    assert 30 < pauses[3] <= 200


def test_a_missing_package_is_not_retried(catalog_of):
    with serve(ONE) as feed:
        feed.troubles[".nupkg"] = [(404, {})]
        with pytest.raises(Unavailable, match="404") as raised:
            catalog_of(feed).fetch(V)
    assert (raised.value.passing, feed.downloads) == (False, ["1.9.0"])


def test_a_package_with_the_wrong_hash_is_never_used(catalog_of, store):
    with serve(ONE) as feed:
        feed.files[feed.package_path("1.9.0")] = package(stand_in("1.9.0", mark=b"tampered"))
        with pytest.raises(Unavailable, match="SHA512"):
            catalog_of(feed).fetch(V)
    assert store.entries() == []


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"<html>Sign in</html>", "web page, such as a log-in"),
        (package(DLL)[:-30], "damaged"),
        (package(DLL, member="bin/x86-win/DirectML.dll"), "has no bin/x64-win"),
        (package(DLL[:700]), "truncated"),
        (package(stand_in("1.9.0", machine=ARM64)), "not built for x64"),
        (package(stand_in("1.9.0", name="DirectML.Debug.dll")), "not DirectML.dll"),
        (package(stand_in("1.10.0")), "another release, 1.10.0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_package_without_the_right_dll_is_refused(catalog_of, store, content, reason):
    with serve({"1.9.0": content}) as feed, pytest.raises(Unavailable, match=reason):
        catalog_of(feed).fetch(V)
    assert store.entries() == []


def test_a_login_page_is_no_feed(catalog_of):
    with serve(ONE) as feed:
        feed.files["/v3/index.json"] = b"<html>Sign in</html>"
        with pytest.raises(Unavailable, match="web page"):
            catalog_of(feed)
        feed.files["/v3/index.json"] = b"[" * 100_000
        with pytest.raises(Unavailable, match="NuGet V3 JSON"):
            catalog_of(feed)


def test_a_damaged_cache_entry_is_fetched_again(catalog_of):
    with serve(ONE) as feed:
        catalog_of(feed).fetch(V).path.write_bytes(DLL[:-1] + b"x")
        assert catalog_of(feed).fetch(V).path.read_bytes() == DLL


def test_runs_that_share_a_cache_download_once(catalog_of):
    with serve(ONE) as feed, ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda c: c.fetch(V), [catalog_of(feed) for _ in range(4)]))
    assert (len(set(found)), feed.downloads) == (1, ["1.9.0"])


@pytest.mark.parametrize(
    "place",
    [
        "Microsoft.AI.DirectML.1.9.0.nupkg",
        "MICROSOFT.AI.DIRECTML.1.9.NUPKG",
        "microsoft.ai.directml/1.9.0/microsoft.ai.directml.1.9.0.nupkg",
        "microsoft.ai.directml/1.9.0/bin/x64-win/DirectML.dll",
    ],
)
def test_folder_layouts(store, tmp_path, place):
    file = tmp_path / "feed" / place
    file.parent.mkdir(parents=True)
    file.write_bytes(DLL if place.endswith(".dll") else ONE["1.9.0"])
    (tmp_path / "feed" / "Microsoft.AI.DirectML.Preview.1.13.0.nupkg").touch()
    catalog = Catalog(FolderFeed(tmp_path / "feed").offers(), store, tmp_path, Progress())
    assert catalog.versions == [V]
    assert catalog.fetch(V).path.read_bytes() == DLL


def test_a_stall_is_given_up_and_tried_again(catalog_of, monkeypatch):
    monkeypatch.setattr(http, "_TIMEOUT", (5, 0.3))
    with serve(ONE) as feed:
        feed.troubles[".nupkg"] = ["stall"]
        assert catalog_of(feed).fetch(V).path.read_bytes() == DLL
        assert len(feed.downloads) > 1


@pytest.mark.parametrize("trouble", ["cut", (429, {}), (502, {})], ids=str)
def test_trouble_that_lasts_leaves_nothing(catalog_of, store, trouble):
    with serve(ONE) as feed:
        feed.troubles[".nupkg"] = [trouble] * 9
        with pytest.raises(Unavailable) as raised:
            catalog_of(feed).fetch(V)
    assert (raised.value.passing, store.entries()) == (True, [])


def test_no_name_in_a_package_becomes_a_path(catalog_of, tmp_path):
    buffer = io.BytesIO(package(DLL))
    with zipfile.ZipFile(buffer, "a") as archive:
        for name in ("../escaped", "bin/x64-win/../../../escaped", f"{tmp_path}/escaped"):
            archive.writestr(name, b"x")
    with serve({"1.9.0": buffer.getvalue()}) as feed:
        assert catalog_of(feed).fetch(V).path.read_bytes() == DLL
    assert list(tmp_path.parent.rglob("escaped")) == []


@pytest.mark.parametrize("limit", ["PACKAGE_MEMBER", "PACKAGE", "FEED_JSON"])
def test_what_is_over_a_limit_is_refused(catalog_of, store, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 100)
    with serve(ONE) as feed, pytest.raises(Unavailable, match="100 B"):
        catalog_of(feed).fetch(V)
    assert store.entries() == []


def test_a_member_that_unpacks_past_its_stated_size(catalog_of):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("bin/x64-win/DirectML.dll", DLL + bytes(10_000_000))
        archive.infolist()[0].file_size = len(DLL)
    with serve({"1.9.0": buffer.getvalue()}) as feed, pytest.raises(Unavailable, match="damaged"):
        catalog_of(feed).fetch(V)


LARGE = {"1.9.0": package(DLL, padding=5_000_000)}


@pytest.mark.parametrize("trouble", [None, "cut", (503, {})], ids=str)
def test_only_the_dll_and_its_licence_are_read(catalog_of, store, trouble):
    with serve(LARGE, ranges=True) as feed:
        feed.troubles[".nupkg"] = [None, trouble, None, trouble]
        dll = catalog_of(feed).fetch(V)
    assert (dll.path.read_bytes(), dll.path.with_name("LICENSE.txt").read_bytes()) == (DLL, LICENCE)
    assert (feed.sent < 500_000, store.check_of(dll.sha256)) == (True, "crc32 of a range")


@pytest.mark.parametrize("at", [0, 1, 2])
@pytest.mark.parametrize(
    "trouble", [(416, {}), (206, {}), (206, {"Content-Range": "bytes 7-9/99"})], ids=str
)
def test_ranges_that_go_wrong_lead_to_the_whole_package(catalog_of, store, at, trouble):
    with serve(LARGE, ranges=True) as feed:
        feed.troubles[".nupkg"] = [None] * at + [trouble]
        dll = catalog_of(feed).fetch(V)
    assert (dll.path.read_bytes(), store.check_of(dll.sha256)) == (DLL, "sha512")


def test_a_range_with_a_changed_byte_is_never_used(catalog_of, store):
    with serve(LARGE, ranges=True) as feed:
        changed = LARGE["1.9.0"].replace(DLL, DLL[:-1] + b"x")
        feed.files[feed.package_path("1.9.0")] = changed
        with pytest.raises(Unavailable, match="SHA512"):
            catalog_of(feed).fetch(V)
    assert store.entries() == []


def test_a_package_that_is_mostly_its_dll_is_taken_whole(catalog_of, store):
    with serve({"1.9.0": package(DLL + bytes(100_000))}, ranges=True) as feed:
        assert store.check_of(catalog_of(feed).fetch(V).sha256) == "sha512"
