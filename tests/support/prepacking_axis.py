"""A toy axis, which shows all that a new one takes."""

from dataclasses import replace

from dmlbisect._search.searching import SweepAxis

ENTRY = "session.disable_prepacking"


class PrepackingAxis(SweepAxis):
    heading = "Prepacking"

    def value(self, setup):
        return "off" if (ENTRY, "1") in setup.config else "on"

    def setups(self, search, own):
        return [own, replace(own, config=((ENTRY, "1"),))]
