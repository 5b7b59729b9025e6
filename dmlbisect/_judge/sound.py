"""Recognises an output that is sound, and turns both sides of it into WAV files."""

import io
import re
import wave

import numpy as np

from .._formats.tensor import Floats, Tensor, part

RATE = 24_000  # A model does not say its rate, so this is that of many voices.
HOW = f"They are written at {RATE // 1000} kHz, so the pitch is off if the model has another rate."
_NAMES = re.compile("audio|wav|sound|speech|pcm", re.IGNORECASE)
_SHORTEST, _MOST_SAMPLES, _MOST_CHANNELS = 2000, 1 << 21, 8


def is_sound(name: str, tensor: Tensor) -> bool:
    """Tell by its name, or else by whether it swings smoothly around 0 within full scale."""
    frames = max(tensor.shape, default=0)
    is_number = tensor.dtype.kind == "f" or tensor.dtype == np.int16
    if not (is_number and frames >= _SHORTEST and 0 < tensor.size <= _MOST_CHANNELS * frames):
        return False
    samples = _frames(tensor)
    power, steps = np.square(samples).mean(), np.square(np.diff(samples, axis=0)).mean()
    swings = samples.mean() ** 2 < power / 16 and steps < power and np.abs(samples).max() <= 2
    return bool(_NAMES.search(name) or swings)


def wav_files(*sides: Tensor) -> list[bytes]:
    """Return a 16-bit file for each side. All are turned down alike if the first is too loud."""
    loudest = max(1.0, float(np.abs(_frames(sides[0])).max()))
    return [_wav(_frames(side) / loudest) for side in sides]


def _frames(tensor: Tensor) -> Floats:
    """Return the start of the sound, with one row for each frame, at a full scale of 1."""
    shape = [size for size in tensor.shape if size != 1] or [1]
    axis, scale = int(np.argmax(shape)), 2**15 if tensor.dtype == np.int16 else 1
    length, inner = shape[axis], int(np.prod(shape[axis + 1 :]))
    count = min(length, _MOST_SAMPLES * length // max(tensor.size, 1))
    starts = range(0, tensor.size, max(length * inner, 1))
    blocks = [part(tensor, start, count * inner).reshape(count, inner) for start in starts]
    samples = np.hstack(blocks).astype(np.float64) if blocks else np.zeros((0, 1))
    return np.nan_to_num(samples / scale, posinf=1, neginf=-1)


def _wav(frames: Floats) -> bytes:
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((frames.shape[1], 2, RATE, 0, "NONE", ""))
        file.writeframes(np.clip(frames * 2**15, -(2**15), 2**15 - 1).astype("<i2").tobytes())
    return buffer.getvalue()
