"""Operators that sample an image or a signal."""

import numpy as np

from ..sketch import FLOATS, Sketch, Value, need
from .book import OPERATORS
from .windows import image

_COORDINATES = (None, "asymmetric", "asymmetric", "pytorch_half_pixel", "align_corners")


@OPERATORS.add("Resize", 16)
@OPERATORS.add("Upsample", 4)
def resize(s: Sketch, op: str) -> None:
    dice = s.dice
    x = image(s, op, dice.pick("type", *[""] * 12, "uint8"))
    mode = dice.pick("mode", "nearest", "nearest", "linear", "linear", "linear", "cubic")
    factors = dice.each("scale", x.rank - 2, 2, 2, 3, 0.5, 1.5, 0.7, 1, 2.3, 0.3)
    sizes = [int(size * factor) for size, factor in zip(x.shape[2:], factors, strict=True)]
    need(all(sizes) and (s.opset > 10 or mode != "cubic"))
    if s.opset <= 10:
        s.op(op, x, scales=np.array([1, 1, *factors], "f"), mode=mode)
        return
    rare = ["tf_crop_and_resize", "tf_half_pixel_for_nn" if s.opset < 13 else "half_pixel"]
    rare += ["half_pixel_symmetric"] * (s.opset >= 19)
    place = dice.pick("coordinates", *_COORDINATES * 2, *rare)
    axes = list(range(2, x.rank)) if s.opset >= 18 and dice.chance("axes", 5) else None
    outer, empty = [] if axes else [1, 1], np.zeros(0, "f") if s.opset < 13 else None
    box = [0 * n for n in outer] + [0.1] * len(sizes) + outer + [0.8] * len(sizes)
    by_size = dice.chance("by sizes")
    policy = dice.pick("policy", None, None, "not_larger", "not_smaller") if axes else None
    rounding = dice.pick("nearest_mode", None, "floor", "floor", "ceil", "round_prefer_ceil")
    s.op(
        op,
        x,
        roi=np.array(box, "f") if place == "tf_crop_and_resize" else empty,
        scales=empty if by_size else np.array([*outer, *factors], "f"),
        sizes=[*x.shape[: len(outer)], *sizes] if by_size else None,
        mode=mode,
        axes=axes,
        coordinate_transformation_mode=place,
        nearest_mode=rounding,
        antialias=1 if mode != "nearest" and dice.chance("antialias", 6) else None,
        keep_aspect_ratio_policy=policy if by_size else None,
    )


@OPERATORS.add("GridSample", 5)
def grid_sample(s: Sketch, op: str) -> None:
    x = s.data(op, 4, 4, FLOATS)
    need(all(x.shape))
    modes = ("bilinear", "nearest", "bicubic") if s.opset < 20 else ("linear", "nearest", "cubic")
    reach = s.dice.pick("reach", 1, 1.5, 4)
    grid = s.dice.numbers("grid").uniform(-reach, reach, [x.shape[0], *s.shape(2), 2])
    padding = s.dice.pick("padding_mode", None, "border", "reflection")
    corners, mode = s.dice.pick("align_corners", None, 1), s.dice.pick("mode", *modes)
    s.op(op, x, s.given(grid, x.dtype), mode=mode, padding_mode=padding, align_corners=corners)


@OPERATORS.add("RoiAlign", 4)
@OPERATORS.add("MaxRoiPool", 2)
def regions(s: Sketch, op: str) -> None:
    x = s.input([s.dice.pick("batch", 1, 2), 2, 9, 11], s.dtype(op, FLOATS))
    count, numbers = s.dice.pick("boxes", 2, 1, 5), s.dice.numbers("boxes")
    corners = numbers.uniform(-2 * s.dice.chance("outside", 4), 5, [count, 2])
    sides = numbers.uniform(0.1, s.dice.pick("box size", 4, 0.8, 9), [count, 2])
    boxes, images = np.hstack([corners, corners + sides]), numbers.integers(0, x.shape[0], count)
    height, width = s.dice.each("bins", 2, 2, 1, 3, 7)
    scale = s.dice.pick("spatial_scale", None, 0.5)
    if op == "MaxRoiPool":
        rois = s.given(np.column_stack([images, boxes]), x.dtype)
        s.op(op, x, rois, pooled_shape=[height, width], spatial_scale=scale)
        return
    s.op(
        op,
        *(x, s.given(boxes, x.dtype), s.given(images)),
        output_height=height,
        output_width=width,
        spatial_scale=scale,
        sampling_ratio=s.dice.pick("sampling_ratio", 2, 0, 1),
        mode=s.dice.pick("mode", None, None, None, "max"),
        coordinate_transformation_mode=s.dice.pick("coordinates", None, "output_half_pixel"),
    )


@OPERATORS.add("DFT", 3)
def fourier(s: Sketch, op: str) -> None:
    parts = s.dice.pick("parts", 1, 2)
    sides = s.dice.each("length", s.dice.pick("signal axes", 1, 1, 2), 8, 5, 6, 16, 1)
    x = s.input([s.dice.pick("batch", 1, 2), *sides, parts], s.dtype(op, FLOATS))
    inverse = s.dice.pick("inverse", None, 1)
    onesided = 1 if parts == 1 and not inverse and s.dice.chance("onesided") else None
    length, axis = (
        s.dice.pick("dft_length", None, None, 4, 12),
        s.dice.number("axis", 1, len(sides)),
    )
    s.op(op, x, dft_length=length, axis=axis, inverse=inverse, onesided=onesided)


@OPERATORS.add("STFT", 3)
def short_time_fourier(s: Sketch, op: str) -> None:
    x = s.input([s.dice.pick("batch", 1, 2), s.dice.pick("length", 64, 50), 1], s.dtype(op, FLOATS))
    frame, step = s.dice.pick("frame", 16, 8, 20, 15), s.dice.pick("step", 4, 5, 16)
    window = s.given(np.hanning(frame), x.dtype) if s.dice.chance("window") else None
    length = None if window and s.dice.chance("no frame_length") else s.given(frame)
    onesided = s.dice.pick("onesided", 1, 0)
    gives = [Value("", x.dtype, (0, 0, 0, 2))]
    s.contrib(op, x, s.given(step), window, length, gives=gives, domain="", onesided=onesided)
