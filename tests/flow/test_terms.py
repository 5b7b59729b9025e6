"""What is different under Wine, where the terms of NuGet's package don't allow its use."""

import json
from dataclasses import replace

import pytest

from dmlbisect._env.host import choice
from dmlbisect._env.host.wine.host import WineHost
from dmlbisect._env.terms import NUGET_TERMS, WINE_TERMS
from dmlbisect._util import Progress


@pytest.fixture
def wine(machine, monkeypatch):
    facts = replace(machine.prepare(), real_adapter="Mesa lavapipe")
    monkeypatch.setattr(machine, "prepare", lambda: facts)
    monkeypatch.setattr(choice, "uses_wine", lambda: True)


def test_the_default_source_is_pypi(wine, call):
    done = call("versions", "--json")
    sources = {name[:4] for each in json.loads(done.stdout)["versions"] for name in each["sources"]}
    assert (sources, done.stderr) == ({"pypi"}, "")


def test_a_named_source_of_packages_gets_one_line_on_the_terms(wine, machine, call, case):
    machine.picture("G G G G W W")
    said = call("fix", *case.words, "--source", machine.feed, "--dml", "1.13.1").stderr
    assert said.count(NUGET_TERMS) == 1


def test_the_terms_are_said_before_the_host_is_set_up(tmp_path, monkeypatch):
    host = WineHost(tmp_path, False, Progress((said := []).append))
    monkeypatch.setattr(host, "missing", lambda: "Wine")
    monkeypatch.setattr(host.setup, "install", lambda: said.append("installed"))
    host.prepare()
    assert said[-2:] == [WINE_TERMS, "installed"]


def test_the_hosts_device_goes_by_its_real_name(wine, call, case):
    said = call("check", *case.words, "--adapter", "nvidia").stderr
    assert ("0 (Mesa lavapipe)" in said, "Fake GPU" in said) == (True, False)
    assert call("check", *case.words, "--adapter", "lavapipe").exit_code == 0
