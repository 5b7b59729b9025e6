"""nuget.config, log-ins, proxies and a company's own certificates."""

import base64
import json
from pathlib import Path

import pytest
import trustme

from ..support.dlls import package, stand_in
from ..support.feed import serve

PACKAGES = {version: package(stand_in(version)) for version in ("1.12.1", "1.13.1")}
SECRET = "s3cr/et ü"
BASIC = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()


def configure(sections, file="nuget.config", encoding="utf-8"):
    Path(file).parent.mkdir(exist_ok=True)
    text = f'<?xml version="1.0" encoding="utf-8"?>\n<configuration>{sections}</configuration>'
    Path(file).write_text(text, encoding)


def only(url, name="Our Feed"):
    return f'<packageSources><clear/><add key="{name}" value="{url}"/></packageSources>'


LOGIN = """<packageSourceCredentials><Our_x0020_Feed><add key="Username" value="me"/>
    <add key="ClearTextPassword" value="%TOKEN%"/></Our_x0020_Feed></packageSourceCredentials>"""


@pytest.fixture
def sources(call):
    def sources(*words):
        done = call("versions", "--json", *words)
        assert done.exit_code == 0, done.output
        return {
            source for each in json.loads(done.stdout)["versions"] for source in each["sources"]
        }

    return sources


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_sources_are_inherited_cleared_and_disabled(sources, machine, monkeypatch, encoding):
    with serve(PACKAGES) as feed:
        configure(only(feed.url), "user/NuGet.Config", encoding)
        assert sources() == {feed.url}
        local = '<packageSources><add key="local" value="..\\feed"/></packageSources>'
        configure(local, "project/nuget.config")
        monkeypatch.chdir("project")
        assert sources() == {feed.url, str(machine.feed)}
        assert sources("--source", "our feed") == {feed.url}
        off = '<disabledPackageSources><add key="our feed" value="true"/></disabledPackageSources>'
        configure(local + off)
        assert sources() == {str(machine.feed)}


@pytest.mark.parametrize("way", ["config", "environment", "url"])
def test_a_login_stays_with_its_host_and_out_of_every_file(call, case, monkeypatch, tmp_path, way):
    with serve(PACKAGES) as feed, serve(PACKAGES) as storage:
        feed.wants, words = BASIC, []
        for version in PACKAGES:
            there = storage.url.replace("/v3/index.json", storage.package_path(version))
            feed.troubles[f"{version}.nupkg"] = [(302, {"Location": f"{there}?sig=s3cr"})] * 9
        if way == "config":
            monkeypatch.setenv("TOKEN", SECRET)
            configure(only(feed.url) + LOGIN)
        elif way == "environment":
            monkeypatch.setenv(
                "NuGetPackageSourceCredentials_ours", f"Username=me;Password={SECRET}"
            )
            configure(only(feed.url, "Ours"))
        else:
            words = ["--source", feed.url.replace("//", "//me:s3cr%2Fet%20%C3%BC@")]
        done = call("run", *case.words, *words, "--json")
    assert json.loads(done.stdout)["good_values"] == list(PACKAGES)
    assert (set(feed.logins), set(storage.logins)) == ({BASIC}, {None})
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"s3cr" not in written + done.output.encode()


def test_a_feed_cannot_send_the_login_to_another_host(sources, monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)
    with serve(PACKAGES) as feed, serve(PACKAGES) as other:
        feed.files["/v3/index.json"] = other.files["/v3/index.json"]
        configure(only(feed.url) + LOGIN)
        assert sources() == {feed.url}
    assert (feed.logins, set(other.logins)) == ([BASIC], {None})


def test_a_refused_login_and_a_broken_file_are_named(call):
    with serve(PACKAGES) as feed:
        feed.wants = BASIC
        assert "password in nuget.config" in call("versions", "--source", feed.url).stderr
    configure("<packageSources>")
    done = call("versions")
    assert (done.exit_code, "nuget.config is not well-formed" in done.stderr) == (2, True)


@pytest.mark.parametrize("way", ["config", "environment"])
def test_a_proxy(sources, monkeypatch, dead_feed, way):
    for name in ("NO_PROXY", "no_proxy", "http_proxy", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with serve(PACKAGES) as proxy:
        address = proxy.url.removesuffix("/v3/index.json")
        if way == "config":
            configure(f'<config><add key="http_proxy" value="{address}"/></config>')
        else:
            monkeypatch.setenv("http_proxy", address)
        assert sources("--source", dead_feed) == {"nuget"}
    assert proxy.requests[0] == dead_feed


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"])
def test_a_companys_certificate(call, sources, monkeypatch, tmp_path, variable):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with serve(PACKAGES, authority.issue_cert("127.0.0.1")) as feed:
        assert "not trusted here" in call("versions", "--source", feed.url).stderr
        monkeypatch.setenv(variable, str(tmp_path / "ca.pem"))
        assert sources("--source", feed.url) == {feed.url}
