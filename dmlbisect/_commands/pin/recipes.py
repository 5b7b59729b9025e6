"""Writes the lines that make the same pin in NuGet, PyInstaller and pip."""

from ..._env import history
from ..._env.providers import install_line
from ..._util import Version

_PACKAGE = "Microsoft.AI.DirectML"


def recipes(release: str, again: str, wheel: tuple[Version, Version] | None) -> dict[str, str]:
    """Return the lines for each kind of build. `wheel` is a good one, with the DLL in it."""
    found = {
        "C#": (
            "<!-- NU1605 is the warning that this is older than onnxruntime asks for. -->\n"
            f'<PackageReference Include="{_PACKAGE}" Version="[{release}]" NoWarn="NU1605" />\n'
            "<!-- Under Central Package Management that line is error NU1008, so use this: -->\n"
            f'<!-- <PackageReference Include="{_PACKAGE}" VersionOverride="[{release}]" '
            'NoWarn="NU1605" /> -->\n'
            "<!-- In a PropertyGroup. With Any CPU, the DLL is not copied. -->\n"
            "<PlatformTarget>x64</PlatformTarget>"
        ),
        "C++": (
            "<!-- In packages.config. Change the version in the .vcxproj's paths too. -->\n"
            f'<package id="{_PACKAGE}" version="{release}" targetFramework="native" />'
        ),
        "PyInstaller": (
            "# In the build's environment. PyInstaller collects the pinned DLL.\n"
            f"{again}\npyinstaller app.py\n"
            f"{again.replace(' pin ', ' pin --check ', 1)} --dir dist/app"
        ),
    }
    if wheel:
        python = history.series_of(wheel[0]).pythons[-1]
        found["pip"] = (
            f"# No pin is needed with this wheel, for Python 3.{python} or older. It ships "
            f"DirectML {wheel[1]}, and passed a trial.\n{install_line(wheel[0])}"
        )
    return found
