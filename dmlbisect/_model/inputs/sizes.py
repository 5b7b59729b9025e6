"""Guesses the size of a free axis. Each rung of a ladder is tried if the last one fails."""

import re

from ..model import Input
from ..needs import Needs
from .convert import held_as

_BY_NAME = (("batch|^[nb]$", 1), ("channel|^c$", 3))
# Detectors, classifiers, and two kinds of models that read a line of text.
_IMAGES = ((64, 64), (224, 224), (48, 320), (32, 320), (512, 512))
_FRAMES = (16, 64, 512, 3000, 16000)  # Whisper takes 3000 frames, and a second is 16000 samples.
_TOKENS = (16, 48, 128, 256, 512)
RUNGS = len(_IMAGES)


def guessed_size(wanted: Input, axis: int, dim: str, needs: Needs, rung: int) -> int:
    shape = wanted.shape or ()
    if taken := needs.sizes.get(axis) or needs.sizes.get(axis - len(shape)):
        return taken
    if by_name := [size for sign, size in _BY_NAME if re.search(sign, dim.lower())]:
        return by_name[0]
    if axis == 0 and len(shape) > 1:
        return 1
    is_last = len(shape) == 4 and shape[3] in (1, 3) and 1 not in needs.sizes  # of the channels
    is_image = len(shape) == 4 and (is_last or 1 in needs.sizes or shape[1] in (1, 3))
    if (is_image and axis >= 2 - is_last) or re.search("height|width|^[hw]$", dim.lower()):
        side = int(axis + is_last == len(shape) - 1)
        size, stride = _IMAGES[rung][side], needs.strides[side]
    elif held_as(0, str(wanted.dtype)).dtype.kind == "f":
        size, stride = _FRAMES[rung], needs.strides[1] if axis == len(shape) - 1 else 1
    else:
        size, stride = _TOKENS[rung], 1
    # At first two positions are left after all strides, since one may hide a mix-up.
    return max(-(-size // stride), 1 if rung else 2) * stride
