"""Image files as the pixels that a model takes."""

import importlib.util
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from tensorbind._base import dtypes
from tensorbind._base.dtypes import Array
from tensorbind._base.messages import short_repr, short_reprs
from tensorbind.batch._columns._orientation import turn_of
from tensorbind.batch._columns._resize_option import Resize
from tensorbind.batch._columns._resizing import resized
from tensorbind.batch._row_errors import BadCells
from tensorbind.errors import InvalidArgumentError, TensorbindError, UnavailableError
from tensorbind.formats.saved_model import TensorInfo, cores

# What is subtracted from each of red, green and blue, and what the rest is divided by.
SCALES: dict[str, tuple[Any, Any]] = {
    "0..255": (0, 1),
    "0..1": (0, 255),
    "-1..1": (127.5, 127.5),
    "imagenet": ([123.675, 116.28, 103.53], [58.395, 57.12, 57.375]),
    "caffe": ([123.68, 116.779, 103.939], 1),  # and then the channels are reversed
}
_CHANNELS = (1, 3, 4)
_MAX_SIDE = 16384
_MAX_STORED_SIDE = 1_000_000  # that of TensorFlow's decoder of PNG
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)


class Pixels:
    """Decodes, turns upright, resizes and scales.

    TensorFlow decodes if it is among the model's `engines`, and Pillow otherwise.
    """

    def __init__(
        self,
        name: str,
        info: TensorInfo,
        size: Sequence[int] | None,
        scale: str | None,
        engines: Sequence[str],
        threads: int | None,
        resize: Resize | None = None,
    ) -> None:
        self._decode = _decoder(engines)
        self._threads = threads or cores()
        self._resize = resize or Resize()
        shape = list(info.shape or (None,) * 4)[1:]
        self._has_channels = len(shape) == 3
        self._channels_first = (
            self._has_channels and shape[0] in _CHANNELS and shape[2] not in _CHANNELS
        )
        if self._channels_first:
            shape = [*shape[1:], shape[0]]
        self._channels = (shape[2] or 3) if self._has_channels else 1
        if len(shape) not in (2, 3) or self._channels not in _CHANNELS:
            raise InvalidArgumentError(
                f"input {short_repr(name)} is {info}, which is not an image's shape"
            )
        self._size: Any = list(size or shape[:2])
        if len(self._size) != 2 or not all(side and 0 < side <= _MAX_SIDE for side in self._size):
            raise InvalidArgumentError(
                f"input {short_repr(name)} is {info}, so state the height and width that images "
                f"should have, up to {_MAX_SIDE}, with --image-size (image_size=)"
            )
        if any(fixed not in (None, side) for fixed, side in zip(shape, self._size, strict=False)):
            raise InvalidArgumentError(
                f"input {short_repr(name)} is {info}, which does not take images of "
                f"{self._size[0]}x{self._size[1]}; change or leave out --image-size"
            )
        self.area: int = self._size[0] * self._size[1]
        self._dtype = dtypes.to_numpy(dtypes.CODES[info.dtype])
        self._takes_floats = "float" in info.dtype
        if info.dtype == "int8":
            raise InvalidArgumentError(
                f"input {short_repr(name)} is {info}, which cannot hold pixels up to 255; for a "
                "quantized TFLite model, choose the signature that ends in _float with "
                "--signature (signature=)"
            )
        if scale is None and self._takes_floats:
            raise InvalidArgumentError(
                f"input {short_repr(name)} is {info}, and the model does not say how pixels were "
                "scaled in training; state it with --image-scale (image_scale=): "
                f"{short_reprs(SCALES)}"
            )
        self._scale = scale or "0..255"
        is_per_channel = isinstance(SCALES[self._scale][0], list)
        if (is_per_channel and self._channels != 3) or (
            not self._takes_floats and self._scale != "0..255"
        ):
            raise InvalidArgumentError(
                f"the scale {scale!r} does not suit input {short_repr(name)}, {info}"
            )
        # For a whole row of pixels, since NumPy is slow over a last axis of three.
        self._shift, self._divisor = (
            np.full((self._size[1], self._channels), each, np.float32)
            for each in SCALES[self._scale]
        )

    def __call__(self, files: Sequence[bytes | None]) -> Array:
        shape = (
            [self._channels, *self._size] if self._channels_first else [*self._size, self._channels]
        )
        batch = np.empty((len(files), *shape), self._dtype)
        images = batch.transpose(0, 2, 3, 1) if self._channels_first else batch
        reasons = {}

        def fill(row: int) -> None:
            try:
                self._scale_into(images[row], self._fitted(files[row] or b""))
            except TensorbindError as error:
                reasons[row] = f"not a whole JPEG, PNG, GIF, BMP or WebP image ({error!s:.160})"

        if min(self._threads, len(files)) > 1:
            with ThreadPoolExecutor(self._threads) as pool:
                list(pool.map(fill, range(len(files))))
        else:
            list(map(fill, range(len(files))))
        if reasons:
            raise BadCells(dict(sorted(reasons.items())))
        return batch if self._has_channels else batch[..., 0]

    def _fitted(self, data: bytes) -> Array:
        """Float32 levels of 255, of the model's size and count of channels."""
        # Only PNG's decoder makes every count of channels, so the others give RGB.
        channels = self._channels if data.startswith(b"\x89PNG") else 3
        stored = self._decode(data, channels)
        height, width, _ = stored.shape
        if not all(0 < side <= _MAX_STORED_SIDE for side in (height, width)):
            raise InvalidArgumentError(
                f"expected sides of 1 to {_MAX_STORED_SIDE:,} pixels, but it is {height}x{width}"
            )
        pixels, place = resized(stored, turn_of(data), self._size, self._resize)
        if self._channels < channels:
            pixels = pixels @ _LUMA
        elif self._channels > channels:
            pixels = np.pad(pixels, [(0, 0), (0, 0), (0, 1)], constant_values=255)
        if list(pixels.shape[:2]) == self._size:
            return np.ascontiguousarray(pixels)
        padded = np.zeros((*self._size, self._channels), np.float32)
        padded[place] = pixels
        return padded

    def _scale_into(self, image: Array, pixels: Array) -> None:
        """It overwrites `pixels`."""
        if not self._takes_floats:  # bicubic and Lanczos overshoot at sharp edges
            image[:] = pixels.round().clip(0, 255)
        elif self._scale == "caffe":
            image[..., ::-1] = pixels - self._shift
        else:
            if SCALES[self._scale][0]:
                pixels -= self._shift
            np.divide(pixels, self._divisor, out=image, casting="unsafe")


def _decoder(engines: Sequence[str]) -> Callable[[bytes, int], Array]:
    if "tensorflow" in engines:
        from tensorbind.batch._columns._tensorflow_images import decoded as with_tensorflow

        return with_tensorflow
    if importlib.util.find_spec("PIL") is None:
        raise UnavailableError(
            "scoring images with a model that runs without TensorFlow needs Pillow; "
            "run `pip install pillow`"
        )
    from tensorbind.batch._columns._pillow_images import decoded as with_pillow

    return with_pillow
