"""List the known releases of DirectML and onnxruntime-directml, without asking a feed."""

from dataclasses import dataclass

from .._util import Version

_V = Version.parse

# These lists name releases that no source offers, and stand in for an index that can't be asked.
_DIRECTML = """4.0 4.1 4.2 4.3 5.0 5.1 6.0 7.0 8.0 8.1 8.2 9.0 9.1 10.0 10.1 11.0 12.0 12.1 13.0
    13.1 14.1 14.2 15.0 15.1 15.2 15.3 15.4"""
_WHEELS = """12.0 12.1 13.1 14.0 14.1 15.0 15.1 16.0 16.1 16.2 16.3 17.0 17.1 17.3 18.0 18.1 19.0
    19.2 20.0 20.1 21.0 21.1 22.0 23.0 24.1 24.2 24.3 24.4"""
# onnxruntime-directml has ended, and onnxruntime-windowsml carries the provider on.
_WINDOWSML_WHEELS = "24.5 24.6 25.2 27.0 27.1 28.0 28.2 28.3 30.0"
DIRECTML_RELEASES = tuple(_V(f"1.{text}") for text in _DIRECTML.split())
WHEEL_RELEASES = tuple(_V(f"1.{text}") for text in f"{_WHEELS} {_WINDOWSML_WHEELS}".split())
LAST_DIRECTML_WHEEL = _V("1.24.4")
# From the next release on, the sessions of a Python process share one recorder of commands.
LAST_SAFE_WITH_THREADS = _V("1.17.3")
FIRST_WITH_PLACEMENT = _V("1.25.0")  # From this release on, single nodes can be put on the CPU.


@dataclass(frozen=True)
class Series:
    minor: int  # The series consists of the onnxruntime-directml releases 1.`minor`.*.
    directml: Version
    max_ir: int
    max_opset: int
    pythons: range  # the minor numbers of the Python 3 releases that have a wheel

    @property
    def requirement(self) -> str:
        return f"==1.{self.minor}.*"

    @property
    def oldest_directml(self) -> Version:
        """Return the oldest DLL that makes a device. From 1.14 on, that takes feature level 5_0."""
        return _V("1.8.0" if self.minor >= 14 else "1.0.0")


SERIES = (
    Series(12, _V("1.9.0"), 8, 17, range(10, 11)),
    Series(13, _V("1.9.1"), 8, 17, range(10, 11)),
    Series(14, _V("1.10.1"), 8, 18, range(10, 11)),
    Series(15, _V("1.12.0"), 9, 19, range(10, 12)),
    Series(16, _V("1.12.1"), 9, 19, range(10, 12)),
    Series(17, _V("1.13.1"), 9, 20, range(10, 13)),
    Series(18, _V("1.14.1"), 10, 21, range(10, 13)),
    Series(19, _V("1.15.1"), 10, 21, range(10, 13)),
    Series(20, _V("1.15.2"), 10, 21, range(10, 14)),
    Series(21, _V("1.15.4"), 10, 22, range(10, 14)),
    Series(22, _V("1.15.4"), 10, 22, range(10, 14)),
    Series(23, _V("1.15.4"), 11, 23, range(10, 14)),
    Series(24, _V("1.15.4"), 13, 25, range(11, 15)),
)
# From 1.17 on, onnxruntime puts small constants into a fused graph, and older DLLs raise on those.
FIRST_WITH_CONSTANTS = _V("1.13.1")


def series_of(onnxruntime: Version) -> Series:
    """Return the series of a release, or the nearest series if the table lacks it."""
    older = [series for series in SERIES if (1, series.minor) <= onnxruntime.numbers[:2]]
    return older[-1] if older else SERIES[0]


def series_for(directml: Version) -> list[Series]:
    """Return the series that were made for this DLL or an older one, newest first."""
    fitting = [series for series in SERIES if series.directml <= directml]
    # The series before 1.14 can create a device with any DLL, however old.
    return (fitting or [series for series in SERIES if series.minor < 14])[::-1]


def puts_constants_in(onnxruntime: Version, directml: Version) -> bool:
    """Tell whether this runtime gives the DLL constants that it is too old to take."""
    return directml < FIRST_WITH_CONSTANTS <= series_of(onnxruntime).directml


def is_windowsml(onnxruntime: Version) -> bool:
    """Tell whether only onnxruntime-windowsml has this release."""
    return onnxruntime > LAST_DIRECTML_WHEEL or _V("1.23.0") < onnxruntime < _V("1.24.0")


def is_newer_than_known(onnxruntime: Version) -> bool:
    return onnxruntime.numbers[:2] > (1, SERIES[-1].minor)
