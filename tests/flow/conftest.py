"""The whole command line, in this process, on a fake machine."""

import json

import pytest
from click.testing import CliRunner

from dmlbisect._commands.cli.main import cli
from dmlbisect._env.sandbox import installed
from dmlbisect._env.sources import http

from ..support import models
from ..support.commands import check_commands
from ..support.machine import Machine, install_wheel


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr(http, "_PAUSES", (0, 0, 0, 0))
    monkeypatch.setattr(installed, "_likely_pythons", lambda scratch: iter(()))
    return Machine(tmp_path, monkeypatch)


@pytest.fixture
def case(tmp_path):
    return models.write(tmp_path, "tanh")


@pytest.fixture
def call(machine):
    def call(*words):
        done = CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)
        check_commands(done.stdout, done.stderr)
        return done

    return call


@pytest.fixture
def run(call, machine, case):
    """`dmlbisect run --json` on the fake machine's feed. Returns the result."""

    def run(*words, case=case):
        done = call("run", *case.words, "--source", machine.feed, "--json", *words)
        assert done.exit_code in (0, 1), done.output
        result = json.loads(done.stdout)
        assert done.exit_code == (result["conclusion"] == "inconclusive")
        return result

    return run


@pytest.fixture
def own(tmp_path):
    """Makes the user's own environment, and returns the flag that names it."""
    (tmp_path / "mine" / "Scripts").mkdir(parents=True)
    (tmp_path / "mine" / "Scripts" / "python.exe").touch()

    def own(wheel, dll=None):
        install_wheel(tmp_path / "mine" / "Lib" / "site-packages", wheel, dll)
        return "--dir", tmp_path / "mine"

    return own
