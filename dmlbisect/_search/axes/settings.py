"""--axis settings: the session settings that are known to hide faults."""

from dataclasses import replace

from ..._application.settings import settings_for
from ..._formats.result import Trial
from ..._trial.setup import Setup
from ..._util import listed
from ..answer import Answer
from ..search import Search
from ..searching import SweepAxis


class SettingsAxis(SweepAxis):
    heading = "Settings"

    def value(self, setup: Setup) -> str:
        return setup.settings

    def named(self, *trials: Trial) -> str:
        return f"the settings {listed(repr(trial.value) for trial in trials)}"

    def setups(self, search: Search, own: Setup) -> list[Setup]:
        names = [name for name, _, lack in settings_for(own.runtime) if not lack]
        return [own, *(replace(own, settings=name) for name in names)]

    def search(self, search: Search, own: Setup | None = None) -> Answer:
        ways = settings_for(search.home.runtime)
        notes = [f"The settings {name!r} were not tried: {lack}." for name, _, lack in ways if lack]
        return super().search(search, own).with_notes(*notes)
