import pytest
from hypothesis import settings

from dmlbisect._env.cache import cache
from dmlbisect._env.sources import config, nuget

from .support.feed import dead_url

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def dead_feed():
    return dead_url()


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, dead_feed):
    """No test meets the public feed, or the cache and the packages of whoever runs it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DMLBISECT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NUGET_PACKAGES", str(tmp_path / "nuget-packages"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(config, "user_folder", lambda: tmp_path / "user")
    monkeypatch.setattr(cache, "default_root", lambda: tmp_path / "user" / "cache")
    monkeypatch.setattr(nuget, "PUBLIC_FEED", dead_feed)
