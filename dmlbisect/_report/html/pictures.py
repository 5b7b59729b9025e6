"""Draws where an output is wrong. The pictures show the output's values, so they are private."""

import base64
import io
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._formats.tensor import Tensor, part
from ..._judge.noise import distance

WAVE_WIDTH, WAVE_HEIGHT, GAP_HEIGHT = 700, 150, 50
_SIDE = 256  # the most pixels along a side of a map
_FEW_CHANNELS, _LONG = 8, 32  # Channels this many times longer than their number are waves.
_MOST_DRAWN = 1 << 20  # the most elements in one picture

Index = tuple[int, ...]
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Wave:
    cpu: str  # the points of a polyline
    directml: str
    gap: str
    low: str
    high: str
    largest: str
    length: int
    worst: float
    which: str = ""  # a sentence that names its channel, if there are several
    kind: str = "wave"


@dataclass(frozen=True)
class Waves:
    channels: list[Wave]
    kind: str = "waves"


@dataclass(frozen=True)
class Panel:
    title: str
    png: str


@dataclass(frozen=True)
class Maps:
    panels: list[Panel]
    caption: str
    ratio: float  # the width divided by the height
    worst: tuple[float, float]  # from the left and from the top, in per cent
    kind: str = "maps"


def window(shape: Index, worst: Index) -> tuple[Index, Index]:
    """Return the corner and shape of the region to draw, which surrounds the worst element."""
    axis = next(a for a in range(len(shape) + 1) if math.prod(shape[a:]) <= _MOST_DRAWN) - 1
    if axis < 0:
        return (0,) * len(shape), shape
    rest = shape[axis + 1 :]
    rows = _MOST_DRAWN // math.prod(rest)
    start = max(0, min(worst[axis] - rows // 2, shape[axis] - rows))
    return (*worst[:axis], start, *(0 for _ in rest)), (*(1,) * axis, rows, *rest)


def cut(tensor: Tensor, corner: Index, shape: Index) -> NDArray[Any]:
    start = int(np.ravel_multi_index(corner, tensor.shape)) if corner else 0
    return part(tensor, start, math.prod(shape)).reshape(shape)


def picture_of(
    actual: NDArray[Any], reference: NDArray[Any], worst: tuple[int, ...], provider: str
) -> Wave | Waves | Maps | None:
    if reference.dtype.kind not in "fiub":
        return None
    arrays = [reference.astype(np.float64), actual.astype(np.float64), distance(actual, reference)]
    axes = [axis for axis, size in enumerate(reference.shape) if size > 1]
    if len(axes) <= 1:
        return _wave(max(worst, default=0), *(array.ravel() for array in arrays))
    along = max(axes, key=lambda axis: reference.shape[axis])
    count = reference.size // reference.shape[along]
    if count <= _FEW_CHANNELS and reference.shape[along] >= _LONG * count:
        return _waves(arrays, along)
    return _maps(arrays, axes, worst, provider)


def _waves(arrays: list[Floats], along: int) -> Waves:
    channels, shape = [], list(arrays[0].shape)
    for index in np.ndindex(*shape[:along], *shape[along + 1 :]):
        cpu, directml, gap = (np.moveaxis(array, along, -1)[index] for array in arrays)
        place = ", ".join(map(str, (*index[:along], ":", *index[along:])))
        wave = _wave(int(np.nan_to_num(gap, nan=np.inf).argmax()), cpu, directml, gap)
        channels.append(replace(wave, which=f"Elements [{place}]. "))
    return Waves(channels)


def _wave(worst: int, cpu: Floats, directml: Floats, gap: Floats) -> Wave:
    low, high = _range(cpu, directml)
    largest = _range(gap)[1]

    def points(values: Floats, low: float, high: float, height: int) -> str:
        y = height * (1 - _unit(values, low, high))
        if y.size <= WAVE_WIDTH:
            x = np.linspace(0, WAVE_WIDTH, max(2, y.size))
            y = np.resize(y, x.size)
        else:  # draw each column's lowest and highest value, so that no spike is lost
            starts = np.arange(WAVE_WIDTH) * y.size // WAVE_WIDTH
            y = np.stack([f.reduceat(y, starts) for f in (np.minimum, np.maximum)], 1).ravel()
            x = np.arange(WAVE_WIDTH).repeat(2).astype(np.float64)
        return " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, y, strict=True))

    return Wave(
        points(cpu, low, high, WAVE_HEIGHT),
        points(directml, low, high, WAVE_HEIGHT),
        points(gap, 0, largest, GAP_HEIGHT),
        low=f"{low:.2g}",
        high=f"{high:.2g}",
        largest=f"{largest:.2g}",
        length=cpu.size,
        worst=round(WAVE_WIDTH * worst / max(1, cpu.size - 1), 1),
    )


def _maps(arrays: list[Floats], axes: list[int], worst: tuple[int, ...], provider: str) -> Maps:
    shape = arrays[0].shape
    colour = _colour_axis(shape, axes)
    plane = [axis for axis in axes if axis != colour]
    if colour is not None or np.prod([shape[axis] for axis in plane[:-1]]) > _SIDE:
        plane = plane[-2:]
    kept = [*plane, *([] if colour is None else [colour])]
    cut = tuple(slice(None) if axis in kept else worst[axis] for axis in range(len(shape)))
    order = [sorted(kept).index(axis) for axis in kept]
    channels = 1 if colour is None else shape[colour]
    cpu, directml, gap = (
        array[cut].transpose(order).reshape(-1, shape[plane[-1]], channels) for array in arrays
    )
    rows, columns = gap.shape[:2]
    row = np.ravel_multi_index([worst[a] for a in plane[:-1]], [shape[a] for a in plane[:-1]])
    low, high = _range(cpu)
    largest = _range(gap)[1]
    panels = [
        Panel("CPU", _png(_unit(cpu[..., :3], low, high), np.add)),
        Panel(provider, _png(_unit(directml[..., :3], low, high), np.add)),
        Panel("Difference", _png(_unit(gap.max(2, keepdims=True), 0, largest), np.maximum)),
    ]
    index = ", ".join(":" if axis in kept else str(worst[axis]) for axis in range(len(shape)))
    down = " and ".join(map(str, plane[:-1]))
    caption = (
        f"Elements [{index}], with axis {down} down and axis {plane[-1]} across. Values go from "
        f"{low:.2g} (black) to {high:.2g} (white), and differences from 0 to {largest:.2g}. "
        "NaN is white. The ring marks the worst element."
    )
    ring = 100 * (worst[plane[-1]] + 0.5) / columns, 100 * (int(row) + 0.5) / rows
    return Maps(panels, caption, round(min(3, max(0.6, columns / rows)), 2), ring)


def _colour_axis(shape: tuple[int, ...], axes: list[int]) -> int | None:
    """Return the axis of the colour channels, if the last three axes look like an image."""
    for colour in (axes[-3], axes[-1]) if len(axes) > 2 else ():
        if shape[colour] in (3, 4) and all(shape[a] >= 16 for a in axes[-3:] if a != colour):
            return colour
    return None


def _range(*arrays: Floats) -> tuple[float, float]:
    finite = np.concatenate([array[np.isfinite(array)] for array in arrays])
    return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)


def _unit(values: Floats, low: float, high: float) -> Floats:
    with np.errstate(all="ignore"):
        return np.clip(np.nan_to_num((values - low) / (high - low or 1), nan=1), 0, 1)


def _png(image: Floats, pool: np.ufunc) -> str:
    """Encode a base64 PNG. A large image is shrunk to the mean or the maximum of each block."""
    for axis in (0, 1):
        if (size := image.shape[axis]) > _SIDE:
            starts = np.arange(_SIDE) * size // _SIDE
            image = pool.reduceat(image, starts, axis)
            if pool is np.add:
                image = image / np.expand_dims(np.diff(starts, append=size), (1 - axis, 2))
    from PIL import Image

    pixels, buffer = np.rint(image * 255).astype(np.uint8), io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(buffer, "png")
    return base64.b64encode(buffer.getvalue()).decode()
