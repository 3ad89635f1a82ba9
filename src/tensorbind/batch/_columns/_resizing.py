"""Bringing a decoded image upright and to a model's size, whichever library decoded it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorbind._base.dtypes import Array
from tensorbind.batch._columns._orientation import Turn
from tensorbind.batch._columns._resampling import Taps, taps
from tensorbind.batch._columns._resize_option import Resize

_NUMBERS_AT_ONCE = 1 << 18


class Resized(NamedTuple):
    """Float32 pixels, and the rows and columns of the model's image that they fill."""

    pixels: Array
    place: tuple[slice, ...]


def resized(stored: Array, turn: Turn, size: Sequence[int], how: Resize) -> Resized:
    """The turn and the crop only choose the pixels to read, so a large photo is never copied."""
    shown = stored.shape[1::-1] if turn.swaps_axes else stored.shape[:2]
    sources = _cropped(shown, size) if how.fit == "crop" else [range(side) for side in shown]
    targets = _padded(shown, size) if how.fit == "pad" else [range(side) for side in size]
    place = tuple(slice(target.start, target.stop) for target in targets)
    if list(shown) == list(size):
        return Resized(turn(stored).astype(np.float32, order="C"), place)
    axes = []
    flips = turn.flips_rows, turn.flips_columns
    for side, source, target, is_flipped in zip(shown, sources, targets, flips, strict=True):
        indices, weights = taps(how.method, how.antialias, len(source), len(target))
        indices = indices + source.start
        axes.append(Taps(side - 1 - indices if is_flipped else indices, weights))
    is_plain = how.method == "bilinear" and not how.antialias
    resample = _interpolated if is_plain else _weighted
    if turn.swaps_axes:
        return Resized(resample(stored, axes[1], axes[0]).swapaxes(0, 1), place)
    return Resized(resample(stored, axes[0], axes[1]), place)


def _cropped(old: Sequence[int], new: Sequence[int]) -> list[range]:
    """The largest middle part of the new proportions, as for Keras's `crop_to_aspect_ratio`."""
    spans = []
    for axis in (0, 1):
        length = max(1, min(old[axis], old[1 - axis] * new[axis] // new[1 - axis]))
        start = (old[axis] - length) // 2
        spans.append(range(start, start + length))
    return spans


def _padded(old: Sequence[int], new: Sequence[int]) -> list[range]:
    """Where `tf.image.resize_with_pad` puts the image. Its rounding in float32 can leave a side one
    pixel short, and a model that was trained with it saw just that."""
    sides, room = np.array(old, np.float32), np.array(new, np.float32)
    exact = np.maximum(sides / (sides / room).max(), 1)
    starts, lengths = ((room - exact) / 2).astype(int), exact.astype(int)
    return [range(start, start + length) for start, length in zip(starts, lengths, strict=True)]


def _interpolated(pixels: Array, down: Taps, across: Taps) -> Array:
    """Bilinear, with TensorFlow's order of operations and so with its rounding."""
    height, _, channels = pixels.shape
    # Each row is taken as one run of numbers, since NumPy is slow over a last axis of three.
    rows, pairs = pixels.reshape(height, -1), down.indices.T
    if height > pairs.size:  # most rows are not needed
        rows, pairs = rows.take(pairs.ravel(), 0), np.arange(pairs.size).reshape(pairs.shape)
    columns = (across.indices.T[..., None] * channels + np.arange(channels)).reshape(2, -1)
    left, right = (rows.take(each, 1) for each in columns)
    rows = np.subtract(right, left, dtype=np.int16).astype(np.float32)
    rows *= across.weights[:, 1].repeat(channels)
    rows += left
    upper, result = (rows.take(each, 0) for each in pairs)
    result -= upper
    result *= down.weights[:, 1:]
    result += upper
    return np.reshape(result, (len(result), -1, channels))


def _weighted(pixels: Array, down: Taps, across: Taps) -> Array:
    height, width = pixels.shape[:2]
    # Stretching a long strip's short side first would take gigabytes.
    if len(down.indices) * width > max(height * len(across.indices), height * width):
        return _along_rows(_along_rows(pixels.swapaxes(0, 1), across).swapaxes(0, 1), down)
    return _along_rows(_along_rows(pixels, down).swapaxes(0, 1), across).swapaxes(0, 1)


def _along_rows(pixels: Array, along: Taps) -> Array:
    """A matrix product would wake BLAS's threads, which then compete with the model's."""
    rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1)
    count, span = along.indices.shape
    result = np.empty((count, rows.shape[1]), np.float32)
    step = max(1, _NUMBERS_AT_ONCE // (span * rows.shape[1]))
    for start in range(0, count, step):
        part = slice(start, start + step)
        np.einsum("nk,nkw->nw", along.weights[part], rows[along.indices[part]], out=result[part])
    return result.reshape(count, *pixels.shape[1:])
