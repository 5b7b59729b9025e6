"""--axis settings: the session settings that are known to hide faults."""

from ..._formats.result import Trial
from ..._trial.remedies import settings_for, with_remedy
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
        known = (remedy for remedy, lack in settings_for(own).items() if not lack)
        return [own, *(with_remedy(own, remedy) for remedy in known)]

    def search(self, search: Search, own: Setup | None = None) -> Answer:
        notes = [
            f"The settings {remedy.setting!r} were not tried: {lack}."
            for remedy, lack in settings_for(search.home).items()
            if lack
        ]
        return super().search(search, own).with_notes(*notes)
