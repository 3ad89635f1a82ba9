"""The methods of `tf.image.resize` along one axis: which old pixels make each new one.

Positions are float32, as in TensorFlow's kernels, so that a tie falls on the same side.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tensorbind._base.dtypes import Array

_CUBIC_STEPS = 1024  # TensorFlow looks its cubic's weights up in a table of this length
_MAX_REMEMBERED_SIDE = 10_000


class Taps(NamedTuple):
    """Both have a row for each new pixel, which is the sum of those old ones times the weights."""

    indices: Array
    weights: Array


def taps(method: str, antialias: bool, old: int, new: int) -> Taps:
    """Do not change the arrays, which may be shared."""
    return (_remembered if old <= _MAX_REMEMBERED_SIDE else _taps)(method, antialias, old, new)


def _taps(method: str, antialias: bool, old: int, new: int) -> Taps:
    if method == "area":
        indices, weights = _area(old, new)
    elif antialias or method.startswith("lanczos"):
        indices, weights = _filtered(*_FILTERS[method], antialias, old, new)
    else:
        indices, weights = _UNFILTERED[method](_centres(new) * (np.float32(old) / np.float32(new)))
    # TensorFlow's bilinear and nearest repeat the edge. The others leave out what lies beyond it.
    if antialias or method not in ("bilinear", "nearest"):
        weights = np.where((indices >= 0) & (indices < old), weights, 0)
        weights /= weights.sum(1, keepdims=True)
    return Taps(indices.astype(np.intp).clip(0, old - 1), weights.astype(np.float32))


def _centres(count: int) -> Array:
    return np.arange(count, dtype=np.float32)[:, None] + np.float32(0.5)


def _nearest(centres: Array) -> Taps:
    return Taps(np.floor(centres), np.ones_like(centres))


def _bilinear(centres: Array) -> Taps:
    before, share = np.divmod(centres - 0.5, 1)
    return Taps(before + np.arange(2), np.hstack([1 - share, share]))


def _bicubic(centres: Array) -> Taps:
    before, share = np.divmod(centres - 0.5, 1)
    steps = np.arange(-1, 3)
    distances = np.abs(steps - np.rint(share * _CUBIC_STEPS) / _CUBIC_STEPS)
    return Taps(before + steps, _keys_cubic(distances))


def _area(old: int, new: int) -> Taps:
    edges = np.arange(new + 1, dtype=np.float32)[:, None] * (np.float32(old) / np.float32(new))
    starts, ends = edges[:-1], edges[1:]
    indices = np.floor(starts) + np.arange((np.ceil(ends) - np.floor(starts)).max())
    return Taps(indices, (np.minimum(indices + 1, ends) - np.maximum(indices, starts)).clip(0))


def _filtered(
    kernel: Callable[[Array], Array], radius: int, antialias: bool, old: int, new: int
) -> Taps:
    """Antialiasing widens the kernel by as much as the image shrinks."""
    step = 1 / (np.float32(new) / np.float32(old))
    width = step if antialias and step > 1 else np.float32(1)
    centres = _centres(new) * step
    firsts = np.ceil(centres - radius * width - 0.5).clip(0)
    indices = firsts + np.arange(min(int(2 * radius * width) + 1, old), dtype=np.float32)
    distances = np.abs(indices + 0.5 - centres) / width
    return Taps(indices, np.where(distances < radius, kernel(distances), 0))


def _keys_cubic(x: Array) -> Array:
    return np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2)


_remembered = functools.lru_cache(32)(_taps)
_UNFILTERED = {"nearest": _nearest, "bilinear": _bilinear, "bicubic": _bicubic}
# A weight for each distance, and the distance from which it is zero.
_FILTERS: dict[str, tuple[Callable[[Array], Array], int]] = {
    "bilinear": (lambda x: 1 - x, 1),
    "bicubic": (_keys_cubic, 2),
    "lanczos3": (lambda x: np.sinc(x) * np.sinc(x / 3), 3),
    "lanczos5": (lambda x: np.sinc(x) * np.sinc(x / 5), 5),
}
