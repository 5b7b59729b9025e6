"""The axes. Each is imported only when it is used, which keeps --help quick."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from ..._util import InputError, listed

if TYPE_CHECKING:
    from ..axis import Axis

DEFAULT_AXIS = "directml"
AXES = {
    "directml": f"{__name__}.directml:DirectMLAxis",
    "ort": f"{__name__}.ort:RuntimeAxis",
    "wheel": f"{__name__}.wheel:WheelAxis",
    "adapter": f"{__name__}.adapter:AdapterAxis",
    "settings": f"{__name__}.settings:SettingsAxis",
    "dim:NAME": f"{__name__}.dim:DimensionAxis",
}
_ALIASES = {"dml": "directml", "onnxruntime": "ort"}


def axis_named(text: str) -> "Axis":
    kind, _, argument = text.partition(":")
    kind = _ALIASES.get(kind.lower(), kind.lower())
    if not (place := AXES.get(f"{kind}:NAME" if argument else kind)):
        raise InputError(f"--axis {text!r} is unknown.\nChoose {listed(AXES, 'or')}.")
    axis: Axis = resolve_name(place)(f"{kind}:{argument}" if argument else kind)
    return axis
