"""What is known of DirectML and onnxruntime-directml releases without asking a feed."""

from dataclasses import dataclass

from .._util.version import Version

_V = Version.parse

# Names the suspects that no source offers. What can be tried always comes from the sources.
DIRECTML_RELEASES = tuple(
    _V(text)
    for line in (
        "1.4.0 1.4.1 1.4.2 1.4.3 1.5.0 1.5.1 1.6.0 1.7.0 1.8.0 1.8.1 1.8.2 1.9.0 1.9.1 1.10.0",
        "1.10.1 1.11.0 1.12.0 1.12.1 1.13.0 1.13.1 1.14.1 1.14.2 1.15.0 1.15.1 1.15.2 1.15.3",
        "1.15.4",
    )
    for text in line.split()
)
# The same for onnxruntime-directml, where the index can't be asked.
WHEEL_RELEASES = tuple(
    _V(f"1.{text}")
    for line in (
        "12.0 12.1 13.1 14.0 14.1 15.0 15.1 16.0 16.1 16.2 16.3 17.0 17.1 17.3 18.0 18.1 19.0",
        "19.2 20.0 20.1 21.0 21.1 22.0 23.0 24.1 24.2 24.3 24.4",
    )
    for text in line.split()
)


@dataclass(frozen=True)
class Series:
    """The onnxruntime-directml releases 1.`minor`.*, which share all of these."""

    minor: int
    directml: Version
    max_ir: int
    max_opset: int
    pythons: range  # the minor numbers of the Python 3 releases that have a wheel

    @property
    def requirement(self) -> str:
        return f"==1.{self.minor}.*"

    @property
    def oldest_directml(self) -> Version:
        """From 1.14 on, onnxruntime asks for feature level 5_0, which came with DirectML 1.8."""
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
    """The series of a release. One outside the table is taken to be like the nearest."""
    older = [series for series in SERIES if (1, series.minor) <= onnxruntime.numbers[:2]]
    return older[-1] if older else SERIES[0]


def series_for(directml: Version) -> list[Series]:
    """Return the series that were made for this DLL or an older one, the newest first.

    A DLL that is older than all of theirs gets those that can make a device with any.
    """
    fitting = [series for series in SERIES if series.directml <= directml]
    return (fitting or [series for series in SERIES if series.minor < 14])[::-1]


def is_newer_than_known(onnxruntime: Version) -> bool:
    return onnxruntime.numbers[:2] > (1, SERIES[-1].minor)
